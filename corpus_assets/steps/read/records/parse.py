"""The readers, which parse whole lines of UTF-8 text or JSON into records.

JSON lines are parsed in bulk by Arrow where that must give the same result as Python, and otherwise one by one.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from ftfy.fixes import fix_surrogates
from pydantic_core import from_json

from corpus_assets.arrays import Array, Ragged, positions_of
from corpus_assets.conversations import NO_ANSWER
from corpus_assets.conversations.records import cells_of, columns_of
from corpus_assets.conversations.rows import ANSWER_KEYS, LISTS
from corpus_assets.errors import BadRecordError, cut
from corpus_assets.steps.read.formats.books import NO_TEXT
from corpus_assets.steps.read.records.bad_records import MAX_NESTING, TOO_DEEP, problem_in
from corpus_assets.steps.read.records.fields import CHAT, conversation_of, is_chat, listed, texts_of
from corpus_assets.steps.read.records.web import CODE, DROPPED, WEB, web_settings
from corpus_assets.steps.read.settings import Read

ARROW_TYPES = {"string": pa.large_string(), "int64": pa.int64(), "float64": pa.float64(), "bool": pa.bool_()}
_MISSING = {"", "na", "n/a", "nan", "null", "none"}
_TRUTH = {"true": True, "false": False, "1": True, "0": False}
_ANSWER_KEY = "|".join(f'"{key}"' for key in ANSWER_KEYS)
_JSON_SPACE = " \t\r\n"
_JSON_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_NO_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
# int() refuses very long numbers.
parse_json = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 100 else float(digits)).decode


@dataclass(frozen=True)
class Records:
    lines: Array  # the line of each record in the input, from 0
    texts: pa.Array
    bad: dict[int, str]  # by line, what was skipped and why
    kept: dict[str, pa.Array]  # the values of `keep_columns`
    # By row, the texts that Arrow cannot hold, because JSON may escape half a surrogate pair.
    unpaired: dict[int, str] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)  # under `document = "column:NAME"`, that column
    filled_paths: set[str] = field(default_factory=set)  # the paths of a `text_column` list that had a value
    reasons: dict[int, str] = field(default_factory=dict)  # by line, why a record has no text
    code: pa.Array | None = None  # for web pages, the text of each one's blocks of code
    conversations: dict[str, pa.Array] = field(default_factory=dict)  # their columns, if any record is one
    # For plain text that keeps its lines: the gap before each record and after the last, and the separator lines.
    gaps: Array | None = None
    separators: Array = field(default_factory=lambda: np.zeros(0, int))


def read_text(data: bytes, settings: Read) -> Records:
    """Read one record from each line."""
    if settings.label:
        raise BadRecordError(0, "plain text has no columns. Choose another `document` under [read].")
    lines, bad = split_lines(data)
    numbers = np.delete(np.arange(len(lines)), [*bad])
    return Records(numbers, _strings(lines, numbers), skip_or_fail(bad, settings), no_columns(len(numbers), settings))


def no_columns(rows: int, settings: Read) -> dict[str, pa.Array]:
    return {name: pa.nulls(rows, ARROW_TYPES[kind]) for name, kind in settings.keep_columns.items()}


def read_jsonl(data: bytes, settings: Read) -> Records:
    """Read one record from each line that is not blank, or from each text that `text_column` finds in a list."""
    raw, bad = split_lines(data)
    bad |= _too_deep(raw, bad)
    numbers = np.delete(np.arange(len(raw)), [*bad])
    lines = pc.ascii_trim(_strings(raw, numbers), _JSON_SPACE)
    if not (filled := pc.binary_length(lines).to_numpy() > 0).all():
        numbers, lines = numbers[filled], lines.filter(filled)
    if not (bad or settings.label) and (table := _parse_in_bulk(data, lines, settings)) is not None:
        return Records(numbers, table[0].chunk(0), {}, {name: table[name].chunk(0) for name in settings.keep_columns})
    rows: list[list[Any]] = []
    filled_paths: set[str] = set()
    for number, line in zip(numbers.tolist(), lines.view(pa.large_binary()).to_pylist(), strict=True):
        try:
            rows += ([number, *row] for row in _parse_line(line, settings, filled_paths))
        except ValueError as error:
            bad[number] = str(error)
            skip_or_fail(bad, settings)
    found, texts, cells, labels, *values = zip(*rows, strict=True) if rows else [()] * (4 + len(settings.keep_columns))
    strings, unpaired = _encoded(texts)
    kept_columns = zip(settings.keep_columns.items(), values, strict=True)
    kept = {name: pa.array(column, ARROW_TYPES[kind]) for (name, kind), column in kept_columns}
    records = Records(np.array(found, np.int64), strings, bad, kept, unpaired, [*labels], filled_paths)
    skip_or_fail(bad, settings)
    if not any(cells):
        return records
    unanswered = (
        line for line, conversation in zip(found, cells, strict=True) if conversation and not conversation.text
    )
    return replace(records, conversations=columns_of(cells), reasons=dict.fromkeys(unanswered, NO_ANSWER))


def _encoded(texts: Sequence[str]) -> tuple[pa.Array, dict[int, str]]:
    """Return the texts for Arrow, and by row those that it cannot hold whole."""
    with suppress(UnicodeEncodeError):
        return pa.array([*map(str.encode, texts)], pa.large_binary()).view(pa.large_string()), {}
    encoded = [text.encode(errors="ignore") for text in texts]
    unpaired = {row: text for row, text in enumerate(texts) if encoded[row].decode() != text}
    return pa.array(encoded, pa.large_string()), unpaired


def read_web(data: bytes, settings: Read) -> Records:
    """Read the rows of web pages, with the reasons of those that are no pages."""
    records = read_jsonl(data, web_settings(settings))
    dropped = zip(records.lines.tolist(), records.kept[DROPPED].to_pylist(), strict=True)
    reasons = {line: reason for line, reason in dropped if reason}
    kept = {name: records.kept[name] for name in settings.keep_columns}
    return replace(records, kept=kept, reasons=reasons, code=records.kept[CODE])


def read_reasons(data: bytes, settings: Read) -> Records:
    """Read the lines that stand for books without text. Each has the reason to drop its book."""
    records = read_text(data, settings)
    reasons = dict(zip(records.lines.tolist(), map(str.strip, records.texts.to_pylist()), strict=True))
    return replace(records, texts=pa.repeat(pa.scalar("", pa.large_string()), len(reasons)), reasons=reasons)


READERS: dict[str, Callable[[bytes, Read], Records]] = {
    "text": read_text,
    "jsonl": read_jsonl,
    WEB: read_web,
    NO_TEXT: read_reasons,
}


def read_every_string(data: bytes) -> list[list[bytes]]:
    """Return for each JSON line all the strings in it."""

    def strings(value: Any) -> list[bytes]:
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        return [value.encode(errors="replace")] if isinstance(value, str) else [*chain(*map(strings, inner))]

    lines, bad = split_lines(data)
    skip_or_fail(bad | _too_deep(lines, bad), Read())
    records = []
    for number, line in enumerate(lines.to_bytes().to_pylist()):
        try:
            records.append(strings(_parse_object(line)) if line.decode().strip() else [])
        except ValueError as error:
            raise BadRecordError(number, str(error)) from None
    return records


def skip_or_fail(bad: dict[int, str], settings: Read) -> dict[int, str]:
    if bad and settings.on_bad_record == "fail":
        raise BadRecordError(*min(bad.items()))
    return bad


def _strings(lines: Ragged, numbers: Array) -> pa.Array:
    return (lines if len(numbers) == len(lines) else lines.take(numbers)).to_strings()


def lines_of(data: bytes) -> Ragged:
    """Split bytes into lines. Only a line feed ends a line, and it stays on the line."""
    values = np.frombuffer(data, np.uint8)
    ends = positions_of(ord("\n"), values[:-1]) + 1
    return Ragged(np.concatenate([[0], ends, [len(data)]]) if data else np.zeros(1, int), values)


def split_lines(data: bytes) -> tuple[Ragged, dict[int, str]]:
    """Return the lines, and what is wrong with those that are not UTF-8."""
    lines, bad = lines_of(data), {}
    if not _is_utf8(lines.to_bytes()):
        for number, line in enumerate(data.split(b"\n")):
            if line.decode(errors="ignore").encode() != line:
                bad[number] = problem_in(line)
    return lines, bad


def _is_utf8(texts: pa.Array) -> bool:
    """Validate the bytes with polars, which is four times as fast at it as Arrow."""
    try:
        pl.Series(texts.view(pa.large_binary())).cast(pl.String)
    except pl.exceptions.ComputeError:
        return False
    return True


def _too_deep(lines: Ragged, bad: dict[int, str]) -> dict[int, str]:
    """Return the lines that are nested too deep. Python's parser and Arrow's would give up at different depths."""

    def depth(number: int) -> int:
        brackets = _JSON_STRING.sub(b"", lines[number].tobytes()).translate(None, _NO_BRACKETS)
        opens = np.isin(np.frombuffer(brackets, np.uint8), [*b"[{"])
        return int(np.cumsum(opens * np.int8(2) - np.int8(1), dtype=np.int32).max(initial=0))

    numbers = np.delete(np.arange(len(lines)), [*bad])
    counts = pl.Series(_strings(lines, numbers)).str.count_matches(r"[\[{]").to_numpy()
    return {number: TOO_DEEP for number in numbers[counts > MAX_NESTING].tolist() if depth(number) > MAX_NESTING}


def _parse_in_bulk(data: bytes, lines: pa.Array, settings: Read) -> pa.Table | None:
    """Parse all lines with Arrow, or return None wherever the result could differ from `json.loads` on each line."""
    objects = pc.all(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).as_py()
    only_strings = all(kind == "string" for kind in settings.keep_columns.values())
    if not (objects and only_strings) or isinstance(settings.text_column, list):
        return None
    if settings.text_column in LISTS or f'"{settings.text_column}"' not in lines[0].as_py():  # it has conversations
        return None
    schema = pa.schema(dict.fromkeys(settings.columns, pa.large_string()))
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data), reading, parsing).combine_chunks()
    except pa.ArrowInvalid:
        return None
    texts = table[settings.text_column]
    if len(table) != len(lines) or texts.null_count:
        return None
    if not all(_is_utf8(column.chunk(0)) for column in table.columns):
        return None
    is_blank = pc.or_(pc.equal(texts, ""), pc.utf8_is_space(texts)).combine_chunks()
    return None if pc.any(pc.match_substring_regex(lines.filter(is_blank), _ANSWER_KEY)).as_py() else table


def _parse_object(line: bytes) -> dict[str, Any]:
    try:
        record = _parse_quickly(line)
    except json.JSONDecodeError as error:
        problem = f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."
        advice = f"Each line must hold one whole object, and this one begins {cut(line.decode(), 20)!r}."
        raise ValueError(f"{problem} {advice}") from None
    if not isinstance(record, dict):
        raise ValueError('it is not a JSON object such as {"text": "…"}.' + (f" {CHAT}" if is_chat(record) else ""))
    return record


def _parse_quickly(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError:  # Python's parser also takes half a surrogate pair, and has the better messages
        return parse_json(line.decode())


def _parse_line(line: bytes, settings: Read, filled_paths: set[str]) -> list[list[Any]]:
    """Return a row for each text of a line, with its conversation, its label and the kept values.

    A bad line raises `ValueError`.
    """
    record = _parse_object(line)
    conversation = conversation_of(record, settings.text_column)
    cells = cells_of(conversation) if conversation else None
    texts = [cells.text] if cells else texts_of(record, settings.text_column, filled_paths)
    label = "" if cells else settings.label
    if label and label not in record:
        raise ValueError(f"it has no key {label!r} {listed(record)} Mend the line, or set `document` under [read].")
    kept = [_kept_value(name, record.get(name), kind) for name, kind in settings.keep_columns.items()]
    return [[text, cells, label and repr(record[label]), *kept] for text in texts]


def _kept_value(name: str, value: Any, kind: str) -> Any:
    """Convert a value of `keep_columns` to its column's declared type. A dataset needs one, and JSON has none.

    >>> _kept_value("n", [1, "é"], "string"), _kept_value("n", "007", "int64"), _kept_value("n", "NA", "bool")
    ('[1, "é"]', 7, None)
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if kind == "string":
        return fix_surrogates(text)
    if (text := text.strip().lower()) in _MISSING:
        return None
    try:
        if kind == "int64":
            return pa.scalar(int(text.removesuffix(".0")), pa.int64()).as_py()
        return _TRUTH[text] if kind == "bool" else float(text)
    except (KeyError, OverflowError, ValueError):
        raise ValueError(
            f"{name!r} is {cut(str(value), 40)!r}, not {kind}. Mend it, or change `keep_columns`."
        ) from None
