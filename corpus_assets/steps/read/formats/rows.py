"""Helpers for the converters, which turn a format into JSON lines."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from corpus_assets.conversations.rows import columns_in
from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES, bad_record, problem_in, too_long
from corpus_assets.steps.read.records.fields import listed, no_text_column
from corpus_assets.steps.read.settings import Read

Rows = Iterator[tuple[int, bytes]]  # the line on which a record begins, from 0, and the record as JSON
Pieces = Iterator[tuple[int, bytes]]  # the position at which a record ends in its file, and the record's bytes

EVERY_COLUMN = "\0"  # a `text_column` that reads all columns, for evaluation files
_UNDECODED = re.compile("[\udc80-\udcff]")
_to_json = json.JSONEncoder(
    ensure_ascii=False, default=lambda value: value.hex() if isinstance(value, bytes) else str(value)
).encode


@dataclass(frozen=True)
class Member:
    """A file in an archive."""

    name: str
    size: int
    blocks: Iterator[bytes]  # they raise a `BadRecordError` where the member is damaged
    problem: str | None = None  # the reason to pass it over


@dataclass(frozen=True)
class Parser:
    """What makes plain text of a book."""

    module: str  # it has a function `read_book`
    libraries: Sequence[str]  # another version of one may give another text


@dataclass(frozen=True)
class Format:
    """An input format: the endings of its files, and a function from a file's bytes to its records."""

    name: str  # as `format` under [read] names it
    endings: Sequence[str]  # in lower case, with the dot
    label: str  # as the summary shows it
    rows: Callable[[IO[bytes], Read], Rows] | None  # None if its lines are parsed as they are; it runs in a worker
    is_binary: bool = False  # then `rows` gets the file's own bytes, and can seek; otherwise it gets UTF-8 text
    revision: int = 1  # raise it when `rows` gives other records
    # For web pages, whose `rows` are slow: it cuts the file's own bytes into records, which all workers then share.
    cut: Callable[[IO[bytes]], Pieces] | None = None
    members: Callable[[IO[bytes]], Iterator[Member]] | None = None  # for an archive, in place of `rows`
    parser: Parser | None = None  # for a book, in place of `rows`


def whole_file(stream: IO[bytes]) -> Pieces:
    if len(data := stream.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
        raise too_long(0)
    if data:
        yield len(data), data


def text_row(line: int, text: str, settings: Read) -> tuple[int, bytes]:
    """Return the row of a record that is only a text, and begins on this line."""
    return undecoded_row(line, text) or (line, as_json(record_of(text, settings)))


def text_lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Yield numbered lines, with LF for CRLF. Bytes that are not UTF-8 are kept, for `undecoded_row` to find."""
    for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES + 1), b"")):
        if len(line) > MAX_RECORD_BYTES:
            raise too_long(number)
        yield number, line.replace(b"\r\n", b"\n").decode(errors="surrogateescape")


def as_json(record: dict[str, object]) -> bytes:
    return _to_json(record).encode(errors="surrogateescape")


def record_of(text: str, settings: Read) -> dict[str, object]:
    """Return a record in which `text_column` finds this text alone."""
    return dict.fromkeys(settings.text_paths) | {settings.text_paths[0]: text}


def undecoded_row(line: int, text: str) -> tuple[int, bytes] | None:
    """Return a bad-record marker at the first line of `text` that is not UTF-8, if there is one."""
    if text.isascii() or not (found := _UNDECODED.search(text)):
        return None
    return line + text.count("\n", 0, found.start()), bad_record(problem_in(text.encode(errors="surrogateescape")))


def find_columns(
    names: Sequence[str], settings: Read, line: int = 0, first_row: Callable[[], dict[str, Any]] = dict
) -> dict[str, int]:
    """Return the index of each column that the settings name, and of those that hold conversations.

    An exact name wins over one in another letter case.
    """
    if settings.text_column == EVERY_COLUMN:
        return {str(at): at for at in range(len(names))}
    folded = [name.strip().casefold() for name in names]
    indices = {name: folded.index(name) for name in columns_in(folded)}
    has_conversations = bool(indices)
    for path in settings.columns:
        wanted = path if path in names or path not in settings.text_paths else _column_of(path, names)
        alike = [at for at, name in enumerate(folded) if name == wanted.casefold()]
        if len(matches := [at for at in alike if names[at] == wanted] or alike) > 1:
            raise BadRecordError(line, f"it has {len(matches)} columns named {wanted!r}. Rename all but one.")
        if matches:
            indices[wanted] = matches[0]
        elif has_conversations:
            continue
        elif path in settings.text_paths:
            raise no_text_column(line, path, first_row() or dict.fromkeys(names, ""), settings.text_column)
        elif path == settings.label:
            columns = listed(dict.fromkeys(names), "columns")
            raise BadRecordError(line, f"it has no column {path!r} {columns} Set `document` under [read].")
    return indices


def _column_of(path: str, names: Sequence[str]) -> str:
    """Return the top-level column of a path, which may lead into a nested one."""
    return root if (root := re.split(r"\.|\[\]", path)[0]) in names else path
