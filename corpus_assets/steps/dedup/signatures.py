"""Signatures for deduplication. Documents that share a *key* are candidates, and their *sketches* decide.

Under MinHash the keys are the LSH bands, and a sketch holds one byte of each minimum. Otherwise they are the two halves
of a hash of the text.

A long text in a small alphabet, such as DNA or digits, holds nearly every short shingle, so any two of them look alike.
A text that repeats many of its shingles therefore gets a second sketch, of shingles five times as long, with keys of
its own. Two such texts are alike only if those sketches agree a little too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, Ragged, offsets_of
from corpus_assets.arrays.ngrams import ODD, batches, mix, rolling
from corpus_assets.arrays.utf8 import SPACE, utf8_pieces
from corpus_assets.config.dedup import Dedup

BINS = 128
_BIN_SHIFT = np.uint64(64 - 7)
_EMPTY = np.uint64(2**64 - 1)
_PROBES = 1 + np.argsort(mix(np.arange(1, BINS, dtype=np.uint64) * ODD))  # 1 to 127, in a fixed, random order
_BATCH_BYTES, _LONG_BYTES = 1 << 18, 1 << 20
_DISTINCT_SHARE, _LONG_TIMES = 0.7, 5
_ABOVE_CHANCE = 5  # the fewest bins in which two long sketches must agree; by chance, half a bin does


@dataclass(frozen=True)
class Signatures:
    keys: Array  # uint64
    rows: Array  # the document of each key
    sketches: Array  # uint8, a row for each document: under MinHash, the short sketch and then the long one or zeros


def sign(texts: pa.Array, settings: Dedup) -> Signatures:
    """Return the keys and the sketch of each text.

    >>> texts = pa.array(["Red  fox", "red fox", "blue"], pa.large_string())
    >>> sketches = sign(texts, Dedup(method="minhash")).sketches
    >>> similarity(sketches[[0, 0]], sketches[[1, 2]]).tolist()
    [1.0, 0.0]
    """
    if settings.method != "minhash":
        digests = b"".join(map(xxhash.xxh3_128_digest, texts.cast(pa.large_binary()).to_pylist()))
        halves = np.frombuffer(digests, np.uint8).reshape(-1, 2, 8)
        return Signatures(halves[:, 0].copy().view("<u8").ravel(), np.arange(len(texts)), halves[:, 1].copy())
    keys, rows, sketches = [np.zeros(0, np.uint64)], [np.zeros(0, int)], np.zeros((len(texts), 2, BINS), np.uint8)
    first = 0
    for batch in _batches(texts):
        is_long = Ragged.from_arrow(batch).lengths[0] > _LONG_BYTES
        for kind, (indices, bins) in enumerate((_bins_of_one if is_long else _bins)(batch, settings.shingle_chars)):
            filled = _fill_empty_bins(bins).reshape(-1, BINS)
            sketches[first + indices, kind] = (filled >> np.uint64(8)).astype(np.uint8)
            keys.append(_band_keys(filled, settings.bands).ravel())
            rows.append(np.repeat(first + indices, settings.bands))
        first += len(batch)
    return Signatures(np.concatenate(keys), np.concatenate(rows), sketches.reshape(-1, 2 * BINS))


def _batches(texts: pa.Array) -> Iterator[pa.Array]:
    """Yield a few texts at a time, and a long one alone."""
    long = np.flatnonzero(Ragged.from_arrow(texts).lengths > _LONG_BYTES)
    for start, end in pairwise(np.union1d([0, len(texts)], [long, long + 1]).tolist()):
        yield from batches(texts[start:end], _BATCH_BYTES, most=4096)


def _bins(texts: pa.Array, n: int) -> Iterator[tuple[Array, Array]]:
    """Yield the indices and the minima of all texts, and then of those that need a long sketch."""
    points = _code_points(texts.to_pylist(), n)
    hashes = Ragged(points.offsets, mix(rolling(points.values, n)))
    minima = _minima(hashes, n, n)
    yield np.arange(len(texts)), minima
    if len(repetitive := np.flatnonzero(_is_repetitive(minima, points.lengths - 2 * n, n))):
        yield repetitive, _long_minima(hashes.take(repetitive), n)


def _bins_of_one(text: pa.Array, n: int) -> Iterator[tuple[Array, Array]]:
    """Yield what `_bins` would for one text. A hash takes eight bytes, so it goes through windows that overlap."""
    short, long = np.full((2, BINS), _EMPTY)
    overlap, length = "", 0
    for piece in utf8_pieces(Ragged.from_arrow(text).values, _BATCH_BYTES):
        points = _code_points([overlap + piece], n)
        own = points.values[:-n]
        length += len(own) - len(overlap)
        overlap = own[-_LONG_TIMES * n :].tobytes().decode("utf-32-le")
        if len(own) >= _LONG_TIMES * n:
            hashes = Ragged(points.offsets, mix(rolling(points.values, n)))
            short, long = np.minimum(short, _minima(hashes, n, n)), np.minimum(long, _long_minima(hashes, n))
    if length < _LONG_TIMES * n:  # it is nearly all white space
        yield from _bins(pa.array([overlap]), n)
        return
    yield np.zeros(1, int), short
    if _is_repetitive(short, np.array([length - n]), n)[0]:
        yield np.zeros(1, int), long


def _long_minima(short: Ragged, n: int) -> Array:
    return _minima(Ragged(short.offsets, mix(rolling(short.values, _LONG_TIMES, n))), _LONG_TIMES * n, n)


def similarity(sketches: Array, others: Array) -> Array:
    """Return the share of bins in which each pair agrees. Under MinHash, it estimates their Jaccard similarity."""
    shares: Array = (sketches[:, :BINS] == others[:, :BINS]).mean(axis=1)
    return shares


def are_alike(sketches: Array, others: Array, least: float) -> Array:
    """Return whether each pair has the `least` similarity and, where both have long sketches, not only by chance."""
    surviving = (2 * least / (1 + least)) ** _LONG_TIMES  # the share of long shingles that scattered edits leave
    enough = max(surviving / (2 - surviving) / 3 * BINS, _ABOVE_CHANCE)
    long, other_long = sketches[:, BINS:], others[:, BINS:]
    by_chance = long.any(axis=1) & other_long.any(axis=1) & ((long == other_long).sum(axis=1) < enough)
    alike: Array = (similarity(sketches, others) >= least) & ~by_chance
    return alike


def _band_keys(minima: Array, bands: int) -> Array:
    keys = np.tile(np.arange(bands, dtype=np.uint64), (len(minima), 1))
    for row in minima.reshape(len(minima), -1, bands).swapaxes(0, 1):
        keys *= ODD
        keys += row
    return mix(keys)


def _is_repetitive(minima: Array, shingles: Array, n: int) -> Array:
    """Return whether each text has few distinct shingles. The lower its minima, the more distinct ones it has."""
    bins = minima.reshape(-1, BINS)
    heights = ((bins << np.uint64(7)) / 2.0**64).sum(axis=1)
    distinct = BINS * (bins != _EMPTY).sum(axis=1) / heights
    repetitive: Array = (distinct < _DISTINCT_SHARE * shingles) & (shingles > 2 * _LONG_TIMES * n)
    return repetitive


@cache
def _folded() -> Array:
    """Return a table by code point that turns capitals into small letters, and any white space into a space."""
    table = np.arange(0x110000, dtype=np.uint32)
    table[:0x10000] = [SPACE if one.isspace() else ord(one.lower()[0]) for one in map(chr, range(0x10000))]
    return table


def _code_points(strings: list[str], padding: int) -> Ragged:
    """Return folded code points with runs of spaces as one, padded with zeros so that every text has a shingle."""
    zeros = "\0" * padding
    points = _folded().take(np.frombuffer(zeros.join([*strings, ""]).encode("utf-32-le"), "<u4"), mode="wrap")
    offsets = offsets_of(np.fromiter(map(len, strings), np.int64) + padding)
    spaces = points == SPACE
    repeats = np.flatnonzero(spaces[1:] & spaces[:-1]) + 1
    return Ragged(offsets - np.searchsorted(repeats, offsets), np.delete(points, repeats))


def _minima(shingles: Ragged, n: int, padding: int) -> Array:
    """Return the least hash in each bin of each text. A hash's high bits choose its bin (one-permutation hashing)."""
    hashes, lengths = shingles.values, shingles.lengths
    cells = (hashes >> _BIN_SHIFT).view(np.int64)
    cells += np.repeat(np.arange(len(shingles)) * BINS, lengths)
    ends, whole = shingles.offsets[1:], np.maximum(lengths - n - padding + 1, 1)
    for back in range(1, n + padding):  # shingles that reach into the padding do not count
        hashes[(ends - back)[back <= lengths - whole]] = _EMPTY
    minima = np.full(len(shingles) * BINS, _EMPTY)
    np.minimum.at(minima, cells, hashes)
    return minima


def _fill_empty_bins(minima: Array) -> Array:
    """Fill each empty bin from the first full one in an order of its own, which keeps the estimate unbiased."""
    filled, empty = minima.copy(), np.flatnonzero(minima == _EMPTY)
    for probe in _PROBES:
        if not len(empty):
            break
        filled[empty] = found = minima.take(empty ^ probe)
        empty = empty.compress(found == _EMPTY)
    return filled
