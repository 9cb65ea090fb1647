"""Searching one shard, or a part of an export, in a worker."""

from collections.abc import Iterable, Iterator
from posixpath import dirname
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash
from isal import isal_zlib

from corpus_assets.arrays import Array, Ragged, offsets_of
from corpus_assets.arrays.columns import searchable
from corpus_assets.arrays.phrases import Phrases, fold, rows_at
from corpus_assets.search.pieces import HITS, across, edges_of, inside, near_the_ends
from corpus_assets.search.published import Split
from corpus_assets.search.spelling import spell
from corpus_assets.steps.filter.settings import SCORE
from corpus_assets.steps.write.stored import row_groups_of_file
from corpus_assets.storage import Store

_BYTES_AT_ONCE, _TOKENS_A_PIECE = 1 << 22, 4096
_TEXT_ROWS = 2048
UNREADABLE = (OSError, EOFError, KeyError, ValueError, isal_zlib.error)  # what a damaged file raises


class Scan(NamedTuple):
    hits: pl.DataFrame  # see `pieces.HITS`
    pieces: pl.DataFrame  # those that a phrase may reach from another file
    tokens: Array  # of each row, where an export needs them


def scan_shard(store: Store, split: Split, path: str, wanted: list[bytes]) -> Scan:
    """Search a shard. The rows in the result count from its first."""
    phrases, scans, first_row = Phrases(wanted), [], 0
    columns = split.columns
    rows_at_once = max(_BYTES_AT_ONCE // 4 // split.block_size, 1) if split.block_size else _TEXT_ROWS
    scan = _scan_text if "text" in columns else _scan_blocks
    for rows in row_groups_of_file(store, path, columns, rows_at_once):
        sources = rows["source"] if split.is_mix else pa.repeat(dirname(path), len(rows))
        scans.append(scan(store, split, rows, _places(rows, pl.Series(sources), first_row), phrases))
        first_row += len(rows)
    return _joined(scans, phrases, is_in_order=split.is_in_order)


def scan_export(store: Store, split: Split, tokens: range, wanted: list[bytes]) -> Scan:
    """Search some tokens of an export. It is one row, in which a hit's offset is its position."""
    phrases, width, scans = Phrases(wanted), np.dtype(split.dtype).itemsize, []
    for first in tokens[:: _BYTES_AT_ONCE // 4]:
        end = min(first + _BYTES_AT_ONCE // 4, tokens.stop)
        ids = np.frombuffer(store.read_range(split.paths[0], first * width, end * width), split.dtype)
        cuts = np.append(np.arange(0, len(ids), _TOKENS_A_PIECE), len(ids))
        starts = first + cuts[:-1]
        places = pl.DataFrame({"source": 0, "start": starts, "end": first + cuts[1:], "row": 0, "offset": starts})
        scans.append(_scan_ids(store, split, Ragged(cuts, ids), places, phrases))
    return _joined(scans, phrases, is_in_order=True)


def _places(rows: pa.Table, names: pl.Series, first_row: int) -> pl.DataFrame:
    """Return each row as a piece, given the name of its source. Rows of one source follow each other by their ids."""
    numbers = {name: xxhash.xxh3_64_intdigest(name.encode(errors="backslashreplace")) >> 1 for name in names.unique()}
    ids = rows["id"].to_numpy()
    sources = names.replace_strict(numbers, return_dtype=pl.Int64)
    return pl.DataFrame(
        {"source": sources, "start": ids, "end": ids + 1, "row": first_row + np.arange(len(ids)), "offset": 0}
    )


def _scan_blocks(store: Store, split: Split, rows: pa.Table, places: pl.DataFrame, phrases: Phrases) -> Scan:
    ids = Ragged.from_arrow(rows["input_ids"])
    if split.packing != "best-fit":
        return _scan_ids(store, split, ids, places, phrases)._replace(tokens=ids.lengths)
    lengths = Ragged.from_arrow(rows["seq_lengths"])
    cuts, blocks = offsets_of(lengths.values), np.repeat(np.arange(len(ids)), lengths.lengths)
    fragments = places[blocks].with_columns(offset=cuts[:-1] - ids.offsets[blocks])
    return _scan_ids(store, split, Ragged(cuts, ids.values), fragments, phrases)._replace(tokens=ids.lengths)


def _scan_ids(store: Store, split: Split, ids: Ragged, places: pl.DataFrame, phrases: Phrases) -> Scan:
    assert split.vocabulary
    spelled = spell(store, split.vocabulary, ids.values)
    texts = Ragged(spelled.offsets[ids.offsets], spelled.values)
    folded = fold(texts)
    pieces, positions = inside(texts, folded, phrases)
    hits = _hits(places[pieces], rows_at(spelled, positions) - ids.offsets[pieces])
    return Scan(hits, places.with_columns(edges_of(folded, phrases), length=ids.lengths), ids.lengths[:0])


def _scan_text(store: Store, split: Split, rows: pa.Table, places: pl.DataFrame, phrases: Phrases) -> Scan:
    """Search the text of rows, and then their other columns. Those tell the row of a hit, but not its place in it."""
    texts = Ragged.from_arrow(rows["text"].cast(pa.large_string()).fill_null(""))
    folded = fold(texts)
    pieces, positions = inside(texts, folded, phrases)
    hits = _hits(places[pieces], positions - texts.offsets[pieces])
    others = np.setdiff1d(np.concatenate([pieces[:0], *_in_other_columns(store, split, rows, phrases)]), pieces)
    hits = pl.concat([hits, _hits(places[others], np.zeros_like(others))])
    tokens = Ragged.from_arrow(rows["input_ids"]).lengths if split.block_size else pieces[:0]
    return Scan(hits, places.with_columns(edges_of(folded, phrases), length=texts.lengths), tokens)


def _in_other_columns(store: Store, split: Split, rows: pa.Table, phrases: Phrases) -> Iterator[Array]:
    if split.vocabulary:
        ids = Ragged.from_arrow(rows["input_ids"])
        spelled = spell(store, split.vocabulary, ids.values)
        columns: Iterable[Ragged] = [Ragged(spelled.offsets[ids.offsets], spelled.values)]
    else:
        columns = (searchable(rows[name]) for name in rows.column_names if name not in ("id", "text", SCORE))
    return (inside(texts, fold(texts), phrases)[0] for texts in columns)


def _hits(places: pl.DataFrame, offsets: Array) -> pl.DataFrame:
    return places.select("row", pl.col("offset") + offsets, next_row=None, next_offset=None).cast(HITS)


def _joined(scans: list[Scan], phrases: Phrases, is_in_order: bool) -> Scan:
    """Add scans up. Where their pieces are in order, the cuts between them are searched here."""
    hits, pieces = [scan.hits for scan in scans], pl.concat(scan.pieces for scan in scans)
    if is_in_order:
        hits, pieces = [*hits, across(pieces, phrases)], near_the_ends(pieces, phrases)
    return Scan(pl.concat(hits), pieces, np.concatenate([scan.tokens for scan in scans]).astype(np.int32))
