"""The documents that share a key with another. Their sketches are fetched once, and wait in a file on this machine.

For each of its bands, a document is compared with the first and the latest candidate only.
"""

from itertools import pairwise
from typing import IO

import numpy as np

from corpus_assets.arrays import Array, offsets_of, read_table
from corpus_assets.steps.dedup.signatures import are_alike
from corpus_assets.steps.dedup.step import IndexedChunk
from corpus_assets.storage import Store

_CHUNKS_AT_ONCE, _PAIRS_AT_ONCE, _ROWS_MAPPED = 16, 100_000, 1 << 16


class Candidates:
    """A candidate's *rank* is its place among the sorted `ids`."""

    def __init__(self, store: Store, chunks: list[IndexedChunk], ids: Array, file: IO[bytes]) -> None:
        first_ids = offsets_of(np.array([chunk["documents"] for chunk in chunks]))
        edges = np.searchsorted(ids, first_ids)

        def fetch(at: int) -> list[Array]:
            table, rows = read_table(store, chunks[at]["key"]), ids[edges[at] : edges[at + 1]] - first_ids[at]
            sketches = table["sketch"].chunk(0).values.to_numpy().reshape(len(table), -1)
            return [sketches[rows], *(table[name].to_numpy()[rows] for name in ("line", "valid", "cleaned_hash"))]

        self.ids, self._file = ids, file
        self.lines = np.empty(len(ids), np.int32)
        self.valid = np.empty(len(ids), bool)
        self._cleaned_hashes = np.empty(len(ids), np.uint64)  # 0 where no step rewrites text
        having = np.flatnonzero(np.diff(edges)).tolist()
        for start in range(0, len(having), _CHUNKS_AT_ONCE):
            some = having[start : start + _CHUNKS_AT_ONCE]
            for at, (sketches, *columns) in zip(some, store.each(fetch, some), strict=True):
                ranks = slice(edges[at], edges[at + 1])
                self.lines[ranks], self.valid[ranks], self._cleaned_hashes[ranks] = columns
                file.write(sketches.data)
        file.flush()

    def are_alike(self, ranks: Array, others: Array, least: float) -> Array:
        """Return whether each pair has alike sketches, or had the same text before it was rewritten."""
        hashes = self._cleaned_hashes[ranks]
        alike: Array = (hashes == self._cleaned_hashes[others]) & (hashes != 0)
        for start in range(0, len(ranks), _PAIRS_AT_ONCE):
            some = slice(start, start + _PAIRS_AT_ONCE)
            distinct, positions = np.unique(np.append(ranks[some], others[some]), return_inverse=True)
            ones, their_others = np.split(self._sketches(distinct)[positions], 2)
            alike[some] |= are_alike(ones, their_others, least)
        return alike

    def _sketches(self, ranks: Array) -> Array:
        """Return the sketches of sorted ranks. The file is mapped in pieces, since its pages count as memory."""
        pieces = pairwise(np.unique(np.searchsorted(ranks, range(0, len(self.ids) + _ROWS_MAPPED, _ROWS_MAPPED))))
        rows = (np.memmap(self._file, np.uint8, "r").reshape(len(self.ids), -1)[ranks[a:b]] for a, b in pieces)
        return np.concatenate([*rows])
