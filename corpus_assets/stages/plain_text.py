"""Reading plain text as the file has it: with its lines, blank lines and indentation.

A record is a whole document, or a passage of a long one. Its `gap` is the number of line feeds after the passage
before it, so the file's text can be put together again. Only the white space at the ends of lines is left out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.settings import Read
from corpus_assets.stages.markup import code_spans
from corpus_assets.stages.passages import REACH, WHOLE_BYTES, Lines, best_breaks, candidate_breaks, passage_starts
from corpus_assets.stages.ragged import Array, Ragged, offsets_of, slices
from corpus_assets.stages.read import Records, lines_of, no_columns, skipped, split_lines
from corpus_assets.stages.words import WHITESPACE, follows_blank

# "passages": documents end at separator lines. "documents": each line is one. "page": the file is one.
LAYOUTS = ("passages", "documents", "page")
_LONG_LINE_BYTES = 1000
_LONG_PAGE_BYTES = 100_000
_SEPARATOR = re.compile(r'<\|(endoftext|end_of_text|startoftext)\|>|<doc id=".*>|</doc>')


@dataclass(frozen=True)
class Extent:
    """A piece of a file. Where it was cut inside a document, the gap there is not 0."""

    lines: int
    gap_before: int = 0
    gap_after: int = 0


class LineLengths:
    """Tells from all the pieces of a file whether each of its lines is a document, such as a web page or a story."""

    def __init__(self) -> None:
        self._lines = self._long_lines = self._separators = 0

    def add(self, data: bytes) -> None:
        lines = lines_of(data)
        self._lines += len(lines)
        self._long_lines += int(np.count_nonzero(lines.lengths > _LONG_LINE_BYTES))
        self._separators += len(separator_lines(lines))

    @property
    def has_a_document_on_each(self) -> bool:
        """Blank lines count as short ones, so long paragraphs with blank lines between them are still one text."""
        return 2 * self._long_lines > self._lines + 1 and not self._separators


def read_plain(data: bytes, settings: Read, layout: str, markup: str, extents: Sequence[Extent]) -> Records:
    """Read pieces of files that stand end to end in `data`, each ended by a line feed.

    >>> text = b"KING:\\r\\n  Who? \\n\\nA friend.\\n<|endoftext|>\\nExit.\\n"
    >>> read_plain(text, Read(), "passages", "none", [Extent(6)]).texts.to_pylist()
    ['KING:\\n  Who?\\n\\nA friend.', 'Exit.']
    """
    raw, bad = split_lines(data)
    skipped(bad, settings)
    separators = np.zeros(0, int) if layout == "page" else separator_lines(raw)
    numbers, lines = _filled_lines(raw, [*bad], separators, extents)
    if layout == "documents":
        edges, gaps = np.arange(len(numbers) + 1), np.zeros(len(numbers) + 1, int)
    else:
        edges = np.flatnonzero(passage_starts(lines, layout == "passages" or _cuts_in_pages(lines, markup)))
        gaps = lines.gaps[edges]
    texts = slices(lines.data, lines.starts[edges[:-1]], lines.ends[edges[1:] - 1]).to_strings()
    separators = np.setdiff1d(separators, [*bad])
    return Records(numbers[edges[:-1]], texts, bad, no_columns(len(texts), settings), gaps=gaps, separators=separators)


def separator_lines(lines: Ragged) -> Array:
    """Return the numbers of the lines that only end a document, as in TinyStories and wikiextractor's output."""
    tags = np.flatnonzero(lines.values[lines.offsets[:-1]] == ord("<"))
    texts = (line.decode(errors="replace").rstrip() for line in lines.take(tags).to_bytes().to_pylist())
    found: Array = tags[np.fromiter(map(bool, map(_SEPARATOR.fullmatch, texts)), bool)]
    return found


def last_passage_start(data: bytes, at_any_line: bool) -> tuple[int, int]:
    """Return the last position at which a record begins whatever text lies around `data`, and its gap; or 0, 0."""
    raw, bad = split_lines(data)
    numbers, lines = _filled_lines(raw, [*bad], separator_lines(raw), [Extent(len(raw))])
    breaks, positions = best_breaks(lines, np.flatnonzero(candidate_breaks(lines))), lines.positions
    margins = np.minimum(positions[breaks], positions[-1] - positions[breaks])
    certain = np.union1d(breaks[margins > WHOLE_BYTES + REACH], np.flatnonzero(lines.is_edge[:-1] | at_any_line)[1:])
    return (int(raw.offsets[numbers[certain[-1]]]), int(lines.gaps[certain[-1]])) if len(certain) else (0, 0)


def _filled_lines(raw: Ragged, bad: list[int], separators: Array, extents: Sequence[Extent]) -> tuple[Array, Lines]:
    """Return the lines that hold text, and their numbers. A bad line ends a document, as a separator does."""
    text = _trimmed(raw, bad)
    is_filled = text.lengths > 1
    is_filled[separators] = False
    numbers = np.flatnonzero(is_filled)
    gaps = np.append(np.diff(numbers, prepend=0), 0)
    pieces = np.searchsorted(numbers, offsets_of(np.array([extent.lines for extent in extents])))
    edges = np.concatenate([pieces, np.searchsorted(numbers, separators), np.searchsorted(numbers, bad)])
    is_edge = np.zeros(len(gaps), bool)
    is_edge[edges], gaps[edges] = True, 0
    for extent, first, last in zip(extents, pieces, pieces[1:], strict=False):
        gaps[first], gaps[last] = max(gaps[first], extent.gap_before), extent.gap_after
    return numbers, Lines(text.values, text.offsets[numbers], text.offsets[numbers + 1] - 1, gaps, is_edge)


def _trimmed(lines: Ragged, bad: list[int]) -> Ragged:
    """Return each line with a line feed in place of the white space at its end. Bad lines become blank."""
    if not bad and not follows_blank(lines.values, lines.offsets[1:][lines.lengths > 1] - 1).any():
        return lines
    nothing, line_feed = (pa.scalar(text, pa.large_string()) for text in ("", "\n"))
    texts = pc.if_else(np.isin(np.arange(len(lines)), bad), nothing, lines.to_strings())
    return Ragged.from_arrow(pc.binary_join_element_wise(pc.utf8_rtrim(texts, WHITESPACE), line_feed, nothing))


def _cuts_in_pages(lines: Lines, markup: str) -> Array:
    """Return where a page may be cut: only one as long as a book, outside its code, and never a source file."""
    edges, may_cut = np.flatnonzero(lines.is_edge), np.zeros(len(lines.gaps), bool)
    for page in np.flatnonzero(np.diff(lines.positions[edges]) > _LONG_PAGE_BYTES) if markup != "code" else ():
        first, last = edges[page : page + 2]
        may_cut[first:last], base = True, lines.starts[first]
        for start, end in code_spans(lines.data[base : lines.ends[last - 1]].tobytes(), markup):
            may_cut[
                np.searchsorted(lines.starts, base + start, "right") : np.searchsorted(lines.starts, base + end)
            ] = False
    return may_cut
