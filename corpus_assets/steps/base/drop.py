"""Steps that drop whole documents. They copy no text: for each chunk, they write a *drop list*.

Later tasks are named by the content of the drop lists, so nothing is computed again while those stay the same.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NotRequired, Self, TypedDict, TypeVar, cast

from corpus_assets.config import PerSourceSection, Section, Settings
from corpus_assets.engine import Corpus, Dep, Manifest, Row, Step, StepContext, Task, TaskResult, bind
from corpus_assets.steps.base.histograms import Histogram, as_tables, merged
from corpus_assets.steps.base.text import TextManifest, TextStep, add_counts, described
from corpus_assets.steps.split.settings import Split
from corpus_assets.storage import Store

if TYPE_CHECKING:
    import pyarrow as pa


class DropList(TaskResult):
    content: str  # a hash of the numbers of the dropped documents
    dropped: dict[str, int]  # their records, by reason


class MeasuredDropList(DropList):
    histograms: list[Histogram]  # one for each threshold that any document reached


class DropCounts(TypedDict):
    records_dropped: int
    dropped: dict[str, int]


class DropAbout(TypedDict):
    tables: list[str]  # for each chunk, the key of its drop list
    clean: list[str]  # and that of the text in which the list counts documents
    histograms: NotRequired[list[Histogram]]
    explained: NotRequired[dict[str, str]]  # in place of `explain`, where the words depend on the data


DropManifest = Manifest[DropList, DropCounts, DropAbout]
D = TypeVar("D", bound=DropManifest)
# Takes the number of a chunk, some rows of its drop list and the texts of those documents. Returns more keys for each.
Evidence = Callable[[int, list[Row], "pa.Array"], Sequence[Row]]
Tell = Callable[[str], None]  # takes a note for the user


class DropStep(Step[D]):
    column_types = {"document": "int32", "reason": "string"}
    derived_columns = {"reason": "text"}

    def row_count(self, manifest: D) -> int:
        return manifest.counts["records_dropped"]

    def sample_rows(self, store: Store, manifest: D, count: int) -> list[Row]:
        from corpus_assets.steps.base.tasks import first_drops

        index = next((index for index, part in enumerate(manifest.parts) if part["dropped"]), 0)
        return first_drops(store, manifest.about["clean"][index], manifest.about["tables"][index], count)

    def explain(self, reason: str, settings: Settings) -> str:
        """Return, for the report, why this step drops a document for a reason. The settings are those of its source."""
        return described(self, settings)

    def tables(self, manifest: D) -> dict[str, list[Row]]:
        return as_tables(manifest.about.get("histograms", []))

    def evidence(self, corpus: Corpus, manifest: D, tell: Tell | None) -> Evidence:
        """Return a function that works out what the step found in dropped documents, such as the value it measured.

        `dropped` gives a `tell`. The report gives none, and then the function must be quick and read only the store.
        """
        return lambda index, drops, texts: [{}] * len(drops)


# The documents that are left: the latest text, without what has been dropped from it.
REMAINING_TEXT = (Dep(TextStep), Dep(DropStep, since=TextStep))


@dataclass(frozen=True)
class FilteredChunk:
    """A chunk's table of text, and the drop lists that apply to it."""

    text: str  # the key of the table
    bytes: int = 0
    drop_lists: dict[str, str] = field(default_factory=dict)  # the key of each, by the hash of its content
    cleaned: str = ""  # the key of its table before any step rewrote it, if one did

    @property
    def identity(self) -> list[str]:
        return [self.text, *self.drop_lists]


def text_input(context: StepContext) -> TextManifest:
    manifest: TextManifest = context.input(TextStep)
    return manifest


def remaining_chunks(context: StepContext) -> list[FilteredChunk]:
    """Return the input of a step whose `deps` are `REMAINING_TEXT`."""
    drops: list[DropManifest] = context.inputs(DropStep)
    return [
        FilteredChunk(
            chunk["key"],
            chunk["bytes"],
            {drop.parts[at]["content"]: drop.about["tables"][at] for drop in drops if drop.parts[at]["dropped"]},
            chunk.get("cleaned", ""),
        )
        for at, chunk in enumerate(text_input(context).parts)
    ]


def dropped_so_far(context: StepContext) -> dict[str, int]:
    """Return how many records all earlier steps have dropped, by reason."""
    drops: list[DropManifest] = context.inputs(DropStep)
    return add_counts([text_input(context).counts["dropped"], *(drop.counts["dropped"] for drop in drops)])


def summarize_drops(context: StepContext, lists: Sequence[DropList]) -> tuple[list[DropList], DropCounts, DropAbout]:
    """Return the parts, the counts and the `about` of a manifest, given one drop list for each chunk."""
    dropped = add_counts(one["dropped"] for one in lists)
    about = DropAbout(tables=[one["key"] for one in lists], clean=[chunk["key"] for chunk in text_input(context).parts])
    if all("histograms" in one for one in lists):
        about["histograms"] = merged(_histograms(cast(Sequence[MeasuredDropList], lists)))
    parts = [DropList(content=one["content"], dropped=one["dropped"]) for one in lists]
    return parts, {"records_dropped": sum(dropped.values()), "dropped": dropped}, about


def _histograms(lists: Sequence[MeasuredDropList]) -> Iterator[Histogram]:
    for chunk, drop_list in enumerate(lists):
        for one in drop_list["histograms"]:
            for document in one["dropped"] + one["kept"]:
                document["chunk"] = chunk
            yield one


class FilterSection(PerSourceSection):
    """The settings of a filter. A source that [split] names as valid stays whole, so only its own settings apply."""

    def for_source(self, source: str, settings: Settings) -> Self:
        return self.check(self.by_source.get(source, {})) if source in settings[Split].valid else self.of(source)

    def rewrites_unevenly(self) -> bool:
        return False


class FilterStep(DropStep[DropManifest]):
    """A step that judges each document by its text. A subclass has a `name`, a `description` and `reasons`.

    With a `section`, it is on once corpus.toml changes one of those settings. Sources named as valid stay whole.
    """

    deps = REMAINING_TEXT

    def reasons(self, texts: "pa.Array", settings: Any) -> Sequence[str]:
        """Return, for each document of a chunk, the reason to drop it, or "" to keep it. It runs in a worker."""
        raise NotImplementedError

    def measure(self, texts: "pa.Array", reasons: list[str], settings: Any) -> Sequence[Row]:
        """Return, for each dropped document, the named values that decided it. `dropped` and the report show them."""
        return [{}] * len(texts)

    def evidence(self, corpus: Corpus, manifest: DropManifest, tell: Tell | None) -> Evidence:
        settings = corpus.settings_of(manifest.partition)[self.section]

        def find(index: int, drops: list[Row], texts: "pa.Array") -> list[Row]:
            measured = self.measure(texts, [drop["reason"] for drop in drops], settings)
            return [{"measured": values} if values else {} for values in measured]

        return find

    def enabled(self, settings: Settings) -> bool:
        return settings[self.section].is_on

    def private_settings(self) -> Collection[str]:
        return self.section.free_text()

    def reads(self, settings: Settings) -> list[Section]:
        return [*super().reads(settings), settings[Split].only("valid")]

    def run(self, context: StepContext) -> DropManifest:
        from corpus_assets.steps.base.tasks import filter_chunk

        settings = context.settings[self.section]
        is_spared = context.settings[Split].valid and not (isinstance(settings, FilterSection) and settings.is_on)
        rule = None if is_spared else partial(self.reasons, settings=settings)
        lists = context.compute(
            Task("_filter", bind(filter_chunk, chunk, rule, self.name), chunk.identity, chunk.bytes)
            for chunk in remaining_chunks(context)
        )
        return context.manifest(*summarize_drops(context, lists))
