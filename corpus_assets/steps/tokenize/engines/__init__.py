"""Engines: interchangeable ways to get a tokenizer's ids, without the special tokens of its template."""

import json
from collections.abc import Callable
from functools import cache

from corpus_assets.engine.traits import EngineName, TokenizerTraits
from corpus_assets.steps.tokenize.engines.base import Engine, Transformers
from corpus_assets.steps.tokenize.engines.giga import Gigatoken
from corpus_assets.steps.tokenize.engines.nano import Nanotoken
from corpus_assets.steps.tokenize.engines.pruned_unigram import PrunedUnigram
from corpus_assets.steps.tokenize.engines.word_cache import WordCache

__all__ = ["ENGINES", "Engine", "Engines", "Transformers", "engines_of"]

Engines = Callable[[EngineName], Engine]

# Fastest first.
ENGINES: dict[EngineName, Callable[[Transformers, TokenizerTraits], Engine]] = {
    "gigatoken": Gigatoken,
    "nanotoken": Nanotoken,
    "word cache": WordCache,
    "transformers": lambda plain, traits: plain,
}


def engines_of(definition: str, traits: TokenizerTraits) -> Engines:
    """Return a function that makes each engine on first use. The engines share one Rust tokenizer."""
    can_prune = traits.engine == "word cache" and PrunedUnigram.suits(spec := json.loads(definition))
    plain = PrunedUnigram(spec) if can_prune else Transformers(definition)
    return cache(lambda name: ENGINES[name](plain, traits))
