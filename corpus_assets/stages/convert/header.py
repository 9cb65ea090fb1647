"""The header of CSV and TSV: the first row that names the text column. It shows the separator."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from corpus_assets.errors import BadRecordError
from corpus_assets.settings import Read
from corpus_assets.stages.convert.rows import no_column, undecoded_row
from corpus_assets.stages.faults import fault_in

Line = tuple[int, str]
Lines = Iterator[Line]

_ROWS_SEARCHED = _LINES_IN_A_ROW = 50


def find_header(lines: Lines, settings: Read, separators: str) -> tuple[tuple[int, str, list[str]], Lines] | None:
    """Its line, separator and cells, and the lines after it. None for an empty file."""

    def names_text(cells: list[str]) -> bool:
        return settings.text_column.casefold() in (name.strip().casefold() for name in cells)

    above: list[Line] = []
    while len(above) < _ROWS_SEARCHED:
        row, lines = _next_row(lines, settings, separators)
        if not row:
            break
        number, text = row[0][0], _joined(row)
        for separator, header in (reading for reading in _readings(text, separators) if names_text(reading[1])):
            # Below a row as wide and as full, it is data that happens to hold the word.
            rows = (_cells(earlier, separator) for _, earlier in above)
            if any(len(cells) == len(header) and filled(cells) >= max(filled(header), 2) for cells in rows):
                continue
            below, lines = _next_row(lines, settings, separators)
            wide = _widest(_joined(below), separators)
            if filled(header) == 1 and filled(wide) > 1 and names_text(wide):
                return find_header(chain(below, lines), settings, separators)  # it was a title
            return (number, separator, header), chain(below, lines)
        if bad := undecoded_row(number, text):
            raise BadRecordError(bad[0], fault_in(bad[1]))
        above.append((number, text[:10_000]))
    if above:  # the first row that has several cells is most likely the header
        number, names = max(((at, _widest(text, separators)) for at, text in above), key=lambda row: filled(row[1]) > 1)
        raise no_column(number, settings.text_column, names, "text_column")
    return None


def filled(cells: list[str]) -> int:
    return sum(not cell.isspace() for cell in cells if cell)


def _next_row(lines: Lines, settings: Read, separators: str) -> tuple[list[Line], Lines]:
    """The lines of the next row that is not blank, and those after it. A quoted heading may be wrapped."""
    held = list(islice((line for line in lines if not line[1].isspace()), 1))
    if settings.quotes and _joined(held).count('"') % 2:
        held += islice(lines, _LINES_IN_A_ROW - 1)
    end = next((end for end in range(2, len(held) + 1) if _is_wrapped_row(_joined(held[:end]), separators)), 1)
    return held[:end], chain(held[end:], lines)


def _is_wrapped_row(text: str, separators: str) -> bool:
    return any("\n" in cell for one in separators for cell in _cells(text, one, strict=True))


def _joined(lines: list[Line]) -> str:
    return "".join(text for _, text in lines)


def _readings(text: str, separators: str) -> list[tuple[str, list[str]]]:
    return sorted(((one, _cells(text, one)) for one in separators), key=lambda reading: -len(reading[1]))


def _widest(text: str, separators: str) -> list[str]:
    return _readings(text, separators)[0][1]


def _cells(text: str, separator: str, strict: bool = False) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=strict))
    return []
