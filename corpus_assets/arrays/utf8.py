"""Find white space, Chinese characters and word ends in UTF-8 bytes, without decoding them."""

import codecs
from collections.abc import Callable, Iterator
from functools import cache, reduce, wraps
from operator import ior
from typing import Concatenate, ParamSpec

import numpy as np

from corpus_assets.arrays.ragged import TILE_BYTES, Array, Ragged, slices

SPACE = ord(" ")
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what str.strip() removes

Ranges = tuple[tuple[int, int], ...]  # inclusive ranges of non-ASCII code points, in ascending order
P = ParamSpec("P")

_MARGIN = 8  # the bytes that a tile sees of each neighbour
_WIDE_BLANKS = ((0x85, 0x85), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A), (0x2028, 0x2029),
                (0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000))  # fmt: skip
# The characters that BERT's normalizer sets apart as words of their own.
HAN = ((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2A6DF), (0x2A700, 0x2B81F),
       (0x2B920, 0x2CEAF), (0x2F800, 0x2FA1F))  # fmt: skip


def tiled(mask: Callable[Concatenate[Array, P], Array]) -> Callable[Concatenate[Array, P], Array]:
    """Make `mask` run on one cache-sized tile of text at a time. It may look only at neighbouring characters."""

    @wraps(mask)
    def by_tiles(text: Array, /, *args: P.args, **kwargs: P.kwargs) -> Array:
        if len(text) <= TILE_BYTES + 2 * _MARGIN:
            return mask(text, *args, **kwargs)
        found = np.empty(len(text), bool)
        for start in range(0, len(text), TILE_BYTES):
            low, end = max(start - _MARGIN, 0), start + TILE_BYTES
            found[start:end] = mask(text[low : end + _MARGIN], *args, **kwargs)[start - low : end - low]
        return found

    return by_tiles


@tiled
def is_character(text: Array, ranges: Ranges) -> Array:
    """Return a mask of the first byte of each character in the ranges."""
    found = np.zeros(len(text), bool)
    for first, last in (map(_first_byte, ends) for ends in ranges):
        if last - first > 1:  # a first byte between these two decides alone
            found |= text - (first + 1) < last - first - 1
    found[find_characters(text, ranges)] = True
    return found


def find_characters(text: Array, ranges: Ranges) -> Array:
    """Return the positions of the characters in narrow ranges.

    Of a wide range, it finds only the characters that have the same first byte as one of the range's ends.
    """
    first_bytes, bounds = _in_utf8(ranges)
    starts = np.flatnonzero(reduce(ior, (text - low <= span if span else text == low for low, span in first_bytes)))
    heads = np.ndarray(len(text), ">u4", np.append(text, np.zeros(4, np.uint8)), strides=1)[starts]
    found: Array = starts[np.searchsorted(bounds, heads, "right") & 1 == 1]
    return found


@cache
def _in_utf8(ranges: Ranges) -> tuple[list[tuple[int, int]], Array]:
    """Return the runs of first bytes, as start and span, and the ranges' half-open bounds, as numbers.

    UTF-8 keeps the order of code points, so four bytes read as one big-endian number can be compared.
    """
    bounds = [int.from_bytes(chr(code).encode().ljust(4, b"\0")) for low, high in ranges for code in (low, high + 1)]
    first_bytes = {_first_byte(end) for ends in ranges for end in ends}
    starts, ends = ([byte for byte in sorted(first_bytes) if byte + step not in first_bytes] for step in (-1, 1))
    return [(start, end - start) for start, end in zip(starts, ends, strict=True)], np.array(bounds, np.uint32)


def _first_byte(code: int) -> int:
    return chr(code).encode()[0]


def after_han(text: Array, is_han: Array) -> Array:
    """Return a mask of the byte after each Chinese character. It has one more entry, for the end of the text."""
    after = np.zeros(len(text) + 4, bool)
    wide = is_han & (text >= 0xF0)
    after[3:-1] = is_han ^ wide
    after[4:] |= wide
    return after[: len(text) + 1]


@tiled
def blank_bytes(text: Array) -> Array:
    """Return a mask of every byte of every white-space or control character."""
    blank = text <= SPACE
    starts = find_characters(text, _WIDE_BLANKS)
    blank[starts] = blank[starts + 1] = blank[starts[text[starts] >= 0xE0] + 2] = True
    return blank


def follows_blank(text: Array, positions: Array) -> Array:
    """Return whether each position starts the text, or follows white space or a control character."""
    return blank_bytes(windows(text, positions - 3, 3).ravel())[2::3]


def word_ends(text: Array, starts: Array, ends: Array, marks: Array | None) -> Ragged:
    """Return where words end inside each range of whole characters. Word `marks` add the ends of Chinese words.

    >>> word_ends(np.frombuffer(b"a b  c d", np.uint8), np.array([0]), np.array([6]), None).values.tolist()
    [1, 3]
    """
    near = slices(text, starts, ends)
    follows_word = blank = blank_bytes(near.values)
    if marks is not None:
        is_han = is_character(near.values, HAN)
        follows_word = (blank | is_han | after_han(near.values, is_han)[:-1]) & ~slices(marks, starts, ends).values
    is_end = np.empty(len(blank) + 1, bool)
    np.greater(follows_word[1:], blank[:-1], out=is_end[1:-1])
    is_end[near.offsets] = False
    found = np.flatnonzero(is_end)
    offsets = np.searchsorted(found, near.offsets)
    return Ragged(offsets, found + np.repeat(starts - near.offsets[:-1], np.diff(offsets)))


def windows(text: Array, starts: Array, width: int) -> Array:
    """Return a row of `width` bytes from each start, with 0 for the bytes outside the text."""
    inside = starts.clip(0, max(len(text) - width, 0))
    whole = text if len(text) >= width else np.pad(text, (0, width))
    rows: Array = np.ndarray(len(whole) - width + 1, f"V{width}", whole, strides=1)[inside].view((np.uint8, width))
    at = starts[outside := np.flatnonzero(inside != starts), None] + np.arange(width)
    rows[outside] = whole.take(at, mode="clip") * ((at >= 0) & (at < len(text)))
    return rows


def utf8_pieces(data: Array, size: int) -> Iterator[str]:
    """Yield a text in pieces of about so many bytes.

    >>> [*utf8_pieces(np.frombuffer("aéé".encode(), np.uint8), 2)]
    ['a', 'é', 'é']
    """
    return codecs.iterdecode((data[start : start + size].tobytes() for start in range(0, len(data), size)), "utf-8")


def every_nth_character(data: Array, n: int) -> Array:
    """Return where the first character of a text begins, and every n-th after it.

    >>> every_nth_character(np.frombuffer("aé中bc".encode(), np.uint8), 2).tolist()
    [0, 3, 7]
    """
    found, before = [], 0
    for start in range(0, len(data), TILE_BYTES):
        characters = np.flatnonzero(data[start : start + TILE_BYTES] & 0xC0 != 0x80)
        found.append(start + characters[-before % n :: n])
        before += len(characters)
    return np.concatenate(found)
