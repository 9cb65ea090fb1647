"""Read a *piece* of a dataset: a row group of Parquet, or a whole shard of JSON lines."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, pairwise, repeat
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from corpus_assets.errors import CorpusError
from corpus_assets.parquet.read import Columns, fetch_columns, has_index

Row = dict[str, Any]
T = TypeVar("T")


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

    def read(self, files: Files, wanted: Sequence[range]) -> Iterator[Row]:
        """Fetch some rows now, and return them as they are decoded."""
        if not self.source:
            return self._fetch(files, wanted)
        chosen = [row for row in self._fetch(files, [range(self.all_rows)]) if row["source"] == self.source]
        return _some(chosen, wanted)

    def rows_by_source(self, files: Files) -> Counter[str]:
        return Counter(row["source"] for row in self._fetch(files, [range(self.all_rows)], ["source"]))

    def _fetch(self, files: Files, wanted: Sequence[range], names: list[str] | None = None) -> Iterator[Row]:
        try:
            if self.row_group is None:
                return map(_json_row, _some(self._json_lines(files), wanted))
            return self._rows(self._parquet_columns(files, wanted, names))
        finally:  # only now, since each request to S3 may meet another file
            self._require_unchanged(files)

    def _json_lines(self, files: Files) -> list[bytes]:
        with files.client.open_input_file(self.path) as file:
            text: bytes = pa.CompressedInputStream(file, "gzip").read()
        return text.splitlines()

    def _parquet_columns(self, files: Files, wanted: Sequence[range], names: list[str] | None) -> Columns:
        file, groups = files.parquet(self.path)
        if self.has_pages:
            return fetch_columns(file, groups.metadata.row_group(self.row_group), wanted, names)
        table = groups.read_row_group(self.row_group, names, use_threads=False).combine_chunks()
        return {name: _some(_cells(table[name].chunk(0)), wanted) for name in table.column_names}

    def _rows(self, columns: Columns) -> Iterator[Row]:
        try:
            cells_by_row = zip(*columns.values(), strict=True)
            yield from map(dict, map(zip, repeat([*columns]), cells_by_row))  # no Python runs for each row
        except (OSError, IndexError, ValueError) as error:
            raise CorpusError(f"Cannot read {self.path}, which is damaged: {error}") from error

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


def _some(items: list[T], wanted: Sequence[range]) -> Iterator[T]:
    return chain.from_iterable(items[span.start : span.stop] for span in wanted)


def _cells(column: pa.Array) -> list[Any]:
    if not pa.types.is_list(column.type):
        return [*column.to_pylist()]
    values = column.values.to_numpy().astype(np.int64)  # a copy that torch can take as it is
    return [values[start:end] for start, end in pairwise(column.offsets.to_numpy().tolist())]


def _json_row(line: bytes) -> Row:
    row: Row = json.loads(line)
    return {name: np.array(cell, np.int64) if isinstance(cell, list) else cell for name, cell in row.items()}


def _stamp(file: fs.FileInfo) -> tuple[int, int]:
    return file.size, file.mtime_ns // 10**9  # S3 gives fractions of a second only in a listing
