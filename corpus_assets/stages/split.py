"""The split: a document's side depends on its text and the seed, and on nothing else."""

from itertools import repeat

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.settings import Split
from corpus_assets.stages.ragged import Array


def hashes_of(documents: pa.Array, seed: int) -> Array:
    """The seeded XXH3-64 of each UTF-8 text."""
    texts = documents.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts, repeat(seed)), np.uint64, len(texts))


def is_valid(hashes: Array, settings: Split) -> Array:
    """True where the hash, as a share of 2⁶⁴, is under the fraction."""
    return hashes < int(settings.fraction * 2**64)
