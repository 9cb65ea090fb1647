"""Signatures for deduplication. Documents that share a *key* are candidates, and their *sketches* decide."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.settings import Dedup
from corpus_assets.stages.grams import ODD, batches, mix, rolling
from corpus_assets.stages.ragged import Array, Ragged, offsets_of
from corpus_assets.stages.words import SPACE

BINS = 128
_BIN_SHIFT = np.uint64(64 - 7)
_EMPTY = np.uint64(2**64 - 1)
_PROBES = 1 + np.argsort(mix(np.arange(1, BINS, dtype=np.uint64) * ODD))  # 1 to 127, in a fixed, random order
_BATCH_BYTES = 1 << 17


@dataclass(frozen=True)
class Signatures:
    keys: Array  # uint64, a row for each document
    sketches: Array  # uint8, likewise


def sign(texts: pa.Array, settings: Dedup) -> Signatures:
    """
    >>> texts = pa.array(["Red  fox", "red fox", "blue"], pa.large_string())
    >>> sketches = sign(texts, Dedup(method="minhash")).sketches
    >>> similarity(sketches[[0, 0]], sketches[[1, 2]]).tolist()
    [1.0, 0.0]
    """
    if settings.method != "minhash":
        digests = b"".join(map(xxhash.xxh3_128_digest, texts.cast(pa.large_binary()).to_pylist()))
        halves = np.frombuffer(digests, np.uint8).reshape(-1, 2, 8)
        return Signatures(halves[:, 0].copy().view("<u8"), halves[:, 1].copy())
    keys, sketches = [np.zeros((0, settings.bands), np.uint64)], [np.zeros((0, BINS), np.uint8)]
    for batch in batches(texts, _BATCH_BYTES, most=4096):
        minima = _fill_empty_bins(_minima(_code_points(batch, settings.shingle_chars), settings.shingle_chars))
        sketches.append((minima >> np.uint64(8)).astype(np.uint8).reshape(-1, BINS))
        bands = np.tile(np.arange(settings.bands, dtype=np.uint64), (len(batch), 1))
        for row in minima.reshape(len(batch), -1, settings.bands).swapaxes(0, 1):
            bands *= ODD
            bands += row
        keys.append(mix(bands))
    return Signatures(np.concatenate(keys), np.concatenate(sketches))


def similarity(sketches: Array, others: Array) -> Array:
    """Under MinHash, an estimate of the Jaccard similarity of each pair's shingles."""
    shares: Array = np.count_nonzero(sketches == others, axis=1) / sketches.shape[1]
    return shares


@cache
def _folded() -> Array:
    """By code point: small letters for capitals, and a space for any white space."""
    table = np.arange(0x110000, dtype=np.uint32)
    table[:0x10000] = [SPACE if one.isspace() else ord(one.lower()[0]) for one in map(chr, range(0x10000))]
    return table


def _code_points(texts: pa.Array, padding: int) -> Ragged:
    """Folded, with runs of spaces as one. Zeros follow each text, so that even the shortest has a shingle."""
    strings, zeros = texts.to_pylist(), "\0" * padding
    points = _folded().take(np.frombuffer(zeros.join([*strings, ""]).encode("utf-32-le"), "<u4"), mode="wrap")
    offsets = offsets_of(np.fromiter(map(len, strings), np.int64) + padding)
    spaces = points == SPACE
    repeats = np.flatnonzero(spaces[1:] & spaces[:-1]) + 1
    return Ragged(offsets - np.searchsorted(repeats, offsets), np.delete(points, repeats))


def _minima(points: Ragged, n: int) -> Array:
    """One-permutation hashing: a shingle is hashed once, its high bits choose a bin, and each bin keeps its least."""
    hashes = mix(rolling(points.values, n))
    cells = (hashes >> _BIN_SHIFT).view(np.int64)
    cells += np.repeat(np.arange(len(points)) * BINS, points.lengths)
    ends, shingles = points.offsets[1:], np.maximum(points.lengths - 2 * n + 1, 1)
    for back in range(1, 2 * n):  # those that reach into the padding do not count
        hashes[(ends - back)[back <= points.lengths - shingles]] = _EMPTY
    minima = np.full(len(points) * BINS, _EMPTY)
    np.minimum.at(minima, cells, hashes)
    return minima


def _fill_empty_bins(minima: Array) -> Array:
    """An empty bin borrows from the first full one in an order of its own, which keeps the estimate unbiased."""
    filled, empty = minima.copy(), np.flatnonzero(minima == _EMPTY)
    for probe in _PROBES:
        if not len(empty):
            break
        filled[empty] = found = minima.take(empty ^ probe)
        empty = empty.compress(found == _EMPTY)
    return filled
