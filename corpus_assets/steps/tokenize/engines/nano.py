"""The engine for WordPiece: nanotoken, which has the Unicode tables of transformers, and remembers words itself."""

import numpy as np
import tokenizers

from corpus_assets.arrays.ragged import TILE_BYTES, Array, Ragged, stack
from corpus_assets.arrays.utf8 import HAN, SPACE, is_character
from corpus_assets.engine import TokenizerTraits
from corpus_assets.steps.tokenize.engines.base import Engine, Transformers

_REMEMBERED_WORDS = 1 << 18  # four times as many take 150 MB more, and save a twentieth of the time


class Nanotoken(Engine):
    def __init__(self, plain: Transformers, traits: TokenizerTraits) -> None:
        if not isinstance(plain.tokenizer.model, tokenizers.models.WordPiece):
            raise ValueError("this tokenizer is no WordPiece")
        import nanotoken

        nanotoken.set_cache_entries(_REMEMBERED_WORDS)
        self._tokenizer = nanotoken.WordPieceTokenizer.from_json(plain.tokenizer.to_str())
        self._splits_at_han = traits.split_points == "han"

    def encode(self, texts: Ragged) -> Ragged:
        return stack([*map(self._encode_tile, texts.batches(TILE_BYTES))])

    def encode_one(self, text: bytes) -> Array:
        return self._tokenizer.encode(text, add_special_tokens=False).view(np.int32)

    def _encode_tile(self, texts: Ragged) -> Ragged:
        texts = _with_han_apart(texts) if self._splits_at_han else texts
        rows = texts.to_bytes().to_numpy(zero_copy_only=False).tolist()
        ids, offsets = self._tokenizer.encode_batch(rows, add_special_tokens=False, parallel=False)
        return Ragged(offsets, ids.view(np.int32))


def _with_han_apart(texts: Ragged) -> Ragged:
    """Put a space before each Chinese character, as the normalizer will. It remembers what lies between spaces."""
    starts = np.flatnonzero(is_character(texts.values, HAN))
    if not len(starts):
        return texts
    return Ragged(texts.offsets + np.searchsorted(starts, texts.offsets), np.insert(texts.values, starts, SPACE))
