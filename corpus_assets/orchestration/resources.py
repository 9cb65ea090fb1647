"""The way from settings to Dagster's resources, and from a tokenizer's resource back to settings."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from corpus_assets import pipeline
from corpus_assets.config import Branch, Settings
from corpus_assets.config.branch import identifier
from corpus_assets.config.locations import absolute_tokenizer
from corpus_assets.engine import Corpus
from corpus_assets.steps.tokenize.loading import default_loader, freeze_tokenizer
from corpus_assets.steps.words.settings import Segmenter
from corpus_assets.storage import digest
from corpus_resources.compute import ComputeResource
from corpus_resources.hub import HubResource
from corpus_resources.segmenter import SegmenterResource
from corpus_resources.storage import StorageResource
from corpus_resources.tokenizer import TokenizerResource

Resources = Mapping[str, Any]  # by their keys without the prefix
_TOKENIZER_FIELDS = {"name", "revision", "options"}


def default_resources(settings: Settings) -> dict[str, Any]:
    return {
        "storage": StorageResource(raw=str(settings.raw), out=str(settings.out)),
        "segmenter": SegmenterResource(**settings[Segmenter].model_dump()),
        "compute": ComputeResource(workers=settings.compute.workers, scheduler=settings.compute.scheduler),
        "hub": HubResource(),
        **{
            tokenizer_key(name): TokenizerResource(**branch.model_dump(include=_TOKENIZER_FIELDS))
            for name, branch in settings.tokenizers.items()
        },
    }


def load_tokenizer(corpus: Corpus, branch: str, resources: Resources) -> None:
    """Get a branch ready. Its resource is asked only if the store does not have the tokenizer."""
    settings = corpus.settings.tokenizers[branch]
    if not corpus.tokenizers.is_whole(settings):
        tokenizers = (one for key, one in resources.items() if key.startswith(tokenizer_key("")))
        resource = next((one for one in tokenizers if tokenizer_of(one) == settings_of(settings)), None)
        freeze_tokenizer(corpus.tokenizers, settings, resource.load if resource else default_loader(settings))
    pipeline.check_branch(corpus, branch)


def tokenizer_key(branch: str) -> str:
    return f"tokenizer_{identifier(branch)}"


def settings_of(branch: Branch) -> dict[str, Any]:
    return branch.model_dump(include=_TOKENIZER_FIELDS) | {"loader": branch.loader}


def tokenizer_of(resource: TokenizerResource) -> dict[str, Any]:
    """Return the settings that a resource stands for. A subclass with a `load` of its own is known by its code."""
    kind, loader = type(resource), None
    if kind.load is not TokenizerResource.load:
        own_fields = resource.model_dump(mode="json", exclude=_TOKENIZER_FIELDS)
        loader = f"{kind.__name__}-{digest(inspect.getsource(kind.load), own_fields)[:12]}"
    name = absolute_tokenizer(Path(), resource.name)
    return {"name": name, "revision": resource.revision, "options": resource.options, "loader": loader}
