"""Reads plain text as the file has it: with its lines, blank lines and indentation.

A record is a whole document, or a passage of a long one. Its `gap` is the number of line feeds after the passage
before it, so the file's text can be put together again. Only the white space at the ends of lines is left out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, Ragged, offsets_of, slices
from corpus_assets.arrays.utf8 import WHITESPACE, follows_blank
from corpus_assets.steps.read.formats.books import BOOK
from corpus_assets.steps.read.records.parse import Records, lines_of, no_columns, skip_or_fail, split_lines
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.text import passages
from corpus_assets.steps.read.text.markup import code_spans
from corpus_assets.steps.read.text.passages import Lines

# "passages": documents end at separator lines. "documents": each line is one. "page": the file is one.
# So is a book, which is cut as plain text is.
LAYOUTS = ("passages", "documents", "page", BOOK)
_LONG_LINE_BYTES = 1000
_LONG_PAGE_BYTES = 100_000
_SEPARATOR = re.compile(r'<\|(endoftext|end_of_text|startoftext)\|>|<doc id=".*>|</doc>')


@dataclass(frozen=True)
class Extent:
    """The size of a slice of a file. The gap at either end is 0, unless the slice was cut inside a document there."""

    lines: int
    gap_before: int = 0
    gap_after: int = 0


class LineLengths:
    """A tally over a file's slices that tells whether each line is a document, such as a web page or a story."""

    def __init__(self) -> None:
        self._lines = self._long_lines = self._separators = 0

    def add(self, data: bytes) -> None:
        lines = lines_of(data)
        self._lines += len(lines)
        self._long_lines += int(np.count_nonzero(lines.lengths > _LONG_LINE_BYTES))
        self._separators += len(_separators(lines, "passages"))

    @property
    def each_line_is_a_document(self) -> bool:
        """Return whether most lines are long. Blank ones count as short, so long paragraphs are still one text."""
        return 2 * self._long_lines > self._lines + 1 and not self._separators


def read_plain(data: bytes, settings: Read, layout: str, markup: str, extents: Sequence[Extent]) -> Records:
    """Read slices of files that stand end to end in `data`, each ended by a line feed.

    >>> text = b"KING:\\r\\n  Who? \\n\\nA friend.\\n<|endoftext|>\\nExit.\\n"
    >>> read_plain(text, Read(), "passages", "none", [Extent(6)]).texts.to_pylist()
    ['KING:\\n  Who?\\n\\nA friend.', 'Exit.']
    """
    raw, bad = split_lines(data)
    skip_or_fail(bad, settings)
    separators = _separators(raw, layout)
    numbers, lines = _filled_lines(raw, [*bad], separators, extents)
    if layout == "documents":
        edges, gaps = np.arange(len(numbers) + 1), np.zeros(len(numbers) + 1, int)
    else:
        edges = np.flatnonzero(passages.passage_starts(lines, _may_cut(lines, layout, markup)))
        gaps = lines.gaps[edges]
    texts = slices(lines.data, lines.starts[edges[:-1]], lines.ends[edges[1:] - 1]).to_strings()
    separators = np.setdiff1d(separators, [*bad])
    return Records(numbers[edges[:-1]], texts, bad, no_columns(len(texts), settings), gaps=gaps, separators=separators)


def _separators(lines: Ragged, layout: str) -> Array:
    """Return the numbers of the lines that only end a document, as in TinyStories and wikiextractor's output."""
    if layout in ("page", BOOK):
        return np.zeros(0, int)
    tags = np.flatnonzero(lines.values[lines.offsets[:-1]] == ord("<"))
    texts = (line.decode(errors="replace").rstrip() for line in lines.take(tags).to_bytes().to_pylist())
    found: Array = tags[np.fromiter(map(bool, map(_SEPARATOR.fullmatch, texts)), bool)]
    return found


def last_passage_start(
    data: bytes, layout: str, markup: str, gap_before: int | None, at_any_line: bool
) -> tuple[int, int]:
    """Return the last position where a record begins whatever text surrounds `data`, and its gap; or (0, 0).

    `gap_before` is given if a record is known to begin where `data` does. A page needs that, to tell what is code.
    """
    raw, bad = split_lines(data)
    numbers, lines = _filled_lines(raw, [*bad], _separators(raw, layout), [Extent(len(raw), gap_before or 0)])
    may_cut = _may_cut(lines, layout, markup)
    certain = passages.certain_starts(lines, may_cut, begins_with_one=gap_before is not None)
    if not len(certain) and at_any_line:
        certain = np.flatnonzero(~lines.is_edge & may_cut)
    return (int(raw.offsets[numbers[certain[-1]]]), int(lines.gaps[certain[-1]])) if len(certain) else (0, 0)


def _filled_lines(raw: Ragged, bad: list[int], separators: Array, extents: Sequence[Extent]) -> tuple[Array, Lines]:
    """Return the lines that hold text, and their numbers. A bad line ends a document, as a separator does."""
    text = _trimmed(raw, bad)
    is_filled = text.lengths > 1
    is_filled[separators] = False
    numbers = np.flatnonzero(is_filled)
    gaps = np.append(np.diff(numbers, prepend=0), 0)
    bounds = np.searchsorted(numbers, offsets_of(np.array([extent.lines for extent in extents])))
    edges = np.concatenate([bounds, np.searchsorted(numbers, separators), np.searchsorted(numbers, bad)])
    is_edge = np.zeros(len(gaps), bool)
    is_edge[edges], gaps[edges] = True, 0
    for extent, first, last in zip(extents, bounds, bounds[1:], strict=False):
        gaps[first], gaps[last] = max(gaps[first], extent.gap_before), extent.gap_after
    return numbers, Lines(text.values, text.offsets[numbers], text.offsets[numbers + 1] - 1, gaps, is_edge)


def _trimmed(lines: Ragged, bad: list[int]) -> Ragged:
    """Return each line with a line feed in place of the white space at its end. Bad lines become blank."""
    if not bad and not follows_blank(lines.values, lines.offsets[1:][lines.lengths > 1] - 1).any():
        return lines
    nothing, line_feed = (pa.scalar(text, pa.large_string()) for text in ("", "\n"))
    texts = pc.if_else(np.isin(np.arange(len(lines)), bad), nothing, lines.to_strings())
    return Ragged.from_arrow(pc.binary_join_element_wise(pc.utf8_rtrim(texts, WHITESPACE), line_feed, nothing))


def _may_cut(lines: Lines, layout: str, markup: str) -> Array | bool:
    """Return where a passage may begin. A page is cut only if it is as long as a book, and never in its code."""
    if layout != "page":
        return True
    edges, may_cut = np.flatnonzero(lines.is_edge), np.zeros(len(lines.gaps), bool)
    is_sliced = lines.gaps[edges] > 0
    is_long = (np.diff(lines.positions[edges]) > _LONG_PAGE_BYTES) | is_sliced[:-1] | is_sliced[1:]
    for page in np.flatnonzero(is_long) if markup != "code" else ():
        first, last = edges[page : page + 2]
        before = b"\n" * min(lines.gaps[first], 2)  # an indented line is code only after a blank one
        may_cut[first:last], base = True, lines.starts[first] - len(before)
        for start, end in code_spans(before + lines.data[lines.starts[first] : lines.ends[last - 1]].tobytes(), markup):
            inside = np.searchsorted(lines.starts, base + start, "right")
            may_cut[inside : np.searchsorted(lines.starts, base + end)] = False
    return may_cut
