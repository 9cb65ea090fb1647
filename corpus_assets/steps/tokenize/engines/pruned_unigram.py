"""The plain engine for a large Unigram vocabulary, for which Rust would take 1 kB a piece in every worker.

Cutting one block at a time is slow with so few pieces. So a task that gets over 1 MB of such text loads the whole
vocabulary, which for XLM-R takes some 250 MB more. The amounts are not added up across tasks, or a few long records
would cost every large build that memory.
"""

import json
from typing import Any

import numpy as np
from tokenizers.models import Unigram

from corpus_assets.engine.traits import UNSPELLABLE
from corpus_assets.steps.tokenize.engines.base import Transformers
from corpus_assets.steps.tokenize.engines.normalizing import fast_normalizer
from corpus_assets.steps.tokenize.engines.unigram import has_only_pieces

_LEAST_PIECES = 100_000


class PrunedUnigram(Transformers):
    """The Rust tokenizer with only the pieces that occur in the texts at hand. No other piece can be on a path."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._model: dict[str, Any] = spec["model"] | {"vocab": [[UNSPELLABLE, 0]], "unk_id": 0}
        super().__init__(json.dumps(spec | {"model": self._model, "added_tokens": []}))
        self._unknown, self._pieces = spec["model"]["unk_id"], [piece for piece, _ in spec["model"]["vocab"]]
        self._scores = np.array([score for _, score in spec["model"]["vocab"]])
        self._ids = {piece: id_ for id_, piece in enumerate(self._pieces)}
        self._longest = {piece[:2]: len(piece) for piece in sorted(self._pieces, key=len)}  # by their first two letters
        self._lowest_score, self._is_whole = self._scores.min(), False
        self._normalize = fast_normalizer(self.tokenizer.normalizer)

    @staticmethod
    def suits(spec: dict[str, Any]) -> bool:
        """Return whether the tokenizer is a large Unigram whose model alone gives all its ids."""
        model = spec["model"]
        return (
            model["type"] == "Unigram"
            and len(model["vocab"]) >= _LEAST_PIECES
            and has_only_pieces(model)
            and spec["pre_tokenizer"] is not None
            and all(
                UNSPELLABLE in added["content"] and added["id"] < len(model["vocab"]) for added in spec["added_tokens"]
            )
        )

    def model_spec(self) -> dict[str, Any]:
        vocabulary = [*zip(self._pieces, self._scores.tolist(), strict=True)]
        return self._model | {"vocab": vocabulary, "unk_id": self._unknown}

    def expect_many_calls(self) -> None:
        """Load the whole vocabulary, because pruning for each call takes several times as long as the call."""
        if not self._is_whole:
            self._set_unigram(self.model_spec())
            self._is_whole = True

    def spell(self, ids: list[int]) -> list[str]:
        if self._is_whole:
            return super().spell(ids)
        kept = self._prune_to({*ids})
        return super().spell([*map(kept.index, ids)])

    def _ids_of(self, texts: list[str]) -> list[list[int]]:
        if self._is_whole:
            return super()._ids_of(texts)
        split = self.tokenizer.pre_tokenizer.pre_tokenize_str
        parts = (
            word[start:end]
            for word in {word for text in texts for word, _ in split(self._normalize(text))}
            for start in range(len(word))
            for end in range(start + 1, min(start + self._longest.get(word[start : start + 2], 1), len(word)) + 1)
        )
        kept = self._prune_to({*map(self._ids.get, parts)} - {None})
        return [[kept[number] for number in row] for row in super()._ids_of(texts)]

    def _prune_to(self, ids: set[Any]) -> list[int]:
        """Load only these pieces, and return their true ids. The lowest score stays: it sets the unknown token's."""
        kept = [self._unknown, *ids - {self._unknown}]
        scores = [self._lowest_score, *self._scores[kept[1:]].tolist()]
        self.tokenizer.model = Unigram([*zip(map(self._pieces.__getitem__, kept), scores, strict=True)], 0, False)
        return kept
