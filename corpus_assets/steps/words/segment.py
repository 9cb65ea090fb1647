"""Segment Chinese text into words, and mark each character that continues a word."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged
from corpus_assets.arrays.utf8 import HAN, is_character
from corpus_assets.config.plug_ins import SEGMENTER, load_function, require_version
from corpus_assets.errors import CorpusError

Segment = Callable[[str], Iterable[str]]
_BETWEEN = "\udcff"  # becomes the byte FF, which UTF-8 never has
_IS_LATIN = np.array([bytes([byte]).isalnum() for byte in range(256)])


@cache
def load_segmenter(name: str, version: str | None = None) -> Segment:
    """Load a built-in segmenter, a `module:function` or a `file.py:function`. Another `version` is loaded anew."""
    if name == "rjieba":
        return cast(Segment, import_module("rjieba").cut)
    if name == "cutword":
        with redirect_stdout(None):  # it announces its dictionary
            return cast(Segment, import_module("cutword").Cutter().cutword)
    if version:
        require_version(name, SEGMENTER, version)
    return load_function(name, SEGMENTER)


def continuations(records: Ragged, segment: Segment, words: Sequence[str] = ()) -> Ragged:
    """Return whether each byte starts a character that continues a word.

    The segmenter decides that for Chinese characters only. `words` are kept whole, whatever they are made of.

    >>> marks = continuations(Ragged.from_texts(["美丽中国"]), load_segmenter("rjieba"))
    >>> marks.values[::3].tolist()
    [False, True, False, True]
    """
    is_han = is_character(records.values, HAN)
    has_chinese = np.logical_or.reduceat(is_han, records.offsets[:-1])
    texts = records.to_strings().filter(has_chinese)
    starts = np.zeros(len(is_han), bool)
    starts[np.repeat(has_chinese, records.lengths)] = _word_starts(texts, segment)
    marks = is_han & ~starts
    if words:
        _keep_whole(marks, is_han, records, words)
    return Ragged(records.offsets, marks)


def _word_starts(texts: pa.Array, segment: Segment) -> Array:
    """Return whether each byte starts a word. Joining the words is the quickest way to get their lengths to NumPy."""
    expected, strings = Ragged.from_arrow(texts).values, texts.to_pylist()
    try:
        joined = [_BETWEEN.join(segment(text)).encode(errors="surrogateescape") for text in strings]
        data = np.frombuffer(b"\xff".join([b"", *joined]), np.uint8)
        between = data == 0xFF
        if np.array_equal(data[~between], expected):
            return np.compress(~between, np.roll(between, 1))
        return np.concatenate([_search_words(text, words) for text, words in zip(strings, joined, strict=True)])
    except Exception as error:  # the user's own code runs here
        raise CorpusError(f"The segmenter failed: {error!r}. It must give the words of its text, in order.") from None


def _search_words(text: str, words: bytes) -> Array:
    """Return whether each byte starts a word, for a segmenter that leaves out white space."""
    data, position = text.encode(), 0
    starts = np.zeros(len(data) + 1, bool)
    for word in words.split(b"\xff"):
        start = data.index(word, position)
        position = start + len(word)
        starts[[0, start, position]] = True
    return starts[:-1]


def _keep_whole(marks: Array, is_han: Array, records: Ragged, words: Sequence[str]) -> None:
    """Change `marks` so that the user's words override the segmenter. The leftmost, then longest, match wins."""
    # Each match is overwritten by as many bytes, 1 2 2 2 …, which tells where it lies.
    stencils = {word: "\1".ljust(len(word.encode()), "\2") for word in sorted(words, key=len, reverse=True)}
    overwritten = pl.Series(records.to_strings()).str.replace_many(stencils, leftmost=True).rechunk()
    stencil = Ragged.from_arrow(overwritten.to_arrow(compat_level=pl.CompatLevel.oldest())).values
    matched = stencil != records.values
    marks[1:] &= ~matched[:-1]
    marks[matched] = (is_han & (stencil == 2))[matched]

    firsts = np.flatnonzero(matched & (stencil == 1))
    later = np.flatnonzero(matched & (stencil == 2))
    match_numbers = np.searchsorted(firsts, later) - 1
    ends = firsts + 1 + np.bincount(match_numbers, minlength=len(firsts))
    # Inside a run of letters, the tokenizer's own pieces hold a word together. And "apt-get" is not in "adapt-getter".
    inside_run = _inside_latin_runs(records)
    stands_alone = ~inside_run[firsts] & ~inside_run[ends]
    starts_character = records.values[later] & 0xC0 != 0x80
    marks[later[stands_alone[match_numbers] & starts_character & ~inside_run[later]]] = True


def _inside_latin_runs(records: Ragged) -> Array:
    """Return whether each position, the end included, lies between two ASCII letters or digits of one record."""
    is_latin = _IS_LATIN[records.values]
    inside = np.zeros(len(is_latin) + 1, bool)
    inside[1:-1] = is_latin[:-1] & is_latin[1:]
    inside[records.offsets] = False
    return inside
