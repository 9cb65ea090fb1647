"""Readers: from whole lines of UTF-8 to records."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from corpus_assets.errors import BadRecordError
from corpus_assets.settings import Read
from corpus_assets.stages.columns import ARROW_TYPES, kept_value
from corpus_assets.stages.faults import MAX_NESTING, TOO_DEEP, fault_in
from corpus_assets.stages.fields import CHAT, is_chat, listed, texts_of
from corpus_assets.stages.ragged import Array, Ragged, positions_of

JSON_SPACE = " \t\r\n"
_JSON_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_NO_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
# int() refuses very long numbers.
parse_json = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 100 else float(digits)).decode


@dataclass(frozen=True)
class Records:
    lines: Array  # where each record stands in the input, from 0
    texts: pa.Array
    bad: dict[int, str]  # by line, what was skipped and why
    kept: dict[str, pa.Array]  # `keep_columns`
    # By row, the texts that Arrow cannot hold, because JSON may escape half a surrogate pair.
    unpaired: dict[int, str] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)  # under `document = "column:NAME"`, that column
    filled_paths: set[str] = field(default_factory=set)  # of a list in `text_column`, those that had a value
    # Of plain text that keeps its lines: the gap before each record and after the last, and the separator lines.
    gaps: Array | None = None
    separators: Array = field(default_factory=lambda: np.zeros(0, int))


def read_text(data: bytes, settings: Read) -> Records:
    """One record for each line."""
    if settings.label:
        raise BadRecordError(0, "plain text has no columns. Choose another `document` under [read].")
    lines, bad = split_lines(data)
    numbers = np.delete(np.arange(len(lines)), [*bad])
    return Records(numbers, _strings(lines, numbers), skipped(bad, settings), no_columns(len(numbers), settings))


def no_columns(rows: int, settings: Read) -> dict[str, pa.Array]:
    return {name: pa.nulls(rows, ARROW_TYPES[kind]) for name, kind in settings.keep_columns.items()}


def read_jsonl(data: bytes, settings: Read) -> Records:
    """One record for each line that is not blank, or for each text that `text_column` finds in a list."""
    raw, bad = split_lines(data)
    bad |= _too_deep(raw, bad)
    numbers = np.delete(np.arange(len(raw)), [*bad])
    lines = pc.ascii_trim(_strings(raw, numbers), JSON_SPACE)
    if not (filled := pc.binary_length(lines).to_numpy() > 0).all():
        numbers, lines = numbers[filled], lines.filter(filled)
    if not (bad or settings.label) and (table := _parse_in_bulk(data, lines, settings)) is not None:
        columns = {name: table[name].chunk(0) for name in table.column_names}
        return Records(numbers, table[0].chunk(0), {}, {name: columns[name] for name in settings.keep_columns})
    rows: list[list[Any]] = []
    filled_paths: set[str] = set()
    for number, line in zip(numbers.tolist(), lines.to_pylist(), strict=True):
        try:
            rows += ([number, *row] for row in _parse_line(line, settings, filled_paths))
        except ValueError as error:
            bad[number] = str(error)
            skipped(bad, settings)
    found, texts, labels, *values = zip(*rows, strict=True) if rows else [()] * (3 + len(settings.keep_columns))
    encoded = [text.encode(errors="ignore") for text in texts]
    return Records(
        np.array(found, np.int64),
        pa.array(encoded, pa.large_string()),
        skipped(bad, settings),
        {
            name: pa.array(column, ARROW_TYPES[kind])
            for (name, kind), column in zip(settings.keep_columns.items(), values, strict=True)
        },
        {row: text for row, text in enumerate(texts) if encoded[row].decode() != text},
        [*labels],
        filled_paths,
    )


READERS: dict[str, Callable[[bytes, Read], Records]] = {"text": read_text, "jsonl": read_jsonl}


def read_every_string(data: bytes) -> list[list[bytes]]:
    """For each JSON line, all the strings in it."""

    def strings(value: Any) -> list[bytes]:
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        return [value.encode(errors="replace")] if isinstance(value, str) else [*chain(*map(strings, inner))]

    lines, bad = split_lines(data)
    skipped(bad | _too_deep(lines, bad), Read())
    records = []
    for number, line in enumerate(lines.to_strings().to_pylist()):
        try:
            records.append(strings(_parse_object(line)) if line.strip() else [])
        except ValueError as error:
            raise BadRecordError(number, str(error)) from None
    return records


def skipped(bad: dict[int, str], settings: Read) -> dict[int, str]:
    if bad and settings.on_bad_record == "fail":
        raise BadRecordError(*min(bad.items()))
    return bad


def _strings(lines: Ragged, numbers: Array) -> pa.Array:
    return (lines if len(numbers) == len(lines) else lines.take(numbers)).to_strings()


def lines_of(data: bytes) -> Ragged:
    """Only a line feed ends a line, and it stays on the line."""
    values = np.frombuffer(data, np.uint8)
    ends = positions_of(ord("\n"), values[:-1]) + 1
    return Ragged(np.concatenate([[0], ends, [len(data)]]) if data else np.zeros(1, int), values)


def split_lines(data: bytes) -> tuple[Ragged, dict[int, str]]:
    """Return the lines, and what is wrong with those that are not UTF-8."""
    lines, bad = lines_of(data), {}
    if not _is_utf8(lines.to_bytes()):
        for number, line in enumerate(data.split(b"\n")):
            if line.decode(errors="ignore").encode() != line:
                bad[number] = fault_in(line)
    return lines, bad


def _is_utf8(texts: pa.Array) -> bool:
    """polars checks four times as fast as Arrow."""
    try:
        pl.Series(texts.view(pa.large_binary())).cast(pl.String)
    except pl.exceptions.ComputeError:
        return False
    return True


def _too_deep(lines: Ragged, bad: dict[int, str]) -> dict[int, str]:
    """Python's parser and Arrow's would each give up at a depth of their own."""

    def depth(number: int) -> int:
        brackets = _JSON_STRING.sub(b"", lines[number].tobytes()).translate(None, _NO_BRACKETS)
        opens = np.isin(np.frombuffer(brackets, np.uint8), [*b"[{"])
        return int(np.cumsum(opens * np.int8(2) - np.int8(1), dtype=np.int32).max(initial=0))

    numbers = np.delete(np.arange(len(lines)), [*bad])
    counts = pl.Series(_strings(lines, numbers)).str.count_matches(r"[\[{]").to_numpy()
    return {number: TOO_DEEP for number in numbers[counts > MAX_NESTING].tolist() if depth(number) > MAX_NESTING}


def _parse_in_bulk(data: bytes, lines: pa.Array, settings: Read) -> pa.Table | None:
    """Arrow's answer, or None wherever it could differ from that of `json.loads` on each line."""
    objects = pc.all(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).as_py()
    if (
        not objects
        or isinstance(settings.text_column, list)
        or any(kind != "string" for kind in settings.keep_columns.values())
    ):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=pa.schema(dict.fromkeys(settings.columns, pa.large_string())),
                unexpected_field_behavior="ignore",
            ),
        ).combine_chunks()
    except pa.ArrowInvalid:
        return None
    is_whole = len(table) == len(lines) and not table[settings.text_column].null_count
    return table if is_whole and all(_is_utf8(column.chunk(0)) for column in table.columns) else None


def _parse_object(line: str) -> dict[str, Any]:
    try:
        record = parse_json(line)
    except json.JSONDecodeError as error:
        problem = f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."
        raise ValueError(
            f"{problem} Each line must hold one whole object, and this one begins {line[:20]!r}."
        ) from None
    if not isinstance(record, dict):
        raise ValueError('it is not a JSON object such as {"text": "…"}.' + (f" {CHAT}" if is_chat(record) else ""))
    return record


def _parse_line(line: str, settings: Read, filled_paths: set[str]) -> list[list[Any]]:
    """Each of its texts, with the label and the kept values. A `ValueError` says what is wrong with it."""
    record = _parse_object(line)
    texts = texts_of(record, settings.text_column, filled_paths)
    if (label := settings.label) and label not in record:
        raise ValueError(f"it has no key {label!r} {listed(record)} Mend the line, or set `document` under [read].")
    kept = [kept_value(name, record.get(name), kind) for name, kind in settings.keep_columns.items()]
    return [[text, label and repr(record[label]), *kept] for text in texts]
