"""Reading the marks on a chunk's text."""

import numpy as np

from corpus_assets.arrays import Array, Ragged, join_rows, offsets_of, read_table
from corpus_assets.arrays.joined import gaps_before
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.storage import Store


def text_marks(store: Store, chunk: SplitChunk, key: str, joiner: str) -> Array:
    """Return the marks that are stored under a key, byte for byte beside the chunk's joined text."""
    marks = Ragged.from_arrow(read_table(store, key)["continues"])
    gaps = offsets_of(gaps_before(SplitRecords(store, chunk).line_feeds(), joiner))
    return join_rows(Ragged(gaps, np.zeros(gaps[-1], bool)), marks).values
