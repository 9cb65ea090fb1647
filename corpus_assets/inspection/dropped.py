"""Reading dropped records back, each with its file, line, reason and kept columns, and what its step found in it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from heapq import merge
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, read_table
from corpus_assets.arrays.documents import document_edges, document_texts
from corpus_assets.engine import AnyManifest, Corpus, Row
from corpus_assets.engine.lineage import Lineage
from corpus_assets.inspection.concealed import conceal_records, concealed, without_quoted_values
from corpus_assets.steps.base import DropManifest, DropStep, TextManifest, TextStep
from corpus_assets.steps.base.drop import Evidence, Tell
from corpus_assets.steps.base.text import KEPT, TextChunk, dropped_key, origins_of
from corpus_assets.steps.clean.step import CleanCorpus, CleanManifest
from corpus_assets.storage import Store

Drops = Iterator[tuple[int, Row]]  # the line of each record in its chunk, ascending, and what is known of it
_EXAMPLE_BYTES = 200_000  # a build does not wait for a longer document to be measured again


@dataclass(frozen=True)
class Query:
    """Which dropped records are wanted. A part that is left out does not narrow them."""

    reasons: Collection[str] = ()
    file: str = ""
    line: int = 0
    columns: dict[str, str] = field(default_factory=dict)  # the value of kept columns, by their names in the shards

    def names(self, file: str) -> bool:
        """Return whether a raw file is meant. The query may leave out its first folders, or have those of RAW too."""
        is_member = f"/{self.file}/" in f"/{file}"  # of an archive, or of a folder
        return not self.file or f"/{file}".endswith(f"/{self.file}") or self.file.endswith(f"/{file}") or is_member


def dropped_records(corpus: Corpus, split: AnyManifest, query: Query, tell: Tell) -> Iterator[Row]:
    """Yield the wanted records that were dropped from a source before this split of it, in the order of the files."""
    lineage, store = Lineage(corpus, split), corpus.store
    cleaned = lineage.last(CleanCorpus)
    texts: list[TextManifest] = lineage.all(TextStep)
    drops: list[Any] = lineage.all(DropStep)
    finders = [(drop, _evidence(corpus, drop, tell)) for drop in drops]
    for index, spans in sorted(_spans(store, cleaned, query).items()):
        if not any(_Choice(query).may_be_in(one.parts[index]["dropped"]) for one in [*texts, *drops]):
            continue
        choice = _Choice(query, spans, _lines_with(corpus, [text.parts[index] for text in texts], query.columns))
        found = [_dropped_lines(store, text.parts[index], choice) for text in texts]
        found += [_dropped_documents(store, drop, index, choice, find) for drop, find in finders]
        records = list(merge(*found, key=lambda record: record[0]))
        conceal_records(corpus, [record for _, record in records])
        origins = origins_of((line for line, _ in records), cleaned.about["origins"][index])
        for origin, (_, record) in zip(origins, records, strict=True):
            yield {"source": split.partition.source, **origin, **record}


def wanted_records(
    corpus: Corpus, lineage: Lineage, index: int, query: Query, records: pa.Table, reasons: list[str]
) -> list[int]:
    """Return which of some records of a chunk are wanted, given a reason for each."""
    spans = _spans(corpus.store, lineage.last(CleanCorpus), query)
    if index not in spans:
        return []
    texts: list[TextManifest] = lineage.all(TextStep)
    choice = _Choice(query, spans[index], _lines_with(corpus, [text.parts[index] for text in texts], query.columns))
    rows = np.arange(len(records))
    return [*choice.of(records, rows, rows + 1, pa.array(reasons)).tolist()]


def examples(corpus: Corpus, manifest: AnyManifest, reasons: Collection[str], count: int) -> Iterator[Row]:
    """Yield the first documents that a step dropped for each reason, from the first chunk that has any."""
    step, text = manifest.partition.step, Lineage(corpus, manifest).last(CleanCorpus)
    firsts = {one: next(at for at, part in enumerate(manifest.parts) if part["dropped"].get(one)) for one in reasons}
    for index in sorted({*firsts.values()}):
        here = [reason for reason in reasons if firsts[reason] == index]
        if isinstance(step, DropStep):
            found = _first_documents(corpus.store, manifest, index, here, count, _evidence(corpus, manifest, None))
        else:
            lines = (_dropped_lines(corpus.store, manifest.parts[index], _Choice(Query([one]))) for one in here)
            found = (line for of_reason in lines for line in islice(of_reason, count))
        for line, row in found:
            yield {**next(origins_of([line], text.about["origins"][index])), **row}


def _evidence(corpus: Corpus, manifest: Any, tell: Tell | None) -> Evidence:
    return without_quoted_values(corpus, manifest.partition.step.evidence(corpus, manifest, tell))


@dataclass(frozen=True)
class _Choice:
    """A query, as it applies to one chunk."""

    query: Query
    spans: Sequence[tuple[int, int]] = ()  # the first and last line of each wanted span; none stands for all
    matching: Sequence[Array] = ()  # for each wanted column, the lines of the records that have its value

    def may_be_in(self, dropped: dict[str, int]) -> bool:
        return any(count for reason, count in dropped.items() if reason in (self.query.reasons or dropped))

    def of(self, records: pa.Table, firsts: Array, ends: Array, reasons: pa.Array) -> Array:
        """Return the indices of the wanted ones among documents, which are rows of `records` from a first to an end."""
        wanted, lines = np.ones(len(firsts), bool), records["line"].to_numpy()
        if self.query.reasons:
            wanted &= np.asarray(pc.is_in(reasons, pa.array(self.query.reasons, pa.string())))
        if self.spans:
            wanted &= np.any([(lines[firsts] <= high) & (lines[ends - 1] >= low) for low, high in self.spans], axis=0)
        if self.matching:
            matches = np.all([np.isin(lines, matching) for matching in self.matching], axis=0)
            before = np.append(0, np.cumsum(matches))
            wanted &= before[ends] > before[firsts]
        return np.flatnonzero(wanted)


def _lines_with(corpus: Corpus, chunks: list[TextChunk], columns: dict[str, str]) -> list[Array]:
    """Return for each column the lines of the records that have its value, as it was read or as it is shown.

    `chunks` is one chunk as each step that holds text has left it, since a step may add or rewrite a column.
    """
    if not columns:
        return []
    keys = [chunk["key"] for chunk in chunks]
    keys += [dropped_key(chunk["key"]) for chunk in chunks if any(chunk["dropped"].values())]
    tables = [read_table(corpus.store, key) for key in keys]
    return [
        np.concatenate([table["line"].to_numpy()[_equal(corpus, table, KEPT + name, value)] for table in tables])
        for name, value in columns.items()
    ]


def _equal(corpus: Corpus, records: pa.Table, column: str, value: str) -> Array:
    try:
        values = records[column].combine_chunks()
        wanted = pa.scalar(value).cast(values.type)
    except (KeyError, UnicodeError, pa.ArrowInvalid):  # this source does not keep it, or it is of another type
        return np.zeros(len(records), bool)
    is_equal = pc.equal(values, wanted)
    if values.type == pa.large_string():
        is_equal = pc.or_(is_equal, pc.equal(concealed(corpus, values.fill_null("")), wanted))  # a null stays one
    return np.asarray(is_equal.fill_null(False))


def _spans(store: Store, text: CleanManifest, query: Query) -> dict[int, list[tuple[int, int]]]:
    """Return the wanted spans of lines, for each chunk that has any."""
    chunks = text.about["origins"]
    if not (query.file or query.line):
        return {index: [] for index in range(len(chunks))}
    spans: dict[int, list[tuple[int, int]]] = {}
    found, last_slices = set[str](), dict[str, int]()
    records_of = cache(lambda index: _record_starts(store, text.parts[index]))
    for index, slices in reversed([*enumerate(chunks)]):
        starts = accumulate((count for _, _, count in slices), initial=0)
        for start, (file, first, count) in reversed([*zip(starts, slices, strict=False)]):
            is_last = last_slices.setdefault(file, first) == first
            if not query.names(file) or file in found or 0 < query.line < first:
                continue
            if not query.line:
                spans.setdefault(index, []).append((start, start + count - 1))
                continue
            # A record reaches to the next one, which may be in a later slice. A file's last reaches as far as its text.
            line, (lines, last_line) = start + query.line - first, records_of(index)
            if len(before := lines[(lines >= start) & (lines <= min(line, start + count - 1))]):
                found.add(file)
                own = int(before.max())
                if line < start + count or not is_last or line <= last_line(own):
                    spans.setdefault(index, []).append((own, own))
    return spans


def _record_starts(store: Store, chunk: TextChunk) -> tuple[Array, Callable[[int], int]]:
    """Return the lines on which a chunk's records begin, and a function that tells where the text of one ends."""
    records = read_table(store, chunk["key"])
    kept = records["line"].to_numpy()
    dropped = read_table(store, dropped_key(chunk["key"]))["line"].to_numpy() if any(chunk["dropped"].values()) else []

    def last_line(line: int) -> int:
        return line + sum(text.count("\n") for text in records["text"].filter(kept == line).to_pylist())

    return np.union1d(kept, dropped), last_line


def _dropped_lines(store: Store, chunk: TextChunk, choice: _Choice) -> Drops:
    if not choice.may_be_in(chunk["dropped"]):
        return
    table = read_table(store, dropped_key(chunk["key"]))
    rows = np.arange(len(table))
    for row in _rows(table.take(choice.of(table, rows, rows + 1, table["reason"]))):
        problem = {"problem": row["problem"]} if row["problem"] else {}
        yield row["line"], {"reason": row["reason"], **problem, **kept_columns(row)}


def _dropped_documents(store: Store, manifest: DropManifest, index: int, choice: _Choice, find: Evidence) -> Drops:
    if not choice.may_be_in(manifest.parts[index]["dropped"]):
        return
    records, edges, drops = _tables(store, manifest, index)
    numbers = drops["document"].to_numpy()
    chosen = drops.take(choice.of(records, edges[numbers], edges[numbers + 1], drops["reason"])).to_pylist()
    rows, texts = _documents(records, edges, chosen)
    found, remaining = find(index, chosen, texts) if chosen else [], _rows(rows)
    for drop, evidence in zip(chosen, found, strict=True):
        for row in islice(remaining, edges[drop["document"] + 1] - edges[drop["document"]]):
            content = {} if _is_hidden(manifest) else {**kept_columns(row), "text": row["text"]}
            yield row["line"], {"reason": drop["reason"], **evidence, **content}


def _first_documents(
    store: Store, manifest: DropManifest, index: int, reasons: list[str], count: int, find: Evidence
) -> Drops:
    records, edges, drops = _tables(store, manifest, index)
    chosen = [row for one in reasons for row in drops.filter(pc.equal(drops["reason"], one))[:count].to_pylist()]
    texts = _documents(records, edges, chosen)[1]
    short = np.flatnonzero(pc.binary_length(texts).to_numpy() <= _EXAMPLE_BYTES).tolist()
    found = dict(zip(short, find(index, [chosen[at] for at in short], texts.take(short)) if short else [], strict=True))
    for at, drop in enumerate(chosen):
        line = records["line"][edges[drop["document"]]].as_py()
        content = {} if _is_hidden(manifest) else {"text": texts[at].as_py()}
        yield line, {"reason": drop["reason"], **found.get(at, {}), **content}


def _is_hidden(manifest: DropManifest) -> bool:
    step = manifest.partition.step
    return isinstance(step, DropStep) and step.hides_what_it_drops


def _tables(store: Store, manifest: DropManifest, index: int) -> tuple[pa.Table, Array, pa.Table]:
    """Return a chunk's records, the row at which each document begins, and its drop list."""
    records = read_table(store, manifest.about["text"][index])
    return records, document_edges(records["opens"].to_numpy()), read_table(store, manifest.about["tables"][index])


def _documents(records: pa.Table, edges: Array, drops: list[Row]) -> tuple[pa.Table, pa.Array]:
    """Return the records of these dropped documents, and the text of each document as its step saw it."""
    numbers = [row for drop in drops for row in range(edges[drop["document"]], edges[drop["document"] + 1])]
    rows = records.take(np.array(numbers, int))
    return rows, document_texts(rows["text"].combine_chunks(), rows["opens"].to_numpy(), "\n")


def _rows(table: pa.Table) -> Iterator[Row]:
    return (row for batch in table.to_batches(1000) for row in batch.to_pylist())


def kept_columns(row: Row) -> Row:
    columns = {name.removeprefix(KEPT): value for name, value in row.items() if name.startswith(KEPT)}
    return {"columns": columns} if any(value is not None for value in columns.values()) else {}
