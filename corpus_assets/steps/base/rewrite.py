"""Steps that rewrite text. Each stores new tables, without the documents that earlier steps dropped."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from corpus_assets.config import Settings
from corpus_assets.engine import Dep, Row, StepContext, Task, bind
from corpus_assets.engine.step import step_version
from corpus_assets.steps.base.checks import Totals, counts_add_up
from corpus_assets.steps.base.drop import REMAINING_TEXT, DropManifest, DropStep, remaining_chunks, text_input
from corpus_assets.steps.base.text import (
    CLEANED_DOCUMENT,
    TextChunk,
    TextManifest,
    TextStep,
    add_counts,
    dropped_from,
    text_counts,
)

if TYPE_CHECKING:
    import pyarrow as pa


def record_totals(_: StepContext, manifest: TextManifest) -> Totals:
    counts = manifest.counts
    yield "records", counts["records_read"], counts["records_kept"] + sum(counts["dropped"].values())


class RewriteStep(TextStep[TextManifest]):
    """A step that changes the text of records. A subclass has a `name`, a `description` and `rewrite`.

    With a `section`, it is on once corpus.toml changes one of those settings. The new texts are stripped as cleaned
    ones are, and a record that is left empty is dropped as `emptied_by_<name>`.
    """

    deps: ClassVar[tuple[Dep, ...]] = REMAINING_TEXT
    checks = (counts_add_up(record_totals),)

    def rewrite(self, texts: "pa.Array", settings: Any) -> "pa.Array | Sequence[str]":
        """Return the new text of each record of a chunk. It runs in a worker."""
        raise NotImplementedError

    def enabled(self, settings: Settings) -> bool:
        return settings[self.section].is_on

    def private_settings(self) -> Collection[str]:
        return self.section.free_text()

    def columns(self, settings: Settings) -> dict[str, str]:
        return super().columns(settings) | {CLEANED_DOCUMENT: "int32"}

    def run(self, context: StepContext) -> TextManifest:
        return self.manifest(context, context.compute(self.tasks(context)))

    def tasks(self, context: StepContext) -> Iterator[Task[TextChunk]]:
        """Yield the task of each chunk. A step that needs more than texts has its own, which call `rewrite_records`."""
        from corpus_assets.steps.base.tasks import rewrite_chunk

        rewrite = partial(self.rewrite, settings=context.settings[self.section])
        for chunk in remaining_chunks(context):
            yield Task("_rewrite", bind(rewrite_chunk, chunk, rewrite, self.name), chunk.identity, chunk.bytes)

    def manifest(self, context: StepContext, chunks: list[TextChunk], examples: Sequence[Row] = ()) -> TextManifest:
        """Return the manifest of the rewritten chunks. The report and the asset show their tally and `examples`."""
        before, tally = text_input(context), Counter[str]()
        drops: list[DropManifest] = context.inputs(DropStep)
        for at, (chunk, earlier) in enumerate(zip(chunks, before.parts, strict=True)):
            chunk["ends_whole"] &= earlier["ends_whole"]
            chunk["cleaned"] = earlier.get("cleaned", earlier["key"])
            chunk["dropped_before"] = add_counts([dropped_from(earlier), *(one.parts[at]["dropped"] for one in drops)])
            tally.update(chunk.get("tally", {}))
        counts = text_counts(before.counts["records_read"], chunks)
        return context.manifest(chunks, counts | {"tally": dict(tally)}, {"examples": [*examples]})


class ConcealStep(RewriteStep):
    """A step that takes out of the text what people must not pass on.

    Its `rewrite` is also applied to the records that `dropped` prints. A subclass implements `conceal` too, for the
    excerpts in the report, in Dagster and in messages.
    """

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {f"[{self.section.table or self.name}]": [step_version(self, settings)]}
