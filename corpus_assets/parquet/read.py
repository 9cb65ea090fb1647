"""Read some rows of a row group that `write` wrote. Their pages are fetched at once, and decoded later."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from corpus_assets.parquet.index import KEY, Index, code_type

Columns = dict[str, Iterator[Any]]
_Wanted = tuple["_Column", int]  # with the number of a page
_SMALL_HOLE = 1 << 13  # it is fetched too, which saves a request
_PAGES_AT_ONCE = 8  # whose ids fit the CPU's cache
_LENGTH_BYTES = 4  # before each string


def has_index(group: pq.RowGroupMetaData) -> bool:
    return KEY.encode() in (group.column(0).metadata or {})


def fetch_columns(
    file: pa.NativeFile, group: pq.RowGroupMetaData, rows: Sequence[range], names: Sequence[str] | None = None
) -> Columns:
    """Return the cells of some rows, in all columns or in those named. A list is an array of int64, as for torch."""
    stored = map(group.column, range(group.num_columns))
    columns = [_Column(about) for about in stored if names is None or _name_of(about) in names]
    for start, end, pages in _requests((column, page) for column in columns for page in column.pages_for(rows)):
        data = memoryview(file.read_at(end - start, start))
        for column, page in pages:
            column.bodies[page] = data[column.starts[page] - start : column.ends[page] - start]
    return {column.name: chain.from_iterable(column.cells(rows)) for column in columns}


def _name_of(about: pq.ColumnChunkMetaData) -> str:
    path: str = about.path_in_schema
    return path.partition(".")[0]


def _requests(pages: Iterable[_Wanted]) -> Iterator[tuple[int, int, list[_Wanted]]]:
    """Yield the ranges of the file that hold these pages, each with its pages."""
    start, end, group = 0, 0, list[_Wanted]()
    for column, page in pages:
        if group and column.starts[page] > end + _SMALL_HOLE:
            yield start, end, group
            group = []
        if not group:
            start = column.starts[page]
        group.append((column, page))
        end = column.ends[page]
    if group:
        yield start, end, group


class _Column:
    """One column of a row group. If it has a dictionary, that is its first page, with no rows."""

    def __init__(self, about: pq.ColumnChunkMetaData) -> None:
        index = Index.from_text(about.metadata[KEY.encode()])
        self.name = _name_of(about)
        starts = index.starts + (about.dictionary_page_offset or about.data_page_offset)
        self.starts, self.ends = starts.tolist(), (starts + index.sizes).tolist()
        self.bodies: dict[int, memoryview] = {}  # compressed, by page
        self._is_list, self._is_number = about.physical_type == "INT32", about.physical_type == "INT64"
        self._has_dictionary: bool = about.has_dictionary_page
        self._first_rows = [0, *index.end_rows.tolist()]
        raw_ends = index.raw_sizes.cumsum()
        self._raw_starts = [0, *raw_ends.tolist()]
        self._value_starts = (raw_ends - index.raw_sizes + index.value_starts).tolist()
        self._value_ends = (raw_ends - index.paddings).tolist()
        self._offsets = np.append(0, (index.lengths + (0 if self._is_list else _LENGTH_BYTES)).cumsum())
        self._codec = pa.Codec("zstd")

    def pages_for(self, rows: Iterable[range]) -> list[int]:
        return sorted(set([0] if self._has_dictionary else []).union(*map(self._pages_of, rows)))

    def cells(self, rows: Iterable[range]) -> Iterator[list[Any]]:
        """Yield the cells of some rows, a few pages at a time."""
        decoded, values = range(0), None
        for span in rows:
            pages = self._pages_of(span)
            for first in pages[::_PAGES_AT_ONCE]:
                some = range(first, min(first + _PAGES_AT_ONCE, pages.stop))
                if some != decoded:
                    decoded, values = some, self._decode(some)
                first_row, end_row = self._first_rows[some.start], self._first_rows[some.stop]
                yield self._cut(values, first_row, max(span.start, first_row), min(span.stop, end_row))

    def _pages_of(self, span: range) -> range:
        return range(bisect_right(self._first_rows, span.start) - 1, bisect_left(self._first_rows, span.stop))

    def _decode(self, pages: range) -> bytes | NDArray[np.int64]:
        values = self._values(pages)
        if self._is_list:
            return self._looked_up(values) if self._has_dictionary else _plain(values)
        return np.frombuffer(values, "<i8") if self._is_number else values

    def _cut(self, values: Any, first_row: int, start: int, end: int) -> list[Any]:
        """Return the cells of some rows, given the values from an earlier row on."""
        if self._is_number:
            return [*values[start - first_row : end - first_row].tolist()]
        spans = pairwise((self._offsets[start : end + 1] - self._offsets[first_row]).tolist())
        if self._is_list:
            return [values[low:high] for low, high in spans]
        return [values[low + _LENGTH_BYTES : high].decode() for low, high in spans]

    def _looked_up(self, codes: bytes) -> NDArray[np.int64]:
        return self._dictionary.take(np.frombuffer(codes, code_type(len(self._dictionary))))

    @cached_property
    def _dictionary(self) -> NDArray[np.int64]:
        return _plain(self._values(range(1)))

    def _values(self, pages: range) -> bytes:
        """Return the values of some pages, end to end. The index tells all that the levels before them do."""
        base, frames = self._raw_starts[pages.start], b"".join([self.bodies[page] for page in pages])
        raw = memoryview(self._codec.decompress(frames, self._raw_starts[pages.stop] - base))
        return b"".join([raw[self._value_starts[page] - base : self._value_ends[page] - base] for page in pages])


def _plain(items: bytes) -> NDArray[np.int64]:
    return np.frombuffer(items, "<i4").astype(np.int64)
