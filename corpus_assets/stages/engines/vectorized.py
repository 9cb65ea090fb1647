"""Tokenizing many new words at once."""

import json
from functools import cached_property

import numpy as np
import tokenizers

from corpus_assets.stages.engines.base import Transformers
from corpus_assets.stages.engines.models import Unigram, WordPiece, has_only_pieces
from corpus_assets.stages.engines.normalizing import quick_form
from corpus_assets.stages.engines.trie import BREAK, code_points
from corpus_assets.stages.profile import UNSPELLABLE
from corpus_assets.stages.ragged import Array, Ragged, stack

_BATCH_BYTES = 1 << 18
# What the arrays cost, in bytes that transformers tokenizes meanwhile: once, and for each byte of the longest word.
_SET_UP_BYTES, _BYTES_A_STEP = 3000, 8
_MARK = "▁"
_PRE_TOKENIZERS = {
    tokenizers.models.WordPiece: {"type": "BertPreTokenizer"},
    tokenizers.models.Unigram: {
        "type": "Sequence",
        "pretokenizers": [
            {"type": "WhitespaceSplit"},
            {"type": "Metaspace", "replacement": _MARK, "prepend_scheme": "always", "split": True},
        ],
    },
}
_BLANK, _APART = 2, 3  # into how many words a character cuts two letters around it


class Vectorized:
    """For tokenizers like BERT's and XLM-R's. For others, and where it is quicker, it asks transformers."""

    def __init__(self, plain: Transformers) -> None:
        self._plain, self._tokenizer = plain, plain.tokenizer
        self._normalize, self._kinds = quick_form(plain.tokenizer.normalizer), np.zeros(BREAK, np.int8)

    def encode(self, words: Ragged) -> Ragged:
        return stack([*map(self._encode_batch, words.batches(_BATCH_BYTES))])

    @cached_property
    def model(self) -> WordPiece | Unigram | None:
        tokenizer = self._tokenizer
        pre_tokenizer = tokenizer.pre_tokenizer and json.loads(tokenizer.pre_tokenizer.__getstate__())
        if not pre_tokenizer or pre_tokenizer != _PRE_TOKENIZERS.get(type(tokenizer.model)):
            return None
        if not all(UNSPELLABLE in token.content for token in tokenizer.get_added_tokens_decoder().values()):
            return None
        model = self._plain.model_spec()
        if model["type"] == "WordPiece":
            return WordPiece(model) if model["unk_token"] in model["vocab"] else None
        return Unigram(model) if has_only_pieces(model) else None

    def _encode_batch(self, words: Ragged) -> Ragged:
        costs = _SET_UP_BYTES + words.lengths * _BYTES_A_STEP  # if this word is the longest
        is_quicker = costs < min(len(words.values), _BATCH_BYTES)
        if not is_quicker.any() or self.model is None:
            return self._plain.encode(words)
        ours, others = np.flatnonzero(is_quicker), np.flatnonzero(~is_quicker)
        ids = stack([self._by_model(words.take(ours), self.model), self._plain.encode(words.take(others))])
        return ids.take(np.argsort(np.concatenate([ours, others]), kind="stable"))

    def _by_model(self, words: Ragged, model: WordPiece | Unigram) -> Ragged:
        texts = code_points([" " + self._normalize(word) for word in words.to_strings().to_pylist()])
        text, kinds = texts.values, self._kinds_of(texts.values)
        if isinstance(model, WordPiece):  # words end at blanks, and around punctuation
            is_kept, opens = kinds != _BLANK, (kinds == _APART) | (np.roll(kinds, 1) >= _BLANK)
        else:  # each word starts at a mark, and the blank before one that has none becomes it
            is_kept = (text == ord(_MARK)) | (kinds != _BLANK) | (np.roll(kinds, -1) != _BLANK)
            text, opens = np.where(kinds == _BLANK, ord(_MARK), text), kinds == _BLANK
        if not len(kept := np.flatnonzero(is_kept)):
            return Ragged(np.zeros_like(texts.offsets), text[:0])
        breaks = np.append(np.flatnonzero(opens[kept])[1:], len(kept))
        broken = np.insert(text[kept], breaks, BREAK)
        tokens = model(broken)[broken != BREAK]
        starts = np.flatnonzero(tokens >= 0)
        return Ragged(np.searchsorted(kept[starts], texts.offsets), tokens[starts])

    def _kinds_of(self, text: Array) -> Array:
        """The pre-tokenizer is asked about each character once, since its Unicode tables are its own."""
        for code in np.unique(text[self._kinds[text] == 0]).tolist():
            self._kinds[code] = len(self._tokenizer.pre_tokenizer.pre_tokenize_str(f"a{chr(code)}a"))
        kinds: Array = self._kinds[text]
        return kinds
