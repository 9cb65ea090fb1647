"""Cutting a raw file into pieces of whole documents."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from corpus_assets.errors import BadRecordError
from corpus_assets.settings import Read
from corpus_assets.stages.documents import document_starts
from corpus_assets.stages.read import READERS
from corpus_assets.steps.raw_files import rest_of_line

MAX_DOCUMENT_BYTES = 64_000_000
_FIRST_LOOK_BYTES = 1 << 14


def cut_file(stream: IO[bytes], reader: str, settings: Read, chunk_bytes: int) -> Iterator[tuple[bytes, int, int]]:
    """Each piece, with its first line, from 0, and how many lines it has."""
    waiting, line = b"", 0  # the start of a document that has not been seen to end
    while more := stream.read(min(max(chunk_bytes, len(waiting)), MAX_DOCUMENT_BYTES + 1 - len(waiting))):
        data = waiting + more
        lines = _count_lines(data)
        if not data.endswith(b"\n"):
            data += rest_of_line(stream, line + lines - 1, len(data) - data.rfind(b"\n") - 1)
        if cut := _last_document_start(data, reader, settings):
            lines = lines if cut == len(data) else _count_lines(data[:cut])
            yield data[:cut], line, lines
            line += lines
        if len(waiting := data[cut:]) > MAX_DOCUMENT_BYTES:
            raise BadRecordError(
                line,
                f"the document that starts here is over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. "
                "Choose another `document` under [read], such as 'lines:50'.",
            )
    if waiting:
        yield waiting, line, _count_lines(waiting)


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n"))) + 1


def _last_document_start(data: bytes, reader: str, settings: Read) -> int:
    """Only as many lines are parsed, from the end, as it takes to find one."""
    if settings.document in ("record", "file"):
        return len(data) if settings.document == "record" else 0
    start, look = len(data), _FIRST_LOOK_BYTES
    while start:
        start, look = data.rfind(b"\n", 0, max(len(data) - look, 0)) + 1, look * 4
        try:
            records = READERS[reader](data[start:], settings)
        except BadRecordError:
            return len(data)  # cleaning will name the line
        if len(lines := records.lines[document_starts(records, settings.document)]):
            return len(data) - len(data[start:].split(b"\n", lines[-1])[-1])
    return 0
