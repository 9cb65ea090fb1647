"""A hash table in a NumPy array, probed by a whole batch of keys at once."""

import numpy as np

from corpus_assets.arrays import Array

KEY = np.dtype("V16")  # a key's second half must not be zero, which stands for a free slot
_MIXERS = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F


class HashTable:
    """A table that gives each key a slot of its own. The caller keeps the values, in arrays indexed by slot.

    >>> slots, new = HashTable(3).add(np.array([b"a" * 16, b"b" * 16, b"a" * 16], KEY))
    >>> bool(slots[0] == slots[2] != slots[1]), sorted(new.tolist())
    (True, [0, 1])
    """

    def __init__(self, bits: int) -> None:
        self._bits, self._keys, self.taken = bits, np.zeros(1 << bits, KEY), 0

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Return the slot of each key, and the indices of the missing keys. A missing key gets a free slot."""
        low, high = _halves(keys)
        slots = ((((low * _MIXERS[0]) ^ high) * _MIXERS[1]) >> (64 - self._bits)).view(np.int64)
        held, missing = self._keys.take(slots), [slots[:0]]
        waiting = others = _differences(held, keys)
        while len(waiting):
            is_free = _halves(held)[1][others] == 0
            missing.append(waiting[is_free])
            waiting = waiting[~is_free]
            slots[waiting] = following = (slots[waiting] + 1) & (len(self) - 1)
            others = _differences(held := self._keys.take(following), keys.take(waiting))
            waiting = waiting[others]
        return slots, np.concatenate(missing)

    def add(self, keys: Array) -> tuple[Array, Array]:
        """Add the keys. Return the slot of each, and one index for each distinct key that is new."""
        slots, missing = self.find(keys)
        new = [missing[:0]]
        while len(missing):
            new.append(winners := missing[np.unique(slots[missing], return_index=True)[1]])
            self.taken += len(winners)
            assert self.taken < len(self), "a search ends only at a free slot"
            self._keys[slots[winners]] = keys[winners]
            slots[missing], losers = self.find(keys[missing])
            missing = missing[losers]
        return slots, np.concatenate(new)


def _halves(keys: Array) -> Array:
    return keys.view("<u8").reshape(-1, 2).T


def _differences(one: Array, other: Array) -> Array:
    """Return the indices at which the keys differ. NumPy's own comparison would go byte by byte."""
    return np.flatnonzero((one.view("<u8") != other.view("<u8")).view(np.uint16) > 0)
