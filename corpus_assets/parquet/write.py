"""Write a Parquet file. The numbers of fields and of choices are those of the format's parquet.thrift."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from corpus_assets.parquet.index import KEY, Index
from corpus_assets.parquet.pages import PLAIN, RLE, RLE_DICTIONARY, pages_of
from corpus_assets.parquet.thrift import Long, Struct, Value, encode

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC, _WRITER = b"PAR1", "corpus-assets version 1.0.0"
_INT32, _INT64, _BYTE_ARRAY = 1, 2, 6  # physical types
_UTF8, _LIST, _INT_8 = 0, 3, 15  # what they stand for
_OPTIONAL, _REPEATED = 1, 2
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_ZSTD = 6
_OF_CELLS = {pa.int64(): _INT64, pa.string(): _BYTE_ARRAY}
_OF_ITEMS = {pa.int32(): _INT32, pa.int8(): _INT32}
_LEVEL, _SHORTEST_MATCH = zstd.CompressionParameter.compression_level, zstd.CompressionParameter.min_match
# A negative level leaves out entropy coding. Dense pages are then a third larger, and are read twice as fast.
_FOR_DENSE_PAGES: dict[int, int] = {_LEVEL: -1, _SHORTEST_MATCH: 7}


def write_parquet(file: BinaryIO, row_groups: Iterable[pa.Table]) -> None:
    """Write tables of numbers, strings and lists of small numbers, each as a row group. There must be a row in each."""
    file.write(_MAGIC)
    written: list[Value] = []
    rows = 0
    for group in row_groups:
        written.append(_write_row_group(file, group))
        rows += len(group)
    schema: list[Value] = [{4: "schema", 5: group.num_columns}]
    for field in group.schema:
        schema += _schema_of(field)
    orders: list[Value] = [{1: {}}] * group.num_columns  # statistics follow the order of their type
    footer = encode({1: 2, 2: schema, 3: Long(rows), 4: written, 6: _WRITER, 7: orders})
    file.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _schema_of(field: pa.Field) -> list[Struct]:
    leaf: Struct = {1: _physical_type(field), 3: _OPTIONAL, 4: _path_of(field)[-1]}
    if not pa.types.is_list(field.type):
        return [leaf | {6: _UTF8} if pa.types.is_string(field.type) else leaf]
    return [
        {3: _OPTIONAL, 4: field.name, 5: 1, 6: _LIST},
        {3: _REPEATED, 4: "list", 5: 1},
        leaf | {6: _INT_8} if field.type.value_type == pa.int8() else leaf,
    ]


def _physical_type(field: pa.Field) -> int:
    return _OF_ITEMS[field.type.value_type] if pa.types.is_list(field.type) else _OF_CELLS[field.type]


def _path_of(field: pa.Field) -> list[Value]:
    return [field.name, "list", "element"] if pa.types.is_list(field.type) else [field.name]


def _write_row_group(file: BinaryIO, group: pa.Table) -> Struct:
    start = file.tell()
    columns: list[Value] = []
    raw_size = 0
    for field, column in zip(group.schema, group.columns, strict=True):
        about, size = _write_column(file, field, column.combine_chunks())
        columns.append({2: Long(0), 3: about})
        raw_size += size
    return {1: columns, 2: Long(raw_size), 3: Long(len(group)), 5: Long(start), 6: Long(file.tell() - start)}


def _write_column(file: BinaryIO, field: pa.Field, column: pa.Array) -> tuple[Struct, int]:
    """Write the pages of a column. Return its metadata, and its size without compression."""
    usual, dense = zstd.ZstdCompressor(level=1), zstd.ZstdCompressor(options=_FOR_DENSE_PAGES)
    lengths, raw_pages = pages_of(column)
    data, pages, entries, saved = bytearray(), [], 0, 0
    for page in raw_pages:
        raw = page.head + page.values + bytes(page.padding)
        body = (dense if page.is_dense else usual).compress(raw, zstd.ZstdCompressor.FLUSH_FRAME)
        data += _page_header(not page.end_row, page.entries, page.encoding, len(raw), len(body))
        pages.append((page.end_row, len(data), len(body), len(raw), len(page.head), page.padding))
        data += body
        entries += page.entries if page.end_row else 0
        saved += len(raw) - len(body)
    index, start, raw_size = Index._make([*np.array(pages).T, lengths]), file.tell(), len(data) + saved
    file.write(data)
    has_dictionary = not index.end_rows[0]
    about: Struct = {
        1: _physical_type(field),
        2: [PLAIN, RLE, RLE_DICTIONARY] if has_dictionary else [PLAIN, RLE],
        3: _path_of(field),
        4: _ZSTD,
        5: Long(entries),
        6: Long(raw_size),
        7: Long(len(data)),
        8: [{1: KEY, 2: index.to_text()}],
        9: Long(start),  # of the first data page
    }
    if has_dictionary:
        about |= {9: Long(start + index.starts[0] + index.sizes[0]), 11: Long(start)}
    elif field.type == pa.int64():
        about[12] = _statistics(column)
    return about, raw_size


def _statistics(numbers: pa.Array) -> Struct:
    values = numbers.to_numpy().astype("<i8")
    return {3: Long(0), 5: values.max().tobytes(), 6: values.min().tobytes()}


@lru_cache(4096)
def _page_header(is_dictionary: bool, values: int, encoding: int, raw_size: int, size: int) -> bytes:
    if is_dictionary:
        return encode({1: _DICTIONARY_PAGE, 2: raw_size, 3: size, 7: {1: values, 2: encoding}})
    return encode({1: _DATA_PAGE, 2: raw_size, 3: size, 5: {1: values, 2: encoding, 3: RLE, 4: RLE}})
