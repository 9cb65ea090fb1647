"""Storing the phrases of the lists, and finding the documents of a chunk that hold one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, read_table, write_table
from corpus_assets.arrays.columns import searchable
from corpus_assets.arrays.phrases import BREAK, Phrases, after_breaks, fold, rows_at
from corpus_assets.arrays.ragged import runs_from
from corpus_assets.steps.base.answers import Answer, StoredTable
from corpus_assets.steps.base.drop import FilteredChunk
from corpus_assets.steps.base.tasks import remaining_records
from corpus_assets.steps.base.text import KEPT
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.deny.lists import listed_phrases
from corpus_assets.steps.deny.step import REASON, ChunkSearch, Ends, Layout, PhraseList
from corpus_assets.storage import TaskOutput

Touches = tuple[Array, Array]  # records, and the phrase that touches each


def read_lists(output: TaskOutput, files: list[str], cleaning: Clean) -> PhraseList:
    listed = listed_phrases(files, cleaning)
    write_table(output, listed.to_arrow(compat_level=pl.CompatLevel.oldest()))
    return {"phrases": listed.n_unique(["list", "line"]), "longest": max(map(len, listed["phrase"]), default=0)}


def find_ends(output: TaskOutput, chunk: FilteredChunk, layout: Layout, size: int) -> Ends:
    table, remains = remaining_records(output.store, chunk)
    records, count = table.filter(remains) if chunk.drop_lists else table, 1
    while True:
        first, last = (_running_text(part, layout).values for part in (records[:count], records[-count:]))
        if count >= len(records) or min(len(first), len(last)) > size:  # over, since the cut may have added a break
            return {"first": first[:size].tobytes().hex(), "last": last[max(len(last) - size, 0) :].tobytes().hex()}
        count *= 2


def margins(ends: Sequence[Ends | None], size: int) -> Iterator[tuple[bytes, bytes]]:
    """Return the text that runs into each chunk, and the text that it runs into. A short chunk lets more through."""
    befores, afters = [b""], [b""]
    for chunk in ends:
        last = bytes.fromhex(chunk["last"]) if chunk else BREAK
        befores.append((befores[-1] + last).rpartition(BREAK)[2][-size:])
    for chunk in reversed(ends):
        first = bytes.fromhex(chunk["first"]) if chunk else BREAK
        afters.append((first + afters[-1]).partition(BREAK)[0][:size])
    return zip(befores[:-1], reversed(afters[:-1]), strict=True)


def find_denied(records: pa.Table, search: ChunkSearch) -> Answer:
    """Drop each document that a phrase touches, in its text or in a kept column."""
    phrases, opens = _phrases(search.phrases), records["opens"].to_numpy()
    touches = [_in_text(records, phrases, search), *in_kept_columns(records, phrases)]
    rows, found = map(np.concatenate, zip(*touches, strict=True))
    first_phrases = np.full(opens.sum(), len(phrases.folded))
    np.minimum.at(first_phrases, (np.cumsum(opens) - 1)[rows], found)
    is_denied = first_phrases < len(phrases.folded)
    places = read_table(*search.phrases).select(["list", "line"]).take(pa.array(first_phrases, mask=~is_denied))
    numbers, lines = (column.combine_chunks().cast(pa.int32()) for column in places.columns)
    return Answer({"reason": np.where(is_denied, REASON, "").tolist(), "list": numbers, "line_of_list": lines})


@lru_cache(1)
def _phrases(table: StoredTable) -> Phrases:
    return Phrases(read_table(*table)["phrase"].to_pylist())


def _running_text(records: pa.Table, layout: Layout) -> Ragged:
    """Return the folded text of each record, after a break unless it runs on from the one before.

    An empty row follows. It has a break if a file begins after the last record.
    """
    lines = records["line"].to_numpy()
    is_by_line = np.searchsorted(np.ravel(layout.read_by_line), lines, "right") % 2 == 1
    stands_alone = records["opens"].to_numpy() & ~records["is_passage"].to_numpy() & ~is_by_line
    files_begun = np.append(np.searchsorted(layout.file_starts, lines, "right"), len(layout.file_starts))
    has_break = np.append(stands_alone, False) | (np.diff(files_begun, prepend=0) > 0)
    texts = fold(Ragged.from_arrow(records["text"]))
    return after_breaks(Ragged(np.append(texts.offsets, texts.offsets[-1]), texts.values), has_break)


def _in_text(records: pa.Table, phrases: Phrases, search: ChunkSearch) -> Touches:
    text = _running_text(records, search.layout)
    before, after = (np.frombuffer(margin, np.uint8) for margin in (search.before, search.after))
    found = phrases.matches(np.concatenate([before, text.values, after]))
    starts, ends = ((positions - len(before)).clip(0, len(text.values)) for positions in (found.starts, found.ends))
    is_here = starts < ends
    firsts, lasts = rows_at(text, starts[is_here]), rows_at(text, ends[is_here] - 1)
    counts = lasts - firsts + 1
    return runs_from(firsts, counts), np.repeat(found.phrases[is_here], counts)


def in_kept_columns(records: pa.Table, phrases: Phrases) -> Iterator[Touches]:
    for name in records.column_names:
        if name.startswith(KEPT):
            yield phrases.in_rows(searchable(records[name]), np.ones(len(records), bool))
