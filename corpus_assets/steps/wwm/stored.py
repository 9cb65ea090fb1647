"""The vocabulary of a tokenizer in the store."""

import json
from functools import lru_cache

from corpus_assets.engine import TokenizerTraits
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.steps.words.vocabulary import Vocabulary
from corpus_assets.storage import Store


@lru_cache(1)
def load_vocabulary(store: Store, traits: TokenizerTraits) -> Vocabulary:
    spec = json.loads(Tokenizers(store).definition(traits))
    ids = spec["model"]["vocab"] | {token["content"]: token["id"] for token in spec["added_tokens"]}
    return Vocabulary(ids, traits.vocabulary_size, traits.special_ids)
