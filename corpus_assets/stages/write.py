"""Shard formats. The bytes depend on the rows alone, not on how they were batched upstream."""

import io
from collections.abc import Callable, Iterable
from itertools import chain
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib

_GZIP_LEVEL = 2
_GZIP_CONTAINER = 31  # zlib's way to ask for a gzip header, which then has no time and no name
_FEED_BYTES = 1 << 20


def write_jsonl(file: BinaryIO, batches: Iterable[pa.Table]) -> None:
    compressor = isal_zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_CONTAINER)
    rest = b""
    for batch in batches:
        buffer = io.BytesIO()
        buffer.write(rest)
        pl.DataFrame(batch).write_ndjson(buffer)
        data = buffer.getbuffer()
        # ISA-L's output depends on the sizes in which it is fed.
        whole = len(data) - len(data) % _FEED_BYTES
        for start in range(0, whole, _FEED_BYTES):
            file.write(compressor.compress(data[start : start + _FEED_BYTES]))
        rest = bytes(data[whole:])
    file.write(compressor.compress(rest) + compressor.flush())


def write_parquet(file: BinaryIO, row_groups: Iterable[pa.Table]) -> None:
    groups = iter(row_groups)
    first = next(groups)
    with pq.ParquetWriter(
        file,
        first.schema,
        compression="zstd",
        compression_level=1,
        # No BYTE_STREAM_SPLIT for the ids: it is quicker to write, but DuckDB 1.4 and Spark refuse it for integers.
        use_dictionary=["segment_info.list.element", "source"],
        write_batch_size=1 << 15,
        write_statistics=["id"],
    ) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


# By `shard_format`: the ending of the file's name, and the writer.
WRITERS: dict[str, tuple[str, Callable[[BinaryIO, Iterable[pa.Table]], None]]] = {
    "parquet": ("parquet", write_parquet),
    "jsonl": ("json.gz", write_jsonl),
}
