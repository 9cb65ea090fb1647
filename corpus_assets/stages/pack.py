"""Packing documents, from their lengths alone: `concat` and `best-fit`.

A block is planned as pieces of the stream of all documents' tokens: where each `starts`, and its length.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from corpus_assets.stages.ragged import Array, Ragged, offsets_of

WINDOW_TOKENS = 1 << 23  # best-fit places documents among this many tokens of their neighbours
LONGEST_TOKENS = 1 << 24  # it takes a longer one in parts, so that no block has pieces from far apart


def concat(batches: Iterable[Array], size: int) -> Iterator[pa.Table]:
    """Documents end to end, cut at exactly `size`. A short tail is kept.

    >>> pa.concat_tables(concat([np.array([7, 3, 2])], 5))["seq_lengths"].to_pylist()
    [[5], [2, 3], [2]]
    """
    edges = np.zeros(1, np.int64)  # of the pieces in the open block
    for lengths in batches:
        edges = np.append(edges, edges[-1] + np.cumsum(lengths))
        cuts = np.arange(edges[0], edges[-1] + 1, size)
        edges = np.union1d(edges, cuts)
        firsts = np.searchsorted(edges, cuts)
        yield _blocks(firsts, edges[: firsts[-1]], np.diff(edges[: firsts[-1] + 1]))
        edges = edges[firsts[-1] :]
    if len(edges) > 1:
        yield _blocks(np.array([0, len(edges) - 1]), edges[:-1], np.diff(edges))


def best_fit(batches: Iterable[Array], size: int) -> Iterator[pa.Table]:
    """Best-fit decreasing. Only a document longer than `size` is cut: into full blocks, and a rest.

    Blocks stand in the order of their first piece, and the pieces of a block in the order of the input.

    >>> pa.concat_tables(best_fit([np.array([7, 4, 3, 1])], 5))["seq_lengths"].to_pylist()
    [[5], [2, 3], [4, 1]]
    """
    position = 0
    for lengths in _windows(at_most(batches, max(LONGEST_TOKENS // size, 1) * size), max(WINDOW_TOKENS, 64 * size)):
        counts = (lengths + size - 1) // size
        documents = np.repeat(np.arange(len(lengths)), counts)
        done = (np.arange(len(documents)) - offsets_of(counts)[documents]) * size
        pieces = np.minimum(lengths[documents] - done, size)
        _, first_pieces, bins = np.unique(_place(pieces, size), return_index=True, return_inverse=True)
        order = np.argsort(first_pieces[bins], kind="stable")
        offsets = offsets_of(np.bincount(bins)[np.argsort(first_pieces)])
        yield _blocks(offsets, position + offsets_of(pieces)[order], pieces[order])
        position += int(lengths.sum())


PACKERS: dict[str, Callable[[Iterable[Array], int], Iterator[pa.Table]]] = {"concat": concat, "best-fit": best_fit}


def at_most(batches: Iterable[Array], longest: int) -> Iterator[Array]:
    """Yield the lengths, with each that is over `longest` in parts.

    >>> next(at_most([np.array([2, 12, 5])], 5)).tolist()
    [2, 5, 5, 2, 5]
    """
    for lengths in batches:
        counts = (lengths + longest - 1) // longest
        parts = np.full(counts.sum(), longest)
        parts[np.cumsum(counts) - 1] = lengths - (counts - 1) * longest
        yield parts


def _windows(batches: Iterable[Array], tokens: int) -> Iterator[Array]:
    waiting = np.zeros(0, np.int64)
    for lengths in batches:
        waiting = np.append(waiting, lengths)
        while (last := np.searchsorted(np.cumsum(waiting), tokens)) < len(waiting):
            yield waiting[: last + 1]
            waiting = waiting[last + 1 :]
    if len(waiting):
        yield waiting


def _place(lengths: Array, size: int) -> Array:
    """The bin of each length. Longest first, each goes to the bin that it leaves fullest."""
    free: list[int] = []  # the distinct amounts of free room, sorted; there are at most about 2√(all tokens)
    bins_with: dict[int, list[int]] = {}
    chosen, taken, opened = [], [], 0
    values, counts = np.unique(lengths, return_counts=True)
    for length, count in zip(values[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while count:
            index = bisect_left(free, length)
            if index == len(free):
                room, bin_, opened = size, opened, opened + 1
            else:
                room = free[index]
                bin_ = bins_with[room].pop()
                if not bins_with[room]:
                    del free[index], bins_with[room]
            # The bin stays the best fit for this length for as long as it has room.
            many = min(count, room // length)
            chosen.append(bin_)
            taken.append(many)
            count, room = count - many, room - many * length
            if room not in bins_with:
                insort(free, room)
            bins_with.setdefault(room, []).append(bin_)
    bins = np.empty(len(lengths), np.int64)
    bins[np.argsort(-lengths, kind="stable")] = np.repeat(chosen, taken)
    return bins


def _blocks(offsets: Array, starts: Array, lengths: Array) -> pa.Table:
    columns: dict[str, Array] = {"starts": starts.astype(np.int64), "seq_lengths": lengths.astype(np.int32)}
    return pa.table({name: Ragged(offsets, values).to_lists() for name, values in columns.items()})
