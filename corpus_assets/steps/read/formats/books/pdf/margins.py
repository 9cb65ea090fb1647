"""Takes out what only helps to find one's way in print: running heads, page numbers and the table of contents."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from corpus_assets.steps.read.formats.books.pdf.lines import Line

Page = list[Line]

_MARGIN = 0.2  # of the page's height
_ROWS = 2  # of a head or a foot
_GAP = 1.7  # ems between the baselines of a head and of the text
_LARGEST = 1.25  # times the size of the text; a chapter's heading also stands at the top and has a number
_PAGE_NUMBER = re.compile(r"(?i)\W*(?:page |pagina |第 ?)?(?:\d{1,4}|(?-i:[ivxl]{1,6}))(?: ?(?:/|of|din) ?\d+)?[\W页]*")
_NUMBER_AT_AN_END = re.compile(r"^\d{1,4}\b|\b\d{1,4}$")
_LEADERS = re.compile(r"(?:[.·…] ?){4}[ |]*\w{1,6}$")
_ENTRY = re.compile(r"[ .·…](?:\d+|[ivxl]+)$")
_ENTRIES_WITH_LEADERS = 1 / 3  # of the lines of a table of contents


class _Row(NamedTuple):
    """The outermost lines of a page at its top or its bottom, which share a baseline."""

    page: int
    lines: list[Line]
    stands_apart: bool

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)


def without_running_heads(pages: list[Page]) -> list[Page]:
    sizes = [line.size for page in pages for line in page]
    largest = _LARGEST * median(sizes or [0])
    for _ in range(_ROWS):
        by_depth = defaultdict[int, list[_Row]](list)
        for number, page in enumerate(pages):
            for row in _outer_rows(number, page, largest):
                by_depth[round(200 * row.lines[0].depth)].append(row)
        heads = {id(line) for rows in by_depth.values() for row in _running(rows) for line in row.lines}
        pages = [[line for line in page if id(line) not in heads] for page in pages]
    return pages


def without_contents(page: Page) -> Page:
    if sum(bool(_LEADERS.search(line.text)) for line in page) < max(_ENTRIES_WITH_LEADERS * len(page), 2):
        return page
    return [line for line in page if not _ENTRY.search(line.text)]


def _outer_rows(number: int, page: Page, largest: float) -> Iterator[_Row]:
    for outermost in (min, max) if page else ():
        outer = outermost(page, key=lambda line: line.baseline)
        if _MARGIN < outer.depth < 1 - _MARGIN or outer.size > largest or (outer.depth < 0.5) != (outermost is min):
            continue
        distances = [abs(line.baseline - outer.baseline) / outer.size for line in page]
        lines = [line for line, distance in zip(page, distances, strict=True) if distance < 0.5]
        # The next row of a head may be close, but the text is not.
        inner = sorted(distance for distance in distances if distance >= 0.5)[:_ROWS]
        gaps = (far - near for near, far in zip([0, *inner], inner, strict=False))
        yield _Row(number, lines, any(gap > _GAP for gap in gaps))


def _running(rows: list[_Row]) -> list[_Row]:
    """Return which rows at one depth are running heads: all if most are like another, or else bare page numbers."""
    signs = [{*_signs(row)} for row in rows]
    counts = Counter(sign for of_row in signs for sign in of_row)
    repeating = [row for row, of_row in zip(rows, signs, strict=True) if any(counts[sign] > 1 for sign in of_row)]
    if 2 * sum(row.stands_apart for row in repeating) > len(rows):
        return rows
    return [row for row in rows if row.stands_apart and _PAGE_NUMBER.fullmatch(row.text)]


def _signs(row: _Row) -> Iterator[object]:
    """Yield what a running head shares with others: its words, or a number that keeps step with the pages."""
    yield re.sub(r"\d+", "0", row.text)
    yield from (int(number) - row.page for number in _NUMBER_AT_AN_END.findall(row.text))
