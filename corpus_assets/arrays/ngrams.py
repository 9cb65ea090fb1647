"""Hashes of word and character n-grams, computed for all the texts of a batch at once.

The search for overlap with evaluation texts is built on them. It ignores letter case and punctuation.
"""

import sys
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpus_assets.arrays.ragged import Array, Ragged, offsets_of

ODD = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of the hashes
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # each character is a word
_WORD = rf"[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]|[\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]+"
_BATCH_BYTES = 1 << 21
_SHOWN_NGRAMS = 50  # a longer run is cut


def batches(texts: pa.Array, size: int, most: int = sys.maxsize) -> Iterator[pa.Array]:
    """Yield batches of about `size` bytes and at most `most` texts, so that work on one stays in the CPU cache."""
    offsets = Ragged.from_arrow(texts).offsets
    edges = np.union1d(np.searchsorted(offsets, range(0, offsets[-1], size)), [*range(0, len(texts), most), len(texts)])
    return (texts[start:end] for start, end in pairwise(edges))


def mix(values: Array) -> Array:
    """Spread every bit over the high ones, in place. Unlike polars' hash, this is the same in every release."""
    values ^= values >> np.uint64(32)
    values *= ODD
    values ^= values >> np.uint64(29)
    values *= ODD
    return values


def rolling(values: Array, n: int, stride: int = 1) -> Array:
    """Return for each position a hash of the `n` values from there, `stride` apart. The last ones cover fewer."""
    values = values.astype(np.uint64, copy=False)
    hashes = values.copy()
    for step in range(stride, n * stride, stride):
        hashes *= ODD
        hashes[:-step] += values[step:]
    return hashes


def tokens_of(texts: pa.Array, pattern: str) -> tuple[pl.Series, Ragged]:
    """Return the tokens that match `pattern`, and for each text the indices of its tokens, in order.

    The regex is the costly part, so it sees each distinct word once. It must therefore match no white space.
    """
    split = pc.ascii_split_whitespace(texts)
    words = split.flatten().dictionary_encode()
    found = pl.Series(words.dictionary).str.extract_all(pattern)
    edges = offsets_of(found.list.len().to_numpy())
    indices = Ragged(edges, np.arange(edges[-1], dtype=np.int32)).take(words.indices.to_numpy())
    return found.explode(empty_as_null=False), Ragged(indices.offsets[split.offsets.to_numpy()], indices.values)


def are_among(hashes: Array, known: Array) -> Array:
    """Return which hashes are known. NumPy 2.0's default method overflows if only one is, and it is a large one.

    >>> are_among(np.array([1, 2**63], np.uint64), np.array([2**63], np.uint64)).tolist()
    [False, True]
    """
    return np.isin(hashes, known, kind="sort")


def owners(offsets: Array) -> Array:
    """Return for each value the index of the text that it belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def index_ngrams(texts: pa.Array, n: int) -> tuple[Array, int]:
    """Return the sorted hashes of all word n-grams, and how many of the texts are too short to have one."""
    hashes, covered = [np.zeros(0, np.uint64)], 0
    for batch in batches(texts, _BATCH_BYTES):
        ngrams, rows = word_ngrams(batch, n)
        hashes.append(ngrams)
        covered += len(np.unique(rows))
    return np.sort(np.concatenate(hashes)), len(texts) - covered


def shared_ngrams(texts: pa.Array, index: Array, n: int) -> Array:
    """Return two rows: how many of each text's n-grams are in the index, and how many it has.

    >>> strings = lambda *texts: pa.array(texts, pa.large_string())
    >>> shared_ngrams(strings("A red fox!", "a red", "fox"), index_ngrams(strings("a RED, fox ran"), 3)[0], 3).tolist()
    [[1, 0, 0], [1, 0, 0]]
    """
    found = [np.zeros((2, 0), int)]
    for batch in batches(texts, _BATCH_BYTES):
        ngrams, rows = word_ngrams(batch, n)
        order = np.argsort(ngrams)  # a search in order reads the index once
        positions = np.searchsorted(index, ngrams[order])
        shared = order[index.take(positions, mode="clip") == ngrams[order]] if len(index) else order[:0]
        found.append(np.stack([np.bincount(some, minlength=len(batch)) for some in (rows[shared], rows)]))
    return np.concatenate(found, axis=1)


def shared_runs(texts: pa.Array, index: Array, n: int, records: Array | None = None) -> Iterator[tuple[str, int]]:
    """Yield for each text the longest run of its words that is in the index, or "", and the record that has the run.

    `records` has a number for each n-gram of the index. Of equal n-grams, the first counts.

    >>> strings = lambda *texts: pa.array(texts, pa.large_string())
    >>> [*shared_runs(strings("See: a red fox ran!", "no"), index_ngrams(strings("a RED, fox ran"), 3)[0], 3)]
    [('a red fox ran', 0), ('', -1)]
    """
    for batch in batches(texts, _BATCH_BYTES):
        (ngrams, rows), (words, indices) = word_ngrams(batch, n), tokens_of(pc.utf8_lower(batch), _WORD)
        found = np.full(len(ngrams), -1)
        if len(index):
            positions = np.searchsorted(index, ngrams).clip(max=len(index) - 1)
            found = np.where(index[positions] == ngrams, 0 if records is None else records[positions], -1)
        for row, (start, end) in enumerate(pairwise(np.searchsorted(rows, range(len(batch) + 1)))):
            edges = np.flatnonzero(np.diff(found[start:end], prepend=-2, append=-2))
            lengths = np.diff(edges) * (found[start + edges[:-1]] >= 0)
            if lengths.any():
                first = edges[lengths.argmax()]
                run = indices[row][first : first + min(lengths.max(), _SHOWN_NGRAMS) + n - 1]
                yield " ".join(words.gather(run)), int(found[start + first])
            else:
                yield "", -1


def word_ngrams(texts: pa.Array, n: int) -> tuple[Array, Array]:
    """Return the hashes of the word n-grams that lie within one text, and the index of that text."""
    words = _word_hashes(texts)
    starts = np.flatnonzero(np.arange(len(words.values)) + n <= np.repeat(words.offsets[1:], words.lengths))
    return mix(rolling(words.values, n)[starts]), owners(words.offsets)[starts]


def line_hashes(texts: pa.Array) -> tuple[Array, Array]:
    """Return a hash of the words of each line that has any, and the index of its text.

    >>> hashes, rows = line_hashes(pa.array(["“Red” fox\\n--\\nfox red", "red FOX!"], pa.large_string()))
    >>> rows.tolist(), (hashes == hashes[0]).tolist()
    ([0, 0, 1], [True, False, True])
    """
    hashes, rows, first = [np.zeros(0, np.uint64)], [np.zeros(0, int)], 0
    for batch in batches(texts, _BATCH_BYTES):
        lines = pc.split_pattern(batch, "\n")
        words = _word_hashes(lines.flatten())
        places = np.arange(len(words.values)) - np.repeat(words.offsets[:-1], words.lengths)
        filled = np.flatnonzero(words.lengths)
        hashes.append(np.add.reduceat(mix(words.values + places.astype(np.uint64)), words.offsets[filled]))
        rows.append(first + owners(lines.offsets.to_numpy())[filled])
        first += len(batch)
    return np.concatenate(hashes), np.concatenate(rows)


def _word_hashes(texts: pa.Array) -> Ragged:
    words, indices = tokens_of(pc.utf8_lower(texts), _WORD)
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, words.cast(pl.Binary).to_list()), np.uint64)
    return Ragged(indices.offsets, hashes[indices.values])
