"""Cutting and grouping sequences by their lengths alone."""

from collections.abc import Iterable, Iterator

import numpy as np

from corpus_assets.arrays.ragged import Array


def at_most(batches: Iterable[Array], longest: int) -> Iterator[Array]:
    """Yield each batch of lengths, with every length over `longest` split into parts. A 0 is left out.

    >>> next(at_most([np.array([2, 12, 5])], 5)).tolist()
    [2, 5, 5, 2, 5]
    """
    for lengths in (batch[batch > 0] for batch in batches):
        counts = (lengths + longest - 1) // longest
        parts = np.full(counts.sum(), longest)
        parts[np.cumsum(counts) - 1] = lengths - (counts - 1) * longest
        yield parts


def shard_ends(sizes: Array, held: int, limit: int) -> tuple[list[int], int]:
    """Return after how many of these rows each shard closes, and the bytes that the open one then holds.

    A shard closes once it holds `limit` bytes. The first already holds `held`.
    """
    sums, ends, base = np.cumsum(sizes), [], -held
    while (row := int(np.searchsorted(sums, base + limit))) < len(sums):
        ends.append(row + 1)
        base = int(sums[row])
    return ends, int(sizes.sum()) - base
