"""Finding phrases in text, whatever their letter case and white space. `deny` and `find` both search in this way.

Phrases and texts are *folded* first: each character becomes its case-folded form, or nothing if it is white space or
invisible. The texts are UTF-8 bytes, and may begin or end inside a character, as a block of tokens does.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.compute as pc
from ahocorasick_rs import BytesAhoCorasick

from corpus_assets.arrays.ragged import Array, Ragged, join_rows, offsets_of, slices
from corpus_assets.arrays.utf8 import SPACE, WHITESPACE, windows

BREAK = b"\xff"  # no phrase reaches over this byte, since UTF-8 never has it
_CONTROLS = "".join(map(chr, range(SPACE)))
_INVISIBLE = "\xad\u200b\u200c\u200d\u2060\ufeff"  # the soft hyphen, and the spaces and joiners that have no width
_TURKISH = {"İ": "i", "ı": "i"}  # case folding would keep them apart from their own capitals and small letters
_EXCEPTIONS = str.maketrans(_TURKISH | dict.fromkeys(WHITESPACE + _CONTROLS + _INVISIBLE, ""))
_LAST_CASED = 0x1E943
_SEARCHED_BYTES = 1 << 20  # at a time, since the library lists each match as a Python tuple


class Matches(NamedTuple):
    """Where phrases stand in folded bytes. They may overlap."""

    phrases: Array  # the index of each one's phrase
    starts: Array
    ends: Array


class Phrases:
    """Folded phrases, which an Aho-Corasick automaton finds in one pass."""

    def __init__(self, folded: Iterable[bytes]) -> None:
        self.folded = [*folded]
        self.longest = max(map(len, self.folded), default=0)
        self._automaton = BytesAhoCorasick(self.folded)

    def matches(self, folded: Array) -> Matches:
        """Return all matches in folded bytes.

        >>> Phrases([b"ana", b"x"]).matches(np.frombuffer(b"banana", np.uint8)).starts.tolist()
        [1, 3]
        """
        found = [np.zeros((0, 3), np.int64)]
        for start in range(0, len(folded), _SEARCHED_BYTES):
            part = folded[start : start + _SEARCHED_BYTES + self.longest].tobytes()
            listed = self._automaton.find_matches_as_indexes(part, overlapping=True)
            in_part = np.array(listed, np.int64).reshape(-1, 3)
            found.append(in_part[in_part[:, 1] < _SEARCHED_BYTES] + (0, start, start))
        return Matches(*np.concatenate(found).T)

    def in_rows(self, texts: Ragged, stands_alone: Array) -> tuple[Array, Array]:
        """Return the row in which each match begins, and its phrase. None runs on into a row that `stands_alone`."""
        folded = after_breaks(fold(texts), stands_alone)
        found = self.matches(folded.values)
        return rows_at(folded, found.starts), found.phrases


def fold_text(text: str) -> bytes:
    """Fold one text, the plain way.

    >>> fold_text(" Große\\nSTRASSE ")
    b'grossestrasse'
    """
    return text.translate(_EXCEPTIONS).casefold().encode(errors="surrogatepass")


def fold(texts: Ragged) -> Ragged:
    """Fold each row as `fold_text` does. Bytes that are no whole character stay."""
    if not len(texts.values):
        return texts
    lowered = Ragged.from_arrow(pc.ascii_lower(_with_wide_characters_folded(texts).to_strings()))
    is_kept = lowered.values > SPACE
    kept = pl.Series(lowered.values).filter(pl.Series(is_kept)).to_numpy()  # many times as quick as NumPy
    return Ragged(lowered.offsets - np.searchsorted(np.flatnonzero(~is_kept), lowered.offsets), kept)


def rows_at(texts: Ragged, positions: Array) -> Array:
    return np.searchsorted(texts.offsets, positions, "right") - 1


def unfolded_positions(texts: Ragged, positions: Array) -> Array:
    """Return where the characters begin in the texts that stand at these positions once those are folded."""
    is_edge = np.append(texts.values & 0xC0 != 0x80, True)
    is_edge[texts.offsets] = True
    characters = Ragged(np.flatnonzero(is_edge), texts.values)
    found: Array = characters.offsets[rows_at(fold(characters), positions)]
    return found


def after_breaks(texts: Ragged, has_break: Array) -> Ragged:
    """Return the rows with a break before each one that is marked."""
    return join_rows(Ragged(offsets_of(has_break), np.frombuffer(BREAK * int(has_break.sum()), np.uint8)), texts)


class _Changes(NamedTuple):
    """The characters beyond ASCII that folding changes, in order."""

    may_begin: Array  # for each two bytes
    numbers: Array  # the bytes of each, filled up to four and read as one big-endian number
    widths: Array
    folded: Ragged


@cache
def _changes() -> _Changes:
    characters = map(chr, range(0x80, _LAST_CASED + 1))
    changing = [char.encode() for char in characters if char.casefold() != char or ord(char) in _EXCEPTIONS]
    numbers = np.array([int.from_bytes(data.ljust(4, b"\0")) for data in changing], np.uint32)
    folded = Ragged.from_texts([fold_text(data.decode()).decode() for data in changing])
    return _Changes(np.isin(np.arange(1 << 16), numbers >> 16), numbers, np.array([*map(len, changing)]), folded)


def _with_wide_characters_folded(texts: Ragged) -> Ragged:
    changes, text = _changes(), texts.values
    starts = np.flatnonzero(text[:-1] >= 0xC2)
    starts = starts[changes.may_begin[text[starts].astype(np.uint16) << 8 | text[starts + 1]]]
    numbers = windows(text, starts, 4).view(">u4").ravel()
    nearest = np.searchsorted(changes.numbers, numbers, "right") - 1
    ends, unused_bits = starts + changes.widths[nearest], 8 * (4 - changes.widths[nearest])
    is_same = numbers >> unused_bits == changes.numbers[nearest] >> unused_bits
    is_change = is_same & (ends <= texts.offsets[rows_at(texts, starts) + 1])
    if not is_change.any():
        return texts
    return _replaced(texts, starts[is_change], ends[is_change], changes.folded.take(nearest[is_change]))


def _replaced(texts: Ragged, starts: Array, ends: Array, replacements: Ragged) -> Ragged:
    """Return the rows with each span of their values replaced."""
    size = len(texts.values)
    firsts = np.append(np.stack([np.append(0, ends[:-1]), size + replacements.offsets[:-1]], 1), ends[-1])
    lasts = np.append(np.stack([starts, size + replacements.offsets[1:]], 1), size)
    values = slices(np.append(texts.values, replacements.values), firsts, lasts).values
    growth = offsets_of(replacements.lengths - (ends - starts))
    return Ragged(texts.offsets + growth[np.searchsorted(starts, texts.offsets)], values)
