"""Reading what whole-word masking keeps in the store: the marks on a chunk's text, and the vocabulary."""

import json
from functools import lru_cache

import numpy as np

from corpus_assets.arrays import Array, Ragged, join_rows, offsets_of, read_table
from corpus_assets.arrays.joined import gaps_before
from corpus_assets.engine import TokenizerTraits
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.steps.pack.step import ChunkToPack
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.wwm.vocabulary import Vocabulary
from corpus_assets.storage import Store


def text_marks(store: Store, chunk: ChunkToPack, joiner: str) -> Array:
    """Return the segmenter's marks, byte for byte beside the chunk's joined text."""
    marks = Ragged.from_arrow(read_table(store, chunk["words"])["continues"])
    gaps = offsets_of(gaps_before(SplitRecords(store, chunk).line_feeds(), joiner))
    return join_rows(Ragged(gaps, np.zeros(gaps[-1], bool)), marks).values


@lru_cache(1)
def load_vocabulary(store: Store, traits: TokenizerTraits) -> Vocabulary:
    spec = json.loads(Tokenizers(store).definition(traits))
    ids = spec["model"]["vocab"] | {token["content"]: token["id"] for token in spec["added_tokens"]}
    return Vocabulary(ids, traits.vocabulary_size, traits.special_ids)
