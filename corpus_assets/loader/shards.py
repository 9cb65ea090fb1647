"""Read a *piece* of a dataset: a row group of Parquet, or a whole shard of JSON lines."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from corpus_assets.errors import CorpusError
from corpus_assets.parquet.read import fetch_columns, has_index

Row = dict[str, Any]
Rows = Callable[[int, int], list[Row]]  # takes the bounds of a slice of a piece


class Files:
    """A client that keeps the last Parquet shard open, since the next piece is likely to lie in it too."""

    def __init__(self, client: fs.FileSystem) -> None:
        self.client = client
        self.parquet = lru_cache(1)(partial(_open_parquet, client))


@dataclass(frozen=True)
class Piece:
    path: str
    stamp: tuple[int, int]  # the size and the time of the file when the loader was made
    all_rows: int
    row_group: int | None = None
    has_pages: bool = False  # that can be read alone
    source: str | None = None  # if only the rows of one source of a mix count
    source_rows: int = 0

    @property
    def rows(self) -> int:
        return self.source_rows if self.source else self.all_rows

    def read(self, files: Files, wanted: Sequence[range]) -> Rows:
        """Fetch at least the wanted rows."""
        if not self.source:
            return self._fetch(files, wanted)
        rows = self._fetch(files, [range(self.all_rows)])(0, self.all_rows)
        chosen = [row for row in rows if row["source"] == self.source]
        return lambda start, end: chosen[start:end]

    def rows_by_source(self, files: Files) -> Counter[str]:
        rows = self._fetch(files, [range(self.all_rows)], ["source"])(0, self.all_rows)
        return Counter(row["source"] for row in rows)

    def _fetch(self, files: Files, wanted: Sequence[range], names: list[str] | None = None) -> Rows:
        try:
            return self._from_json(files) if self.row_group is None else self._from_parquet(files, wanted, names)
        finally:  # only now, since each request to S3 may meet another file
            self._require_unchanged(files)

    def _from_json(self, files: Files) -> Rows:
        with files.client.open_input_file(self.path) as file:
            return _json_rows(pa.CompressedInputStream(file, "gzip").read().splitlines())

    def _from_parquet(self, files: Files, wanted: Sequence[range], names: list[str] | None) -> Rows:
        file, groups = files.parquet(self.path)
        if not self.has_pages:
            return _arrow_rows(groups.read_row_group(self.row_group, names, use_threads=False))
        columns = fetch_columns(file, groups.metadata.row_group(self.row_group), wanted, names)
        names = [column.name for column in columns]

        def rows(start: int, end: int) -> list[Row]:
            try:
                return _rows(names, [column.cells(start, end) for column in columns])
            except (OSError, IndexError, ValueError) as error:
                raise CorpusError(f"Cannot read {self.path}, which is damaged: {error}") from error

        return rows

    def _require_unchanged(self, files: Files) -> None:
        info = files.client.get_file_info(self.path)
        if not info.is_file or _stamp(info) != self.stamp:
            raise CorpusError(
                f"{self.path} changed while it was being trained on. Train on a copy of a dataset that builds "
                "keep up to date: `cp -al` makes one that takes no room."
            )


def pieces_of(shard: fs.FileInfo, files: Files) -> list[Piece]:
    piece = partial(Piece, shard.path, _stamp(shard))
    with files.client.open_input_file(shard.path) as file:
        if shard.extension == "parquet":
            footer = pq.read_metadata(file)
            groups = map(footer.row_group, range(footer.num_row_groups))
            return [piece(group.num_rows, number, has_index(group)) for number, group in enumerate(groups)]
        text = pa.CompressedInputStream(file, "gzip")
        return [piece(sum(data.count(b"\n") for data in iter(lambda: text.read(1 << 20), b"")))]


def _open_parquet(client: fs.FileSystem, path: str) -> tuple[pa.NativeFile, pq.ParquetFile]:
    file = client.open_input_file(path)
    return file, pq.ParquetFile(file)


def _rows(names: list[str], columns: list[list[Any]]) -> list[Row]:
    rows: list[Row] = [{} for _ in columns[0]]
    for name, cells in zip(names, columns, strict=True):
        for row, cell in zip(rows, cells, strict=True):
            row[name] = cell
    return rows


def _arrow_rows(table: pa.Table) -> Rows:
    rows = _rows(table.column_names, [_cells(column.chunk(0)) for column in table.combine_chunks().columns])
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
