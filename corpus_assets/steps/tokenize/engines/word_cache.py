"""The engine for any tokenizer with safe split points: it cuts text into words, and tokenizes each word only once.

The chance that two words share a key is under 10⁻²³. A new word takes transformers 10 to 30 µs, once in each worker, if
the tokenizer is a BPE or has an added token that text can spell. Numba is not used, since it adds 180 MB to each
worker.
"""

import numpy as np
import xxhash

from corpus_assets.arrays.ragged import Array, Ragged, slices, stack
from corpus_assets.engine import TokenizerTraits
from corpus_assets.steps.tokenize.engines.base import Engine, Transformers
from corpus_assets.steps.tokenize.engines.hash_table import KEY, HashTable
from corpus_assets.steps.tokenize.engines.nano import Nanotoken
from corpus_assets.steps.tokenize.engines.vectorized import Vectorized
from corpus_assets.steps.tokenize.split_points import is_split_point

_WORTH_CACHING_BYTES = 300  # below this, setting up the arrays takes longer than transformers
_BATCH_BYTES = 1 << 20  # small enough that the new words of a batch always find free slots
_RUN_BYTES = 1_000_000  # texts are taken in runs of this size, so that a run's words are mostly one batch
_SLOT_BITS, _MOST_WORDS, _MOST_IDS = 21, 1_500_000, 10_000_000
_KEY_MASKS = np.tri(KEY.itemsize + 1, KEY.itemsize, -1, np.uint8) * np.uint8(0xFF)  # indexed by a word's length


class WordCache(Engine):
    def __init__(self, plain: Transformers, traits: TokenizerTraits) -> None:
        if not traits.splits_at_spaces:
            raise ValueError("this tokenizer looks across spaces")
        self._plain, self._traits, self._for_new_words = plain, traits, _quickest(plain, traits)
        self._forget()

    def encode(self, texts: Ragged) -> Ragged:
        return stack([*map(self._encode_run, texts.batches(_RUN_BYTES))])

    def encode_one(self, text: bytes) -> Array:
        if len(text) < _WORTH_CACHING_BYTES:
            return self._plain.encode_one(text)
        return self._encode_run(Ragged(np.array([0, len(text)]), np.frombuffer(text, np.uint8))).values

    def expect_many_calls(self) -> None:
        self._plain.expect_many_calls()

    def _encode_run(self, texts: Ragged) -> Ragged:
        is_edge = np.append(
            is_split_point(texts.values, self._traits.split_points, self._traits.extra_split_points), True
        )
        is_edge[texts.offsets - 1] = False  # a text's last space is not followed by a word
        is_edge[texts.offsets] = True
        words = Ragged(np.flatnonzero(is_edge), texts.values)
        ids = stack([self._look_up(batch) for batch in words.batches(_BATCH_BYTES)])
        return Ragged(ids.offsets[np.searchsorted(words.offsets, texts.offsets)], ids.values)

    def _forget(self) -> None:
        self._table = HashTable(_SLOT_BITS)
        self._id_ranges = np.zeros((len(self._table), 2), np.int32)  # where a word's ids start and end
        self._ids, self._id_count = np.empty(_MOST_IDS, np.int32), 0

    def _look_up(self, words: Ragged) -> Ragged:
        if self._table.taken > _MOST_WORDS or self._id_count > _MOST_IDS - _BATCH_BYTES:
            self._forget()
        try:
            slots, new = self._table.add(_keys_of(words))
            if len(new):
                self._learn(slots[new], self._for_new_words.encode(words.take(new)))
        except BaseException:  # otherwise the worker's later tasks would find these words with no ids
            self._forget()
            raise
        return slices(self._ids, *self._id_ranges.take(slots, axis=0).T)

    def _learn(self, slots: Array, ids: Ragged) -> None:
        edges = self._id_count + ids.offsets
        if edges[-1] > len(self._ids):
            self._ids = np.resize(self._ids, edges[-1])
        self._ids[edges[0] : edges[-1]] = ids.values
        self._id_ranges[slots, 0], self._id_ranges[slots, 1] = edges[:-1], edges[1:]
        self._id_count = edges[-1]


def _quickest(plain: Transformers, traits: TokenizerTraits) -> Nanotoken | Vectorized:
    try:
        return Nanotoken(plain, traits)
    except (ImportError, ValueError):
        return Vectorized(plain)


def _keys_of(words: Ragged) -> Array:
    """Return each word's key: its bytes or, from 16 bytes on, 120 bits of its hash. The last byte is the length."""
    lengths = np.minimum(words.lengths, KEY.itemsize)
    padded = np.append(words.values, np.zeros(KEY.itemsize, np.uint8))
    keys: Array = np.ndarray(len(words.values), KEY, padded, strides=1)[words.offsets[:-1]]
    key_bytes = keys.view(np.uint8).reshape(-1, KEY.itemsize)
    key_bytes &= _KEY_MASKS.take(lengths, axis=0)
    if len(long := np.flatnonzero(lengths == KEY.itemsize)):
        keys[long] = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, words.take(long).to_bytes().to_pylist())), KEY)
    key_bytes[:, -1] = lengths
    return keys
