"""Rows of unequal length in one flat buffer: texts as UTF-8 bytes, or token ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]
TILE_BYTES = 1 << 18  # small enough that the arrays derived from a tile stay in the CPU cache


@dataclass(frozen=True)
class Ragged:
    """A ragged array, whose row `i` is `values[offsets[i]:offsets[i + 1]]`. Offsets run from 0 to `len(values)`."""

    offsets: Array
    values: Array

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        return cls.from_arrow(pa.array(texts, pa.large_string()))

    @classmethod
    def from_arrow(cls, array: pa.Array | pa.ChunkedArray) -> Self:
        """View large strings, or lists of numbers, without copying them."""
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        if not len(array):
            return cls(np.zeros(1, np.int64), np.zeros(0, np.uint8))
        if array.type in (pa.large_string(), pa.large_binary()):
            _, offset_buffer, data = array.buffers()
            offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, array.offset * 8)
            return cls(offsets - offsets[0], np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]])
        offsets = array.offsets.to_numpy().astype(np.int64)
        return cls(offsets - offsets[0], array.flatten().to_numpy(zero_copy_only=False))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def take(self, rows: Array) -> "Ragged":
        return slices(self.values, self.offsets[rows], self.offsets[rows + 1])

    def batches(self, size: int) -> Iterator["Ragged"]:
        """Yield batches of consecutive rows, with about `size` values each. There is always at least one batch."""
        edges = np.unique(np.searchsorted(self.offsets[:-1], range(size, len(self.values), size))).tolist()
        for start, end in pairwise([0, *(edge for edge in edges if edge < len(self)), len(self)]):
            offsets = self.offsets[start : end + 1]
            yield Ragged(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    def astype(self, dtype: Any) -> "Ragged":
        return Ragged(self.offsets, self.values.astype(dtype, copy=False))

    def to_bytes(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def to_strings(self) -> pa.Array:
        return self.to_bytes().view(pa.large_string())

    def to_lists(self) -> pa.Array:
        return pa.ListArray.from_arrays(pa.array(self.offsets, pa.int32()), self.values)


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def runs_from(firsts: Array, counts: Array) -> Array:
    """Return so many consecutive numbers from each first one, end to end.

    >>> runs_from(np.array([7, 1]), np.array([2, 3])).tolist()
    [7, 8, 1, 2, 3]
    """
    numbers: Array = np.repeat(firsts - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
    return numbers


def positions_of(byte: int, data: Array) -> Array:
    """Return `np.flatnonzero(data == byte)`, without making a mask as large as the data.

    >>> positions_of(ord("a"), np.frombuffer(b"banana", np.uint8)).tolist()
    [1, 3, 5]
    """
    tiles = range(0, len(data) + 1, TILE_BYTES)  # empty data needs a tile too
    return np.concatenate([(data[start : start + TILE_BYTES] == byte).nonzero()[0] + start for start in tiles])


def slices(values: Array, starts: Array, ends: Array) -> Ragged:
    """Return `values[start:end]` for each start and end, as rows copied by Arrow's `take`.

    >>> slices(np.arange(10), np.array([7, 1]), np.array([9, 4])).to_lists().to_pylist()
    [[7, 8], [1, 2, 3]]
    """
    # As Arrow offsets, these make every second row a slice. The rows between may run backwards, and are never read.
    # Arrow does not promise to allow that; tests/arrays/test_buffers.py checks it.
    edges = np.stack([starts, ends], axis=1).ravel().astype(np.int64) * values.itemsize
    if not len(edges) or not len(values):
        return Ragged(np.zeros(len(starts) + 1, np.int64), values[:0])
    # `take` reserves memory by the mean length of a row, so a last row, never read, is sized to make that mean right.
    end = edges[0] + 2 * (edges[1::2] - edges[::2] + 1).sum()
    buffers = [None, pa.py_buffer(np.append(edges, [end, values.nbytes])), pa.py_buffer(values)]
    rows = pa.Array.from_buffers(pa.large_binary(), len(edges) + 1, buffers)[:-1]
    taken = Ragged.from_arrow(rows.take(np.arange(0, len(edges), 2)))
    return Ragged(taken.offsets // values.itemsize, taken.values.view(values.dtype))


def join_rows(*parts: Ragged) -> Ragged:
    """Concatenate row by row: row `i` of the result is row `i` of every part, end to end."""
    bases = offsets_of(np.array([len(part.values) for part in parts]))
    edges = np.stack([part.offsets for part in parts], axis=1) + bases[:-1]
    joined = slices(np.concatenate([part.values for part in parts]), edges[:-1].ravel(), edges[1:].ravel())
    return Ragged(joined.offsets[:: len(parts)].copy(), joined.values)


def stack(parts: Sequence[Ragged]) -> Ragged:
    """Return the rows of all parts, one part after the other."""
    lengths = np.concatenate([part.lengths for part in parts])
    return Ragged(offsets_of(lengths), np.concatenate([part.values for part in parts]))


def repeat_row(row: Sequence[int], times: int) -> Ragged:
    return Ragged(np.arange(times + 1) * len(row), np.tile(np.fromiter(row, np.int32), times))


def joined_text(records: Ragged, joiner: str | pa.Array, wanted: Array | None = None) -> Ragged:
    """Return each `wanted` record with the joiner before it. An array of bytes gives each record its own joiner."""
    wanted = np.ones(len(records), bool) if wanted is None else wanted
    nothing = pa.scalar(b"", pa.large_binary())
    gap = pa.scalar(joiner.encode(), pa.large_binary()) if isinstance(joiner, str) else joiner
    # A null before a record leaves it out, so that the text is copied only once.
    joined = Ragged.from_arrow(pc.binary_join_element_wise(pc.if_else(wanted, gap, None), records.to_bytes(), nothing))
    return Ragged(joined.offsets[np.append(wanted, True)], joined.values)
