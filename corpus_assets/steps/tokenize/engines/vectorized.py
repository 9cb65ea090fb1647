"""Tokenize the word cache's new words, many at once, with the NumPy model of `unigram`."""

import json
from functools import cached_property, partial

import numpy as np
import tokenizers

from corpus_assets.arrays.ragged import Array, Ragged, stack
from corpus_assets.engine.traits import UNSPELLABLE
from corpus_assets.steps.tokenize.engines.base import Transformers, encode_either
from corpus_assets.steps.tokenize.engines.normalizing import fast_normalizer
from corpus_assets.steps.tokenize.engines.unigram import BREAK, Unigram, code_points, has_only_pieces

_BATCH_BYTES = 1 << 18
# NumPy's overhead, in bytes that transformers tokenizes in that time: per batch, and per byte of the longest word.
_SET_UP_BYTES, _BYTES_A_STEP = 3000, 8
_METASPACE = "▁"
_PRE_TOKENIZER = {
    "type": "Sequence",
    "pretokenizers": [
        {"type": "WhitespaceSplit"},
        {"type": "Metaspace", "replacement": _METASPACE, "prepend_scheme": "always", "split": True},
    ],
}
_BLANK = 2  # the kind of a character c is the number of words in "a" + c + "a"


class Vectorized:
    """An encoder for tokenizers like T5's and XLM-R's. It asks transformers for others, or if that is quicker."""

    def __init__(self, plain: Transformers) -> None:
        self._plain, self._tokenizer = plain, plain.tokenizer
        self._normalize, self._kinds = fast_normalizer(plain.tokenizer.normalizer), np.zeros(BREAK, np.int8)

    def encode(self, words: Ragged) -> Ragged:
        return stack([*map(self._encode_batch, words.batches(_BATCH_BYTES))])

    @cached_property
    def model(self) -> Unigram | None:
        tokenizer = self._tokenizer
        pre_tokenizer = tokenizer.pre_tokenizer and json.loads(tokenizer.pre_tokenizer.__getstate__())
        if pre_tokenizer != _PRE_TOKENIZER or not isinstance(tokenizer.model, tokenizers.models.Unigram):
            return None
        if not all(UNSPELLABLE in token.content for token in tokenizer.get_added_tokens_decoder().values()):
            return None
        model = self._plain.model_spec()
        return Unigram(model) if has_only_pieces(model) else None

    def _encode_batch(self, words: Ragged) -> Ragged:
        costs = _SET_UP_BYTES + words.lengths * _BYTES_A_STEP  # if this word is the longest
        is_quicker = costs < min(len(words.values), _BATCH_BYTES)
        if not is_quicker.any() or self.model is None:
            return self._plain.encode(words)
        return encode_either(words, is_quicker, partial(self._by_model, model=self.model), self._plain)

    def _by_model(self, words: Ragged, model: Unigram) -> Ragged:
        texts = code_points([" " + self._normalize(word) for word in words.to_strings().to_pylist()])
        text, kinds = texts.values, self._kinds_of(texts.values)
        # Each word starts with ▁. Where one has none, the blank before it becomes ▁.
        is_kept = (text == ord(_METASPACE)) | (kinds != _BLANK) | (np.roll(kinds, -1) != _BLANK)
        text, opens = np.where(kinds == _BLANK, ord(_METASPACE), text), kinds == _BLANK
        if not len(kept := np.flatnonzero(is_kept)):
            return Ragged(np.zeros_like(texts.offsets), text[:0])
        breaks = np.append(np.flatnonzero(opens[kept])[1:], len(kept))
        broken = np.insert(text[kept], breaks, BREAK)
        tokens = model(broken)[broken != BREAK]
        starts = np.flatnonzero(tokens >= 0)
        return Ragged(np.searchsorted(kept[starts], texts.offsets), tokens[starts])

    def _kinds_of(self, text: Array) -> Array:
        """Return each character's kind. The pre-tokenizer has its own Unicode tables, so it is asked, once for each."""
        for code in np.unique(text[self._kinds[text] == 0]).tolist():
            self._kinds[code] = len(self._tokenizer.pre_tokenizer.pre_tokenize_str(f"a{chr(code)}a"))
        kinds: Array = self._kinds[text]
        return kinds
