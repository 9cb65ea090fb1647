"""Steps that drop whole documents. They copy no text: for each chunk, they write a *drop list*.

Later tasks are named by the content of the drop lists, so nothing is computed again while those stay the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NotRequired, TypedDict

from corpus_assets.config import Settings
from corpus_assets.engine import Column, Corpus, Dep, Manifest, Preview, Row, Step, StepContext, TaskResult
from corpus_assets.engine.step import SAMPLE_ROWS
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.histograms import Histogram, as_tables
from corpus_assets.steps.base.text import Origin, Slices, TextManifest, TextStep, add_counts, described
from corpus_assets.storage import Store

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.base import tasks
else:
    tasks = lazy("corpus_assets.steps.base.tasks")


class DropList(TaskResult):
    content: str  # a hash of the numbers of the dropped documents
    dropped: dict[str, int]  # their records, by reason
    languages: NotRequired[list[str]]  # by whose thresholds a preset judged them


class DropCounts(TypedDict):
    records_dropped: int
    dropped: dict[str, int]
    tally: dict[str, int]  # what else the step counts, by names of its own


class Returned(Origin):
    """The documents of a file that were dropped as copies, and are kept again. `line` is that of the first."""

    documents: int


class DropAbout(TypedDict):
    tables: list[str]  # for each chunk, the key of its drop list
    text: list[str]  # and that of the text in which the list counts documents
    histograms: NotRequired[list[Histogram]]
    explained: NotRequired[dict[str, str]]  # in place of `explain`, where the words depend on the data
    ngrams: NotRequired[str]  # the table of the runs of words that it looked for
    shares: NotRequired[dict[str, float]]  # of the source's text, by language, if the step had to find them
    origins: NotRequired[list[Slices]]  # of each chunk, for a step that compares one build with the next
    came_back: NotRequired[list[Returned]]  # since the build before


DropManifest = Manifest[DropList, DropCounts, DropAbout]
# Takes the number of a chunk, some rows of its drop list and the texts of those documents. Returns more keys for each.
Evidence = Callable[[int, list[Row], "pa.Array"], Sequence[Row]]
Tell = Callable[[str], None]  # takes a note for the user


class DropStep(Step[DropManifest]):
    """A step whose parts are drop lists."""

    hides_what_it_drops: ClassVar[bool] = False  # if so, no sample, example or listing has the text of those documents

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("document", "int32"), Column("reason", "string", origin="text")]

    def preview(self, store: Store, manifest: DropManifest) -> Preview:
        if self.hides_what_it_drops:
            return {}
        index = next((index for index, part in enumerate(manifest.parts) if part["dropped"]), 0)
        sample = tasks.first_drops(store, manifest.about["text"][index], manifest.about["tables"][index], SAMPLE_ROWS)
        return {"sample": sample} | as_tables(manifest.about.get("histograms", []))

    def explain(self, reason: str, settings: Settings) -> str:
        """Return, for the report, why this step drops a document for a reason. The settings are those of its source."""
        return described(self, settings)

    def evidence(self, corpus: Corpus, manifest: DropManifest, tell: Tell | None) -> Evidence:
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

    def lists_of(number: int) -> dict[str, str]:
        filled = [drop for drop in drops if drop.parts[number]["dropped"]]
        return {drop.parts[number]["content"]: drop.about["tables"][number] for drop in filled}

    return [
        FilteredChunk(
            chunk["key"],
            chunk["bytes"],
            lists_of(number),
            chunk.get("cleaned", ""),
        )
        for number, chunk in enumerate(text_input(context).parts)
    ]


def dropped_so_far(context: StepContext) -> dict[str, int]:
    """Return how many records all earlier steps have dropped, by reason."""
    drops: list[DropManifest] = context.inputs(DropStep)
    return add_counts([text_input(context).counts["dropped"], *(drop.counts["dropped"] for drop in drops)])


def drop_manifest(context: StepContext, lists: Sequence[DropList]) -> DropManifest:
    """Return the manifest of a step, given the drop list of each chunk."""
    dropped = add_counts(drop_list["dropped"] for drop_list in lists)
    counts = DropCounts(records_dropped=sum(dropped.values()), dropped=dropped, tally={})
    about = DropAbout(
        tables=[drop_list["key"] for drop_list in lists], text=[chunk["key"] for chunk in text_input(context).parts]
    )
    parts = [DropList(content=drop_list["content"], dropped=drop_list["dropped"]) for drop_list in lists]
    return context.manifest(parts, counts, about, rows=counts["records_dropped"])
