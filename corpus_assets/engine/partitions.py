"""The nodes and edges of a build: a `Scope` gives a step's partitions, and a `Dep` gives the inputs of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from corpus_assets.config import Settings

if TYPE_CHECKING:
    from corpus_assets.engine.corpus import Corpus
    from corpus_assets.engine.step import AnyStep


@dataclass(frozen=True)
class Partition:
    """What a step builds at one go. Without its source and its size, it stands for the whole asset."""

    step: AnyStep
    source: str = ""
    branch: str = ""
    size: int = 0
    name: str = ""  # in place of a source, for a dataset that the settings name and that draws on several

    @property
    def asset(self) -> str:
        return self.step.scope.asset_key(self)

    @property
    def subject(self) -> str:
        """The name under which its work is listed, tried and tried again. That is its source, if it has one."""
        return self.step.scope.subject(self)

    @property
    def dataset(self) -> str:
        return self.name or (f"{self.branch}-{self.size}" if self.size else "text")

    @property
    def folder(self) -> str:
        """Where it is published under OUT, or "" if it stays in the store."""
        return str(self.step.folder(self)) if hasattr(self.step, "folder") else ""

    def at(self, step: AnyStep) -> Partition:
        """Return the partition of an earlier step that this one stems from."""
        return Partition(step, **{dimension: getattr(self, dimension) for dimension in step.scope.dimensions})

    def __str__(self) -> str:
        if self.name:
            return f"{self.asset} for all its sources"
        return f"{self.asset} for {self.source!r}" + (f" at size {self.size}" if self.size else "")


class Scope:
    """Which assets a step has, and which partitions each of them has."""

    def __init__(self, *dimensions: str) -> None:
        self.dimensions = dimensions  # the fields of `Partition` that tell its partitions apart

    def assets(self, step: AnyStep, settings: Settings) -> Iterator[Partition]:
        for branch in settings.tokenizers if "branch" in self.dimensions else [""]:
            yield Partition(step, branch=branch)

    def partitions(self, corpus: Corpus, asset: Partition) -> Iterator[Partition]:
        for size in corpus.sizes.coverage(asset.branch) if "size" in self.dimensions else [0]:
            for source in corpus.sources_at(asset.branch, size):
                yield Partition(asset.step, source, asset.branch, size)

    def asset_key(self, partition: Partition) -> str:
        """Return the key of a partition's asset, with slashes between its parts."""
        return f"{partition.branch}/{partition.step.name}" if partition.branch else partition.step.name

    def subject(self, partition: Partition) -> str:
        return partition.source

    def settings(self, corpus: Corpus, partition: Partition) -> Settings:
        """Return the settings as they hold for a partition."""
        return corpus.settings_of_source(partition.source)


BY_SOURCE = Scope("source")
BY_TOKENIZER = Scope("source", "branch")
BY_BLOCK_SIZE = Scope("source", "branch", "size")


class Input(NamedTuple):
    """A partition that another one reads, and so waits for."""

    partition: Partition
    is_required: bool = True  # if not, it counts as it was last built, and its failure holds nothing back
    decides: bool = True  # whether a change in it can change the reader's result
    refusal: str = ""  # what to say if it is required and not up to date, in place of its own error


@dataclass(frozen=True)
class Dep:
    """An input of a step: the last enabled step before it that is of this `kind`, if there is one."""

    kind: type[AnyStep]
    since: type[AnyStep] | None = None  # with it, all steps of the `kind` that stand after the last step of this class
    all_sources: bool = False  # each partition reads the other sources too

    def inputs(self, corpus: Corpus, reader: Partition, step: AnyStep) -> Iterator[Input]:
        """Yield the partitions of an earlier step that `reader` reads. A subclass may choose others."""
        own = reader.at(step)
        yield Input(own)
        if self.all_sources:
            for source in corpus.listing.sources:
                if source != reader.source:
                    yield Input(replace(own, source=source), is_required=False)
