"""WordPiece and Unigram as transformers runs them, vectorized over many words.

Each takes code points in which every word is followed by a `BREAK`. It gives the id of the token that starts at
each position, or -1.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from corpus_assets.stages.engines.trie import BREAK, ROOT, Trie
from corpus_assets.stages.profile import UNSPELLABLE
from corpus_assets.stages.ragged import Array

_UNKNOWN_PENALTY = 10.0


class WordPiece:
    """The longest piece, again and again. A word that cannot be finished so is unknown as a whole."""

    def __init__(self, model: dict[str, Any]) -> None:
        self._trie, self._unknown = Trie(model["vocab"]), model["vocab"][model["unk_token"]]
        self._inside = self._trie.add_prefix(model["continuing_subword_prefix"])
        self._longest = model["max_input_chars_per_word"]

    def __call__(self, text: Array) -> Array:
        firsts, ends = _words(text)
        nodes = np.full(len(text), self._inside)
        nodes[firsts] = ROOT
        longest, lengths = np.full(len(text), -1, np.int32), np.zeros(len(text), np.int32)
        for length, starts, ids in self._trie.matches(text, np.arange(len(text)), nodes):
            longest[starts], lengths[starts] = ids, length

        tokens, reached = np.full(len(text), -1, np.int32), firsts.copy()
        words = np.flatnonzero(ends - firsts <= self._longest)
        while len(words := words[lengths[reached[words]] > 0]):
            at = reached[words]
            tokens[at], reached[words] = longest[at], at + lengths[at]
        tokens[np.repeat(reached < ends, ends + 1 - firsts)] = -1
        tokens[firsts[reached < ends]] = self._unknown
        return tokens


class Unigram:
    """The pieces with the highest sum of scores, by Viterbi. The sums and their order decide ties, so both are kept."""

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
        """For each position, the last token of the best path to it, and where that starts."""
        depths = np.arange(len(text)) - np.repeat(firsts, ends + 1 - firsts)
        starts, stops, ids = self._lattice(text)
        order = np.argsort(depths.astype(np.min_scalar_type(depths.max()))[starts], kind="stable")
        starts, stops, ids = starts[order], stops[order], ids[order]
        scores, best, last = self._scores[ids], np.full(len(text), -np.inf), np.full(len(text), -1)
        best[firsts] = 0
        for low, high in pairwise(np.searchsorted(depths[starts], range(depths.max() + 1)).tolist()):
            sums, targets = best[starts[low:high]] + scores[low:high], stops[low:high]
            better = (sums > best[targets]).nonzero()[0]
            targets = targets[better]
            best[targets], last[targets] = sums[better], better + low
        return np.where(last >= 0, ids[last], -1), starts[last]

    def _lattice(self, text: Array) -> tuple[Array, Array, Array]:
        """The start, end and id of every piece in the text. A character that is no piece is unknown."""
        characters = np.flatnonzero(text != BREAK)
        (_, known, known_ids), *longer = self._trie.matches(text, characters, np.full(len(characters), ROOT))
        singles = np.full(len(text), self._unknown, np.int32)
        singles[known] = known_ids
        found = [(1, characters, singles[characters]), *longer]
        starts, stops, ids = zip(*((starts, starts + length, ids) for length, starts, ids in found), strict=True)
        return np.concatenate(starts), np.concatenate(stops), np.concatenate(ids)


def _words(text: Array) -> tuple[Array, Array]:
    ends = np.flatnonzero(text == BREAK)
    return np.append(0, ends[:-1] + 1), ends


def has_only_pieces(unigram: dict[str, Any]) -> bool:
    """Whether what is no piece is unknown, and no text spells the unknown token."""
    unknown = unigram["unk_id"]
    return unknown is not None and UNSPELLABLE in unigram["vocab"][unknown][0] and not unigram["byte_fallback"]
