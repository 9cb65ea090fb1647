"""Writing tokens with no header, and the index that megatron-core's IndexedDataset reads beside them."""

import json
import struct
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from corpus_assets.arrays import Array, offsets_of
from corpus_assets.arrays.lengths import at_most
from corpus_assets.publish.steps import HashedFile
from corpus_assets.steps.export.step import Sequences
from corpus_assets.storage import Store, TaskOutput, chunk_path, content_digest

_MEGATRON_HEAD = struct.Struct("<9sQBQQ")  # a mark, the version, the type, and the numbers of sequences and documents
_MEGATRON_TYPE_CODES = {"uint16": 8, "int32": 4}
_LONGEST = (1 << 31) - 1  # tokens of a document; the index holds lengths as int32
_BATCH = 1 << 20


def write_tokens(output: TaskOutput, sequences: Sequences, dtype: str) -> HashedFile:
    return _write(output, "bin", _little_endian(sequences.ids(output.store), dtype))


def write_megatron_index(output: TaskOutput, sequences: Sequences, dtype: str) -> HashedFile:
    """Write the index, with each document as one sequence. The lengths are read three times, and never held whole."""

    def lengths() -> Iterable[Array]:
        return at_most(sequences.lengths(output.store), _LONGEST)

    def sections() -> Iterator[bytes | memoryview]:
        count, position = sum(map(len, lengths())), 0
        yield _MEGATRON_HEAD.pack(b"MMIDIDX\0\0", 1, _MEGATRON_TYPE_CODES[dtype], count, count + 1)
        yield from _little_endian(lengths(), "int32")
        for batch in lengths():
            offsets = position + offsets_of(batch) * np.dtype(dtype).itemsize
            yield from _little_endian([offsets[:-1]], "int64")
            position = offsets[-1]
        numbers = (np.arange(low, min(low + _BATCH, count + 1)) for low in range(0, count + 1, _BATCH))
        yield from _little_endian(numbers, "int64")

    return _write(output, "idx", sections())


def megatron_lengths(store: Store, index: str) -> Array:
    """Return the length of each document that an index lists."""
    with store.open(index) as file:
        count = _MEGATRON_HEAD.unpack(file.read(_MEGATRON_HEAD.size))[3]
        return np.frombuffer(file.read(4 * count), "<i4")


def write_json(output: TaskOutput, value: Mapping[str, object]) -> HashedFile:
    return _write(output, "meta", [json.dumps(value).encode() + b"\n"])


def first_tokens(store: Store, name: str, dtype: str) -> list[int]:
    with store.open(chunk_path(name)) as file:
        return [*map(int, np.frombuffer(file.read(256), dtype))]


def _little_endian(batches: Iterable[Array], dtype: str) -> Iterator[memoryview]:
    return (batch.astype(np.dtype(dtype).newbyteorder("<"), copy=False).data for batch in batches)


def _write(output: TaskOutput, ending: str, blocks: Iterable[bytes | memoryview]) -> HashedFile:
    with output.file(name := f"{output.key}.{ending}") as file:
        file.writelines(blocks)
        return {"file": name, "digest": content_digest(file)}
