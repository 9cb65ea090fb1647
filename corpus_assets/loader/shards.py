"""Decode a *piece*, the least that can be read alone: a row group of Parquet, or a whole shard of JSON lines."""

import json
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from corpus_assets.errors import CorpusError

Row = dict[str, Any]
Rows = Callable[[int, int], list[Row]]  # takes the bounds of a slice of a piece


@dataclass(frozen=True)
class Piece:
    path: str
    stamp: tuple[int, int]  # the size and the time of the file when the loader was made
    rows: int
    row_group: int | None = None
    source: str | None = None  # if only the rows of one source of a mix count

    def read(self, files: fs.FileSystem) -> Rows:
        rows = self._read(files)
        if not self.source:
            return rows
        chosen = [row for row in rows(0, sys.maxsize) if row["source"] == self.source]
        return lambda start, end: chosen[start:end]

    def rows_by_source(self, files: fs.FileSystem) -> Counter[str]:
        return Counter(row["source"] for row in self._read(files, ["source"])(0, sys.maxsize))

    def _read(self, files: fs.FileSystem, columns: list[str] | None = None) -> Rows:
        with files.open_input_file(self.path) as file:
            if _stamp(files.get_file_info(self.path)) != self.stamp:
                raise CorpusError(
                    f"{self.path} changed while it was being trained on. Train on a copy of a dataset that builds "
                    "keep up to date: `cp -al` makes one that takes no room."
                )
            if self.row_group is None:
                return _json_rows(pa.CompressedInputStream(file, "gzip").read().splitlines())
            return _arrow_rows(pq.ParquetFile(file).read_row_group(self.row_group, columns, use_threads=False))


def pieces_of(shard: fs.FileInfo, files: fs.FileSystem) -> list[Piece]:
    with files.open_input_file(shard.path) as file:
        if shard.extension == "parquet":
            footer = pq.read_metadata(file)
            groups = range(footer.num_row_groups)
            return [Piece(shard.path, _stamp(shard), footer.row_group(at).num_rows, at) for at in groups]
        text = pa.CompressedInputStream(file, "gzip")
        lines = sum(data.count(b"\n") for data in iter(lambda: text.read(1 << 20), b""))
        return [Piece(shard.path, _stamp(shard), lines)]


def _arrow_rows(table: pa.Table) -> Rows:
    columns = [_cells(column.chunk(0)) for column in table.combine_chunks().columns]
    rows: list[Row] = [*map(dict, map(zip, repeat(table.column_names), zip(*columns, strict=True)))]
    return lambda start, end: rows[start:end]


def _cells(column: pa.Array) -> list[Any]:
    if not pa.types.is_list(column.type):
        return [*column.to_pylist()]
    values = column.values.to_numpy().astype(np.int64)  # a copy that torch can take as it is
    return [values[start:end] for start, end in pairwise(column.offsets.to_numpy().tolist())]


def _json_rows(lines: list[bytes]) -> Rows:
    def with_arrays(row: Row) -> Row:
        return {name: np.array(cell, np.int64) if isinstance(cell, list) else cell for name, cell in row.items()}

    return lambda start, end: [json.loads(line, object_hook=with_arrays) for line in lines[start:end]]


def _stamp(file: fs.FileInfo) -> tuple[int, int]:
    return file.size, file.mtime_ns // 10**9  # S3 gives fractions of a second only in a listing
