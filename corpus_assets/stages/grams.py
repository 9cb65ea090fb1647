"""Hashes of runs of words or characters, for all the texts of a batch at once."""

import sys
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.stages.ragged import Array, Ragged, offsets_of

ODD = np.uint64(0x9E3779B97F4A7C15)


def batches(texts: pa.Array, size: int, most: int = sys.maxsize) -> Iterator[pa.Array]:
    """Runs of about `size` bytes, so that what is derived from one stays in the processor's cache."""
    offsets = Ragged.from_arrow(texts).offsets
    edges = np.union1d(np.searchsorted(offsets, range(0, offsets[-1], size)), [*range(0, len(texts), most), len(texts)])
    return (texts[start:end] for start, end in pairwise(edges))


def mix(values: Array) -> Array:
    """Spreads every bit over the high ones, in place. Unlike polars' hash, it is the same in every release."""
    values ^= values >> np.uint64(32)
    values *= ODD
    values ^= values >> np.uint64(29)
    values *= ODD
    return values


def rolling(values: Array, n: int, stride: int = 1) -> Array:
    """For each position, a hash of `n` values from there, `stride` apart. The last ones cover fewer."""
    hashes = values.astype(np.uint64)
    for step in range(stride, n * stride, stride):
        hashes *= ODD
        hashes[:-step] += values[step:]
    return hashes


def tokens_of(texts: pa.Array, pattern: str) -> tuple[pl.Series, Ragged]:
    """The matches of a pattern that takes no white space, and for each text which of them it has, in order.

    The regex is the costly part, so it sees each distinct word once.
    """
    split = pc.ascii_split_whitespace(texts)
    words = split.flatten().dictionary_encode()
    found = pl.Series(words.dictionary).str.extract_all(pattern)
    edges = offsets_of(found.list.len().to_numpy())
    chosen = Ragged(edges, np.arange(edges[-1], dtype=np.int32)).take(words.indices.to_numpy())
    return found.explode(empty_as_null=False), Ragged(chosen.offsets[split.offsets.to_numpy()], chosen.values)


def starts_of_grams(offsets: Array, n: int) -> Array:
    """The positions from which `n` values belong to one text."""
    return np.flatnonzero(np.arange(offsets[-1]) + n <= np.repeat(offsets[1:], np.diff(offsets)))


def owners(offsets: Array) -> Array:
    """For each value, the number of its text."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
