"""Stores the slices that cannot be read where they lie, and reads any slice back."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby

import xxhash

from corpus_assets.errors import PassingError
from corpus_assets.steps.read.decoding import BLOCK_BYTES, Blocks
from corpus_assets.steps.read.step import RawSlice
from corpus_assets.steps.read.zstd_dictionary import FRAME_HEADER_BYTES, dictionary_frame_size
from corpus_assets.storage import Store, TaskOutput, chunk_path, digest
from corpus_resources.files import read_range


class Copies(ExitStack):
    """Writes slices end to end into files of about `size` bytes, so that many small members make few files."""

    def __init__(self, output: TaskOutput, size: int) -> None:
        super().__init__()
        self._output, self._size, self._name, self._written = output, size, "", 0

    def add(self, one: RawSlice, data: bytes) -> RawSlice:
        if not self._name or self._written + len(data) > self._size:
            self.close()
            self._name, self._written = f"{digest(self._output.key, len(self._output.files))}.text", 0
            self._file = self.enter_context(self._output.file(self._name))
        self._file.write(data)
        self._written += len(data)
        return one | {"copy": self._name, "offset": self._written - len(data)}


def read_slices(store: Store, slices: Sequence[RawSlice]) -> Iterator[bytes]:
    for copy, run in groupby(slices, lambda one: one.get("copy")):
        with ExitStack() as stack:
            file = stack.enter_context(store.open(chunk_path(copy))) if copy else None
            for one in run:
                if file:
                    file.seek(one.get("offset", 0))
                data = file.read(one["bytes"]) if file else _from_raw(one)
                if xxhash.xxh3_128_hexdigest(data) != one["digest"]:
                    problem = "changed while it was being read. Build again once it has settled."
                    raise PassingError(f"{one['path']} {problem}")
                yield data


def _from_raw(one: RawSlice) -> bytes:
    compression, size = one.get("compressed", ("", one["bytes"]))
    data = read_range(one["path"], one["offset"], size)
    if not compression:
        return data
    if compression == ".zst":
        data = _dictionary_frame(one["path"]) + data
    blocks = (data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES))
    return b"".join(Blocks(blocks, compression))


def _dictionary_frame(path: str) -> bytes:
    size = dictionary_frame_size(read_range(path, 0, FRAME_HEADER_BYTES))
    return read_range(path, 0, size) if size else b""
