"""Pack documents into blocks from their lengths alone, for the packings `concat` and `best-fit`.

A block is planned as fragments of the stream of all documents' tokens, by their `starts` and `seq_lengths`.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, offsets_of
from corpus_assets.arrays.lengths import at_most

WINDOW_TOKENS = 1 << 23  # best-fit packs neighbouring documents of about this many tokens at a time
LONGEST_TOKENS = 1 << 24  # it takes a longer document in parts, so that no block reads from far apart
_NO_SPANS = np.zeros(0, np.int64)


def concat(batches: Iterable[Array], size: int) -> Iterator[pa.Table]:
    """Lay the documents end to end, and cut at exactly `size`. A short last block is kept.

    >>> pa.concat_tables(concat([np.array([7, 3, 2])], 5))["seq_lengths"].to_pylist()
    [[5], [2, 3], [2]]
    """
    edges = np.zeros(1, np.int64)  # of the fragments in the unfinished block
    for lengths in batches:
        edges = np.append(edges, edges[-1] + np.cumsum(lengths))
        cuts = np.arange(edges[0], edges[-1] + 1, size)
        edges = np.sort(np.append(edges, cuts), kind="stable")  # many times as quick as `union1d`, on sorted runs
        edges = edges[np.diff(edges, prepend=-1) > 0]
        firsts = np.searchsorted(edges, cuts)
        yield _blocks(firsts, edges[: firsts[-1]], np.diff(edges[: firsts[-1] + 1]))
        edges = edges[firsts[-1] :]
    if len(edges) > 1:
        yield _blocks(np.array([0, len(edges) - 1]), edges[:-1], np.diff(edges))


def best_fit(batches: Iterable[Array], size: int, left_out: Array = _NO_SPANS) -> Iterator[pa.Table]:
    """Pack by best-fit decreasing. Only a document longer than `size` is cut: into full blocks, and a rest.

    Blocks stand in the order of their first fragment, and the fragments of a block in the order of the input.
    `left_out` has the start and the end of each document that is to be in no block, in order.

    >>> pa.concat_tables(best_fit([np.array([7, 4, 3, 1])], 5))["seq_lengths"].to_pylist()
    [[5], [2, 3], [4, 1]]
    """
    position = 0
    for lengths in _windows(at_most(batches, max(LONGEST_TOKENS // size, 1) * size), max(WINDOW_TOKENS, 64 * size)):
        [fragments] = at_most([lengths], size)
        starts = position + offsets_of(fragments)[:-1]
        position += int(lengths.sum())
        is_placed = np.searchsorted(left_out, starts, "right") % 2 == 0
        starts, fragments = starts[is_placed], fragments[is_placed]
        if not len(fragments):
            continue
        _, firsts, bins = np.unique(_assign_bins(fragments, size), return_index=True, return_inverse=True)
        order = np.argsort(firsts[bins], kind="stable")
        offsets = offsets_of(np.bincount(bins)[np.argsort(firsts)])
        yield _blocks(offsets, starts[order], fragments[order])


PACKERS: dict[str, Callable[[Iterable[Array], int], Iterator[pa.Table]]] = {"concat": concat, "best-fit": best_fit}


def _windows(batches: Iterable[Array], tokens: int) -> Iterator[Array]:
    waiting = np.zeros(0, np.int64)
    for lengths in batches:
        waiting = np.append(waiting, lengths)
        while (last := np.searchsorted(np.cumsum(waiting), tokens)) < len(waiting):
            yield waiting[: last + 1]
            waiting = waiting[last + 1 :]
    if len(waiting):
        yield waiting


def _assign_bins(lengths: Array, size: int) -> Array:
    """Return the bin of each length. Longest first, each goes to the bin that it leaves fullest."""
    free: list[int] = []  # the distinct amounts of free space, sorted; there are at most about 2√(all tokens)
    bins_with: dict[int, list[int]] = {}
    chosen, taken, opened = [], [], 0
    values, counts = np.unique(lengths, return_counts=True)
    for length, count in zip(values[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while count:
            index = bisect_left(free, length)
            if index == len(free):
                space, bin_, opened = size, opened, opened + 1
            else:
                space = free[index]
                bin_ = bins_with[space].pop()
                if not bins_with[space]:
                    del free[index], bins_with[space]
            # The bin stays the best fit for this length for as long as the length fits.
            many = min(count, space // length)
            chosen.append(bin_)
            taken.append(many)
            count, space = count - many, space - many * length
            if space not in bins_with:
                insort(free, space)
            bins_with.setdefault(space, []).append(bin_)
    bins = np.empty(len(lengths), np.int64)
    bins[np.argsort(-lengths, kind="stable")] = np.repeat(chosen, taken)
    return bins


def _blocks(offsets: Array, starts: Array, lengths: Array) -> pa.Table:
    columns: dict[str, Array] = {"starts": starts.astype(np.int64), "seq_lengths": lengths.astype(np.int32)}
    return pa.table({name: Ragged(offsets, values).to_lists() for name, values in columns.items()})
