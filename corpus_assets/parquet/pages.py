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

from corpus_assets.parquet.index import MOST_ENTRIES, code_type
from corpus_assets.parquet.thrift import varint

PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8  # Parquet's numbers for encodings
_PAGE_BYTES, _ITEM_BYTES = 1 << 15, 4  # in the plain encoding, so a page has 8,192 ids
_MANY_ENTRIES, _CODES_AN_ENTRY = 8192, 24  # with fewer of either, a shard would grow too much without entropy coding
_CODES_A_GROUP = 8  # Parquet packs codes in groups, and pads the last
_EMPTY_LIST, _ITEM = 1, 3  # definition levels


class RawPage(NamedTuple):
    end_row: int  # 0 for a dictionary
    entries: int  # its values and its empty lists
    encoding: int
    head: bytes  # what stands before the values
    values: bytes
    padding: int = 0  # and the bytes after them
    is_dense: bool = False  # whether its bytes are so varied that only their repeats are worth compressing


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
    return RawPage(end, end - start, PLAIN, _sized(_run(1, end - start)), values)


def _list_pages(items: NDArray[Any], lengths: NDArray[Any]) -> Iterator[RawPage]:
    lowest = int(items.min(initial=0))
    numbers = np.subtract(items, lowest, dtype=np.intp)
    dictionary = _commonest_first(numbers)
    if len(dictionary) > MOST_ENTRIES:
        return _plain_list_pages(items, lengths)
    code_of = np.zeros(dictionary.max() + 1, code_type(len(dictionary)))
    code_of[dictionary] = np.arange(len(dictionary))
    return _coded_list_pages(dictionary + lowest, code_of.take(numbers), lengths)


def _commonest_first(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct numbers, or a zero if there are none. Low codes for the common ones compress better."""
    counts = np.bincount(numbers) if len(numbers) else np.ones(1, int)
    present = np.flatnonzero(counts)
    rarity = -np.frexp(counts[present])[1].astype(np.int8)
    return present[np.argsort(rarity, kind="stable")]


def _coded_list_pages(dictionary: NDArray[Any], codes: NDArray[Any], lengths: NDArray[Any]) -> Iterator[RawPage]:
    yield RawPage(0, len(dictionary), PLAIN, b"", dictionary.astype("<i4").tobytes())
    is_dense = _MANY_ENTRIES <= len(dictionary) <= len(codes) // _CODES_AN_ENTRY
    for end, entries, levels, own in _lists_by_page(codes, lengths):
        groups, missing = -(-len(own) // _CODES_A_GROUP), -len(own) % _CODES_A_GROUP
        head = levels + bytes([codes.itemsize * 8]) + varint(groups << 1 | 1)
        yield RawPage(end, entries, RLE_DICTIONARY, head, own.tobytes(), missing * codes.itemsize, is_dense)


def _plain_list_pages(items: NDArray[Any], lengths: NDArray[Any]) -> Iterator[RawPage]:
    for end, entries, levels, own in _lists_by_page(items, lengths):
        yield RawPage(end, entries, PLAIN, levels, own.astype("<i4").tobytes())


def _lists_by_page(items: NDArray[Any], lengths: NDArray[Any]) -> Iterator[tuple[int, int, bytes, NDArray[Any]]]:
    """Yield for each page the row after its last, its entries, its levels and its items."""
    counts, offsets = lengths.tolist(), [0, *lengths.cumsum().tolist()]
    for start, end in _spans(lengths * _ITEM_BYTES):
        yield end, *_levels(tuple(counts[start:end])), items[offsets[start] : offsets[end]]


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
