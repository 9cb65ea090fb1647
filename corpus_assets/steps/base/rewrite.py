"""Steps that rewrite text. Each stores new tables, without the documents that earlier steps dropped."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar, cast

from corpus_assets.config import Settings
from corpus_assets.engine import Column, Dep, Preview, Row, StepContext, Task, bind
from corpus_assets.engine.step import step_version
from corpus_assets.errors import CorpusError
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.answers import Answer, Given
from corpus_assets.steps.base.checks import Totals, counts_add_up
from corpus_assets.steps.base.drop import (
    REMAINING_TEXT,
    DropManifest,
    DropStep,
    FilteredChunk,
    remaining_chunks,
    text_input,
)
from corpus_assets.steps.base.text import (
    CLEANED_DOCUMENT,
    TextChunk,
    TextManifest,
    TextStep,
    add_counts,
    dropped_from,
    text_counts,
)
from corpus_assets.storage import Store

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.base import tasks
else:
    tasks = lazy("corpus_assets.steps.base.tasks")


def record_totals(_: StepContext, manifest: TextManifest) -> Totals:
    counts = manifest.counts
    yield "records", counts["records_read"], counts["records_kept"] + sum(counts["dropped"].values())


class RewriteStep(TextStep[TextManifest]):
    """A step that changes the text of records. A subclass has a `name`, a `description`, and `rewrite` or else `edit`.

    With a `section`, it is on once corpus.toml changes one of those settings. The new texts are stripped as cleaned
    ones are, and a record that is left empty is dropped as `emptied_by_<name>`.
    """

    deps: ClassVar[tuple[Dep, ...]] = REMAINING_TEXT
    checks = (counts_add_up(record_totals),)

    def rewrite(self, texts: "pa.Array", settings: Any) -> "pa.Array | Sequence[str]":
        """Return the new text of each record of a chunk. It runs in a worker."""
        raise CorpusError(f"The step {self.name} needs a method `rewrite` or `edit`.")

    def edit(self, records: "pa.Table", settings: Any) -> Answer:
        """As `rewrite`, for a step that needs more than texts. `base.text` describes the table.

        Each column that it answers replaces the one of that name, or is added.
        """
        texts = records["text"].combine_chunks()
        return Answer({"text": self.rewrite(texts, settings) if len(texts) else texts})

    def private_settings(self) -> Collection[str]:
        """Return the keys whose values may quote what the step takes out. No card shows those values."""
        return self.section.free_text()

    def enabled(self, settings: Settings) -> bool:
        return settings[self.section].is_on

    def columns(self, settings: Settings) -> list[Column]:
        return [*super().columns(settings), Column(CLEANED_DOCUMENT, "int32")]

    def preview(self, store: Store, manifest: TextManifest) -> Preview:
        return super().preview(store, manifest) | {"examples": cast(list[Row], manifest.about["examples"])}

    def run(self, context: StepContext) -> TextManifest:
        return self.apply(context, repeat(Given(context.settings[self.section])))

    def apply(self, context: StepContext, given: Iterable[Given], examples: Sequence[Row] = ()) -> TextManifest:
        """Have `edit` go over each chunk with what is `given` for it. The report and the asset show the `examples`."""

        def task(chunk: FilteredChunk, given: Given) -> Task[TextChunk]:
            editing = bind(tasks.rewrite_chunk, chunk, partial(self.edit, settings=given.settings), self.name)
            return Task("rewrite", editing, [chunk.identity, given.identity], chunk.bytes, holds=chunk.bytes)

        chunks = context.compute(map(task, remaining_chunks(context), given))
        before, tally = text_input(context), Counter[str]()
        drops: list[DropManifest] = context.inputs(DropStep)
        for number, (chunk, earlier) in enumerate(zip(chunks, before.parts, strict=True)):
            dropped_since = [drop.parts[number]["dropped"] for drop in drops]
            chunk["ends_whole"] &= earlier["ends_whole"]
            chunk["cleaned"] = earlier.get("cleaned", earlier["key"])
            chunk["dropped_before"] = add_counts([dropped_from(earlier), *dropped_since])
            tally.update(chunk["tally"])
        counts = text_counts(before.counts["records_read"], chunks)
        return context.manifest(chunks, counts | {"tally": dict(tally)}, {"examples": [*examples]})


class ConcealStep(RewriteStep):
    """A step that takes out of the text what people must not pass on.

    Its `rewrite` is also applied to the records that `dropped` prints. A subclass implements `conceal` too, for the
    excerpts in the report, in Dagster and in messages.
    """

    def conceal(self, text: str, settings: Settings) -> str:
        """Return an excerpt as it may be shown to people."""
        return text

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {f"[{self.section.table or self.name}]": [step_version(self, settings)]}
