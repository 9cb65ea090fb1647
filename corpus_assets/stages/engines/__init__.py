"""Engines: interchangeable ways to get a tokenizer's ids, without its template."""

import json
from collections.abc import Callable
from functools import cache

from corpus_assets.stages.engines.abridged import Abridged
from corpus_assets.stages.engines.base import Engine, Transformers
from corpus_assets.stages.engines.giga import Gigatoken
from corpus_assets.stages.engines.word_cache import WordCache
from corpus_assets.stages.profile import EngineName, Profile

__all__ = ["ENGINES", "Engine", "Engines", "Transformers", "engines_of"]

Engines = Callable[[EngineName], Engine]

# Fastest first.
ENGINES: dict[EngineName, Callable[[Transformers, Profile], Engine]] = {
    "gigatoken": Gigatoken,
    "word cache": WordCache,
    "transformers": lambda plain, profile: plain,
}


def engines_of(definition: str, profile: Profile) -> Engines:
    """Each is made on first use. They share one Rust tokenizer."""
    is_abridged = profile.engine == "word cache" and Abridged.suits(spec := json.loads(definition))
    plain = Abridged(spec) if is_abridged else Transformers(definition)
    return cache(lambda name: ENGINES[name](plain, profile))
