"""PDF with a text layer. PDFium gives characters with their places, in the order in which the file draws them.

`lines` gathers those into lines, `margins` finds the running heads, and `paragraphs` joins the lines that are left.
"""

import pypdfium2
from pypdfium2 import raw

from corpus_assets.steps.read.formats.books.book import Book, book_of, damaged
from corpus_assets.steps.read.formats.books.pdf.lines import Line, lines_of
from corpus_assets.steps.read.formats.books.pdf.margins import without_contents, without_running_heads
from corpus_assets.steps.read.formats.books.pdf.paragraphs import paragraphs_by_page

_NEEDS_A_KEY = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
_SCANNED_PAGES = 0.9  # the share of them in a scanned book, which may have a typeset cover
_STAMP_CHARACTERS = 100  # a scanner may print its name or a number on each page


def read_book(data: bytes) -> Book:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in _NEEDS_A_KEY:
            return Book(reason="encrypted")
        raise damaged("it cannot be opened as a PDF") from None
    pages, pictures, blanks = [], 0, 0
    with document:
        for page in document:
            lines = lines_of(page)
            pages.append(lines)
            if not raw.FPDFPage_CountObjects(page):
                blanks += 1
            elif _is_a_picture(page, lines):
                pictures += 1
            page.close()
    if pictures and pictures >= _SCANNED_PAGES * (len(pages) - blanks):
        return Book(reason="scanned")
    return book_of(paragraphs_by_page([*map(without_contents, without_running_heads(pages))]))


def _is_a_picture(page: pypdfium2.PdfPage, lines: list[Line]) -> bool:
    if sum(len(line.text) for line in lines) > _STAMP_CHARACTERS:
        return False
    width, height = page.get_size()
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return not lines or sum((right - left) * (top - bottom) for left, bottom, right, top in boxes) > width * height / 2
