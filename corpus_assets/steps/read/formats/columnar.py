"""Converts Parquet and Arrow to JSON lines, reading only the wanted columns. A row's index stands for its line."""

import io
import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.conversations.rows import columns_in
from corpus_assets.steps.read.formats.rows import Rows, as_json, find_columns
from corpus_assets.steps.read.records.bad_records import bad_record, problem_in
from corpus_assets.steps.read.settings import Read

_BATCH_BYTES, _BATCH_ROWS = 4_000_000, 4096
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_SIMPLE = (pa.string(), pa.large_string(), pa.string_view(), pa.int32(), pa.int64(), pa.float64(), pa.bool_())


def parquet_rows(stream: IO[bytes], settings: Read) -> Rows:
    def batches() -> Iterator[pa.RecordBatch]:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        names = file.schema_arrow.names
        indices = find_columns(names, settings, first_row=lambda: _first_row(file.iter_batches(1)))
        columns = [*dict.fromkeys(names[at] for at in indices.values())]
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            size = _batch_rows(group.num_rows, group.total_byte_size)
            yield from file.iter_batches(size, [index], columns, use_threads=False)

    return _rows(batches(), settings, "Parquet")


def arrow_rows(stream: IO[bytes], settings: Read) -> Rows:
    def batches() -> Iterator[pa.RecordBatch]:
        is_file = stream.read(6) == b"ARROW1"  # otherwise a stream, as `datasets` writes
        if not is_file and not _ends_as_a_stream(stream):
            raise ValueError("it has no end mark")
        stream.seek(0)
        reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate()
            size = _batch_rows(len(batch), batch.nbytes)
            yield from (batch[start : start + size] for start in range(0, len(batch), size))

    return _rows(batches(), settings, "Arrow")


def _ends_as_a_stream(stream: IO[bytes]) -> bool:
    """Check for the end marker: Arrow's reader accepts a file that is cut between two batches, or goes on in NULs."""
    stream.seek(max(stream.seek(0, io.SEEK_END) - 8, 0))
    return stream.read() == b"\xff\xff\xff\xff\0\0\0\0"


def _first_row(batches: Iterable[pa.RecordBatch]) -> dict[str, Any]:
    return next((row for batch in batches for row in batch[:1].to_pylist()), {})


def _batch_rows(rows: int, size: int) -> int:
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES * rows // (size + 1)))


def _rows(batches: Iterator[pa.RecordBatch], settings: Read, kind: str) -> Rows:
    line = 0
    try:
        for batch in batches:
            indices = find_columns(batch.schema.names, settings, first_row=partial(_first_row, [batch]))
            if len(batch):
                columns = ((name, _plain(batch[at], name in settings.text_paths)) for name, at in indices.items())
                yield line, _as_json(pa.table(dict(columns)))
            line += len(batch)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        if getattr(error, "errno", None):  # the disk failed, not the file
            raise
        yield line, bad_record(f"the file is damaged, cut short or not {kind} ({str(error)[:200]}). Copy it again.")


def _plain(column: pa.Array, is_text: bool) -> pa.Array:
    """Cast a column to a type that JSON can hold. Bytes of text are taken as UTF-8, which `_as_json` checks."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_text and column.type in _BYTES:
        return column.cast(pa.large_binary()).view(pa.large_string())
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):  # Python would lose nanoseconds
        return column.cast(pa.string())
    return column


def _as_json(table: pa.Table) -> bytes:
    """Return the table as JSON lines. Rows that are not UTF-8 are found by halving, and become bad-record markers."""
    try:
        table.validate(full=True)
    except pa.ArrowInvalid as error:
        if "UTF8" not in str(error):
            raise
        half = len(table) // 2
        return _as_json(table[:half]) + b"\n" + _as_json(table[half:]) if half else bad_record(problem_in(b""))
    if all(kind in _SIMPLE for kind in table.schema.types):
        return pl.DataFrame(table).write_ndjson().encode()[:-1]
    rows = table.to_pylist()
    if kinds := {name: table[name].type for name in columns_in(table.column_names)}:
        rows = [row | {name: _as_written(row[name], kind) for name, kind in kinds.items()} for row in rows]
    return b"\n".join(map(as_json, rows))


def _as_written(value: Any, kind: pa.DataType) -> Any:
    """Return a nested value as it was before Arrow gave each object the keys of all others, or made a string of it."""
    if value is None:
        return None
    if isinstance(kind, pa.JsonType):
        return json.loads(value)
    if pa.types.is_struct(kind):
        return {key: _as_written(inner, kind.field(key).type) for key, inner in value.items() if inner is not None}
    if pa.types.is_map(kind):
        return {key: _as_written(inner, kind.item_type) for key, inner in value}
    return [_as_written(inner, kind.value_type) for inner in value] if isinstance(value, list) else value
