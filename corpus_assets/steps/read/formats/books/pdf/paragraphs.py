"""Finds which lines make a paragraph, by their places and by how they end.

A paragraph ends where a line stops short of the margin, or the next one is indented, set apart or in another size. One
that breaks off in mid-sentence goes on in the next column or page, past any footnotes. Distances are in ems.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from corpus_assets.steps.read.formats.books.pdf.hyphens import Joiner
from corpus_assets.steps.read.formats.books.pdf.lines import CELL_BREAK, Line

_ITEM = re.compile(r"[•◦▪■●○‣∙]|[-–—*] |(?:\d{1,3}[.)]|\(?[a-z\d]\)|\[\d{1,3}\]) ")
_SENTENCE_END = re.compile(r"[.!?:…。！？：][\"'”’»)）」』]*(?:\^\d+)?$")
_SAME_SIZE = 0.07  # the most that two sizes differ by, as a share
_SET_APART = 1.15  # times the usual distance between lines
_WIDEST_LEADING = 2.6  # as in double spacing
_INDENT = 0.7
_SLACK = 1  # that a line may leave unused besides the next word
_SLACK_IN_A_SENTENCE = 0.2  # of its width, since it may stand in a box or a quotation
_NEIGHBOURS = 5  # lines above and below, which show where the margins are
_NARROWEST_COLUMN = 12
_BLANK_LINE = 1.6  # times the usual distance between lines of code
_MOST_NOTES = 12  # paragraphs, between the two parts of one


@dataclass
class _Paragraph:
    page: int  # on which it begins
    lines: list[Line] = field(default_factory=list)
    margin: float = 0  # to the right of its last line
    is_code: bool = True

    def add(self, line: Line, margin: float) -> None:
        self.lines.append(line)
        self.margin = margin
        self.is_code = self.is_code and bool(line.pitch)


def paragraphs_by_page(pages: list[list[Line]]) -> list[list[str]]:
    """Return for each page the paragraphs that begin on it."""
    joiner = Joiner([line.text for page in pages for line in page])
    texts: list[list[str]] = [[] for _ in pages]
    for paragraph in _paragraphs(pages):
        text = _code(paragraph.lines) if paragraph.is_code else joiner.joined([line.text for line in paragraph.lines])
        texts[paragraph.page].append(text)
    return texts


def _paragraphs(pages: list[list[Line]]) -> list[_Paragraph]:
    columns = [(number, column) for number, page in enumerate(pages) for column in _columns(page)]
    leadings = _usual_leadings([column for _, column in columns])
    paragraphs: list[_Paragraph] = []
    for number, column in columns:
        current = None
        for index, line in enumerate(column):
            left_margin, right_margin = _margins(column, index)
            if current is None:
                current = _broken_off(paragraphs, line, left_margin)
            elif not _goes_on(current, line, left_margin, leadings):
                current = None
            if current is None:
                current = _Paragraph(number)
                paragraphs.append(current)
            current.add(line, right_margin)
    return paragraphs


def _columns(page: list[Line]) -> Iterator[list[Line]]:
    """Yield the runs of lines that go down the page."""
    starts = [index for index, line in enumerate(page) if index == 0 or line.baseline <= page[index - 1].baseline]
    return (page[start:end] for start, end in pairwise([*starts, len(page)]))


def _usual_leadings(columns: list[list[Line]]) -> dict[int, float]:
    """Return for each size the most common distance between baselines, where a sentence goes on in the next line."""
    counts = defaultdict[int, Counter[float]](Counter)
    for column in columns:
        for above, line in pairwise(column):
            leading = round((line.baseline - above.baseline) / line.size, 1)
            if _have_one_size(above, line) and leading <= _WIDEST_LEADING and CELL_BREAK not in above.text:
                counts[round(line.size)][leading] += 0 if _SENTENCE_END.search(above.text) else len(above.text)
    return {size: leadings.most_common(1)[0][0] for size, leadings in counts.items() if leadings.total()}


def _margins(column: list[Line], index: int) -> tuple[float, float]:
    line, near = column[index], column[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
    alike = [other for other in near if _have_one_size(other, line)]
    # In justified text, lines that end together show the margin even beside a wider table or abstract.
    is_flush = sum(abs(other.right - line.right) < 0.5 for other in alike) > 1
    right = line.right if is_flush else max(other.right for other in near)
    return min(other.left for other in alike), right


def _goes_on(paragraph: _Paragraph, line: Line, left_margin: float, leadings: dict[int, float]) -> bool:
    """Return whether a line belongs to the paragraph right above it."""
    above = paragraph.lines[-1]
    leading = (line.baseline - above.baseline) / max(line.size, above.size)
    if paragraph.is_code and line.pitch:
        return leading < 2 * _WIDEST_LEADING
    if leading > _SET_APART * max(leadings.get(round(line.size), 0), 1.2) + 0.05:
        return False
    if not _may_go_on(paragraph, line):
        return False
    if _is_in_mid_sentence(above, line):
        return True
    if not _is_full(paragraph, line):
        return False
    if len(paragraph.lines) > 1:
        return not _is_indented(line, above.left)
    may_hang = _ITEM.match(above.text) or not _SENTENCE_END.search(above.text)
    return bool(may_hang) or not _is_indented(line, left_margin)


def _broken_off(paragraphs: list[_Paragraph], line: Line, left_margin: float) -> _Paragraph | None:
    """Return the paragraph that the first line of a column continues, if there is one."""
    if paragraphs and paragraphs[-1].is_code and line.pitch:
        return paragraphs[-1]
    recent = reversed(paragraphs[-_MOST_NOTES:])
    paragraph = next((earlier for earlier in recent if earlier.lines[-1].size > (1 - _SAME_SIZE) * line.size), None)
    if paragraph is None or not (_may_go_on(paragraph, line) and _is_full(paragraph, line)):
        return None
    if _is_in_mid_sentence(paragraph.lines[-1], line):
        return paragraph
    return None if _is_indented(line, left_margin) or _SENTENCE_END.search(paragraph.lines[-1].text) else paragraph


def _may_go_on(paragraph: _Paragraph, line: Line) -> bool:
    above = paragraph.lines[-1]
    if line.pitch or above.pitch:  # a long name or address may fill a line of prose
        return not paragraph.is_code and not (line.pitch and _SENTENCE_END.search(above.text))
    # A dash or a number may also come to stand first in a line by chance.
    is_item = _ITEM.match(line.text) and (_SENTENCE_END.search(above.text) or _ITEM.match(paragraph.lines[0].text))
    return _have_one_size(above, line) and not is_item and CELL_BREAK not in line.text


def _is_in_mid_sentence(above: Line, line: Line) -> bool:
    is_wide = above.right - above.left > _NARROWEST_COLUMN * above.size
    is_prose = not (line.pitch or _SENTENCE_END.search(above.text))
    return is_prose and line.text[0].islower() and (is_wide or above.text.endswith("-"))


def _is_full(paragraph: _Paragraph, following: Line) -> bool:
    """Return whether the next word would not have fitted into a paragraph's last line."""
    last = paragraph.lines[-1]
    width = last.right - last.left
    if width < _NARROWEST_COLUMN * last.size or CELL_BREAK in last.text:
        return False
    slack = _SLACK * last.size if _SENTENCE_END.search(last.text) else _SLACK_IN_A_SENTENCE * width
    return paragraph.margin - last.right < following.first_word_width + slack


def _is_indented(line: Line, margin: float) -> bool:
    return line.left - margin > _INDENT * line.size


def _have_one_size(line: Line, other: Line) -> bool:
    return abs(line.size - other.size) <= _SAME_SIZE * line.size


def _code(lines: list[Line]) -> str:
    """Return lines of code with their indentation and their blank lines."""
    steps = [line.baseline - above.baseline for above, line in pairwise(lines)]
    usual_step = min((step for step in steps if step > 0), default=0)
    margin = min(line.left for line in lines)
    indented = (" " * round((line.left - margin) / line.pitch) + line.text for line in lines)
    breaks = ["", *("\n\n" if step > _BLANK_LINE * usual_step else "\n" for step in steps)]
    return "".join(line_break + text for line_break, text in zip(breaks, indented, strict=True))
