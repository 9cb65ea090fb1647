"""Unigram as transformers runs it, vectorized over many words.

The model takes code points in which every word is followed by a `BREAK`. It returns the id of the token that starts at
each position, or -1. It finds the vocabulary's pieces by walking a trie from every position at once.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from corpus_assets.arrays import Array, Ragged, offsets_of
from corpus_assets.engine.traits import UNSPELLABLE
from corpus_assets.steps.tokenize.engines.hash_table import KEY, HashTable

BREAK = 0x110000  # is no character, so no piece goes on through it
ROOT = -1
_UNKNOWN_PENALTY = 10.0


class Unigram:
    """A model that takes the best sum of scores, by Viterbi. It adds in Rust's order, since that decides ties."""

    def __init__(self, model: dict[str, Any]) -> None:
        self._trie = Trie({piece: id_ for id_, (piece, _) in enumerate(model["vocab"])})
        self._unknown, self._scores = model["unk_id"], np.array([score for _, score in model["vocab"]])
        self._scores[self._unknown] = self._scores.min() - _UNKNOWN_PENALTY

    def __call__(self, text: Array) -> Array:
        firsts, ends = _words(text)
        last_id, last_start = self._best_paths(text, firsts, ends)
        tokens = np.full(len(text), -1, np.int32)
        while len(ends := ends[last_id[ends] >= 0]):
            tokens[last_start[ends]] = last_id[ends]
            ends = last_start[ends]
        is_unknown = tokens == self._unknown
        tokens[1:][is_unknown[1:] & is_unknown[:-1]] = -1  # a run of unknown characters is one token
        return tokens

    def _best_paths(self, text: Array, firsts: Array, ends: Array) -> tuple[Array, Array]:
        """Return the id and the start of the last token on the best path to each position."""
        depths = np.arange(len(text)) - np.repeat(firsts, ends + 1 - firsts)
        starts, piece_ends, ids = self._lattice(text)
        order = np.argsort(depths.astype(np.min_scalar_type(depths.max()))[starts], kind="stable")
        starts, piece_ends, ids = starts[order], piece_ends[order], ids[order]
        scores, best, last = self._scores[ids], np.full(len(text), -np.inf), np.full(len(text), -1)
        best[firsts] = 0
        for low, high in pairwise(np.searchsorted(depths[starts], range(depths.max() + 1)).tolist()):
            sums, targets = best[starts[low:high]] + scores[low:high], piece_ends[low:high]
            better = (sums > best[targets]).nonzero()[0]
            targets = targets[better]
            best[targets], last[targets] = sums[better], better + low
        return np.where(last >= 0, ids[last], -1), starts[last]

    def _lattice(self, text: Array) -> tuple[Array, Array, Array]:
        """Return the start, end and id of every piece in the text. A character that is no piece is unknown."""
        characters = np.flatnonzero(text != BREAK)
        (_, known, known_ids), *longer = self._trie.matches(text, characters)
        singles = np.full(len(text), self._unknown, np.int32)
        singles[known] = known_ids
        found = [(1, characters, singles[characters]), *longer]
        starts, ends, ids = zip(*((starts, starts + length, ids) for length, starts, ids in found), strict=True)
        return np.concatenate(starts), np.concatenate(ends), np.concatenate(ids)


class Trie:
    """A vocabulary as a trie in a hash table. A node is the slot of the key (parent, character).

    >>> text = np.array([*map(ord, "abab"), BREAK])
    >>> found = Trie({"b": 7, "aba": 8}).matches(text, np.arange(4))
    >>> [(length, starts.tolist(), ids.tolist()) for length, starts, ids in found if len(ids)]
    [(1, [1, 3], [7, 7]), (3, [0], [8])]
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        pieces = code_points([*ids])
        self._nodes = HashTable((len(pieces.values) * 5 // 4 + 64).bit_length())
        nodes, rows, lengths = np.full(len(pieces), ROOT), np.arange(len(pieces)), pieces.lengths
        for depth in range(lengths.max()):
            rows = rows[lengths[rows] > depth]
            nodes[rows] = self._nodes.add(_edges(nodes[rows], pieces.values[pieces.offsets[rows] + depth]))[0]
        self._ids = np.full(len(self._nodes), -1, np.int32)
        self._ids[nodes[lengths > 0]] = np.fromiter(ids.values(), np.int32)[lengths > 0]

    def matches(self, text: Array, starts: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield each length from 1, the starts of the pieces of that length, and their ids."""
        length, nodes = 0, np.full(len(starts), ROOT)
        while len(starts):
            nodes, missing = self._nodes.find(_edges(nodes, text[starts + length]))
            nodes[missing] = ROOT  # no edge leads to the root, so it can mean a dead end
            going_on = np.flatnonzero(nodes != ROOT)
            starts, nodes, length = starts[going_on], nodes[going_on], length + 1
            ids = self._ids[nodes]
            yield length, starts[found := np.flatnonzero(ids >= 0)], ids[found]


def _edges(nodes: Array, characters: Array) -> Array:
    return np.stack([nodes, characters + 1], axis=1, dtype=np.int64).view(KEY).ravel()


def _words(text: Array) -> tuple[Array, Array]:
    ends = np.flatnonzero(text == BREAK)
    return np.append(0, ends[:-1] + 1), ends


def has_only_pieces(unigram: dict[str, Any]) -> bool:
    """Return whether all text outside the vocabulary becomes the unknown token, and no text spells that token."""
    unknown = unigram["unk_id"]
    return unknown is not None and UNSPELLABLE in unigram["vocab"][unknown][0] and not unigram["byte_fallback"]


def code_points(texts: list[str]) -> Ragged:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return Ragged(offsets_of(lengths), np.frombuffer("".join(texts).encode("utf-32-le"), "<i4"))
