"""The end of a build: the published folders are brought in step, and the store loses what nothing needs."""

from corpus_assets.engine import Corpus, Step
from corpus_assets.engine.attempts import Attempts
from corpus_assets.engine.holdings import delete_unused_file_lists
from corpus_assets.publish.datasets import Publisher


def clean_up(corpus: Corpus) -> None:
    """Publish what is pending, and delete the files of tasks that no manifest needs."""
    Publisher(corpus).publish()
    corpus.sizes.record(manifest.partition for manifest in corpus.manifests.of(Step))
    # While a source is stale, any task may be one to resume from, unless its failure has listed those.
    attempts = Attempts(corpus).unfinished()
    stale = {partition.subject for partition in corpus.stale(corpus.partitions(), thorough=False)}
    if all(subject in attempts and attempts[subject]["keys"] is not None for subject in stale):
        _collect_garbage(corpus)


def prune_store(corpus: Corpus) -> None:
    """Delete all that could still quote a text that is gone, even what a stopped build might have resumed from."""
    Attempts(corpus).forget_outdated()
    corpus.manifests.remove_unknown()
    corpus.store.sweep()
    _collect_garbage(corpus)


def _collect_garbage(corpus: Corpus) -> None:
    manifests = [*corpus.manifests.of(Step)]
    needed = [key for manifest in manifests for key in manifest.keys]
    resumable = [key for attempt in Attempts(corpus).unfinished().values() for key in attempt["keys"] or ()]
    corpus.store.collect_garbage(needed + resumable)
    delete_unused_file_lists(corpus.store, manifests)
