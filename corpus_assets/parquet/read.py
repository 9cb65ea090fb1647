"""Read some rows of a row group that `write` wrote. Their pages are fetched at once, and decoded later."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.parquet.index import CODES_A_GROUP, KEY, Index, Page, code_type

_SMALL_HOLE = 1 << 13  # it is fetched too, which saves a request
_LENGTH_BYTES = 4  # before each string
_Placed = tuple[int, Page, "Column"]  # a page, after its place in the file


def has_index(group: pq.RowGroupMetaData) -> bool:
    return KEY.encode() in (group.column(0).metadata or {})


def fetch_columns(
    file: pa.NativeFile, group: pq.RowGroupMetaData, rows: Sequence[range], names: Sequence[str] | None = None
) -> list["Column"]:
    """Return the columns of a row group, all or those named, with the pages that hold these rows."""
    columns = [Column(group.column(number)) for number in range(group.num_columns)]
    columns = [column for column in columns if names is None or column.name in names]
    wanted = [(column.start + page.start, page, column) for column in columns for page in column.pages_for(rows)]
    for neighbours in _neighbours(wanted):
        first, (last, last_page, _) = neighbours[0][0], neighbours[-1]
        data = memoryview(file.read_at(last + last_page.size - first, first))
        for start, page, column in neighbours:
            column.bodies[page] = data[start - first : start - first + page.size]
    return columns


def _neighbours(pages: Iterable[_Placed]) -> Iterator[list[_Placed]]:
    """Group pages into those that one request fetches."""
    group, end = list[_Placed](), 0
    for start, page, column in pages:
        if group and start > end + _SMALL_HOLE:
            yield group
            group = []
        group.append((start, page, column))
        end = start + page.size
    yield group


class Column:
    def __init__(self, about: pq.ColumnChunkMetaData) -> None:
        index = Index.from_text(about.metadata[KEY.encode()])
        self.name: str = about.path_in_schema.partition(".")[0]
        self.start: int = about.dictionary_page_offset or about.data_page_offset
        self.bodies: dict[Page, memoryview] = {}  # compressed
        self._pages, self._end_rows = index.pages, [page.end_row for page in index.pages]
        self._is_list, self._is_number = about.has_dictionary_page, about.physical_type == "INT64"
        padding = 0 if self._is_list else _LENGTH_BYTES
        self._offsets: list[int] = [0, *(index.lengths + padding).cumsum().tolist()]
        self._codec, self._dictionary = pa.Codec("zstd"), np.zeros(0, np.int64)
        self._first_row = self._end_row = 0
        self._cells: list[Any] = []  # of the page that was decoded last

    def pages_for(self, rows: Iterable[range]) -> list[Page]:
        numbers = {0} if self._is_list else set()
        for span in rows:
            numbers.update(range(bisect_right(self._end_rows, span.start), bisect_left(self._end_rows, span.stop) + 1))
        return [self._pages[number] for number in sorted(numbers)]

    def cells(self, start: int, end: int) -> list[Any]:
        """Return the cells of some rows. A list is an array of int64, which torch can take as it is."""
        cells: list[Any] = []
        while start < end:
            if not self._first_row <= start < self._end_row:
                self._decode(bisect_right(self._end_rows, start))
            cells += self._cells[start - self._first_row : end - self._first_row]
            start = self._end_row
        return cells

    def _decode(self, number: int) -> None:
        """Decode a page. Its values come last, and the index tells all that the levels before them do."""
        first_row, end_row = self._end_rows[number - 1] if number else 0, self._end_rows[number]
        data = self._decompressed(self._pages[number])
        if self._is_number:
            self._cells = np.frombuffer(data[-8 * (end_row - first_row) :], "<i8").tolist()
        else:
            edges = [offset - self._offsets[first_row] for offset in self._offsets[first_row : end_row + 1]]
            self._cells = self._lists(data, edges) if self._is_list else _strings(data, edges)
        self._first_row, self._end_row = first_row, end_row

    def _lists(self, data: bytes, edges: list[int]) -> list[Any]:
        if not len(self._dictionary):
            self._dictionary = np.frombuffer(self._decompressed(self._pages[0]), "<i4").astype(np.int64)
            self._code_type = code_type(len(self._dictionary))
        count = edges[-1]
        packed_bytes = (count + -count % CODES_A_GROUP) * self._code_type.itemsize
        items = self._dictionary.take(np.frombuffer(data, self._code_type, count, len(data) - packed_bytes))
        return [items[start:end] for start, end in pairwise(edges)]

    def _decompressed(self, page: Page) -> bytes:
        data: bytes = self._codec.decompress(self.bodies[page], page.raw_size, asbytes=True)
        return data


def _strings(data: bytes, edges: list[int]) -> list[str]:
    data = data[-edges[-1] :]
    return [data[start + _LENGTH_BYTES : end].decode() for start, end in pairwise(edges)]
