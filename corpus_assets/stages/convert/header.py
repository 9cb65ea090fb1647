"""The header of CSV and TSV: the first row that names the text column. It shows the separator."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from corpus_assets.errors import BadRecordError
from corpus_assets.settings import Read
from corpus_assets.stages.convert.rows import no_text_column, undecoded_row
from corpus_assets.stages.faults import fault_in

Line = tuple[int, str]
Lines = Iterator[Line]

_ROWS_SEARCHED = _LINES_IN_A_ROW = 50


def find_header(lines: Lines, settings: Read, separators: str) -> tuple[tuple[int, str, list[str]], Lines] | None:
    """Its line, separator and cells, and the lines after it. None for an empty file."""

    def names_text(cells: list[str]) -> bool:
        return settings.text_paths[0].casefold() in (name.strip().casefold() for name in cells)

    splitter = _Splitter(separators, settings.quotes)
    above: list[Line] = []
    while len(above) < _ROWS_SEARCHED:
        row, lines = splitter.next_row(lines)
        if not row:
            break
        number, text = row[0][0], joined(row)
        for separator, header in (reading for reading in splitter.readings(text) if names_text(reading[1])):
            # Below a row as wide and as full, it is data that happens to hold the word.
            rows = (splitter.cells(earlier, separator) for _, earlier in above)
            if any(len(cells) == len(header) and filled(cells) >= max(filled(header), 2) for cells in rows):
                continue
            below, lines = splitter.next_row(lines)
            if filled(header) == 1 and filled(wide := splitter.widest(joined(below))) > 1 and names_text(wide):
                return find_header(chain(below, lines), settings, separators)  # it was a title
            return (number, separator, header), chain(below, lines)
        if bad := undecoded_row(number, text):
            raise BadRecordError(bad[0], fault_in(bad[1]))
        above.append((number, text[:10_000]))
    if above:  # the first row that has several cells is most likely the header
        number, names = max(((at, splitter.widest(text)) for at, text in above), key=lambda row: filled(row[1]) > 1)
        cells = next((splitter.widest(text) for at, text in above if at > number), [])
        row_below = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        raise no_text_column(number, settings.text_paths[0], row_below, settings)
    return None


def filled(cells: list[str]) -> int:
    return sum(not cell.isspace() for cell in cells if cell)


def looks_like_rows(lines: list[Line], cells: list[str], separator: str) -> bool:
    """Whether the lines of one row of TSV are more likely several, which a stray quotation mark has joined."""
    return separator == "\t" and len(lines) > 1 and all(text.count("\t") == len(cells) - 1 for _, text in lines)


def joined(lines: list[Line]) -> str:
    return "".join(text for _, text in lines)


@dataclass(frozen=True)
class _Splitter:
    """Rows and cells, while the separator is not yet known."""

    separators: str
    quotes: bool

    def next_row(self, lines: Lines) -> tuple[list[Line], Lines]:
        """The lines of the next row that is not blank, and those after it. A quoted heading may be wrapped."""
        held = list(islice((line for line in lines if not line[1].isspace()), 1))
        if self.quotes and joined(held).count('"') % 2:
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
        readings = ((one, self.cells(joined(lines), one, strict=True)) for one in self.separators)
        return any("\n" in "".join(cells) and not looks_like_rows(lines, cells, one) for one, cells in readings)
