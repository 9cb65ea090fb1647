"""Hiding what must not be shown, where `Corpus.shown` cannot: in whole records, and in text shown in pieces."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from corpus_assets.engine import AnyStep, Corpus, Partition, Row
from corpus_assets.engine.holdings import Holdings
from corpus_assets.publish.steps import DatasetManifest
from corpus_assets.steps.base import ConcealStep, DropStep
from corpus_assets.steps.base.drop import Evidence

if TYPE_CHECKING:
    import pyarrow as pa

_UNCUT = 40  # an excerpt of a change that has fewer characters begins where its line does


def concealing_steps(corpus: Corpus) -> list[ConcealStep]:
    return [step for step in corpus.graph.enabled("") if isinstance(step, ConcealStep)]


def concealed(corpus: Corpus, texts: "pa.Array") -> "pa.Array":
    import pyarrow as pa

    for step in concealing_steps(corpus):
        texts = pa.array(step.rewrite(texts, corpus.settings[step.section]), pa.large_string())
    return texts


def hiding_steps(corpus: Corpus, after: AnyStep | None = None) -> list[DropStep]:
    """Return the steps that hide what they drop. Any text that an earlier step keeps may be of such a document."""
    later = corpus.graph.steps[corpus.graph.steps.index(after) + 1 if after else 0 :]
    hiding = (step for step in later if isinstance(step, DropStep) and step.hides_what_it_drops)
    return [step for step in hiding if step in corpus.graph.enabled("")]


def has_hidden_text(corpus: Corpus, partition: Partition) -> bool:
    """Return whether a partition has kept a document that must not be shown, or has yet to be searched for one."""
    later = [partition.at(step) for step in hiding_steps(corpus, after=partition.step)]
    is_unknown = bool(corpus.stale(later, thorough=False))
    return is_unknown or any(corpus.manifest(hiding).counts["records_dropped"] for hiding in later)


def conceal_records(corpus: Corpus, rows: list[Row]) -> None:
    """Rewrite the text, the kept columns, the problem and the measures of dropped records, in place."""
    import pyarrow as pa

    if not corpus.graph.concealing:
        return
    cells = [(row, "text") for row in rows if "text" in row]
    kept = (row["columns"] for row in rows if "columns" in row)
    cells += [(columns, name) for columns in kept for name, value in columns.items() if isinstance(value, str)]
    texts = concealed(corpus, pa.array((row[name] for row, name in cells), pa.large_string())).to_pylist()
    for (row, name), text in zip(cells, texts, strict=True):
        row[name] = text
    for row in rows:
        row |= {name: corpus.shown(row[name]) for name in ("problem", "measured", "columns") if name in row}


def without_quoted_values(corpus: Corpus, find: Evidence) -> Evidence:
    """Leave out the words that a step quotes of a document, if they may be a part of a value."""

    def safely(index: int, drops: list[Row], texts: "pa.Array") -> list[Row]:
        shown = concealed(corpus, texts).to_pylist()
        return [*map(_without_quotes, find(index, drops, texts), texts.to_pylist(), shown)]

    return safely if concealing_steps(corpus) else find


def shown_changes(corpus: Corpus, changes: Iterable[Sequence[str]]) -> Iterator[tuple[str, ...]]:
    """Yield the examples of cleaning that hold no value, without the words at their cuts.

    One that holds a value is left out, since before cleaning it may be spelled in a way that no rule knows.
    """
    for pair in changes:
        if not concealing_steps(corpus):
            yield tuple(pair)
        elif all(corpus.shown(whole) == whole for whole in (text.replace("…", " ") for text in pair)):
            before, after = (corpus.shown(f"…{text}" if len(pair[0]) >= _UNCUT else text) for text in pair)
            if before != after:
                yield before, after


def shown_blocks(corpus: Corpus, manifests: list[DatasetManifest]) -> list[DatasetManifest]:
    """Return the manifests whose blocks may be sampled. The report spells a block out token by token."""
    holdings = Holdings(corpus)
    return [manifest for manifest in manifests if not holdings.leftovers(manifest)]


def _without_quotes(found: Row, text: str, shown: str) -> Row:
    def is_quote(name: str, value: object) -> bool:
        if name == "shared_words":  # they have lost their punctuation, so no rule would know an address among them
            return True
        return isinstance(value, str) and value.strip("…") in text and value.strip("…") not in shown

    if text == shown:
        return found
    return {
        name: _without_quotes(value, text, shown) if name == "measured" else value
        for name, value in found.items()
        if not is_quote(name, value)
    }
