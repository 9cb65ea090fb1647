"""Converts plain text to JSON lines, with a record for each paragraph or one for the whole file."""

from collections.abc import Iterable
from itertools import groupby
from typing import IO

from corpus_assets.steps.read.formats.rows import Rows, text_lines, text_row
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES, too_long
from corpus_assets.steps.read.settings import Read


def paragraph_rows(stream: IO[bytes], settings: Read) -> Rows:
    for is_blank, lines in groupby(text_lines(stream), lambda line: line[1].isspace()):
        if not is_blank:
            yield from _joined(lines, settings)


def file_rows(stream: IO[bytes], settings: Read) -> Rows:
    return _joined(text_lines(stream), settings)


def _joined(lines: Iterable[tuple[int, str]], settings: Read) -> Rows:
    held: list[str] = []
    size = first = 0
    for number, line in lines:
        first = number - len(held)
        held.append(line)
        if (size := size + len(line)) > MAX_RECORD_BYTES:
            raise too_long(first)
    if text := "".join(held):
        yield text_row(first, text, settings)
