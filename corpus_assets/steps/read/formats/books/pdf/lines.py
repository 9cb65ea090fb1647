"""Gathers the characters of a page into lines, each with its place and its size."""

import ctypes
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from corpus_assets.steps.read.formats.books.fonts import is_monospaced
from corpus_assets.steps.read.formats.books.pdf.spelling import WIDE, as_script, mended, readable

CELL_BREAK = " | "
_WORD = re.compile(r"[“”]|[^\s“”]+")  # a quotation mark may be drawn apart from its word
_ANGLES_SAMPLED = 15
# Distances are in ems, which are sizes of the font.
_OFF_THE_LINE = 0.7  # above or below
_RAISED, _LOWERED, _SCRIPT_SIZE = 0.2, 0.1, 0.9
_SPACE = 0.12  # the narrowest
_CELL_GAP = 1.9  # wider than any space of a justified line
_GAP_IN_CHINESE = 0.4  # a narrower one only spreads a line out


@dataclass(frozen=True, slots=True)
class Line:
    """Its places are in points from the left and from the top, with the page turned so that its text is upright."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    first_word_width: float
    pitch: float  # the width of a character if the line is code, and otherwise 0
    depth: float  # of the baseline, as a share of the page's height


class _Word(NamedTuple):
    """Characters on one baseline with no space between them."""

    text: str
    start: int  # the index of its first character on the page
    left: float
    right: float
    baseline: float
    size: float
    follows_space: bool


def lines_of(page: pypdfium2.PdfPage) -> list[Line]:
    characters = _Characters(page)
    lines = [_line(words, characters) for words in _by_line(characters.words())]
    return [line for line in lines if line.text]


class _Characters:
    """The characters of a page. PDFium is asked about words where it can be, since each call takes a microsecond."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self._text_page = page.get_textpage()
        self._handle = self._text_page.raw
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._matrix, self._box, self._font = raw.FS_MATRIX(), raw.FS_RECTF(), ctypes.create_string_buffer(128)
        self._text = readable(self._one_for_each_index())
        starts = [word.start() for word in _WORD.finditer(self._text)]
        self._turns = mode([*map(self._turns_at, starts[:: len(starts) // _ANGLES_SAMPLED + 1])] or [0])
        self._cos, self._sin = math.cos(self._turns * math.pi / 2), math.sin(self._turns * math.pi / 2)
        _, _, self._top, self._bottom = self._upright_box(*page.get_bbox())

    def words(self) -> Iterator[_Word]:
        """Yield the words, but for those that are turned against the page, such as watermarks."""
        for found in _WORD.finditer(self._text):
            start, end = found.span()
            if self._turns_at(start) == self._turns:
                yield from self._cut_at_baselines(start, end)

    def depth(self, baseline: float) -> float:
        return (baseline - self._top) / (self._bottom - self._top or 1)

    def is_code(self, index: int) -> bool:
        raw.FPDFText_GetFontInfo(self._handle, index, self._font, len(self._font), None)
        return is_monospaced(self._font.value.decode(errors="replace").rpartition("+")[2])

    def _one_for_each_index(self) -> str:
        text: str = self._text_page.get_text_range()
        count = self._text_page.count_chars()
        if len(text) == count:
            return text
        return "".join(chr(min(raw.FPDFText_GetUnicode(self._handle, index), 0x10FFFF)) for index in range(count))

    def _cut_at_baselines(self, start: int, end: int) -> Iterator[_Word]:
        """Yield a word in parts if it has a superscript, or goes on in the next line after a hyphen."""
        follows_space = self._text[start - 1 : start] == " "
        left, baseline = self._origin(start)
        for index in range(start + 1, end):
            x, y = self._origin(index)
            if abs(y - baseline) > 0.5:
                yield self._word(start, index, left, baseline, follows_space)
                start, left, baseline, follows_space = index, x, y, False
        yield self._word(start, end, left, baseline, follows_space)

    def _word(self, start: int, end: int, left: float, baseline: float, follows_space: bool) -> _Word:
        box, matrix = self._box, self._matrix
        raw.FPDFText_GetLooseCharBox(self._handle, end - 1, box)
        raw.FPDFText_GetMatrix(self._handle, start, matrix)
        size = abs(raw.FPDFText_GetFontSize(self._handle, start)) * math.hypot(matrix.c, matrix.d)
        _, right, _, _ = self._upright_box(box.left, box.bottom, box.right, box.top)
        return _Word(self._text[start:end], start, left, right, baseline, size or 1, follows_space)

    def _turns_at(self, index: int) -> float:
        """Return the direction of a character's line in quarter turns, to about ten degrees."""
        raw.FPDFText_GetMatrix(self._handle, index, self._matrix)
        return round(math.atan2(self._matrix.b, self._matrix.a) / math.pi * 8) / 4 % 4

    def _origin(self, index: int) -> tuple[float, float]:
        raw.FPDFText_GetCharOrigin(self._handle, index, self._x, self._y)
        return self._upright(self._x.value, self._y.value)

    def _upright(self, x: float, y: float) -> tuple[float, float]:
        return x * self._cos + y * self._sin, x * self._sin - y * self._cos

    def _upright_box(self, left: float, bottom: float, right: float, top: float) -> tuple[float, float, float, float]:
        """Return the left, the right, the top and the bottom."""
        (x1, y1), (x2, y2) = self._upright(left, bottom), self._upright(right, top)
        return min(x1, x2), max(x1, x2), min(y1, y2), max(y1, y2)


def _by_line(words: Iterator[_Word]) -> Iterator[list[_Word]]:
    line: list[_Word] = []
    largest = None
    for word in words:
        if largest and abs(word.baseline - largest.baseline) > _OFF_THE_LINE * max(word.size, largest.size):
            yield line
            line, largest = [], None
        line.append(word)
        if largest is None or word.size > largest.size:
            largest = word
    if line:
        yield line


def _line(words: list[_Word], characters: _Characters) -> Line:
    if any(WIDE.match(word.text) for word in words):  # its quotation marks may be drawn last, in another font
        words = sorted(words, key=lambda word: word.left)
    body = _most_of(words)
    first = words[0]
    # Code may have Chinese in its strings and comments, which comes from another font.
    is_code = first.text[0].isascii() and all(
        characters.is_code(word.start) for word in words if word.text[0].isascii()
    )
    pitch = max((first.right - first.left) / len(first.text), body.size / 3) if is_code else 0
    text = _as_code(words, pitch) if is_code else _as_prose(words, body)
    first_word_width = 2 * body.size if WIDE.search(first.text) else first.right - first.left
    left, right = min(word.left for word in words), max(word.right for word in words)
    depth = characters.depth(body.baseline)
    return Line(mended(text), left, right, body.baseline, body.size, first_word_width, pitch, depth)


def _most_of(words: list[_Word]) -> _Word:
    """Return a word that has the line's own size and baseline: the longest that may be no superscript."""
    largest = max(word.size for word in words if len(word.text) > 1 or len(words) < 4 or word is words[-1])
    return max((word for word in words if word.size >= _SCRIPT_SIZE * largest), key=lambda word: len(word.text))


def _as_code(words: list[_Word], pitch: float) -> str:
    pieces = [words[0].text]
    for before, word in pairwise(words):
        pieces += " " * max(round((word.left - before.right) / pitch), word.follows_space), word.text
    return "".join(pieces)


def _as_prose(words: list[_Word], body: _Word) -> str:
    text, before = "", None
    for word in words:
        rise = (body.baseline - word.baseline) / body.size
        if before and word.text == "," and rise < -_LOWERED and word.left < before.right:
            text += "\u0326"  # TeX makes ș and ț of a letter and a lowered comma
            continue
        is_script = word.size < _SCRIPT_SIZE * body.size and not -_LOWERED < rise < _RAISED
        text += _between(before, word, body.size) if before else ""
        text += as_script(word.text, "^" if rise > 0 else "_") if is_script else word.text
        before = word
    return text


def _between(before: _Word, word: _Word, size: float) -> str:
    gap = (word.left - before.right) / size
    if gap > _CELL_GAP:
        return CELL_BREAK
    neighbours = before.text[-1] + word.text[0]
    if WIDE.search(neighbours) and not WIDE.sub("", neighbours).strip("“”‘’"):
        return " " * (gap > _GAP_IN_CHINESE)
    is_level = word.start == before.start + len(before.text) + 1 and abs(word.baseline - before.baseline) < 0.5
    return " " * (gap > _SPACE or (word.follows_space and is_level))
