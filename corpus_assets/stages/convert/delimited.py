"""The rows of CSV and TSV. Every cell is text."""

import csv
from collections import deque
from collections.abc import Iterator
from typing import IO, Any

from corpus_assets.settings import Read
from corpus_assets.stages.convert.header import Line, Lines, filled, find_header, joined, looks_like_rows
from corpus_assets.stages.convert.rows import EVERY_COLUMN, Rows, as_json, find_columns, text_lines, undecoded_row
from corpus_assets.stages.faults import MAX_RECORD_BYTES, fault, too_long

_NO_SEPARATOR, _RETURN = "\ud800", "\ud801"  # no decoded text has these; `csv` would end a row at a lone \r
_QUOTES_ADVICE = "If its quotation marks are part of the text, set `quotes = false` under [read]."


def csv_rows(stream: IO[bytes], settings: Read) -> Rows:
    return _rows(text_lines(stream), settings, ",;\t|")


def tsv_rows(stream: IO[bytes], settings: Read) -> Rows:
    return _rows(text_lines(stream), settings, "\t,;|")


def _rows(lines: Lines, settings: Read, separators: str) -> Rows:
    csv.field_size_limit(2 * MAX_RECORD_BYTES)
    if settings.text_column == EVERY_COLUMN:  # there may be no header
        for line, cells in _parse(lines, separators[0], settings):
            yield line, cells if isinstance(cells, bytes) else as_json({"cells": cells})
        return
    if not (found := find_header(lines, settings, separators)):
        return
    (number, separator, header), lines = found
    places, width = (
        find_columns(header, settings, number),
        max(at + 1 for at, name in enumerate(header) if name.strip()),
    )
    for line, cells in _parse(lines, separator if len(header) > 1 else _NO_SEPARATOR, settings):
        if isinstance(cells, bytes):
            yield line, cells
        elif not filled(cells) or (cells == header and width > 1):
            continue
        elif len(cells) < width or filled(cells[len(header) :]):
            advice = f"Quote a cell that holds {separator!r}." if len(cells) > width else "Mend it, or remove it."
            yield (
                line,
                fault(f"the header has {width} cells, and {cells[0][:20]!r} begins a row of {len(cells)}. {advice}"),
            )
        else:
            yield line, as_json({name: cells[at] for name, at in places.items()})


def _parse(lines: Lines, separator: str, settings: Read) -> Iterator[tuple[int, list[str] | bytes]]:
    """The cells of each row, or a fault. The lines that a stray quotation mark swallowed are read again."""
    held: list[Line] = []  # the lines of the row that is being read
    again: deque[Line] = deque()
    size = reread = 0

    def next_line() -> str | None:
        nonlocal size
        if not (line := again.popleft() if again else next(lines, None)):
            return None
        text = line[1] if held else line[1].removeprefix("\ufeff")  # where files were joined
        size = size * bool(held) + len(text)
        held.append(line)
        if size > MAX_RECORD_BYTES:
            raise too_long(held[0][0])
        return text.replace("\r", _RETURN)

    quoting: Any = csv.QUOTE_MINIMAL if settings.quotes else csv.QUOTE_NONE
    while True:
        held.clear()
        try:
            cells = next(
                csv.reader(
                    iter(next_line, None), delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
                )
            )
            if looks_like_rows(held, cells, separator):
                raise csv.Error("a quoted cell holds lines that look like rows")
        except StopIteration:
            return
        except csv.Error as error:
            reach = f", read as far as line {held[-1][0] + 1}," * (len(held) > 1)
            problem = fault(f"this row{reach} is not valid CSV ({error}). {_QUOTES_ADVICE}")
            if (reread := reread + len(held) - 1) <= 100 * (held[-1][0] + 1):  # or time could grow with its square
                again.extendleft(reversed(held[1:]))
            yield undecoded_row(*held[0]) or (held[0][0], problem)
        else:
            first, text = held[0][0], joined(held)
            yield undecoded_row(first, text) or (first, [cell.replace(_RETURN, "\r") for cell in cells])
