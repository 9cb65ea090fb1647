"""Converts CSV and TSV to JSON lines. Every cell is text.

The header is the first row that names the text column, and it also shows which separator the file uses.
"""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

from corpus_assets.conversations.rows import columns_in
from corpus_assets.errors import BadRecordError, cut
from corpus_assets.steps.read.formats.rows import EVERY_COLUMN, Rows, as_json, find_columns, text_lines, undecoded_row
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES, bad_record, problem_in, too_long
from corpus_assets.steps.read.records.fields import no_text_column
from corpus_assets.steps.read.settings import Read

Line = tuple[int, str]
Lines = Iterator[Line]

_ROWS_SEARCHED = _LINES_IN_A_ROW = 50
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
    if not (found := _find_header(lines, settings, separators)):
        return
    (number, separator, header), lines = found
    indices = find_columns(header, settings, number)
    width = max(at + 1 for at, name in enumerate(header) if name.strip())
    for line, cells in _parse(lines, separator if len(header) > 1 else _NO_SEPARATOR, settings):
        if isinstance(cells, bytes):
            yield line, cells
        elif not _filled(cells) or (cells == header and width > 1):
            continue
        elif len(cells) < width or _filled(cells[len(header) :]):
            advice = f"Quote a cell that holds {separator!r}." if len(cells) > width else "Mend it, or remove it."
            problem = f"the header has {width} cells, and {cut(cells[0], 20)!r} begins a row of {len(cells)}."
            yield line, bad_record(f"{problem} {advice}")
        else:
            yield line, as_json({name: cells[at] for name, at in indices.items()})


def _parse(lines: Lines, separator: str, settings: Read) -> Iterator[tuple[int, list[str] | bytes]]:
    """Yield each row's cells, or a bad-record marker. Lines that a stray quotation mark swallowed are read again."""
    held: list[Line] = []  # the lines of the row that is being read
    again: deque[Line] = deque()
    size = reread = 0

    def next_line() -> str | None:
        nonlocal size
        if not (line := again.popleft() if again else next(lines, None)):
            return None
        text = line[1] if held else line[1].removeprefix("\ufeff")  # a BOM, where files were joined
        size = size + len(text) if held else len(text)
        held.append(line)
        if size > MAX_RECORD_BYTES:
            raise too_long(held[0][0])
        return text.replace("\r", _RETURN)

    quoting: Any = csv.QUOTE_MINIMAL if settings.quotes else csv.QUOTE_NONE
    while True:
        held.clear()
        try:
            texts = iter(next_line, None)
            cells = next(csv.reader(texts, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True))
            if _looks_like_rows(held, cells, separator):
                raise csv.Error("a quoted cell holds lines that look like rows")
        except StopIteration:
            return
        except csv.Error as error:
            reach = f", read as far as line {held[-1][0] + 1}," if len(held) > 1 else ""
            problem = bad_record(f"this row{reach} is not valid CSV ({error}). {_QUOTES_ADVICE}")
            if (reread := reread + len(held) - 1) <= 100 * (held[-1][0] + 1):  # or the time could be quadratic
                again.extendleft(reversed(held[1:]))
            yield undecoded_row(*held[0]) or (held[0][0], problem)
        else:
            first, text = held[0][0], _text_of(held)
            yield undecoded_row(first, text) or (first, [cell.replace(_RETURN, "\r") for cell in cells])


def _find_header(lines: Lines, settings: Read, separators: str) -> tuple[tuple[int, str, list[str]], Lines] | None:
    """Return the header's line number, separator and cells, and the lines after it; or None for an empty file."""

    def names_text(cells: list[str]) -> bool:
        names = [name.strip().casefold() for name in cells]
        return settings.text_paths[0].casefold() in names or bool(columns_in(names))

    splitter = _Splitter(separators, settings.quotes)
    above: list[Line] = []
    while len(above) < _ROWS_SEARCHED:
        row, lines = splitter.next_row(lines)
        if not row:
            break
        number, text = row[0][0], _text_of(row)
        for separator, header in (reading for reading in splitter.readings(text) if names_text(reading[1])):
            # If a row above is as wide and as full, this row is data that happens to hold the column's name.
            rows = (splitter.cells(earlier, separator) for _, earlier in above)
            if any(len(cells) == len(header) and _filled(cells) >= max(_filled(header), 2) for cells in rows):
                continue
            below, lines = splitter.next_row(lines)
            if _filled(header) == 1 and _filled(wide := splitter.widest(_text_of(below))) > 1 and names_text(wide):
                return _find_header(chain(below, lines), settings, separators)  # it was a title
            return (number, separator, header), chain(below, lines)
        if bad := undecoded_row(number, text):
            raise BadRecordError(bad[0], problem_in(bad[1]))
        above.append((number, text[:10_000]))
    if above:  # the first row that has several cells is most likely the header
        number, names = max(((at, splitter.widest(text)) for at, text in above), key=lambda row: _filled(row[1]) > 1)
        cells = next((splitter.widest(text) for at, text in above if at > number), [])
        row_below = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        raise no_text_column(number, settings.text_paths[0], row_below, settings.text_column)
    return None


def _filled(cells: list[str]) -> int:
    return sum(not cell.isspace() for cell in cells if cell)


def _looks_like_rows(lines: list[Line], cells: list[str], separator: str) -> bool:
    """Return whether the lines of one TSV row are more likely several rows, joined by a stray quotation mark."""
    return separator == "\t" and len(lines) > 1 and all(text.count("\t") == len(cells) - 1 for _, text in lines)


def _text_of(lines: list[Line]) -> str:
    return "".join(text for _, text in lines)


@dataclass(frozen=True)
class _Splitter:
    """A splitter of rows and cells, for use while the separator is not yet known."""

    separators: str
    quotes: bool

    def next_row(self, lines: Lines) -> tuple[list[Line], Lines]:
        """Return the lines of the next row that is not blank, and the lines after it. A quoted heading may wrap."""
        held = list(islice((line for line in lines if not line[1].isspace()), 1))
        if self.quotes and _text_of(held).count('"') % 2:
            held += islice(lines, _LINES_IN_A_ROW - 1)
        end = next((end for end in range(2, len(held) + 1) if self._is_wrapped_row(held[:end])), 1)
        return held[:end], chain(held[end:], lines)

    def readings(self, text: str) -> list[tuple[str, list[str]]]:
        return sorted(((one, self.cells(text, one)) for one in self.separators), key=lambda reading: -len(reading[1]))

    def widest(self, text: str) -> list[str]:
        return self.readings(text)[0][1]

    def cells(self, text: str, separator: str, strict: bool = False) -> list[str]:
        quote = '"' if self.quotes else None
        with suppress(csv.Error):
            return next(csv.reader([text], delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict))
        return []

    def _is_wrapped_row(self, lines: list[Line]) -> bool:
        readings = ((one, self.cells(_text_of(lines), one, strict=True)) for one in self.separators)
        return any("\n" in "".join(cells) and not _looks_like_rows(lines, cells, one) for one, cells in readings)
