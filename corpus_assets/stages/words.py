"""Positions in UTF-8 text, found without decoding it: white space, Chinese characters, seams."""

from collections.abc import Callable
from functools import cache, reduce, wraps
from operator import ior
from typing import Concatenate, ParamSpec

import numpy as np

from corpus_assets.stages.profile import Seams
from corpus_assets.stages.ragged import TILE_BYTES, Array, Ragged, slices

SPACE = ord(" ")
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what str.strip() removes
CLAUSE_MARKS = "，。、；：！？"
PUNCTUATION = ',.;:!?"-'

Ranges = tuple[tuple[int, int], ...]  # ascending
P = ParamSpec("P")

_MARGIN = 8
_WIDEST = 4  # bytes of a character
_FIRST_REACH = 8  # bytes of most words

_WIDE_BLANKS = ((0x85, 0x85), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A), (0x2028, 0x2029),
                (0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000))  # fmt: skip
# The characters that BERT's normalizer sets apart as words of their own.
HAN = ((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2A6DF), (0x2A700, 0x2B81F),
       (0x2B920, 0x2CEAF), (0x2F800, 0x2FA1F))  # fmt: skip
_CLAUSE_RANGES = tuple((ord(mark), ord(mark)) for mark in sorted(CLAUSE_MARKS))


def _tiled(mask: Callable[Concatenate[Array, P], Array]) -> Callable[Concatenate[Array, P], Array]:
    """A mask that looks no further than the neighbouring characters is made in tiles."""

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


@_tiled
def is_character(text: Array, ranges: Ranges) -> Array:
    """True at the first byte of each character in the inclusive ranges of non-ASCII code points."""
    found = np.zeros(len(text), bool)
    for first, last in (map(_lead, ends) for ends in ranges):
        if last - first > 1:  # the first bytes between these need no look at those that follow
            found |= text - (first + 1) < last - first - 1
    found[_find_characters(text, ranges)] = True
    return found


def _find_characters(text: Array, ranges: Ranges) -> Array:
    """Only those that have the first byte of a range's end. In narrow ranges, that is all of them."""
    leads, bounds = _in_utf8(ranges)
    starts = np.flatnonzero(reduce(ior, (text - low <= span if span else text == low for low, span in leads)))
    heads = np.ndarray(len(text), ">u4", np.append(text, np.zeros(4, np.uint8)), strides=1)[starts]
    found: Array = starts[np.searchsorted(bounds, heads, "right") & 1 == 1]
    return found


@cache
def _in_utf8(ranges: Ranges) -> tuple[list[tuple[int, int]], Array]:
    """The runs of first bytes, as start and span, and where each range begins and is over.

    UTF-8 keeps the order of code points, so four bytes read as one big-endian number can be compared.
    """
    bounds = [int.from_bytes(chr(code).encode().ljust(4, b"\0")) for low, high in ranges for code in (low, high + 1)]
    leads = {_lead(end) for ends in ranges for end in ends}
    starts, ends = ([lead for lead in sorted(leads) if lead + step not in leads] for step in (-1, 1))
    return [(start, end - start) for start, end in zip(starts, ends, strict=True)], np.array(bounds, np.uint32)


def _lead(code: int) -> int:
    return chr(code).encode()[0]


def after_han(text: Array, is_han: Array) -> Array:
    """True at the byte that follows each Chinese character, up to and with the position of the end."""
    after = np.zeros(len(text) + 4, bool)
    wide = is_han & (text >= 0xF0)
    after[3:-1] = is_han ^ wide
    after[4:] |= wide
    return after[: len(text) + 1]


@_tiled
def blank_bytes(text: Array) -> Array:
    """True for every byte of a white-space or control character."""
    blank = text <= SPACE
    starts = _find_characters(text, _WIDE_BLANKS)
    blank[starts] = blank[starts + 1] = blank[starts[text[starts] >= 0xE0] + 2] = True
    return blank


def follows_blank(text: Array, positions: Array) -> Array:
    """True where the character before a position is white space or a control character, or there is none."""
    return blank_bytes(windows(text, positions - 3, 3).ravel())[2::3]


@_tiled
def is_seam(text: Array, kind: Seams, also: str = "") -> Array:
    """True where a tokenizer may start afresh. That is at a lone space and, in Chinese, which has few spaces,
    also around each character ("han") or at the punctuation after one ("clauses").

    `also` may add a lone line feed, and punctuation after an ASCII letter.

    >>> text = np.frombuffer("a b  c美，".encode(), np.uint8)
    >>> [np.flatnonzero(is_seam(text, kind)).tolist() for kind in ("spaces", "han", "clauses")]
    [[1], [1, 6, 9], [1, 9]]
    """
    solid = ~blank_bytes(text)
    seam = np.zeros(len(text), bool)
    seam[:-1] = ((text == SPACE) | (text == ord("\n")) if "\n" in also else text == SPACE)[:-1] & solid[1:]
    if marks := also.replace("\n", "").encode():
        seam[1:] |= reduce(ior, (text[1:] == mark for mark in marks)) & ((text[:-1] | 0x20) - np.uint8(ord("a")) < 26)
    if kind == "han":
        is_han = is_character(text, HAN)
        seam |= is_han | (after_han(text, is_han)[:-1] & solid)
    elif kind == "clauses":
        after = _find_characters(text, _CLAUSE_RANGES)
        after = after[after >= 3]
        seam[after[(text[after - 3] >= 0xE5) & (text[after - 3] <= 0xE9)]] = True  # U+5000 to U+9FFF
    seam[1:] &= solid[:-1]
    seam[:1] = False
    return seam


def is_lone_space(text: memoryview, position: int) -> bool:
    """Whether this one position is a seam of the kind "spaces"."""
    if text[position] != SPACE:
        return False
    before = str(text[:position][-_WIDEST:], errors="ignore")[-1:]
    after = str(text[position + 1 :][:_WIDEST], errors="ignore")[:1]
    return all(character > " " and not character.isspace() for character in (before, after))


def word_ends(text: Array, starts: Array, ends: Array, marks: Array | None) -> Ragged:
    """For each range of whole characters, where words end inside it. With a segmenter's `marks`, Chinese has words too.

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


def next_seams(text: Array, starts: Array, ends: Array, kind: Seams) -> Array:
    """The first seam from each start on, or its end. Most are near, so most of the text is never looked at.

    >>> text = np.frombuffer(b"a b  c" + b"d" * 99 + b" e", np.uint8)
    >>> next_seams(text, np.array([0, 1, 2, 2]), np.array([6, 6, 6, 107]), "spaces").tolist()
    [1, 1, 6, 105]
    """
    found, rows, reach = ends.copy(), np.arange(len(starts)), _FIRST_REACH
    while len(rows):
        near = windows(text, starts - _WIDEST, reach + 2 * _WIDEST)
        is_stop = is_seam(near.ravel(), kind).reshape(near.shape)
        is_stop[:, :_WIDEST] = False
        is_stop[:, -_WIDEST] = True  # where a window without a seam ends
        steps = is_stop.argmax(axis=1) - _WIDEST
        found[rows] = starts = np.minimum(starts + steps, ends)
        goes_on = np.flatnonzero((steps == reach) & (starts < ends))
        rows, starts, ends, reach = rows[goes_on], starts[goes_on], ends[goes_on], min(reach * 4, TILE_BYTES)
    return found


def windows(text: Array, starts: Array, width: int) -> Array:
    """A row of `width` bytes from each start. Outside the text they are 0."""
    inside = starts.clip(0, max(len(text) - width, 0))
    whole = text if len(text) >= width else np.pad(text, (0, width))
    rows: Array = np.ndarray(len(whole) - width + 1, f"V{width}", whole, strides=1)[inside].view((np.uint8, width))
    at = starts[outside := np.flatnonzero(inside != starts), None] + np.arange(width)
    rows[outside] = whole.take(at, mode="clip") * ((at >= 0) & (at < len(text)))
    return rows
