"""Makes a book of pages of HTML, with a chapter at each main heading."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from corpus_assets.steps.read.formats.books.book import Book, book_of
from corpus_assets.steps.read.formats.web.pages import paragraphs_of

_HEADING = re.compile(rb"<h([1-6])(?:\s[^<>]*)?>", re.IGNORECASE)
_END_OF_HEADING = re.compile(rb"</h[1-6]\s*>", re.IGNORECASE)
# A heading is marked with the non-character of its level, since only text comes out of `paragraphs_of`.
_MARKS = "\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5\ufdd6"
_END_MARK = "\ufdd0"
_MARK = re.compile(f"[{_MARKS}{_END_MARK}]")
_LONGEST_TITLE = 300  # a title is never cut, since half of a phrase could not be hidden


class Paragraph(NamedTuple):
    text: str
    level: int  # of a heading, from 1; otherwise 0


def marked_paragraphs(page: bytes) -> Iterator[Paragraph]:
    level = 0
    page = _END_OF_HEADING.sub(rb"&#xfdd0;\g<0>", _HEADING.sub(rb"\g<0>&#xfdd\1;", page))
    for marked in paragraphs_of(page):
        level = _MARKS.find(marked[:1]) + 1 or level
        text = _MARK.sub("", marked)
        if text.strip():
            yield Paragraph(text.strip() if level else text, level)
        if text.strip() or _END_MARK in marked:  # a heading may begin with a line break, or be only a picture
            level = 0


def in_chapters(pages: Mapping[str, list[Paragraph]]) -> Book:
    """Join pages into a book. A chapter that has no heading is named as its page is."""
    levels = Counter(paragraph.level for page in pages.values() for paragraph in page if paragraph.level)
    # A level that has a single heading is that of the book's title.
    main_level = min((level for level, count in levels.items() if count > 1), default=None)
    chapters, titles = list[list[str]](), list[str]()
    for name, page in pages.items():
        for number, (text, level) in enumerate(page):
            is_title = 0 < level <= (main_level or len(_MARKS))
            if is_title or not chapters or (number == 0 and main_level is None):
                chapters.append([])
                titles.append(text if is_title and len(text) <= _LONGEST_TITLE else name)
            chapters[-1].append(text)
    return book_of(chapters, titles)
