"""Cut a column into pages. Numbers and strings are plain, and the items of lists are codes into a dictionary.

All columns may hold nulls, as Arrow declares them, though none does.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_assets.parquet.index import CODES_A_GROUP, code_type
from corpus_assets.parquet.thrift import varint

PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8  # Parquet's numbers for encodings
_PAGE_BYTES = 1 << 15  # as Arrow holds them, so 8,192 ids
_EMPTY_LIST, _ITEM = 1, 3  # definition levels


class RawPage(NamedTuple):
    end_row: int  # 0 for a dictionary
    values: int
    encoding: int
    body: bytes


def pages_of(column: pa.Array) -> tuple[NDArray[Any], Iterator[RawPage]]:
    """Return the lengths of a column's lists or strings, and its pages."""
    assert not column.null_count, "blocks have no nulls"
    if pa.types.is_list(column.type):
        lengths = column.value_lengths().to_numpy()
        return lengths, _list_pages(column.flatten().to_numpy(), lengths)
    if pa.types.is_string(column.type):
        strings = column.cast(pa.binary()).to_pylist()
        lengths = np.fromiter(map(len, strings), np.int64)
        return lengths, _string_pages(strings, lengths)
    return np.zeros(0, np.int64), _number_pages(column.to_numpy())


def _number_pages(numbers: NDArray[Any]) -> Iterator[RawPage]:
    for start, end in _spans(np.full(len(numbers), numbers.itemsize)):
        yield _plain_page(start, end, numbers[start:end].astype("<i8").tobytes())


def _string_pages(strings: list[bytes], lengths: NDArray[Any]) -> Iterator[RawPage]:
    for start, end in _spans(lengths):
        yield _plain_page(start, end, b"".join(map(_sized, strings[start:end])))


def _plain_page(start: int, end: int, values: bytes) -> RawPage:
    return RawPage(end, end - start, PLAIN, _sized(_run(1, end - start)) + values)


def _list_pages(items: NDArray[Any], lengths: NDArray[Any]) -> Iterator[RawPage]:
    dictionary, codes = _dictionary_and_codes(items)
    yield RawPage(0, len(dictionary), PLAIN, dictionary.astype("<i4").tobytes())
    counts, offsets = lengths.tolist(), [0, *lengths.cumsum().tolist()]
    for start, end in _spans(lengths * items.itemsize):
        values, levels = _levels(tuple(counts[start:end]))
        yield RawPage(end, values, RLE_DICTIONARY, levels + _packed(codes[offsets[start] : offsets[end]]))


def _dictionary_and_codes(items: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct items, and the place of each item among them. Common ones get low codes, which zstd likes."""
    lowest = int(items.min(initial=0))
    numbers = np.subtract(items, lowest, dtype=np.intp)
    counts = np.bincount(numbers, minlength=1).astype(np.float32)
    counts[0] += not len(items)  # readers expect an entry
    present = np.flatnonzero(counts)
    rarity = -np.frexp(counts[present])[1].astype(np.int8)
    dictionary = present[np.argsort(rarity, kind="stable")]
    code_of = np.zeros(len(counts), code_type(len(dictionary)))
    code_of[dictionary] = np.arange(len(dictionary))
    return dictionary + lowest, code_of.take(numbers, mode="clip")


def _packed(codes: NDArray[Any]) -> bytes:
    groups, padding = -(-len(codes) // CODES_A_GROUP), -len(codes) % CODES_A_GROUP
    header = bytes([codes.itemsize * 8]) + varint(groups << 1 | 1)
    return header + codes.tobytes() + bytes(padding * codes.itemsize)


@lru_cache(16)  # most pages hold full blocks
def _levels(lengths: tuple[int, ...]) -> tuple[int, bytes]:
    """Return how many levels some lists have, and the levels: where each list begins, and whether it has items."""
    begins = b"".join(_run(0, 1) + _run(1, length - 1) for length in lengths)
    if all(lengths):
        return sum(lengths), _sized(begins) + _sized(_run(_ITEM, sum(lengths)))
    defined = b"".join(_run(_ITEM, length) or _run(_EMPTY_LIST, 1) for length in lengths)
    return sum(lengths) + lengths.count(0), _sized(begins) + _sized(defined)


@lru_cache(4096)
def _run(level: int, times: int) -> bytes:
    return varint(times << 1) + bytes([level]) if times > 0 else b""


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data


def _spans(sizes: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """Return the first row of each page and the one after its last, for rows of so many bytes."""
    page_of_row = (sizes.cumsum() - sizes) // _PAGE_BYTES
    return pairwise([0, *(np.flatnonzero(np.diff(page_of_row)) + 1).tolist(), len(sizes)])
