"""The characters on which gigatoken is known to agree with transformers.

Each has Unicode tables of its own. gigatoken's are newer, so it takes a new letter for a letter where transformers does
not, and normalizes marks that transformers does not know. tests/test_unicode.py sweeps every character through both.
"""

import re
from functools import cache

import numpy as np
import polars as pl

from corpus_assets.stages.ragged import Array, Ragged
from corpus_assets.stages.words import windows

# U+0295 is a small letter in one table, and has no case in the other.
_FOR_PATTERNS = r"[\p{Age=15.0}--\u0295]"
_FOR_NORMALIZERS = r"[\p{Age=9.0}[\p{Age=15.0}&&[\p{So}\p{Han}]--\p{M}]--\u0295]"
_FIRST_LEAD = 0xCA  # the first byte of U+0295, before which all are known


@cache
class KnownCharacters:
    def __init__(self, normalizes: bool) -> None:
        scalars = np.delete(np.arange(0x110000, dtype="<u4"), np.s_[0xD800:0xE000]).tobytes().decode("utf-32-le")
        known = _FOR_NORMALIZERS if normalizes else _FOR_PATTERNS
        runs = [(run[0], run[-1]) for run in pl.Series([scalars]).str.extract_all(f"{known}+")[0]]
        self._other = re.compile("[^" + "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in runs) + "]")
        # UTF-8 keeps the order of characters, so the four bytes from the start of one can be compared as a number.
        bounds = [(low.encode().ljust(4, b"\0"), high.encode().ljust(4, b"\xff")) for low, high in runs]
        self._lows, self._highs = np.array([[*map(int.from_bytes, pair)] for pair in bounds], np.uint32).T.copy()
        pairs = np.arange(1 << 16, dtype=np.uint32) << 16
        self._has_others = self._run_of(pairs | 0x8080).clip(0) != self._run_of(pairs | 0xBFBF)

    def doubtful_rows(self, texts: Ragged) -> Array:
        """Return, for each text, whether it holds any other character. Most are known by their first two bytes."""
        data = texts.values
        starts = np.flatnonzero(data >= _FIRST_LEAD)
        starts = starts[self._has_others[data[starts].astype(np.uint16) << 8 | data[starts + 1]]]
        others = starts[self._run_of(windows(data, starts, 4).view(">u4").ravel()) < 0] if len(starts) else starts
        return np.diff(np.searchsorted(others, texts.offsets)) > 0

    def is_doubtful(self, text: bytes) -> bool:
        """For one text, on which a regex is quicker."""
        return not text.isascii() and bool(self._other.search(text.decode()))

    def _run_of(self, characters: Array) -> Array:
        """Return the run of known characters that each lies in, or -1."""
        runs = np.searchsorted(self._lows, characters, "right") - 1
        return np.where(characters <= self._highs[runs], runs, -1)
