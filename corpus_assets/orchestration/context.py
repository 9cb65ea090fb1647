"""What a graph's definitions share: its request, and what resources change in the settings."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from corpus_assets import pipeline
from corpus_assets.config import Settings
from corpus_assets.config.branch import branch_name, identifier
from corpus_assets.config.overrides import apply_overrides, still_in_force
from corpus_assets.config.record import Override, read_record, update_record
from corpus_assets.engine import Corpus
from corpus_assets.engine.graph import Graph
from corpus_assets.errors import CorpusError
from corpus_assets.inspection.same_corpus import require_same_corpus
from corpus_assets.migrations.out import migrate, open_out
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.names import Names
from corpus_assets.orchestration.resources import (
    Resources,
    default_resources,
    load_tokenizer,
    settings_of,
    tokenizer_key,
    tokenizer_of,
)
from corpus_assets.publish.datasets import begin_record
from corpus_assets.request import Request, load_request
from corpus_assets.steps.words.settings import Segmenter
from corpus_assets.storage import digest


@dataclass(frozen=True)
class GraphContext:
    """What a graph is made for."""

    request: Request
    requested: Settings  # the request's own, with no resource applied
    is_deployed: bool = False  # in a Dagster that `ui` did not start
    swapped: Resources = field(default_factory=dict)  # the resources that `definitions` was given

    @cached_property
    def settings(self) -> Settings:
        """The settings that the graph is drawn from."""
        located = self._located(self.swapped)
        try:
            return apply_overrides(located, self._overrides(located))
        except (CorpusError, OSError):  # the graph has to load while OUT is out of reach
            return apply_overrides(located, self._swaps)

    @cached_property
    def graph(self) -> Graph:
        return Graph(pipeline.steps_with(self.settings.steps), self.settings)

    @cached_property
    def defined_resources(self) -> Resources:
        return default_resources(self.settings) | dict(self.swapped)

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
    def pool(self) -> str:
        """The concurrency pool of the runs that need OUT's lock."""
        return self.names.of("build")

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
        migrate(settings.out)
        return pipeline.open_corpus(settings, overrides=[*self._overrides(settings), *self._of_run(resources)])

    def adopt(self, resources: Resources) -> Corpus:
        """Return the corpus, and save its request and resources in OUT so that they stay. The caller holds the lock."""
        corpus = self.corpus(resources)
        if self.is_deployed or not load_request(corpus.store.out, as_built=True):  # under `ui`, OUT has it already
            require_same_corpus(corpus)
            self.request.model_copy(update={"raw": corpus.settings.raw, "out": corpus.settings.out}).save()
            begin_record(corpus)
            corpus.store.written.note_steps(self.request.steps)
        if self._segmenter(resources) != self._segmenter(self.defined_resources):
            corpus.settings[Segmenter].cache_key()  # it fails if a file or a library is missing
        overrides = [*self._overrides(corpus.settings), *self._of_run(resources)]
        for added in self.tried_tokenizers(resources).values():
            load_tokenizer(corpus, added["name"], resources)  # one that cannot serve is not kept
            fitting = [size for size in added["now"]["block_sizes"] or () if corpus.sizes.fits(added["name"], size)]
            added["now"]["block_sizes"] = fitting or None
            overrides.append(added)
        update_record(corpus.store, overrides=still_in_force(self.requested, overrides))
        return pipeline.open_corpus(self._located(resources), corpus.listing)

    def tried_tokenizers(self, resources: Resources) -> dict[str, Override]:
        """Return, for each branch whose resource a run has set to another tokenizer, the new branch for that one."""
        tried = {}
        for name, branch in self.settings.tokenizers.items():
            now = tokenizer_of(resources[tokenizer_key(name)])
            if now != tokenizer_of(self.defined_resources[tokenizer_key(name)]):
                new = self._free_name(now, self._located(resources))
                values = branch.model_dump() | {"end_token": None} | now
                tried[name] = Override(table="tokenizers", name=new, was=None, now=values, from_code=False)
        return tried

    def _free_name(self, tokenizer: dict[str, Any], settings: Settings) -> str:
        """Return a name for a tokenizer's branch that no other tokenizer has, in the settings or in OUT."""
        name, branches = branch_name(tokenizer["name"]), apply_overrides(settings, self._overrides(settings)).tokenizers
        if name in branches and settings_of(branches[name]) == tokenizer:
            return name
        folders = [folder.split("/")[1] for folder in open_out(settings.out).written.by_folder() or ()]
        taken = {identifier(one).lower() for one in [*branches, *folders, *(one.rpartition("-")[0] for one in folders)]}
        return f"{name[:90]}-{digest(tokenizer)[:6]}" if identifier(name).lower() in taken else name

    @cached_property
    def _swaps(self) -> list[Override]:
        """What the resources that `definitions` was given change in the settings."""
        swaps = [
            Override(table="tokenizers", name=name, was=settings_of(branch), now=tokenizer_of(one), from_code=True)
            for name, branch in self.requested.tokenizers.items()
            if (one := self.swapped.get(tokenizer_key(name)))
        ]
        return [*swaps, self._segmenter(self.swapped, from_code=True)] if "segmenter" in self.swapped else swaps

    def _overrides(self, settings: Settings) -> list[Override]:
        """Return the overrides that OUT has saved. In a deployment, its code says which resources are swapped now."""
        saved = read_record(open_out(settings.out))["overrides"]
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
