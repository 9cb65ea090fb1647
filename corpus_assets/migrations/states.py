"""A loader's state from before shards had pages of their own. It names its dataset by the bytes that pyarrow wrote.

A build has since written the same rows in other bytes. To tell that, they are written the old way once more.
"""

import io
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from corpus_assets.storage.hashing import digest


class _Hashing(io.RawIOBase):
    def __init__(self) -> None:
        self.hash = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return len(data)


def former_digest(shard: pa.NativeFile) -> str:
    """Return the hash that a shard had when this version of pyarrow wrote it."""
    groups, written = pq.ParquetFile(shard), _Hashing()
    schema = pa.schema(map(_as_it_was, groups.schema_arrow))
    with pq.ParquetWriter(
        written,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=["segment_info.list.element", "source"],
        write_batch_size=1 << 15,
        write_statistics=["id"],
    ) as writer:
        for number in range(groups.num_row_groups):
            writer.write_table(groups.read_row_group(number, use_threads=False).cast(schema).combine_chunks())
    return written.hash.hexdigest()


def former_content(digests: Iterable[str]) -> str:
    return digest([*digests])


def _as_it_was(field: pa.Field) -> pa.Field:
    """Name the items of a list as Arrow does, where Parquet has another name."""
    return field.with_type(pa.list_(field.type.value_type)) if pa.types.is_list(field.type) else field
