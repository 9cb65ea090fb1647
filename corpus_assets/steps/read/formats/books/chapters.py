"""Makes a book of pages of HTML, with a chapter at each main heading."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from corpus_assets.errors import cut
from corpus_assets.steps.read.formats.books.book import Book, book_of
from corpus_assets.steps.read.formats.web.pages import paragraphs_of

_HEADING = re.compile(rb"<h([1-6])(?:\s[^<>]*)?>", re.IGNORECASE)
# A heading is marked with the non-character of its level, since only text comes out of `paragraphs_of`.
_MARKS = "\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5\ufdd6"
_MARK = re.compile(f"[{_MARKS}]")
_TITLE_CHARACTERS = 100


class Paragraph(NamedTuple):
    text: str
    level: int  # of a heading, from 1; otherwise 0


def marked_paragraphs(page: bytes) -> Iterator[Paragraph]:
    level = 0
    for marked in paragraphs_of(_HEADING.sub(rb"\g<0>&#xfdd\1;", page)):
        level = _MARKS.find(marked[:1]) + 1 or level
        text = _MARK.sub("", marked)
        if text.strip():  # a heading may begin with a picture or a line break
            yield Paragraph(text.strip() if level else text, level)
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
                titles.append(cut(text, _TITLE_CHARACTERS) if is_title else name)
            chapters[-1].append(text)
    return book_of(chapters, titles)
