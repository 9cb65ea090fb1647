"""A vocabulary as a trie, walked from every position of a text at once."""

from collections.abc import Iterator, Mapping

import numpy as np

from corpus_assets.stages.engines.slots import KEY, Slots
from corpus_assets.stages.ragged import Array, Ragged, offsets_of

BREAK = 0x110000  # no character, so no piece goes on through it
ROOT = -1


def code_points(texts: list[str]) -> Ragged:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return Ragged(offsets_of(lengths), np.frombuffer("".join(texts).encode("utf-32-le"), "<i4"))


class Trie:
    """A node is the slot of its parent and its character.

    >>> text = np.array([*map(ord, "abab"), BREAK])
    >>> found = Trie({"b": 7, "aba": 8}).matches(text, np.arange(4), np.full(4, ROOT))
    >>> [(length, starts.tolist(), ids.tolist()) for length, starts, ids in found if len(ids)]
    [(1, [1, 3], [7, 7]), (3, [0], [8])]
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        pieces = code_points([*ids])
        self._nodes = Slots((len(pieces.values) * 5 // 4 + 64).bit_length())
        nodes, rows, lengths = np.full(len(pieces), ROOT), np.arange(len(pieces)), pieces.lengths
        for depth in range(lengths.max()):
            rows = rows[lengths[rows] > depth]
            nodes[rows] = self._nodes.add(_edges(nodes[rows], pieces.values[pieces.offsets[rows] + depth]))[0]
        self._ids = np.full(len(self._nodes), -1, np.int32)
        self._ids[nodes[lengths > 0]] = np.fromiter(ids.values(), np.int32)[lengths > 0]

    def add_prefix(self, prefix: str) -> int:
        """Its node, from which `matches` finds the rests of the pieces that begin with it."""
        node = np.array([ROOT])
        for character in prefix:
            node = self._nodes.add(_edges(node, np.array([ord(character)])))[0]
        return int(node[0])

    def matches(self, text: Array, starts: Array, nodes: Array) -> Iterator[tuple[int, Array, Array]]:
        """For each length from 1, the starts at which a piece goes on from their node, and its id."""
        length = 0
        while len(starts):
            nodes, missing = self._nodes.find(_edges(nodes, text[starts + length]))
            nodes[missing] = ROOT  # to which no edge leads
            going_on = np.flatnonzero(nodes != ROOT)
            starts, nodes, length = starts[going_on], nodes[going_on], length + 1
            ids = self._ids[nodes]
            yield length, starts[found := np.flatnonzero(ids >= 0)], ids[found]


def _edges(nodes: Array, characters: Array) -> Array:
    return np.stack([nodes, characters + 1], axis=1, dtype=np.int64).view(KEY).ravel()
