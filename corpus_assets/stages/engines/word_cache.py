"""The engine for any tokenizer that starts afresh at seams: transformers sees each distinct word once."""

import numpy as np
import xxhash

from corpus_assets.stages.engines.base import Engine, Transformers
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Array, Ragged, slices, stack
from corpus_assets.stages.words import is_seam

_WORTH_CACHING_BYTES = 300  # below this, setting up the arrays takes longer than transformers
_BATCH_BYTES = 1 << 19  # so few that the new words of a batch always find free slots
_SLOT_BITS, _MOST_WORDS, _MOST_IDS = 21, 1_400_000, 10_000_000
_KEY = np.dtype("V16")  # a short word's bytes and, last, its length; or a longer word's hash
_KEY_MASKS = np.tri(_KEY.itemsize + 1, _KEY.itemsize, -1, np.uint8) * np.uint8(0xFF)  # by length
_MIXERS = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F


class WordCache(Engine):
    """A hash table in NumPy arrays, which a whole batch of words probes in step."""

    def __init__(self, plain: Transformers, profile: Profile) -> None:
        if not profile.splits_at_seams:
            raise ValueError("this tokenizer looks across spaces")
        self._plain, self._profile = plain, profile
        self._forget()

    def encode(self, texts: Ragged) -> Ragged:
        is_edge = np.append(is_seam(texts.values, self._profile.seams, self._profile.more_seams), True)
        is_edge[texts.offsets - 1] = False  # a text's last space is not followed by a word
        is_edge[texts.offsets] = True
        words = Ragged(np.flatnonzero(is_edge), texts.values)
        ids = stack([self._look_up(batch) for batch in words.batches(_BATCH_BYTES)])
        return Ragged(ids.offsets[np.searchsorted(words.offsets, texts.offsets)], ids.values)

    def encode_one(self, text: bytes) -> Array:
        if len(text) < _WORTH_CACHING_BYTES:
            return self._plain.encode_one(text)
        return self.encode(Ragged(np.array([0, len(text)]), np.frombuffer(text, np.uint8))).values

    def _forget(self) -> None:
        self._keys = np.zeros(1 << _SLOT_BITS, _KEY)
        self._places = np.zeros((1 << _SLOT_BITS, 2), np.int32)  # where a word's ids start and end
        self._ids, self._word_count, self._id_count = np.empty(_MOST_IDS, np.int32), 0, 0

    def _look_up(self, words: Ragged) -> Ragged:
        if self._word_count > _MOST_WORDS or self._id_count > _MOST_IDS - _BATCH_BYTES:
            self._forget()
        slots, new = self._find_slots(_keys_of(words))
        if len(new):
            self._learn(slots[new], self._plain.encode(words.take(new)))
        return slices(self._ids, *self._places.take(slots, axis=0).T)

    def _find_slots(self, keys: Array) -> tuple[Array, Array]:
        """The slot of each key, and the keys that have just taken a free one."""
        low, high = _halves(keys)
        slots = ((low * _MIXERS[0] ^ high) * _MIXERS[1] >> 64 - _SLOT_BITS).view(np.int64)
        waiting, new = _differ(self._keys.take(slots), keys), [slots[:0]]
        while len(waiting):
            free = waiting[_halves(self._keys[slots[waiting]])[1] == 0]
            new.append(free[np.unique(slots[free], return_index=True)[1]])
            self._keys[slots[new[-1]]] = keys[new[-1]]
            waiting = waiting[_differ(self._keys[slots[waiting]], keys[waiting])]
            slots[waiting] = (slots[waiting] + 1) % len(self._keys)
        return slots, np.concatenate(new)

    def _learn(self, slots: Array, ids: Ragged) -> None:
        edges = self._id_count + ids.offsets
        if edges[-1] > len(self._ids):
            self._ids = np.resize(self._ids, edges[-1])
        self._ids[edges[0] : edges[-1]] = ids.values
        self._places[slots, 0], self._places[slots, 1] = edges[:-1], edges[1:]
        self._word_count, self._id_count = self._word_count + len(slots), edges[-1]


def _keys_of(words: Ragged) -> Array:
    lengths = np.minimum(words.lengths, _KEY.itemsize)
    padded = np.append(words.values, np.zeros(_KEY.itemsize, np.uint8))
    keys: Array = np.ndarray(len(words.values), _KEY, padded, strides=1)[words.offsets[:-1]]
    key_bytes = keys.view(np.uint8).reshape(-1, _KEY.itemsize)
    key_bytes &= _KEY_MASKS.take(lengths, axis=0)
    if len(long := np.flatnonzero(lengths == _KEY.itemsize)):
        keys[long] = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, words.take(long).to_bytes().to_pylist())), _KEY)
    key_bytes[:, -1] = lengths
    return keys


def _halves(keys: Array) -> Array:
    return keys.view("<u8").reshape(-1, 2).T


def _differ(one: Array, other: Array) -> Array:
    """The positions at which they do. NumPy would compare keys byte by byte."""
    return np.flatnonzero((one.view("<u8") != other.view("<u8")).view(np.uint16) > 0)
