"""Which sources have conversations. That decides the columns of the datasets of all sources."""

from weakref import WeakKeyDictionary

from corpus_assets.engine import Corpus
from corpus_assets.steps.clean.step import CleanCorpus

Census = dict[str, bool]  # the sources that have conversations, and whether each has nothing else

_counted = WeakKeyDictionary[Corpus, Census]()  # each partition of a dataset asks, and each answer reads all sources


def conversation_sources(corpus: Corpus) -> Census:
    """Return the sources that had conversations when they were last cleaned."""
    return _counted[corpus] if corpus in _counted else count_again(corpus)


def count_again(corpus: Corpus) -> Census:
    _counted[corpus] = {
        source: manifest.counts["conversations"] == manifest.counts["records_kept"]
        for source, manifest in corpus.built(CleanCorpus).items()
        if "conversations" in manifest.counts
    }
    return _counted[corpus]
