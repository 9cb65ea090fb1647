"""Documents in a table of records: their texts, their hashes, and the split that a hash gives."""

from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpus_assets.arrays.ragged import Array
from corpus_assets.config.split import Split


def documents_in(records: pa.Table) -> pa.Array:
    """Return the text of each document of a table, with line feeds between its records."""
    return document_texts(records["text"].combine_chunks(), records["opens"].to_numpy(), "\n")


def document_texts(texts: pa.Array, opens: Array, joiner: str) -> pa.Array:
    if opens.all():
        return texts
    lists = pa.LargeListArray.from_arrays(document_edges(opens), texts)
    return pc.binary_join(lists, pa.scalar(joiner, texts.type))


def document_edges(opens: Array) -> Array:
    return np.append(np.flatnonzero(opens), len(opens))


def hashes_of(documents: pa.Array, seed: int) -> Array:
    """Return the seeded XXH3-64 of each UTF-8 text."""
    texts = documents.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts, repeat(seed)), np.uint64, len(texts))


def is_valid(hashes: Array, settings: Split) -> Array:
    """Return True where the hash, as a share of 2⁶⁴, is under the fraction."""
    return hashes < int(settings.fraction * 2**64)
