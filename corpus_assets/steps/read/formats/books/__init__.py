"""Input formats for books, papers and other documents, which are all called books here: EPUB, PDF and Word.

Each becomes plain text with a blank line between paragraphs. Its parser is a module with a function `read_book`, from
the file's bytes to a `book.Book`. Only the process of `isolation` imports it, so neither `status` nor a worker does.
"""

from corpus_assets.steps.read.formats.rows import Format, Parser

BOOK = "book"  # the layout of a book's text
NO_TEXT = "no_text"  # the reader of the one line that stands for a book without text, and has the reason
REASONS = {
    "scanned": "The PDF has pictures of its pages, and no text layer. Run it through OCR.",
    "encrypted": "The file needs a password, or is locked by DRM. Save a copy that is not.",
}

BOOK_FORMATS = [
    Format("epub", [".epub"], "EPUB", None, parser=Parser(f"{__name__}.epub", [])),
    Format("pdf", [".pdf"], "PDF", None, parser=Parser(f"{__name__}.pdf", ["pypdfium2"])),
    Format("docx", [".docx"], "Word", None, parser=Parser(f"{__name__}.docx", ["mammoth"])),
]
