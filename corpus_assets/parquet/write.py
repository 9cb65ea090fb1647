"""Write a Parquet file. The numbers of fields and of choices are those of the format's parquet.thrift."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import BinaryIO

import pyarrow as pa

from corpus_assets.parquet.index import KEY, Index, Page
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
_PHYSICAL = {pa.int64(): _INT64, pa.string(): _BYTE_ARRAY, pa.list_(pa.int32()): _INT32, pa.list_(pa.int8()): _INT32}
_FOR_TEXT: dict[int, int] = {zstd.CompressionParameter.compression_level: 1}
# Short matches among codes save a twentieth of the bytes, and take a third of the time.
_FOR_CODES = _FOR_TEXT | {zstd.CompressionParameter.min_match: 7, zstd.CompressionParameter.hash_log: 8}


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
    leaf: Struct = {1: _PHYSICAL[field.type], 3: _OPTIONAL, 4: _path_of(field)[-1]}
    if not pa.types.is_list(field.type):
        return [leaf | {6: _UTF8} if pa.types.is_string(field.type) else leaf]
    return [
        {3: _OPTIONAL, 4: field.name, 5: 1, 6: _LIST},
        {3: _REPEATED, 4: "list", 5: 1},
        leaf | {6: _INT_8} if field.type.value_type == pa.int8() else leaf,
    ]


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
    is_list = pa.types.is_list(field.type)
    compressor = zstd.ZstdCompressor(options=_FOR_CODES if is_list else _FOR_TEXT)
    lengths, raw_pages = pages_of(column)
    data, pages, values = bytearray(), list[Page](), 0
    for page in raw_pages:
        body = compressor.compress(page.body, compressor.FLUSH_FRAME)
        data += _page_header(not page.end_row, page.values, page.encoding, len(page.body), len(body))
        pages.append(Page(page.end_row, len(data), len(body), len(page.body)))
        data += body
        values += page.values if page.end_row else 0
    start, raw_size = file.tell(), len(data) + sum(page.raw_size - page.size for page in pages)
    file.write(data)
    about: Struct = {
        1: _PHYSICAL[field.type],
        2: [PLAIN, RLE, RLE_DICTIONARY] if is_list else [PLAIN, RLE],
        3: _path_of(field),
        4: _ZSTD,
        5: Long(values),
        6: Long(raw_size),
        7: Long(len(data)),
        8: [{1: KEY, 2: Index(pages, lengths).to_text()}],
        9: Long(start),  # of the first data page
    }
    if is_list:
        about |= {9: Long(start + pages[0].start + pages[0].size), 11: Long(start)}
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
