"""What a step is: one Dagster asset, with the partitions that it has and the inputs that each one reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypedDict, TypeVar, runtime_checkable

from corpus_assets.config import Section, Settings
from corpus_assets.config.plug_ins import class_version
from corpus_assets.engine.partitions import BY_SOURCE, Dep, Partition, Scope
from corpus_assets.lazy import lazy
from corpus_assets.storage import chunk_path, digest

if TYPE_CHECKING:
    from corpus_assets.arrays import tables
    from corpus_assets.engine.context import StepContext
    from corpus_assets.engine.corpus import Corpus
    from corpus_assets.engine.manifests import AnyManifest
    from corpus_assets.storage import Store
else:
    tables = lazy("corpus_assets.arrays.tables")

M = TypeVar("M", bound="AnyManifest")
Row = dict[str, Any]  # a row of a table, by column
Preview = dict[str, list[Row]]  # small tables, by name
SAMPLE_ROWS = 5


class Column(NamedTuple):
    name: str
    type: str
    origin: str = ""  # the column of an earlier step that it is derived from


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


class Step(Generic[M]):
    """One step of the pipeline. `M` is the type of its manifest, which is what later steps get from it.

    `status` imports every step, so a step's module loads its tasks, and with them Arrow and NumPy, through `lazy`.
    """

    name: ClassVar[str]  # of its asset, and of its manifests in the store
    description: ClassVar[str]
    section: ClassVar[type[Section]] = Section  # its table in corpus.toml, if it has one
    revision: ClassVar[int] = 1  # raise it when the code gives other bytes for the same settings
    scope: ClassVar[Scope] = BY_SOURCE  # which partitions it has
    deps: ClassVar[tuple[Dep, ...]] = ()  # and what each one reads
    checks: tuple[Check[M] | SoftCheck[M], ...] = ()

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

    def variant(self, corpus: Corpus, partition: Partition) -> object:
        """Return, as JSON, what decides a manifest but no task's bytes. A change runs the step, and keeps its cache."""
        return None

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        """Return the rules by which the user takes text out for good, as JSON, under the names of their settings.

        Output from before such a rule is removed if it cannot be built again. The settings are those of one source.
        """
        return {}

    def warnings(self, corpus: Corpus, branch: str) -> Iterable[str]:
        """Yield what the summary should warn of, each with the setting to change."""
        return ()

    def columns(self, settings: Settings) -> list[Column]:
        """Return the columns of the step's tables."""
        return []

    def preview(self, store: Store, manifest: M) -> Preview:
        """Return the tables that Dagster's UI shows of a partition that has parts."""
        key = manifest.parts[0].get("key")
        return sample_of(store, key) if key and store.stat(chunk_path(f"{key}.arrow")) else {}


AnyStep = Step[Any]


class Content(TypedDict):
    """What a raw file, or a member of one, holds."""

    raw_file: str
    digest: str


class ReadingStep(Step[M]):
    """The first step, whose input is the raw files."""

    def contents(self, manifest: M) -> dict[str, Content]:
        """Return, by name, the files and members that a partition has read."""
        raise NotImplementedError


class PublishedStep(Step[M]):
    """A step whose parts are files for users, outside the store."""

    def folder(self, partition: Partition) -> str:
        """Return the folder under OUT where a partition is published."""
        raise NotImplementedError


@runtime_checkable
class Concealing(Protocol):
    """A step that takes out something which must stay hidden."""

    def conceal(self, text: str, settings: Settings) -> str:
        """Return a text as it may be shown to people."""


def sample_of(store: Store, table: str | None) -> Preview:
    """Return a preview with the first rows of the stored table that has this key."""
    return {"sample": tables.first_rows(store, table, SAMPLE_ROWS)} if table else {}


def step_version(step: AnyStep, settings: Settings) -> str:
    """Hash all that decides a step's bytes, besides its inputs and its tokenizer."""
    read = {section.table: section.cache_key() for section in step.reads(settings)}
    return digest(step.name, step.revision, read, step.cache_key(settings), class_version(type(step)))
