"""Raw text to language-model training data, as a Dagster asset graph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corpus_assets.api import clean, pack, split
    from corpus_assets.causal_collator import CausalCollator
    from corpus_assets.collator import WholeWordMaskCollator
    from corpus_assets.errors import CorpusError
    from corpus_assets.graph.definitions import definitions

__all__ = ["CausalCollator", "CorpusError", "WholeWordMaskCollator", "clean", "definitions", "pack", "split"]
_MODULES = {
    "CausalCollator": "causal_collator",
    "CorpusError": "errors",
    "WholeWordMaskCollator": "collator",
    "definitions": "graph.definitions",
}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that workers and trainers load no Dagster."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'api')}"), name)
