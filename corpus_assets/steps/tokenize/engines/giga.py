"""The engine for BPE: gigatoken, which is quickest on one long text.

Its Unicode tables are newer than those of transformers, so it takes a new letter for a letter where transformers does
not, and normalizes new combining characters. Text with such a character therefore goes to transformers, as does text
with a byte that the vocabulary lacks.

Many short texts share a call, kept apart by a random added token. The lengths of the tokens tell where spans meet.
"""

import json
import re
import secrets
from functools import cache

import numpy as np
import polars as pl
import psutil
import tokenizers

from corpus_assets.arrays.ragged import TILE_BYTES, Array, Ragged, joined_text, offsets_of, positions_of, stack
from corpus_assets.arrays.utf8 import windows
from corpus_assets.engine import TokenizerTraits
from corpus_assets.steps.tokenize.engines.base import Engine, Transformers, encode_either
from corpus_assets.steps.tokenize.engines.long_words import encode_in_windows, looks_only_near

_MOST_GROWTH, _TOKENS_PER_CHECK = 170 << 20, 4 << 20
_LONG_BYTES = 2 * TILE_BYTES
_WORTH_JOINING = 64  # fewer texts get a call each
# The characters on which the two agree. U+0295 is a small letter in one table, and has no case in the other.
_FOR_PATTERNS = r"[\p{Age=15.0}--\u0295]"
_FOR_NORMALIZERS = r"[\p{Age=9.0}[\p{Age=15.0}&&[\p{So}\p{Han}]--\p{M}]--\u0295]"
_FIRST_BYTE = 0xCA  # of U+0295; all characters with a lower first byte are safe
_FIRST_OF_HAN, _LAST_OF_HAN = 0xE4, 0xE9  # and so are all with these first bytes, from U+4000 to U+9FFF


class Gigatoken(Engine):
    def __init__(self, plain: Transformers, traits: TokenizerTraits) -> None:
        if not isinstance(plain.tokenizer.model, tokenizers.models.BPE):
            raise ValueError("this tokenizer is no BPE")
        head, model = plain.tokenizer.to_str().split(',"model":', 1)  # the model comes last, and is long
        spec = json.loads(head + "}")
        self._is_like_gpt2 = looks_only_near(spec)
        self._lacking = _lacking_bytes(plain.tokenizer) if self._is_like_gpt2 else {}
        if self._lacking:  # gigatoken needs a token for each byte, though it gets no text that has these
            filled = json.loads(model[:-1])
            filled["vocab"] |= {token: id_ for id_, token in enumerate(self._lacking.values(), traits.vocabulary_size)}
            model = json.dumps(filled) + "}"
        # Many texts go through one call, with a token between them that none of them can hold.
        self._divider, self._divider_id = f"\x01{secrets.token_urlsafe(9)}", traits.vocabulary_size + len(self._lacking)
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
        spec["added_tokens"].append({"id": self._divider_id, "content": self._divider, **flags})
        self._definition, self._tokens_left = f'{json.dumps(spec)[:-1]},"model":{model}', _TOKENS_PER_CHECK
        self._id_type, self._plain = traits.id_type, plain
        self._safe = SafeCharacters(normalizes=spec["normalizer"] is not None)
        self._load()
        self._token_bytes: Array | None = None
        if spec["normalizer"] is None:  # then the tokens spell the text
            vocabulary, self._token_bytes = self._tokenizer.vocab, np.zeros(self._tokenizer.vocab_size, np.int32)
            self._token_bytes[[*vocabulary]] = [*map(len, vocabulary.values())]
        self._memory_limit = _memory() + _MOST_GROWTH
        # The divider is of no use to a tokenizer like Llama's: it puts a space before a text, but not after a token.
        self._divides = np.array_equal(self._run(f"{self._divider}a".encode())[1:], self._run(b"a"))

    def encode(self, texts: Ragged) -> Ragged:
        if len(texts) and (len(texts) < _WORTH_JOINING or not self._divides):
            return self._encode_each(texts)
        if (is_long := texts.lengths > _LONG_BYTES).any():
            return encode_either(texts, is_long, self._encode_each, self)
        if (is_unsafe := self._unsafe_rows(texts)).any():
            return encode_either(texts, ~is_unsafe, self.encode, self._plain)
        is_filled = texts.lengths > 0
        ids = self._run(joined_text(texts, self._divider, is_filled).values.tobytes())
        is_divider, filled_before = ids == self._divider_id, offsets_of(is_filled)
        return Ragged(np.append(np.flatnonzero(is_divider), len(ids))[filled_before] - filled_before, ids[~is_divider])

    def encode_one(self, text: bytes) -> Array:
        if len(text) > _LONG_BYTES and self._is_like_gpt2 and self._token_bytes is not None:
            return encode_in_windows(
                text, lambda part: self._encode_whole(part).astype(self._id_type), self._token_bytes
            )
        return self._encode_whole(text)

    def _encode_each(self, texts: Ragged) -> Ragged:
        rows = [*map(self.encode_one, texts.to_bytes().to_pylist())]
        return Ragged(offsets_of(np.fromiter(map(len, rows), np.int64)), np.concatenate(rows))

    def _encode_whole(self, text: bytes) -> Array:
        is_unsafe = self._safe.is_unsafe(text) or any(byte in text for byte in self._lacking)
        return self._plain.encode_one(text) if is_unsafe else self._run(text)

    def _unsafe_rows(self, texts: Ragged) -> Array:
        unsafe = self._safe.unsafe_rows(texts)
        for byte in filter(texts.values.tobytes().__contains__, self._lacking) if self._lacking else ():
            unsafe |= np.diff(np.searchsorted(positions_of(byte, texts.values), texts.offsets)) > 0
        return unsafe

    def _run(self, text: bytes) -> Array:
        ids = self._tokenizer.encode(text)
        self._tokens_left -= len(ids)
        if self._tokens_left < 0:
            # gigatoken is quick because it remembers every word, so it is replaced once it has grown too much.
            self._tokens_left = _TOKENS_PER_CHECK
            if _memory() > self._memory_limit:
                del self._tokenizer
                self._load()
                # The growth may not have been its own, and then it would be replaced again and again.
                self._memory_limit = max(self._memory_limit, _memory() + _MOST_GROWTH // 2)
        return ids.view(np.int32)

    def encode_spans(self, spans: Ragged) -> Ragged:
        return stack([self._encode_tile(tile).astype(self._id_type) for tile in spans.batches(TILE_BYTES)])

    def _encode_tile(self, spans: Ragged) -> Ragged:
        """Encode the spans as one text, which is quicker, and find where they meet from the lengths of the tokens."""
        whole = Ragged(spans.offsets[[0, -1]], spans.values)
        if self._token_bytes is not None and len(spans.values) <= _LONG_BYTES and not self._unsafe_rows(whole)[0]:
            ids = self._run(spans.values.tobytes())
            edges = np.zeros(len(ids) + 1, np.int32)
            self._token_bytes.take(ids).cumsum(dtype=np.int32, out=edges[1:])
            offsets = edges.searchsorted(spans.offsets.astype(np.int32))
            if offsets[-1] == len(ids) and np.array_equal(edges[offsets], spans.offsets):
                return Ragged(offsets, ids)
            self._token_bytes = None  # this tokenizer adds or drops text, so lengths are of no use
        return self.encode(spans)

    def _load(self) -> None:
        import gigatoken

        self._tokenizer = gigatoken.Tokenizer.from_json(self._definition).backend


@cache
class SafeCharacters:
    """The characters on which gigatoken agrees with transformers. test_unicode.py tries all through both."""

    def __init__(self, normalizes: bool) -> None:
        scalars = np.delete(np.arange(0x110000, dtype="<u4"), np.s_[0xD800:0xE000]).tobytes().decode("utf-32-le")
        safe = _FOR_NORMALIZERS if normalizes else _FOR_PATTERNS
        runs = [(run[0], run[-1]) for run in pl.Series([scalars]).str.extract_all(f"{safe}+")[0]]
        self._unsafe = re.compile("[^" + "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in runs) + "]")
        # UTF-8 keeps the order of characters, so the four bytes from the start of one can be compared as a number.
        bounds = [(low.encode().ljust(4, b"\0"), high.encode().ljust(4, b"\xff")) for low, high in runs]
        self._lows, self._highs = np.array([[*map(int.from_bytes, pair)] for pair in bounds], np.uint32).T.copy()
        pairs = np.arange(1 << 16, dtype=np.uint32) << 16
        self._may_be_unsafe = self._run_of(pairs | 0x8080).clip(0) != self._run_of(pairs | 0xBFBF)

    def unsafe_rows(self, texts: Ragged) -> Array:
        """Return whether each text holds an unsafe character. Most characters are told by their first two bytes."""
        data = texts.values
        starts = np.flatnonzero((data >= _FIRST_BYTE) & (data - _FIRST_OF_HAN > _LAST_OF_HAN - _FIRST_OF_HAN))
        starts = starts[self._may_be_unsafe[data[starts].astype(np.uint16) << 8 | data[starts + 1]]]
        others = starts[self._run_of(windows(data, starts, 4).view(">u4").ravel()) < 0] if len(starts) else starts
        return np.diff(np.searchsorted(others, texts.offsets)) > 0

    def is_unsafe(self, text: bytes) -> bool:
        """Return whether one text holds an unsafe character. For one text, a regex is quicker."""
        return not text.isascii() and bool(self._unsafe.search(text.decode()))

    def _run_of(self, characters: Array) -> Array:
        """Return the run of safe characters that each lies in, or -1."""
        runs = np.searchsorted(self._lows, characters, "right") - 1
        return np.where(characters <= self._highs[runs], runs, -1)


def prepare() -> None:
    """Do ahead what every first use of this engine waits for, whatever the tokenizer."""
    import gigatoken  # noqa: F401

    SafeCharacters(normalizes=False).unsafe_rows(Ragged.from_texts(["é"]))


def _lacking_bytes(tokenizer: tokenizers.Tokenizer) -> dict[int, str]:
    """Return the bytes that a byte-level BPE skips for want of a token, as SmolLM2's does, and how it spells them."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    # A printable byte is spelled as itself, and the others, in order, by the characters from U+0100.
    in_order = sorted(range(256), key=lambda byte: chr(byte) not in alphabet)
    return {byte: token for byte, token in zip(in_order, alphabet, strict=True) if tokenizer.token_to_id(token) is None}


def _memory() -> int:
    """Return the bytes that this process uses, without the files that it has mapped."""
    used = psutil.Process().memory_info()
    return int(used.rss - getattr(used, "shared", 0))
