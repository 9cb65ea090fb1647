"""Whether Dagster's history may quote text that the user has taken out. Its samples and errors quote records."""

from typing import TypedDict

from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.holdings import removal_rules

_FILE = "store/history.json"


class _Seen(TypedDict):
    sizes: dict[str, int]  # of the raw files
    rules: dict[str, list[str]]  # by source
    has_leftovers: bool


def note_build(corpus: Corpus) -> bool:
    """Note what a build is about to read. Return whether any text was taken out since the history was last cleared."""
    earlier: _Seen | None = corpus.store.read_json(_FILE)
    seen = _look(corpus)
    if earlier:
        has_shrunk = any(seen["sizes"].get(name, -1) < size for name, size in earlier["sizes"].items())
        has_new_rule = any({*seen["rules"].get(source, ())} - {*rules} for source, rules in earlier["rules"].items())
        seen["has_leftovers"] = earlier["has_leftovers"] or has_shrunk or has_new_rule
    else:  # nothing is known of the builds before, if there were any
        seen["has_leftovers"] = bool(corpus.store.written.by_folder())
    corpus.store.write_json(_FILE, seen)
    return seen["has_leftovers"]


def note_cleared(corpus: Corpus) -> None:
    corpus.store.write_json(_FILE, _look(corpus))


def _look(corpus: Corpus) -> _Seen:
    sources = corpus.listing.sources
    return _Seen(
        sizes={file.name: file.size for files in sources.values() for file in files},
        rules={source: [rule for _, rule in removal_rules(corpus, source)] for source in sources},
        has_leftovers=False,
    )
