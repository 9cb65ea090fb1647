"""Searching *pieces* of text: rows, or the fragments of a block. A phrase may run on from one piece to the next.

The next piece may lie anywhere, as in a mix. So each piece leaves its *edges*, the few bytes at both its ends. Put in
order, those spell the text around every cut. A table of pieces has these columns:

- `source`, `start` and `end`: a piece runs on into the one of its source that starts where it ends;
- `row`, `offset` and `length`: where it lies in its file, in tokens or in bytes;
- `edges`.
"""

import numpy as np
import polars as pl

from corpus_assets.arrays import Array, Ragged, join_rows, slices
from corpus_assets.arrays.phrases import Phrases, after_breaks, fold, rows_at, unfolded_positions
from corpus_assets.arrays.utf8 import windows

# A hit begins at an `offset` in a `row`. One that runs on into another piece has that one's place too.
HITS = pl.Schema(dict.fromkeys(["row", "offset", "next_row", "next_offset"], pl.Int64()))
_PARTIAL = 3  # bytes of a character, which folding cannot yet know
_GRAM = 8
_SHORT_EDGE = _PARTIAL + _GRAM


def inside(texts: Ragged, folded: Ragged, phrases: Phrases) -> tuple[Array, Array]:
    """Return the piece of each match that lies in one, and the position in `texts.values` at which it begins."""
    found = phrases.matches(folded.values)
    pieces = rows_at(folded, found.starts)
    is_inside = found.ends <= folded.offsets[pieces + 1]
    pieces, starts = pieces[is_inside], found.starts[is_inside]
    if not len(pieces):
        return pieces, starts
    holding, ranks = np.unique(pieces, return_inverse=True)
    few = texts.take(holding)
    positions = unfolded_positions(few, starts - folded.offsets[pieces] + folded.take(holding).offsets[ranks])
    return pieces, positions - few.offsets[ranks] + texts.offsets[pieces]


def edges_of(folded: Ragged, phrases: Phrases) -> pl.Series:
    """Return both ends of each piece with a break between them, or all of a short one.

    An end is a few bytes, unless those stand in a phrase. Only then can more of it be a part of one.
    """
    starts, ends = folded.offsets[:-1], folded.offsets[1:]
    grams = [form[start : start + _GRAM] for form in phrases.folded for start in range(len(form) - _GRAM + 1)]

    def sizes(gram_starts: Array) -> Array:
        found = windows(folded.values, gram_starts, _GRAM).view(np.uint64).ravel()
        # NumPy 2.0's other way overflows on such numbers.
        is_promising = np.isin(found, np.frombuffer(b"".join(grams), np.uint64), kind="sort")
        return np.where(is_promising, phrases.longest + _PARTIAL, _SHORT_EDGE)

    head_ends, tail_starts = starts + sizes(starts + _PARTIAL), ends - sizes(ends - _SHORT_EDGE)
    is_cut = head_ends < tail_starts
    heads = slices(folded.values, starts, np.where(is_cut, head_ends, ends))
    tails = slices(folded.values, np.where(is_cut, tail_starts, ends), ends)
    return pl.Series("edges", join_rows(heads, after_breaks(tails, is_cut)).to_bytes())


def across(pieces: pl.DataFrame, phrases: Phrases) -> pl.DataFrame:
    """Return the hits that run on from one piece into another. A mix may have a piece in several rows."""
    distinct = pieces.unique(["source", "start"]).sort("source", "start")
    text = _joined_edges(distinct)
    earlier, later = map(fold, _cut_between_characters(text))
    found = phrases.matches(later.values)
    firsts = rows_at(later, found.starts)
    firsts = np.unique(firsts[found.ends > earlier.offsets[firsts + 1]])
    following = distinct[firsts + 1].select(next_row="row", next_offset="offset")
    cuts = pl.concat([distinct[firsts].select("source", "start"), following], how="horizontal")
    hits = pieces.join(cuts, ["source", "start"]).with_columns(offset=pl.col("offset") + pl.col("length") - 1)
    return hits.select(HITS.names()).cast(HITS)


def near_the_ends(pieces: pl.DataFrame, phrases: Phrases) -> pl.DataFrame:
    """Return those of some pieces, which are in order, that a phrase from outside them could reach."""
    text, opens = _joined_edges(pieces), _opens(pieces)
    firsts = np.flatnonzero(opens)
    run = np.cumsum(opens) - 1
    run_starts, run_ends = text.offsets[firsts][run], text.offsets[np.append(firsts[1:], len(pieces))][run]
    reach = 2 * (phrases.longest + _SHORT_EDGE)  # characters that are cut in two may yet fold into nothing
    return pieces.filter((text.offsets[:-1] - run_starts <= reach) | (run_ends - text.offsets[1:] <= reach))


def _cut_between_characters(text: Ragged) -> tuple[Ragged, Ragged]:
    """Return the rows with each cut that lies in a character moved to its start, and with each moved to its end."""
    starts = np.flatnonzero(np.append(text.values & 0xC0 != 0x80, True))
    earlier = starts[np.searchsorted(starts, text.offsets, "right") - 1]
    later = starts[np.searchsorted(starts, text.offsets)]
    return Ragged(earlier, text.values), Ragged(later, text.values)


def _opens(pieces: pl.DataFrame) -> Array:
    runs_on = (pl.col("source") == pl.col("source").shift()) & (pl.col("start") == pl.col("end").shift())
    return pieces.select(~runs_on.fill_null(False)).to_series().to_numpy()


def _joined_edges(pieces: pl.DataFrame) -> Ragged:
    edges = Ragged.from_arrow(pieces["edges"].rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()))
    return after_breaks(edges, _opens(pieces))
