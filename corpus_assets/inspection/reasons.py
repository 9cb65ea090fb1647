"""The drop reasons as the report shows them: in the words of the step that gave each, and with examples."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from corpus_assets.engine import AnyManifest, Corpus, Row
from corpus_assets.engine.step import step_version
from corpus_assets.errors import CorpusError, cut
from corpus_assets.inspection.concealed import concealing_steps, hiding_steps
from corpus_assets.inspection.sections import Books
from corpus_assets.steps.base import DropStep, TextStep
from corpus_assets.steps.base.faults import blaming
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.storage import Store, digest

_SAVED = "store/examples.json"
_EXAMPLES, _EXCERPT = 3, 240
_CHANGED = "The settings have changed since these records were dropped."


class SavedExamples:
    """What the last report worked out from tables and texts. With it, a build that has nothing to do reads neither."""

    def __init__(self, store: Store) -> None:
        self._store, self._old, self._used = store, store.read_json(_SAVED) or {}, dict[str, Any]()

    def get(self, inputs: object, compute: Callable[[], Any]) -> Any:
        key = digest(inputs)
        self._used[key] = self._old[key] if key in self._old else compute()
        return self._used[key]

    def save(self) -> None:
        if self._used != self._old:
            self._store.write_json(_SAVED, self._used)


@dataclass
class Rule:
    """A reason as it holds for some sources. Another threshold for another source is another rule."""

    words: str
    records: dict[str, int] = field(default_factory=dict)  # by source
    examples: list[Row] = field(default_factory=list)


def rules_by_reason(corpus: Corpus, saved: SavedExamples) -> dict[str, list[Rule]]:
    """Return the rules behind each reason. A rule's examples are from the source that it dropped most from."""
    rules = defaultdict[str, list[Rule]](list)
    origins = {source: digest(manifest.about["origins"]) for source, manifest in corpus.built(CleanCorpus).items()}
    books = Books(corpus, corpus.built(CleanCorpus).values())
    for step in corpus.graph.enabled(""):
        if not isinstance(step, TextStep | DropStep):
            continue
        built: dict[str, AnyManifest] = corpus.built(type(step))
        found: dict[tuple[str, str], Rule] = {}
        for source, manifest in built.items():
            for reason, count, words in _explained(corpus, step, manifest):
                found.setdefault((reason, words), Rule(words)).records[source] = count
        shown = defaultdict[str, dict[str, Rule]](dict)
        for (reason, _), rule in found.items():
            rules[reason].append(rule)
            shown[max(rule.records, key=rule.records.__getitem__)][reason] = rule
        for source, wanted in shown.items():
            if hiding_steps(corpus) and corpus.stale([built[source].partition], thorough=False):
                continue  # it may have dropped a document that is now hidden
            files = origins if any(dep.all_sources for dep in step.deps) else origins.get(source)
            concealed = [step_version(one, corpus.settings) for one in concealing_steps(corpus)]
            inputs = [step.name, built[source].fingerprint, files, sorted(wanted), *concealed]
            try:
                rows = saved.get(inputs, partial(_examples, corpus, built[source], [*wanted]))
            except (CorpusError, OSError, ValueError):  # a table is gone or damaged, or its input was built anew
                continue
            for row in rows:
                wanted[row["reason"]].examples.append(books.placed(row))
    return rules


def _explained(corpus: Corpus, step: TextStep[Any] | DropStep, built: AnyManifest) -> Iterator[tuple[str, int, str]]:
    """Yield each reason for which a step dropped records of a source, with their number and the step's words."""
    if dropped := add_counts(part["dropped"] for part in built.parts):
        settings, is_current = corpus.settings_of(built.partition), built.cache_key == corpus.cache_key(built.partition)
        for reason, count in dropped.items():
            words = built.about.get("explained", {}).get(reason)
            with blaming(step.name):
                words = (words or step.explain(reason, settings)) if is_current else _CHANGED
            yield reason, count, words


def _examples(corpus: Corpus, manifest: AnyManifest, reasons: list[str]) -> list[Row]:
    from corpus_assets.inspection.dropped import examples

    return [_shortened(row) for row in examples(corpus, manifest, reasons, _EXAMPLES)]


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: inner if name in ("file", "reason") else _shortened(inner) for name, inner in value.items()}
    return cut(value, _EXCERPT) if isinstance(value, str) else value
