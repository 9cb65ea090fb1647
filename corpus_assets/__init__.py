"""Raw text to language-model training data, as a Dagster asset graph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corpus_assets.api import clean, pack, split
    from corpus_assets.collator import WholeWordMaskCollator
    from corpus_assets.collator.causal import CausalCollator
    from corpus_assets.errors import CorpusError
    from corpus_assets.loader import Loader
    from corpus_assets.orchestration.definitions import definitions

__all__ = ["CausalCollator", "CorpusError", "Loader", "WholeWordMaskCollator", "clean", "definitions", "pack", "split"]
_MODULES = {
    "CausalCollator": "collator",
    "CorpusError": "errors",
    "Loader": "loader",
    "WholeWordMaskCollator": "collator",
    "definitions": "orchestration.definitions",
}


def __getattr__(name: str) -> Any:
    """Import each public name on first use, so that workers and trainers load no Dagster."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'api')}"), name)
