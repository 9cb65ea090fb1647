"""Whether Dagster's history may quote text that the user has taken out. Its samples and errors quote records."""

from typing import TypedDict

from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.holdings import removal_rules
from corpus_assets.storage import digest

_FILE = "store/history.json"


class _Seen(TypedDict):
    files: dict[str, str]  # a hash of each raw file's signature
    rules: dict[str, list[str]]  # by source
    has_leftovers: bool


def note_build(corpus: Corpus) -> bool:
    """Note what a build is about to read. Return whether text may have been taken out since the last clearing."""
    earlier: _Seen | None = corpus.store.read_json(_FILE)
    seen = _look(corpus)
    if earlier:
        has_changed = not earlier["files"].items() <= seen["files"].items()
        has_new_rule = any({*seen["rules"].get(source, ())} - {*rules} for source, rules in earlier["rules"].items())
        seen["has_leftovers"] = earlier["has_leftovers"] or has_changed or has_new_rule
    else:  # nothing is known of the builds before, if there were any
        seen["has_leftovers"] = bool(corpus.store.written.by_folder() or corpus.store.written.raw())
    corpus.store.write_json(_FILE, seen)
    return seen["has_leftovers"]


def note_cleared(corpus: Corpus) -> None:
    corpus.store.write_json(_FILE, _look(corpus))


def _look(corpus: Corpus) -> _Seen:
    sources = corpus.listing.sources
    return _Seen(
        files={file.name: digest(file.signature) for files in sources.values() for file in files},
        rules={source: [rule for _, rule in removal_rules(corpus, source)] for source in sources},
        has_leftovers=False,
    )
