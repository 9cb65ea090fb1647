"""What a step is. Each step is one Dagster asset, and one partition of it is built for each source."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypedDict, TypeVar

from corpus_assets.config import MIX_PREFIX, Section, Settings
from corpus_assets.storage import digest

if TYPE_CHECKING:
    from corpus_assets.engine.context import StepContext
    from corpus_assets.engine.corpus import Corpus
    from corpus_assets.engine.manifests import AnyManifest
    from corpus_assets.engine.traits import TokenizerTraits
    from corpus_assets.storage import Store

M = TypeVar("M", bound="AnyManifest")
Row = dict[str, Any]  # a row of a table, by column


class Scope(IntEnum):
    """What a step has partitions for: each source, each source and tokenizer, or also each block size.

    A step over the whole `CORPUS` has no partitions. It is an asset for each mix, and reads all the sources of that.
    """

    SOURCE, TOKENIZER, BLOCK_SIZE, CORPUS = range(4)


@dataclass(frozen=True)
class Dep:
    """An input of a step: the last enabled step before it that is of this `kind`, if there is one."""

    kind: type[AnyStep]
    since: type[AnyStep] | None = None  # with it, all steps of the `kind` that stand after the last step of this class
    all_sources: bool = False  # the step reads the other sources' partitions too, and so waits for them


class CheckResult(TypedDict, total=False):
    key: str
    compared: int  # how many rows or totals were found right
    problem: str


@dataclass(frozen=True)
class Check(Generic[M]):
    """An asset check. It runs on each new partition, and one that fails it is not kept."""

    name: str
    description: str
    run: Callable[[StepContext, M], Iterable[CheckResult]]
    blames: type[AnyStep] | None = None  # the earlier step at fault if it fails; nothing made from that is published


@dataclass(frozen=True)
class SoftCheck(Generic[M]):
    """An asset check that only warns."""

    name: str
    description: str
    problem: Callable[[M], str | None]


class Content(TypedDict):
    """What a raw file, or a member of one, holds."""

    raw_file: str
    digest: str


class Step(Generic[M]):
    """One step of the pipeline. `M` is the type of its manifest, which is what later steps get from it.

    `status` imports every step, so a step's module imports Arrow and NumPy only inside its methods.
    """

    name: ClassVar[str]  # of its asset, and of its manifests in the store
    description: ClassVar[str]
    scope: ClassVar[Scope] = Scope.SOURCE
    deps: ClassVar[tuple[Dep, ...]] = ()  # a step with none reads the raw files
    section: ClassVar[type[Section]] = Section  # its table in corpus.toml, if it has one
    revision: ClassVar[int] = 1  # raise it when the code gives other bytes for the same settings
    column_types: ClassVar[Mapping[str, str]] = {}  # of its tables
    derived_columns: ClassVar[Mapping[str, str]] = {}  # for a column, the one of an earlier step that it comes from
    checks: tuple[Check[M], ...] = ()
    soft_checks: tuple[SoftCheck[M], ...] = ()
    # Raises if the step has left nothing of any source. It is called before an empty partition of this step is read.
    refuse_empty_corpus: Callable[[Corpus], None] | None = None

    def run(self, context: StepContext) -> M:
        """Build one partition, by handing tasks to `context.compute`."""
        raise NotImplementedError

    def enabled(self, settings: Settings) -> bool:
        """Return whether the step is in the graph."""
        return True

    def reads(self, settings: Settings) -> list[Section]:
        """Return the settings that decide the step's bytes. They go into its cache key, and `run` gets no others."""
        return [settings[self.section]] if self.section.table else []

    def cache_key(self, settings: Settings) -> object:
        """Return, as JSON, whatever else decides the step's bytes, such as the version of a library."""
        return None

    def columns(self, settings: Settings) -> dict[str, str]:
        """Return the types of the step's columns, for Dagster's UI."""
        return dict(self.column_types)

    def sample_rows(self, store: Store, manifest: M, count: int) -> list[Row]:
        """Return the first rows of a partition that has parts, for Dagster's UI."""
        from corpus_assets.arrays.tables import first_rows

        return first_rows(store, key, count) if (key := self.first_table(manifest)) else []

    def tables(self, manifest: M) -> dict[str, list[Row]]:
        """Return any more tables, by name, that Dagster's UI should show of a partition."""
        return {}

    def row_count(self, manifest: M) -> int:
        """Return how many rows the tables of a partition have."""
        return sum(part.get("rows", 0) for part in manifest.parts)

    def first_table(self, manifest: M) -> str | None:
        return manifest.parts[0].get("key")  # type: ignore[no-any-return]

    def warnings(self, corpus: Corpus, branch: str) -> Iterable[str]:
        """Yield what the summary should warn of, each with the setting to change."""
        return ()

    def contents(self, manifest: M) -> dict[str, Content]:
        """Return, by name, the files and members that a step with no `deps` has read."""
        return {}

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        """Return the rules by which the user takes text out for good, as JSON, under the names of their settings.

        Output from before such a rule is removed if it cannot be built again. The settings are those of one source.
        """
        return {}

    def private_settings(self) -> Collection[str]:
        """Return the keys whose values may quote what the step takes out. No card shows those values."""
        return ()

    def conceal(self, text: str, settings: Settings) -> str:
        """Return a text as it may be shown to people, if the step takes something out that must stay hidden."""
        return text

    def check_tokenizer(self, settings: Settings, traits: TokenizerTraits) -> None:
        """Raise a `SettingsError`, before any work, if the step cannot serve this branch."""

    def warm_up(self) -> None:
        """Start something slow that `run` or a check will need, without waiting for it."""

    def other_sources(self, settings: Settings, source: str, sources: Iterable[str]) -> dict[str, object]:
        """Return the other sources that this source's result depends on, if a `Dep` has `all_sources`.

        Each maps to any setting about that source that matters too, as JSON. A change in either makes this one stale.
        """
        return {other: None for other in sources if other != source}

    def awaited_sources(self, settings: Settings, source: str) -> list[str]:
        """Return those of the `other_sources` that must be up to date. Any other counts as it was last built."""
        return []

    def asset(self, partition: Partition) -> str:
        """Return the key of the partition's asset, with slashes between its parts."""
        return f"{partition.branch}/{self.name}" if partition.branch else self.name

    def folder(self, partition: Partition) -> str:
        """Return the folder under OUT where the partition is published, or "" if it stays in the store."""
        return ""

    def dataset_kind(self, corpus: Corpus, partition: Partition) -> str | None:
        """Return a hash that all the sources of one dataset must share, if the step writes a dataset."""
        return None


AnyStep = Step[Any]


def step_version(step: AnyStep, settings: Settings) -> str:
    """Hash all that decides a step's bytes, besides its inputs and its tokenizer."""
    read = {section.table: section.cache_key() for section in step.reads(settings)}
    return digest(step.name, step.revision, read, step.cache_key(settings))


@dataclass(frozen=True)
class Partition:
    """One source at one step. With no source, it stands for the whole asset. A mix takes a source's place."""

    step: AnyStep
    source: str = ""
    branch: str = ""
    size: int = 0

    @property
    def asset(self) -> str:
        return self.step.asset(self)

    @property
    def mix(self) -> str:
        return self.source.removeprefix(MIX_PREFIX) if self.step.scope == Scope.CORPUS else ""

    @property
    def dataset(self) -> str:
        return self.mix or (f"{self.branch}-{self.size}" if self.size else "text")

    @property
    def folder(self) -> str:
        return self.step.folder(self)

    def at(self, step: AnyStep) -> Partition:
        """Return the partition of an earlier step that this one stems from."""
        branch = self.branch if step.scope >= Scope.TOKENIZER else ""
        return replace(self, step=step, branch=branch, size=self.size if step.scope >= Scope.BLOCK_SIZE else 0)

    def __str__(self) -> str:
        if self.mix:
            return f"{self.asset} for all its sources"
        return f"{self.asset} for {self.source!r}" + (f" at size {self.size}" if self.size else "")
