"""Safe split points: positions where text can be cut, and the parts tokenized apart, with no change in the ids."""

from functools import reduce
from operator import ior

import numpy as np

from corpus_assets.arrays.ragged import TILE_BYTES, Array
from corpus_assets.arrays.utf8 import HAN, SPACE, after_han, blank_bytes, find_characters, is_character, tiled, windows
from corpus_assets.engine.traits import SplitPoints, TokenizerTraits

CLAUSE_PUNCTUATION = "，。、；：！？"
PUNCTUATION = ',.;:!?"-'
_CLAUSE_RANGES = tuple((code, code) for code in sorted(map(ord, CLAUSE_PUNCTUATION)))
_WIDEST = 4  # the most bytes that a character has
_FIRST_REACH = 8  # most words have fewer bytes


@tiled
def is_split_point(text: Array, kind: SplitPoints, extra: str = "") -> Array:
    """Return a mask of the bytes before which the text may be cut. `freezing.probing` finds a tokenizer's `kind`.

    Every kind splits at a lone space. Chinese has few spaces, so "han" also splits around each Chinese character, and
    "clauses" at punctuation after one. `extra` may add a lone line feed, and punctuation after an ASCII letter.

    >>> text = np.frombuffer("a b  c美，".encode(), np.uint8)
    >>> [np.flatnonzero(is_split_point(text, kind)).tolist() for kind in ("spaces", "han", "clauses")]
    [[1], [1, 6, 9], [1, 9]]
    """
    solid = ~blank_bytes(text)
    found = np.zeros(len(text), bool)
    found[:-1] = ((text == SPACE) | (text == ord("\n")) if "\n" in extra else text == SPACE)[:-1] & solid[1:]
    if punctuation := extra.replace("\n", "").encode():
        after_letter = (text[:-1] | 0x20) - np.uint8(ord("a")) < 26
        found[1:] |= reduce(ior, (text[1:] == byte for byte in punctuation)) & after_letter
    if kind == "han":
        is_han = is_character(text, HAN)
        found |= is_han | (after_han(text, is_han)[:-1] & solid)
    elif kind == "clauses":
        after = find_characters(text, _CLAUSE_RANGES)
        after = after[after >= 3]
        found[after[(text[after - 3] >= 0xE5) & (text[after - 3] <= 0xE9)]] = True  # U+5000 to U+9FFF
    found[1:] &= solid[:-1]
    found[:1] = False
    return found


def is_lone_space(text: memoryview, position: int) -> bool:
    """Return whether this one position is a split point of the kind "spaces"."""
    if text[position] != SPACE:
        return False
    before = str(text[:position][-_WIDEST:], errors="ignore")[-1:]
    after = str(text[position + 1 :][:_WIDEST], errors="ignore")[:1]
    return all(character > " " and not character.isspace() for character in (before, after))


def ends_of_first_words(text: Array, starts: Array, ends: Array, traits: TokenizerTraits) -> Array:
    """Return where the first word of each span ends. To a tokenizer that looks across spaces, a span is one word."""
    return next_split_points(text, starts + 1, ends, traits.split_points) if traits.splits_at_spaces else ends.copy()


def next_split_points(text: Array, starts: Array, ends: Array, kind: SplitPoints) -> Array:
    """Return the first split point from each start on, or else its end. Most are near, so little text is read.

    >>> text = np.frombuffer(b"a b  c" + b"d" * 99 + b" e", np.uint8)
    >>> next_split_points(text, np.array([0, 1, 2, 2]), np.array([6, 6, 6, 107]), "spaces").tolist()
    [1, 1, 6, 105]
    """
    found, rows, reach = ends.copy(), np.arange(len(starts)), _FIRST_REACH
    while len(rows):
        near = windows(text, starts - _WIDEST, reach + 2 * _WIDEST)
        is_end = is_split_point(near.ravel(), kind).reshape(near.shape)
        is_end[:, :_WIDEST] = False
        is_end[:, -_WIDEST] = True  # a window without a split point ends here
        steps = is_end.argmax(axis=1) - _WIDEST
        found[rows] = starts = np.minimum(starts + steps, ends)
        goes_on = np.flatnonzero((steps == reach) & (starts < ends))
        rows, starts, ends, reach = rows[goes_on], starts[goes_on], ends[goes_on], min(reach * 4, TILE_BYTES)
    return found
