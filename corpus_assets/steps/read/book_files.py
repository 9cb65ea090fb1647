"""From the file of a book to lines: its text, or else one line that says why it has none."""

from typing import NamedTuple

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.base.sections import Sections
from corpus_assets.steps.read.decoding import Blocks
from corpus_assets.steps.read.formats.books import BOOK, NO_TEXT, isolation
from corpus_assets.steps.read.formats.books.book import Book
from corpus_assets.steps.read.formats.rows import Parser
from corpus_assets.steps.read.records.bad_records import MARKER, bad_record

MAX_FILE_BYTES = 500_000_000


class BookLines(NamedTuple):
    data: bytes
    reader: str
    sections: Sections | None = None


def whole_book(blocks: Blocks) -> bytes:
    """Return the bytes of a book's file, or a bad-record marker alone."""
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size > MAX_FILE_BYTES:
            return bad_record(f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB. Break it up.")
    return blocks.damage or b"".join(held)


def book_lines(data: bytes, parser: Parser) -> BookLines:
    """Parse what `whole_book` gave."""
    if data.startswith(MARKER):  # further on, compressed bytes may spell one by chance
        return BookLines(data, NO_TEXT)
    try:
        book = isolation.parse(parser.module, data, isolation.limits_for(len(data))) if data else Book()
    except BadRecordError as error:
        return BookLines(bad_record(error.problem), NO_TEXT)
    return BookLines(book.text, BOOK, book.sections) if book.text else BookLines(book.reason.encode(), NO_TEXT)
