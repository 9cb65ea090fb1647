"""Opening a raw file as a stream of plain text or of JSON lines, however it was saved."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain
from typing import IO

from corpus_assets.engine import RawFile
from corpus_assets.errors import BadRecordError
from corpus_assets.steps.base.sections import Sections
from corpus_assets.steps.read.book_files import book_lines, whole_book
from corpus_assets.steps.read.decoding import Blocks, as_utf8, stream_of
from corpus_assets.steps.read.files.endings import markup_of
from corpus_assets.steps.read.formats.prose import file_rows, paragraph_rows
from corpus_assets.steps.read.formats.rows import Format, Rows, whole_file
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES, has_marker, problem_in, too_long
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.unpacking import Content, Unpacker, naming

_NOT_LINES = {"json": re.compile(rb"\s*(\[|\{\s*\n)"), "jsonl": re.compile(rb"\s*(\[\s*\{|\{\s*\n)")}
# How JSON begins: with an object, with arrays of objects, or with an array of strings.
_JSON = re.compile(rb'[\s\[]*+\{\s*"[^"\n]*"\s*:|\s*\[\s*"(?:[^"\\\n]|\\.)*+(?:"\s*,\s*"|"\s*\]\s*\Z|\\?\Z)')
_TEXT_ROWS = {"paragraph": paragraph_rows, "file": file_rows}  # by `record`
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class OpenFile:
    stream: IO[bytes]
    reader: str  # how its lines are parsed: "text", "jsonl", "no_text", or a layout of plain text
    skipped: int = 0  # lines
    offset: int | None = None  # where the stream starts in the file, if it is the file's own bytes
    sections: Sections | None = None  # of a book


@contextmanager
def open_raw(content: Content, settings: Read, formats: Mapping[str, Format]) -> Iterator[OpenFile]:
    """Open a file or a member. A `BadRecordError` inside the `with` block is given its file and line."""
    file, blocks, kind = content.file, content.blocks, formats[content.file.format]
    with ExitStack() as stack:
        with naming(file):
            if kind.cut:
                opened = OpenFile(own_bytes(content, kind), file.format)
            elif kind.parser:
                book = book_lines(whole_book(blocks), kind.parser)
                opened = OpenFile(BytesIO(book.data), book.reader, sections=book.sections)
            elif kind.is_binary:
                data = stack.enter_context(content.seekable())
                opened = OpenFile(stream_of([blocks.damage]), "jsonl") if blocks.damage else OpenFile(data, file.format)
            else:
                opened = _open_text(content, settings)
        stack.enter_context(naming(file, opened.skipped))
        if rows := (_TEXT_ROWS | {name: known.rows for name, known in formats.items()}).get(opened.reader):
            opened = OpenFile(stream_of(json_lines(rows(opened.stream, settings))), "jsonl", opened.skipped)
        yield opened


def own_bytes(content: Content, kind: Format) -> IO[bytes]:
    """Return a file's bytes in whatever encoding they have. If it is damaged, a marker follows them."""
    blocks = content.blocks
    return stream_of(chain(blocks.text() if kind.cut is whole_file else blocks, _damage(blocks)))


def beginning(file: RawFile, name: str, size: int, settings: Read, formats: Mapping[str, Format]) -> bytes:
    """Return the first bytes that `open_raw` gives for a file, or for its member of this name."""
    for content in Unpacker(file, settings, formats):
        if content.file.name in (name, file.name):
            with open_raw(content, settings, formats) as opened:
                return opened.stream.read(size)
    return b""


def json_lines(rows: Rows) -> Iterator[bytes]:
    """Yield blocks of JSON lines. Each row is on its own line, or on the next free one where rows shared a line."""
    block, written = bytearray(), 0
    for line, data in rows:
        block += b"\n" * (line - written) + data + b"\n"
        written = max(line, written) + 1 + data.count(b"\n")
        if len(block) >= _BLOCK_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)


def rest_of_line(stream: IO[bytes], line: int, so_far: int = 0) -> bytes:
    rest = stream.readline(max(MAX_RECORD_BYTES + 1 - so_far, 0))
    if so_far + len(rest) > MAX_RECORD_BYTES:
        raise too_long(line)
    return rest


def _open_text(content: Content, settings: Read) -> OpenFile:
    file, blocks = content.file, content.blocks
    text, offset = as_utf8(blocks.text(), settings.encoding)
    first, is_plain = next(text, b""), markup_of(file.name) == "none"
    stream = stream_of(chain([first], text, _damage(blocks)))
    opened = OpenFile(stream, file.format, offset=offset if content.has_ranges and not file.compression else None)
    if start := _NOT_LINES.get(file.format):  # people use either ending for either form
        return replace(opened, reader="json" if start.match(first) else "jsonl")
    if file.format != "text":
        return opened
    if settings.format == settings.record == "auto" and is_plain and _JSON.match(first):
        return replace(opened, reader="json" if _NOT_LINES["json"].match(first) else "jsonl")
    skipped = size = 0
    while skipped < settings.skip_lines and (line := rest_of_line(stream, skipped)):
        if has_marker(line):
            raise BadRecordError(skipped, problem_in(line))
        skipped, size = skipped + 1, size + len(line)
    if settings.keeps_lines:
        reader = "passages" if is_plain or settings.record == "passage" else "page"
    else:
        reader = settings.record if settings.record in _TEXT_ROWS else "text"
    return OpenFile(stream, reader, skipped, None if opened.offset is None else opened.offset + size)


def _damage(blocks: Blocks) -> Iterable[bytes]:
    """Yield the marker of a damaged file, which is known only once its blocks have been read."""
    yield blocks.damage
