"""Overlap with evaluation texts: a shared run of words, whatever their case and the punctuation between them."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpus_assets.stages.grams import batches, mix, owners, rolling, starts_of_grams, tokens_of
from corpus_assets.stages.ragged import Array

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # each character is a word
_WORD = rf"[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]|[\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]+"
_BATCH_BYTES = 1 << 21


def index_grams(texts: pa.Array, n: int) -> tuple[Array, int]:
    """The sorted hashes of all their n-grams, and how many of the texts are too short to have one."""
    hashes, covered = [np.zeros(0, np.uint64)], 0
    for batch in batches(texts, _BATCH_BYTES):
        grams, rows = _grams(batch, n)
        hashes.append(grams)
        covered += len(np.unique(rows))
    return np.sort(np.concatenate(hashes)), len(texts) - covered


def shared_grams(texts: pa.Array, index: Array, n: int) -> Array:
    """Return two rows: how many of each text's n-grams are in the index, and how many it has.

    >>> strings = lambda *texts: pa.array(texts, pa.large_string())
    >>> shared_grams(strings("A red fox!", "a red", "fox"), index_grams(strings("a RED, fox ran"), 3)[0], 3).tolist()
    [[1, 0, 0], [1, 0, 0]]
    """
    found = [np.zeros((2, 0), int)]
    for batch in batches(texts, _BATCH_BYTES):
        grams, rows = _grams(batch, n)
        order = np.argsort(grams)  # a search in order reads the index once
        places = np.searchsorted(index, grams[order])
        shared = order[index.take(places, mode="clip") == grams[order]] if len(index) else order[:0]
        found.append(np.stack([np.bincount(some, minlength=len(batch)) for some in (rows[shared], rows)]))
    return np.concatenate(found, axis=1)


def _grams(texts: pa.Array, n: int) -> tuple[Array, Array]:
    """Their hashes, and the text of each."""
    words, chosen = tokens_of(pc.utf8_lower(texts), _WORD)
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, words.cast(pl.Binary).to_list()), np.uint64)[chosen.values]
    starts = starts_of_grams(chosen.offsets, n)
    return mix(rolling(hashes, n)[starts]), owners(chosen.offsets)[starts]
