"""The base of every step that judges each document by itself."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar, Self

from corpus_assets.config import PerSourceSection, Section, Settings
from corpus_assets.config.split import Split
from corpus_assets.engine import Corpus, Dep, Row, StepContext, Task, bind
from corpus_assets.errors import CorpusError
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import drop
from corpus_assets.steps.base.answers import Answer, Given
from corpus_assets.steps.base.faults import blaming
from corpus_assets.steps.base.histograms import Histogram, merged

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.arrays import documents
    from corpus_assets.steps.base import tasks
else:
    documents = lazy("corpus_assets.arrays.documents")
    tasks = lazy("corpus_assets.steps.base.tasks")


class Judged(drop.DropList):
    tally: dict[str, int]
    histograms: list[Histogram]  # one for each threshold that any document reached


class FilterSection(PerSourceSection):
    """The settings of a filter. A source that [split] names as valid stays whole, so only its own settings apply."""

    def for_source(self, source: str, settings: Settings) -> Self:
        return self.check(self.by_source.get(source, {})) if source in settings[Split].valid else self.of(source)

    def rewrites_unevenly(self) -> bool:
        return False


class FilterStep(drop.DropStep):
    """A step that drops documents. A subclass has a `name`, a `description`, and `reasons` or else `judge`.

    With a `section`, it is on once corpus.toml changes one of those settings. Sources named as valid stay whole.
    """

    deps: ClassVar[tuple[Dep, ...]] = drop.REMAINING_TEXT

    def reasons(self, texts: "pa.Array", settings: Any) -> Sequence[str]:
        """Return, for each document of a chunk, the reason to drop it, or "" to keep it. It runs in a worker."""
        raise CorpusError(f"The step {self.name} needs a method `reasons` or `judge`.")

    def judge(self, records: "pa.Table", settings: Any) -> Answer:
        """As `reasons`, for a step that needs more than texts. `base.text` describes the table.

        The column `reason` has a value for each document. Any others are shown as measured for those that are dropped.
        """
        return Answer({"reason": self.reasons(documents.documents_in(records), settings) if len(records) else []})

    def measure(self, texts: "pa.Array", reasons: list[str], settings: Any) -> Sequence[Row]:
        """Return, for each dropped document, the named values that decided it. `dropped` and the report show them."""
        return [{}] * len(texts)

    def private_settings(self) -> Collection[str]:
        """Return the keys whose values may quote what the step takes out. No card shows those values."""
        return self.section.free_text()

    def enabled(self, settings: Settings) -> bool:
        return settings[self.section].is_on

    def reads(self, settings: Settings) -> list[Section]:
        return [*super().reads(settings), settings[Split].only("valid")]

    def run(self, context: StepContext) -> drop.DropManifest:
        settings = context.settings[self.section]
        has_own_settings = isinstance(settings, FilterSection) and settings.is_on
        is_spared = context.settings[Split].valid and not has_own_settings
        return self.apply(context, None if is_spared else Given(settings))

    def apply(self, context: StepContext, given: Given | None) -> drop.DropManifest:
        """Have `judge` go over each chunk, and return the manifest. With nothing `given`, every document stays."""
        return self.apply_each(context, repeat(given))

    def apply_each(self, context: StepContext, given: Iterable[Given | None]) -> drop.DropManifest:
        """As `apply`, with what is `given` for each chunk."""

        def task(chunk: drop.FilteredChunk, given: Given | None) -> Task[Judged]:
            judge = partial(self.judge, settings=given.settings) if given else None
            identity = [chunk.identity, given.identity if given else None]
            return Task(
                "filter", bind(tasks.filter_chunk, chunk, judge, self.name), identity, chunk.bytes, holds=chunk.bytes
            )

        lists = context.compute(map(task, drop.remaining_chunks(context), given))
        tally = Counter[str]()
        for judged in lists:
            tally.update(judged["tally"])
        manifest = drop.drop_manifest(context, lists)
        manifest.counts["tally"].update(tally)
        manifest.about["histograms"] = merged(_histograms(lists))
        return manifest

    def evidence(self, corpus: Corpus, manifest: drop.DropManifest, tell: drop.Tell | None) -> drop.Evidence:
        settings = corpus.settings_of(manifest.partition)[self.section]

        def find(index: int, drops: list[Row], texts: "pa.Array") -> list[Row]:
            with blaming(self.name):
                measures = self.measure(texts, [row["reason"] for row in drops], settings)
                measured = [_stored_measures(row) | more for row, more in zip(drops, measures, strict=True)]
            return [{"measured": values} if values else {} for values in measured]

        return find


def _stored_measures(row: Row) -> Row:
    measures = {name: value for name, value in row.items() if name not in ("document", "reason")}
    return {name: float(f"{value:.6g}") if isinstance(value, float) else value for name, value in measures.items()}


def _histograms(lists: Sequence[Judged]) -> Iterator[Histogram]:
    for chunk, judged in enumerate(lists):
        for histogram in judged["histograms"]:
            for document in histogram["dropped"] + histogram["kept"]:
                document["chunk"] = chunk
            yield histogram
