"""The interface of an engine, the plain engine that the others must equal, and the helpers that they share."""

import json
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
import tokenizers

from corpus_assets.arrays.ragged import Array, Ragged, offsets_of, stack

_BATCH_BYTES = 1 << 12  # an Encoding takes some 100 bytes a token, so only a small batch stays in the CPU's cache


class Engine(ABC):
    @abstractmethod
    def encode(self, texts: Ragged) -> Ragged: ...

    @abstractmethod
    def encode_one(self, text: bytes) -> Array: ...

    def encode_spans(self, spans: Ragged) -> Ragged:
        """Encode consecutive spans of one text, which is cut only at safe split points."""
        return self.encode(spans)

    def expect_many_calls(self) -> None:  # noqa: B027
        """Prepare for so many calls of `encode_one` that speed is worth more memory."""


class Transformers(Engine):
    """The plain engine: the Rust tokenizer inside transformers, which defines the right answer."""

    def __init__(self, definition: str) -> None:
        self.tokenizer = tokenizers.Tokenizer.from_str(definition)
        if isinstance(self.tokenizer.model, tokenizers.models.Unigram):
            # Rust reads some scores wrong in the last bit, which decides between "-", "---" and "---", "-".
            self.tokenizer.model = tokenizers.models.Unigram()  # frees the first model before the second is made
            self._set_unigram(json.loads(definition)["model"])

    def model_spec(self) -> dict[str, Any]:
        return dict(json.loads(self.tokenizer.model.__getstate__()))

    def encode(self, texts: Ragged) -> Ragged:
        lengths, ids = list[int](), array("i")
        for batch in texts.batches(_BATCH_BYTES):
            for row in self._ids_of(batch.to_strings().to_pylist()):
                ids.fromlist(row)
                lengths.append(len(row))
        return Ragged(offsets_of(np.array(lengths, np.int64)), np.array(ids, np.int32))

    def encode_one(self, text: bytes) -> Array:
        return np.array(self._ids_of([text.decode()])[0], np.int32)

    def spell(self, ids: list[int]) -> list[str]:
        """Return the text that each token adds. It is empty for a token that ends inside a character."""
        stream = tokenizers.decoders.DecodeStream(skip_special_tokens=False)
        return [stream.step(self.tokenizer, id_) or "" for id_ in ids]

    def _ids_of(self, texts: list[str]) -> list[list[int]]:
        return [row.ids for row in self.tokenizer.encode_batch_fast(texts)]

    def _set_unigram(self, model: dict[str, Any]) -> None:
        pieces = [*map(tuple, model["vocab"])]
        self.tokenizer.model = tokenizers.models.Unigram(pieces, model["unk_id"], model["byte_fallback"])


def encode_either(texts: Ragged, is_ours: Array, ours: Callable[[Ragged], Ragged], plain: Engine) -> Ragged:
    """Encode the texts in `is_ours` with `ours` and the others with `plain`, keeping their order."""
    rows, others = np.flatnonzero(is_ours), np.flatnonzero(~is_ours)
    ids = stack([ours(texts.take(rows)), plain.encode(texts.take(others))])
    return ids.take(np.argsort(np.concatenate([rows, others]), kind="stable"))
