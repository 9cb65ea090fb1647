"""Scanning raw files into slices, extracting the text of web pages and books, and reading a slice back as records."""

from collections.abc import Mapping
from io import BytesIO

import xxhash

from corpus_assets.engine import RawFile
from corpus_assets.errors import BadRecordError, CorpusError
from corpus_assets.steps.base.text import origins_of
from corpus_assets.steps.read.book_files import book_lines, whole_book
from corpus_assets.steps.read.copies import Copies, read_slices
from corpus_assets.steps.read.files.endings import companions, markup_of
from corpus_assets.steps.read.formats.rows import Format, Pieces
from corpus_assets.steps.read.raw_files import OpenFile, json_lines, open_raw, own_bytes
from corpus_assets.steps.read.records.bad_records import MARKER, has_marker
from corpus_assets.steps.read.records.garbled import without_garbled
from corpus_assets.steps.read.records.parse import READERS, Records
from corpus_assets.steps.read.records.web import WEB
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.slicing import MAX_DOCUMENT_BYTES, slice_file
from corpus_assets.steps.read.step import TASKS_OF_PAGES, Extracted, Parsed, RawSlice, Scan
from corpus_assets.steps.read.text.plain_text import LAYOUTS, Extent, LineLengths, read_plain
from corpus_assets.steps.read.unpacking import Content, Unpacker, naming
from corpus_assets.storage import Store, TaskOutput

_MARKER_BYTES = 1000  # a bad-record marker at the end of a file is not among the file's own bytes


def scan_files(
    output: TaskOutput, files: list[RawFile], formats: Mapping[str, Format], settings: Read, chunk_bytes: int
) -> Scan:
    scan: Scan = {"slices": [], "lines_skipped": 0, "read_as": [], "passed_over": {}}
    read_as: dict[str, str] = {}
    with Copies(output, chunk_bytes) as copies:
        for file in files:
            found, damaged = dict[str, list[RawSlice]](), ""
            for content in (unpacker := Unpacker(file, settings, formats)):
                name, kind = content.file.name, formats[content.file.format]
                if kind.cut:
                    own = _page_slices(copies, content, kind, chunk_bytes // TASKS_OF_PAGES)
                elif kind.parser:
                    own = [_book_slice(copies, content)]
                else:
                    with open_raw(content, settings, formats) as opened:
                        scan["lines_skipped"] += opened.skipped
                        own = _slices(copies, content.file, opened, settings, chunk_bytes)
                if own and content.file.size:
                    is_text = kind.name == "text"
                    read_as[name] = _text_label(content.file, own[0]["format"], settings) if is_text else kind.label
                while name in found:  # an archive may have a name twice
                    name += "~"
                found[name] = [one | {"file": name, "archive": file.name} for one in own] if name != file.name else own
                damaged = name if content.blocks.damage else damaged
            passed_over = unpacker.passed_over | companions({*found, *unpacker.passed_over} - {damaged})
            scan["slices"] += (one for name in sorted(found.keys() - passed_over.keys()) for one in found[name])
            scan["passed_over"] |= passed_over
    return scan | {"read_as": sorted({label for name, label in read_as.items() if name not in scan["passed_over"]})}


def extract_pages(
    output: TaskOutput, slices: list[RawSlice], formats: Mapping[str, Format], settings: Read
) -> Extracted:
    """Convert slices of web pages to JSON lines, with one line for each record."""
    extracted: list[RawSlice] = []
    with Copies(output, MAX_DOCUMENT_BYTES) as copies:
        for one, data in zip(slices, read_slices(output.store, slices), strict=True):
            rows = formats[one["format"]].rows
            assert rows
            lines = b"".join(json_lines(rows(BytesIO(data), settings)))
            extracted.append(copies.add(_slice("", WEB, lines, lines=lines.count(b"\n")), lines))
    return {"slices": extracted}


def parse_books(output: TaskOutput, books: list[RawSlice], formats: Mapping[str, Format], chunk_bytes: int) -> Parsed:
    """Convert the files of books to plain text, and cut that into slices."""
    parsed: list[list[RawSlice]] = []
    with Copies(output, MAX_DOCUMENT_BYTES) as copies:
        for book, data in zip(books, read_slices(output.store, books), strict=True):
            parser = formats[book["format"]].parser
            assert parser
            text, reader, sections = book_lines(data, parser)
            nameless = RawFile("", "", book["format"], "", len(text), ())
            slices = _slices(copies, nameless, OpenFile(BytesIO(text), reader), Read(), chunk_bytes)
            if sections:
                slices[0]["sections"] = sections
            parsed.append(slices)
    return {"books": parsed}


def read_records(store: Store, slices: list[RawSlice], settings: Read) -> Records:
    """Parse slices that have one format and markup, all at once."""
    texts = read_slices(store, slices)
    data = b"".join(text if text.endswith(b"\n") else text + b"\n" for text in texts)
    try:
        if (layout := slices[0]["format"]) not in LAYOUTS:
            return without_garbled(READERS[layout](data, settings))
        extents = [Extent(one["lines"], *one["gaps"]) for one in slices]
        return without_garbled(read_plain(data, settings, layout, slices[0]["markup"], extents))
    except BadRecordError as error:
        (origin,) = origins_of([error.line], [(one["path"], one["first_line"], one["lines"]) for one in slices])
        raise CorpusError(f"{origin['file']}, line {origin['line']}: {error.problem}") from None


def _slice(file: str, reader: str, data: bytes, lines: int = 0) -> RawSlice:
    return {
        "file": file,
        "format": reader,
        "markup": "none",
        "gaps": [0, 0],
        "first_line": 1,
        "lines": lines,
        "bytes": len(data),
        "digest": xxhash.xxh3_128_hexdigest(data),
    }


def _page_slices(copies: Copies, content: Content, kind: Format, size: int) -> list[RawSlice]:
    """Cut a file into runs of records for `extract_pages`. A run stays in the file if it can be read there alone."""
    assert kind.cut
    file, slices, start = content.file, list[RawSlice](), 0
    offset: int | None = 0
    with naming(file):
        for end, data in _runs(kind.cut(own_bytes(content, kind)), size):
            one, next_offset = _slice(file.name, kind.name, data), content.blocks.position_in_file(end)
            is_verbatim = len(data) == end - start and not has_marker(data)
            if content.has_ranges and is_verbatim and offset is not None and next_offset is not None:
                one["offset"] = offset
                if file.compression:
                    one["compressed"] = (file.compression, next_offset - offset)
            slices.append(one if "offset" in one else copies.add(one, data))
            start, offset = end, next_offset
    return slices


def _book_slice(copies: Copies, content: Content) -> RawSlice:
    """Return a whole file as one slice for `parse_books`. It stays in RAW if it can be read there."""
    file, data = content.file, whole_book(content.blocks)
    book = _slice(file.name, file.format, data)
    if not (content.has_ranges and data) or data.startswith(MARKER):
        return copies.add(book, data)
    book["offset"] = 0
    if file.compression:
        book["compressed"] = (file.compression, file.size)
    return book


def _runs(pieces: Pieces, size: int) -> Pieces:
    run, end = bytearray(), 0
    for end, piece in pieces:
        run += piece
        if len(run) >= size:
            yield end, bytes(run)
            run.clear()
    if run:
        yield end, bytes(run)


def _slices(copies: Copies, file: RawFile, opened: OpenFile, settings: Read, chunk_bytes: int) -> list[RawSlice]:
    slices: list[RawSlice] = []
    offset, gap, lengths, markup = opened.offset, 0, LineLengths(), markup_of(file.name)
    if file.format != "text" or (opened.reader == "text" and markup != "code"):
        markup = "none"  # a line on its own does not show whether it lies in a block of code
    for cut in slice_file(opened.stream, opened.reader, settings, chunk_bytes, markup):
        one = _slice(file.name, opened.reader, cut.data, cut.lines)
        one |= {"markup": markup, "gaps": [gap, gap := cut.gap_after], "first_line": opened.skipped + cut.line + 1}
        if offset is not None and not has_marker(cut.data[-_MARKER_BYTES:]):
            one["offset"], offset = offset, offset + len(cut.data)
        else:  # it is kept decoded, so that a worker need not go through all that stands before it
            one = copies.add(one, cut.data)
        if opened.reader == "passages" and settings.record == "auto":
            lengths.add(cut.data)
        slices.append(one)
    if lengths.each_line_is_a_document:
        return [one | {"format": "documents", "gaps": [0, 0]} for one in slices]
    return slices


def _text_label(file: RawFile, reader: str, settings: Read) -> str:
    """Return how a file of plain text was read, as the summary says it."""
    if reader == "jsonl":
        return {"auto": "JSON lines", "paragraph": "paragraphs", "file": "whole files"}[settings.record]
    if reader == "page":
        return "code" if markup_of(file.name) == "code" else "pages"
    return {"text": "lines", "passages": "plain text", "documents": "a document a line"}[reader]
