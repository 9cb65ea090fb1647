"""Cutting a raw file into pieces of whole documents or passages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from corpus_assets.errors import BadRecordError
from corpus_assets.settings import Read
from corpus_assets.stages.documents import document_starts
from corpus_assets.stages.plain_text import last_passage_start
from corpus_assets.stages.read import READERS
from corpus_assets.steps.raw_files import rest_of_line

MAX_DOCUMENT_BYTES = 64_000_000
_FIRST_LOOK_BYTES = 1 << 14


@dataclass(frozen=True)
class Piece:
    data: bytes
    line: int  # its first, from 0
    lines: int
    gap_after: int = 0  # the line feeds before the next piece, if that goes on with the same document


def cut_file(stream: IO[bytes], reader: str, settings: Read, chunk_bytes: int) -> Iterator[Piece]:
    waiting, line = b"", 0  # the start of a document that has not been seen to end
    while more := stream.read(wanted := min(max(chunk_bytes, len(waiting)), MAX_DOCUMENT_BYTES + 1 - len(waiting))):
        data = waiting + more
        lines = _count_lines(data)
        if not data.endswith(b"\n"):
            data += rest_of_line(stream, line + lines - 1, len(data) - data.rfind(b"\n") - 1)
        cut, gap = (len(data), 0) if len(more) < wanted else _last_start(data, reader, settings)
        if cut:
            lines -= 0 if cut == len(data) else _count_lines(data[cut:])
            yield Piece(data[:cut], line, lines, gap)
            line += lines
        if len(waiting := data[cut:]) > MAX_DOCUMENT_BYTES:
            cure = 'Set `record = "passage"`' if reader == "page" else 'Choose another `document`, such as "lines:50",'
            limit = f"the limit of {MAX_DOCUMENT_BYTES // 10**6} MB"
            raise BadRecordError(line, f"the document that starts here is over {limit}. {cure} under [read].")
    if waiting:
        yield Piece(waiting, line, _count_lines(waiting))


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n"))) + 1


def _last_start(data: bytes, reader: str, settings: Read) -> tuple[int, int]:
    """Return where the last document or passage begins, and its gap. Only as many lines are parsed as that takes."""
    if reader == "page" or settings.document == "file":
        return 0, 0
    if reader != "passages" and settings.document in ("auto", "record"):
        return len(data), 0
    start, look = len(data), _FIRST_LOOK_BYTES
    while start:
        start, look = data.rfind(b"\n", 0, max(len(data) - look, 0)) + 1, look * 4
        if reader == "passages":
            is_last_chance = not start and len(data) > MAX_DOCUMENT_BYTES
            cut, gap = last_passage_start(data[start:].removesuffix(b"\n") + b"\n", is_last_chance)
            if cut:
                return start + cut, gap
            continue
        try:
            records = READERS[reader](data[start:], settings)
        except BadRecordError:
            return len(data), 0  # cleaning will name the line
        if len(lines := records.lines[document_starts(records, settings.document)]):
            return len(data) - len(data[start:].split(b"\n", lines[-1])[-1]), 0
    return 0, 0
