"""A frozen tokenizer in the forms that a worker keeps between tasks."""

import json
import threading
from functools import lru_cache

from corpus_assets.stages.engines import Engine, Engines, engines_of
from corpus_assets.stages.profile import EngineName, Profile
from corpus_assets.stages.vocabulary import Vocabulary
from corpus_assets.store.chunks import Store
from corpus_assets.store.tokenizers import Tokenizers


class _Loaded(threading.local):
    """Engines have state, and a Dask worker may have several threads."""

    def __init__(self) -> None:
        self.engines = lru_cache(1)(_load)  # those of another branch make way


def load_engine(store: Store, profile: Profile, name: EngineName) -> Engine:
    return _loaded.engines(store, profile)(name)


def _load(store: Store, profile: Profile) -> Engines:
    return engines_of(Tokenizers(store).definition(profile), profile)


_loaded = _Loaded()


@lru_cache(1)
def load_vocabulary(store: Store, profile: Profile) -> Vocabulary:
    spec = json.loads(Tokenizers(store).definition(profile))
    ids = spec["model"]["vocab"] | {token["content"]: token["id"] for token in spec["added_tokens"]}
    return Vocabulary(ids, profile.vocabulary_size, profile.special_ids)
