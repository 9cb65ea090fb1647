"""What the converters share."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import IO, Any

from corpus_assets.errors import BadRecordError
from corpus_assets.settings import Read
from corpus_assets.stages.faults import MAX_RECORD_BYTES, fault, fault_in, too_long
from corpus_assets.stages.fields import advice, listed

Rows = Iterator[tuple[int, bytes]]  # the line on which a record begins, from 0, and the record as JSON

EVERY_COLUMN = "\0"  # as the `text_column`, for evaluation files
UNDECODED = re.compile("[\udc80-\udcff]")
_to_json = json.JSONEncoder(
    ensure_ascii=False, default=lambda value: value.hex() if isinstance(value, bytes) else str(value)
).encode


def text_lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Numbered, and ended by plain line feeds. What is not UTF-8 is kept, to be found by `UNDECODED`."""
    for number, line in zip(count(), iter(partial(stream.readline, MAX_RECORD_BYTES + 1), b"")):
        if len(line) > MAX_RECORD_BYTES:
            raise too_long(number)
        yield number, line.replace(b"\r\n", b"\n").decode(errors="surrogateescape")


def as_json(record: dict[str, object]) -> bytes:
    return _to_json(record).encode(errors="surrogateescape")


def record_of(text: str, settings: Read) -> dict[str, object]:
    """Return a record in which `text_column` finds this text alone."""
    return dict.fromkeys(settings.text_paths) | {settings.text_paths[0]: text}


def undecoded_row(line: int, text: str) -> tuple[int, bytes] | None:
    """A fault on the very line of `text` that is not UTF-8, if there is one."""
    if text.isascii() or not (found := UNDECODED.search(text)):
        return None
    return line + text.count("\n", 0, found.start()), fault(fault_in(text.encode(errors="surrogateescape")))


def find_columns(
    names: Sequence[str], settings: Read, line: int = 0, first_row: Callable[[], dict[str, Any]] = dict
) -> dict[str, int]:
    """Where the columns that the settings name are. An exact name wins over one in another letter case."""
    if settings.text_column == EVERY_COLUMN:
        return {str(at): at for at in range(len(names))}
    places = {}
    for path in settings.columns:
        wanted = path if path in names or path not in settings.text_paths else _column_of(path, names)
        alike = [at for at, name in enumerate(names) if name.strip().casefold() == wanted.casefold()]
        if len(matches := [at for at in alike if names[at] == wanted] or alike) > 1:
            raise BadRecordError(line, f"it has {len(matches)} columns named {wanted!r}. Rename all but one.")
        if matches:
            places[wanted] = matches[0]
        elif path in settings.text_paths:
            raise no_text_column(line, path, first_row() or dict.fromkeys(names, ""), settings)
        elif path == settings.label:
            columns = listed(dict.fromkeys(names), "columns")
            raise BadRecordError(line, f"it has no column {path!r} {columns} Set `document` under [read].")
    return places


def _column_of(path: str, names: Sequence[str]) -> str:
    """A path may lead into a nested column."""
    return root if (root := re.split(r"\.|\[\]", path)[0]) in names else path


def no_text_column(line: int, path: str, row: dict[str, Any], settings: Read) -> BadRecordError:
    return BadRecordError(line, f"it has no column {path!r} {advice(row, settings.text_column, 'columns')}")
