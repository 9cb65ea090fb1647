"""What a graph's definitions share, and the way from settings to resources and back."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from corpus_assets import pipeline
from corpus_assets.config import Branch, Settings
from corpus_assets.config.branch import branch_name, identifier
from corpus_assets.config.locations import absolute_tokenizer
from corpus_assets.config.overrides import Override, apply_overrides, load_overrides, save_overrides, still_in_force
from corpus_assets.config.request import Request, load_request
from corpus_assets.engine import Corpus
from corpus_assets.engine.graph import Graph
from corpus_assets.engine.runner import Runner
from corpus_assets.errors import CorpusError
from corpus_assets.inspection.same_corpus import require_same_corpus
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.names import Names
from corpus_assets.steps.tokenize.loading import default_loader, freeze_tokenizer
from corpus_assets.steps.wwm.settings import Segmenter
from corpus_assets.storage import digest, open_store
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
            _tokenizer_key(name): TokenizerResource(**branch.model_dump(include=_TOKENIZER_FIELDS))
            for name, branch in settings.tokenizers.items()
        },
    }


@dataclass(frozen=True)
class GraphContext:
    """What a graph is made for. Inside an update it also has the locked corpus, and the runner that has the work."""

    request: Request
    requested: Settings  # the request's own, with no resource applied
    is_deployed: bool = False  # in a Dagster that `ui` did not start
    swapped: Resources = field(default_factory=dict)  # the resources that `definitions` was given
    locked: Corpus | None = None
    runner: Runner | None = None

    @cached_property
    def settings(self) -> Settings:
        """The settings that the graph is drawn from."""
        if self.locked:
            return self.locked.settings
        located = self._located(self.swapped)
        try:
            return apply_overrides(located, self._overrides(located))
        except (CorpusError, OSError):  # the graph has to load while OUT is out of reach
            return apply_overrides(located, self._swaps)

    @cached_property
    def graph(self) -> Graph:
        return Graph(pipeline.STEPS, self.settings)

    @cached_property
    def defined_resources(self) -> Resources:
        return {} if self.locked else default_resources(self.settings) | dict(self.swapped)

    @property
    def default_config(self) -> dict[str, object]:
        """The run config that shows the present values of the resources in the Launchpad."""
        shown = self.defined_resources.keys() - {"storage", "hub", *self.swapped}
        values = {key: self.defined_resources[key].model_dump(exclude_none=True) for key in sorted(shown)}
        return {"resources": {self.names.of(key): {"config": fields} for key, fields in values.items() if fields}}

    @property
    def names(self) -> Names:
        return Names(self.requested.dagster.prefix if self.is_deployed or self.requested.dagster.home else "")

    @property
    def resource_keys(self) -> set[str]:
        return {*map(self.names.of, self.defined_resources)}

    @property
    def pool(self) -> str | None:
        """The concurrency pool of the runs that need OUT's lock. The runs inside an update have it already."""
        return None if self.locked else self.names.of("build")

    @property
    def sensor_interval_seconds(self) -> int:
        """The pause between a sensor's ticks. S3 charges for each listing, and the Hub limits them."""
        schemes = {str(location).partition("://")[0] for location in (self.settings.raw, self.settings.out)}
        return 60 if "hf" in schemes else 10 if "s3" in schemes else 5

    def resources(self, context: Any) -> Resources:
        given = private_api.resources_of(context)
        return {key: given[self.names.of(key)] for key in self.defined_resources}

    def corpus(self, resources: Resources) -> Corpus:
        """Return the corpus that the resources describe, with the tokenizers that earlier runs have added."""
        settings = self._located(resources)
        return pipeline.open_corpus(settings, overrides=[*self._overrides(settings), *self._of_run(resources)])

    def adopt(self, resources: Resources) -> Corpus:
        """Return the corpus, and save its request and resources in OUT so that they stay. The caller holds the lock."""
        corpus = self.corpus(resources)
        if self.is_deployed or not load_request(corpus.store.out, as_built=True):  # under `ui`, OUT has it already
            require_same_corpus(corpus)
            self.request.model_copy(update={"raw": corpus.settings.raw, "out": corpus.settings.out}).save()
        for added in self.tried_tokenizers(resources).values():  # one that cannot serve is not kept
            load_tokenizer(corpus, added["name"], resources)
        if self._segmenter(resources) != self._segmenter(self.defined_resources):
            corpus.settings[Segmenter].cache_key()  # it fails if a file or a library is missing
        save_overrides(
            corpus.store, still_in_force(self.requested, [*self._overrides(corpus.settings), *self._of_run(resources)])
        )
        return corpus

    def tried_tokenizers(self, resources: Resources) -> dict[str, Override]:
        """Return, for each branch whose resource a run has set to another tokenizer, the new branch for that one."""
        tried = {}
        for name, branch in self.settings.tokenizers.items():
            now = _tokenizer_of(resources[_tokenizer_key(name)])
            if now != _tokenizer_of(self.defined_resources[_tokenizer_key(name)]):
                new = self._free_name(now, self._located(resources))
                values = branch.model_dump() | {"end_token": None} | now
                tried[name] = Override(table="tokenizers", name=new, was=None, now=values, from_code=False)
        return tried

    def _free_name(self, tokenizer: dict[str, Any], settings: Settings) -> str:
        """Return a name for a tokenizer's branch that no other tokenizer has, in the settings or in OUT."""
        name, branches = branch_name(tokenizer["name"]), apply_overrides(settings, self._overrides(settings)).tokenizers
        if name in branches and _settings_of(branches[name]) == tokenizer:
            return name
        folders = [folder.split("/")[1] for folder in open_store(settings.out).written.by_folder() or ()]
        taken = {identifier(one).lower() for one in [*branches, *folders, *(one.rpartition("-")[0] for one in folders)]}
        return f"{name[:90]}-{digest(tokenizer)[:6]}" if identifier(name).lower() in taken else name

    @cached_property
    def _swaps(self) -> list[Override]:
        """What the resources that `definitions` was given change in the settings."""
        swaps = [
            Override(table="tokenizers", name=name, was=_settings_of(branch), now=_tokenizer_of(one), from_code=True)
            for name, branch in self.requested.tokenizers.items()
            if (one := self.swapped.get(_tokenizer_key(name)))
        ]
        return [*swaps, self._segmenter(self.swapped, from_code=True)] if "segmenter" in self.swapped else swaps

    def _overrides(self, settings: Settings) -> list[Override]:
        """Return the overrides that OUT has saved. In a deployment, its code says which resources are swapped now."""
        saved = load_overrides(open_store(settings.out))
        return [*self._swaps, *(one for one in saved if not one["from_code"])] if self.is_deployed else saved

    def _of_run(self, resources: Resources) -> list[Override]:
        """Return what a run's config changes in the settings."""
        changes = [*self.tried_tokenizers(resources).values()]
        segmenter = self._segmenter(resources)
        return changes if segmenter == self._segmenter(self.defined_resources) else [*changes, segmenter]

    def _segmenter(self, resources: Resources, from_code: bool = False) -> Override:
        now = Segmenter.check({key: getattr(resources["segmenter"], key) for key in Segmenter.model_fields})
        was, values = self.requested[Segmenter].model_dump(), now.with_absolute_paths(Path()).model_dump()
        return Override(table=Segmenter.table, name="", was=was, now=values, from_code=from_code)

    def _located(self, resources: Resources) -> Settings:
        if not (storage := resources.get("storage")):
            return self.requested
        locations = Request.from_flags(look_here=False, raw=storage.raw, out=storage.out)
        return self.requested.model_copy(update={"raw": locations.raw, "out": locations.out})


def load_tokenizer(corpus: Corpus, branch: str, resources: Resources) -> None:
    """Get a branch ready. Its resource is asked only if the store does not have the tokenizer."""
    if not corpus.tokenizers.is_whole(settings := corpus.settings.tokenizers[branch]):
        tokenizers = (one for key, one in resources.items() if key.startswith(_tokenizer_key("")))
        resource = next((one for one in tokenizers if _tokenizer_of(one) == _settings_of(settings)), None)
        freeze_tokenizer(corpus.tokenizers, settings, resource.load if resource else default_loader(settings))
    corpus.check_branch(branch)


def _tokenizer_key(branch: str) -> str:
    return f"tokenizer_{identifier(branch)}"


def _settings_of(branch: Branch) -> dict[str, Any]:
    return branch.model_dump(include=_TOKENIZER_FIELDS) | {"loader": branch.loader}


def _tokenizer_of(resource: TokenizerResource) -> dict[str, Any]:
    """Return the settings that a resource stands for. A subclass with a `load` of its own is known by its code."""
    kind, loader = type(resource), None
    if kind.load is not TokenizerResource.load:
        own_fields = resource.model_dump(mode="json", exclude=_TOKENIZER_FIELDS)
        loader = f"{kind.__name__}-{digest(inspect.getsource(kind.load), own_fields)[:12]}"
    name = absolute_tokenizer(Path(), resource.name)
    return {"name": name, "revision": resource.revision, "options": resource.options, "loader": loader}
