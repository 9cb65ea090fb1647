"""Listing the lines of a chunk, searching the lists of a source for repeats, and removing those.

A document is known by the sum of its records' hashes. So exact copies count once, however many there are.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, read_table, write_table
from corpus_assets.arrays.documents import hashes_of
from corpus_assets.arrays.ngrams import are_among
from corpus_assets.conversations.records import are_conversations
from corpus_assets.errors import cut
from corpus_assets.steps.base.answers import Answer, StoredTable
from corpus_assets.steps.base.drop import FilteredChunk
from corpus_assets.steps.base.key_ranges import KeyRange
from corpus_assets.steps.base.sorted_runs import by_parts, rows_in
from corpus_assets.steps.base.tasks import remaining_records
from corpus_assets.steps.lines.lines import Lines
from corpus_assets.steps.lines.step import MOST_COMMON, ListedLines, Repeats, Run, Search, Spans, Spelled
from corpus_assets.steps.read.records.web import CODE
from corpus_assets.storage import TaskOutput

_FIRST, _LAST = 0, 1  # in a list, these stand for the hashes of the chunk's first and last documents
_SHOWN_CHARACTERS = 200


def list_lines(output: TaskOutput, chunk: FilteredChunk, code: Spans, limit: int | None) -> ListedLines:
    """Store each line's hash with the documents that have it, though no more of them than decide, sorted by both."""
    table, remains = remaining_records(output.store, chunk)
    begins = table["opens"].to_numpy() & (table["gap"].to_numpy() == 0)
    # Passages on either side of a dropped one are still one document.
    numbers, records = np.cumsum(np.append(False, begins[1:]))[: len(table)], table.filter(remains & bool(limit))
    documents = np.zeros(numbers.max(initial=0) + 1, np.uint64)
    owners = numbers[remains & bool(limit)]
    np.add.at(documents, owners, hashes_of(records["text"].combine_chunks(), 0))
    first, last = int(documents[0]), int(documents[-1]) if len(documents) > 1 else None
    documents[-1], documents[0] = _LAST, _FIRST
    lines, counted = _counted_lines(records, code)
    listed = pl.DataFrame({"line": lines.hashes(counted), "document": documents[owners[lines.records[counted]]]}).sort(
        "line", "document"
    )
    hashes, owned = listed["line"].to_numpy(), listed["document"].to_numpy()
    pairs = np.flatnonzero(_opens_run(hashes) | _opens_run(owned))
    ranks = np.arange(len(pairs))
    ranks -= np.maximum.accumulate(ranks * _opens_run(hashes[pairs]))
    pairs = pairs[ranks < (limit or 0) + 3]  # the first and the last document may turn out to be copies of others
    times = np.diff(pairs, append=len(hashes)).astype(np.uint32)
    write_table(output, pa.table({"line": hashes[pairs], "document": owned[pairs], "times": times}))
    return {"rows": len(pairs), "first": first, "last": last, "follows": not begins[:1].all()}


def search_range(output: TaskOutput, runs: list[Run], span: KeyRange, limit: int) -> Search:
    """Store the hashes in a range of the lines that are in over `limit` documents."""

    def read(at: int) -> list[Array]:
        run = rows_in(read_table(output.store, runs[at].key), span)
        lines, stored, times = (column.to_numpy().copy() for column in run.columns)
        ends = np.array([runs[at].first, runs[at].last], np.uint64)
        return [lines, np.where(stored <= _LAST, ends[stored & 1], stored), times, np.full(len(lines), at, np.int32)]

    repeated = pl.concat(
        pl.DataFrame(dict(zip(("line", "document", "times", "chunk"), columns, strict=True)))
        .filter(pl.len().over("line") > limit)
        .group_by("line")
        .agg(pl.col("document").n_unique(), pl.col("times").cast(pl.Int64).sum(), pl.col("chunk").min())
        .filter(pl.col("document") > limit)
        .sort("line")
        for columns in by_parts(output.store, len(runs), read, span)
    )
    write_table(output, pa.table({"line": repeated["line"].to_numpy()}))
    return {"most_common": repeated.select("times", "line", "chunk").top_k(MOST_COMMON, by=["times", "line"]).rows()}


def gather_repeats(output: TaskOutput, listed: str, ranges: list[str]) -> Repeats:
    """Store those of a chunk's lines that the searches found."""
    own: Array = read_table(output.store, listed)["line"].to_numpy()
    own = own[_opens_run(own)]

    def in_chunk(key: str) -> Array:
        repeated = read_table(output.store, key)["line"].to_numpy()
        if not len(repeated):
            return own[:0]
        some = own[np.searchsorted(own, repeated[0]) : np.searchsorted(own, repeated[-1], "right")]
        found: Array = some[repeated[np.searchsorted(repeated, some)] == some]
        return found

    repeats = np.concatenate([own[:0], *output.store.each(in_chunk, ranges)])
    write_table(output, pa.table({"line": repeats}))
    return {"content": xxhash.xxh3_128_hexdigest(repeats.tobytes())}


def remove_lines(records: pa.Table, code: Spans, repeats: StoredTable) -> Answer:
    repeated = read_table(*repeats)["line"].to_numpy()
    if not len(repeated):
        return Answer({}, {"lines_removed": 0})
    lines, goes = _counted_lines(records, code)
    goes[goes.copy()] = are_among(lines.hashes(goes), repeated)
    goes &= ~lines.are_near_copies(goes)[lines.records]
    return Answer({"text": lines.without(goes)}, {"lines_removed": int(goes.sum())})


def spell_lines(output: TaskOutput, text: str, hashes: list[int]) -> Spelled:
    """Return the start of the line that has each of these hashes."""
    lines = Lines.of(read_table(output.store, text)["text"].combine_chunks())
    filled, known = lines.trimmed.filter(lines.is_filled), lines.hashes(lines.is_filled)
    return {"lines": [cut(filled[int((known == one).argmax())].as_py(), _SHOWN_CHARACTERS) for one in hashes]}


def _counted_lines(records: pa.Table, code: Spans) -> tuple[Lines, Array]:
    """Return the lines of some records, and which of them count. Those of code and of conversations do not."""
    lines = Lines.of(records["text"].combine_chunks())
    in_code = np.searchsorted(np.ravel(code), records["line"].to_numpy(), "right") % 2 == 1
    counted = lines.are_prose(records["opens"].to_numpy()) & ~(in_code | are_conversations(records))[lines.records]
    if CODE in records.column_names:
        counted &= ~lines.are_in(Lines.of(records[CODE].combine_chunks().fill_null("")))
    return lines, counted


def _opens_run(values: Array) -> Array:
    return np.append(True, values[1:] != values[:-1])[: len(values)]
