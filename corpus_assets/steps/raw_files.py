"""Raw files as streams of text or of JSON lines, however they were saved."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO

from corpus_assets.errors import BadRecordError, CorpusError
from corpus_assets.settings import Read
from corpus_assets.stages.convert import CONVERTERS, json_lines
from corpus_assets.stages.faults import MAX_RECORD_BYTES, fault_in, is_fault, too_long
from corpus_assets.steps.decoding import Blocks, as_utf8, stream_of
from corpus_assets.store.listing import RawFile
from corpus_resources.files import has_ranges, open_file

_NOT_LINES = {"json": re.compile(rb"\s*(\[|\{\s*\n)"), "jsonl": re.compile(rb"\s*(\[\s*\{|\{\s*\n)")}
_JSON_LINE = re.compile(rb'\s*\{ *"[^"\n]*" *:')


@dataclass(frozen=True)
class Opened:
    stream: IO[bytes]
    reader: str  # in `stages.read.READERS`, or one of `stages.plain_text.LAYOUTS`
    skipped: int = 0  # lines
    offset: int | None = None  # where the stream starts in the file, if it is the file's own bytes


@contextmanager
def open_raw(file: RawFile, settings: Read) -> Iterator[Opened]:
    """A `BadRecordError` inside it, which counts lines from the stream's start, is given its file and line."""
    skipped = 0
    try:
        with ExitStack() as stack:
            data: IO[bytes] = stack.enter_context(open_file(file.path, file.size))
            blocks, kind = Blocks(data, file.compression), file.format
            if kind in ("parquet", "arrow"):
                if file.compression:  # their readers have to seek
                    data = stack.enter_context(tempfile.TemporaryFile())
                    data.writelines(blocks)
                data.seek(0)
                opened = Opened(stream_of([blocks.damage]), "jsonl") if blocks.damage else Opened(data, kind)
            else:
                opened = _open_text(blocks, file, settings)
                skipped = opened.skipped
            if opened.reader in CONVERTERS:
                opened = Opened(
                    stream_of(json_lines(CONVERTERS[opened.reader](opened.stream, settings))), "jsonl", skipped
                )
            yield opened
    except BadRecordError as error:
        raise CorpusError(f"{file.path}, line {skipped + error.line + 1}: {error.problem}") from None


def rest_of_line(stream: IO[bytes], line: int, so_far: int = 0) -> bytes:
    rest = stream.readline(max(MAX_RECORD_BYTES + 1 - so_far, 0))
    if so_far + len(rest) > MAX_RECORD_BYTES:
        raise too_long(line)
    return rest


def _open_text(blocks: Blocks, file: RawFile, settings: Read) -> Opened:
    text, offset = as_utf8(blocks.text(), settings.encoding)
    first = next(text, b"")
    stream = stream_of(chain([first], text, _damage(blocks)))
    opened = Opened(stream, file.format, offset=offset if has_ranges(file.path) and not file.compression else None)
    if start := _NOT_LINES.get(file.format):  # either ending is used for either form
        return replace(opened, reader="json" if start.match(first) else "jsonl")
    if file.format != "text":
        return opened
    if settings.format == settings.record == "auto" and file.markup == "none" and _JSON_LINE.match(first):
        return replace(opened, reader="jsonl")
    skipped = size = 0
    while skipped < settings.skip_lines and (line := rest_of_line(stream, skipped)):
        if is_fault(line):
            raise BadRecordError(skipped, fault_in(line))
        skipped, size = skipped + 1, size + len(line)
    return Opened(
        stream, _text_reader(file, settings), skipped, None if opened.offset is None else opened.offset + size
    )


def _text_reader(file: RawFile, settings: Read) -> str:
    if settings.keeps_lines:
        return "passages" if file.markup == "none" or settings.record == "passage" else "page"
    return settings.record if settings.record in CONVERTERS else "text"


def _damage(blocks: Blocks) -> Iterable[bytes]:
    """A generator, since the damage is known only once the blocks have been read."""
    yield blocks.damage
