"""wwm_blocks: the marks on the tokens of each planned block."""

from typing import TYPE_CHECKING, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.engine import (
    BY_BLOCK_SIZE,
    Column,
    Dep,
    Empty,
    Manifest,
    Preview,
    Step,
    StepContext,
    Task,
    bind,
    sample_of,
)
from corpus_assets.lazy import lazy
from corpus_assets.steps.pack.step import BlockSpec, PackedBlocks, PlannedShard, block_settings
from corpus_assets.steps.words.step import WordStarts
from corpus_assets.storage import Store

if TYPE_CHECKING:
    from corpus_assets.steps.wwm import tasks
else:
    tasks = lazy("corpus_assets.steps.wwm.tasks")

# By the form that `wwm` names: the columns that it adds to a dataset, and what the card says of it.
FORM_COLUMNS = {
    "sidecar": [Column("segment_info", "list<int8>", origin="continues")],
    "chinese_ref": [Column("chinese_ref", "list<int32>", origin="continues")],
}
FORM_SUMMARIES = {
    "sidecar": " In `segment_info`, 0 begins a word, 1 continues it and -1 is a special token.",
    "vocab": " But a Chinese character that continues a word has the id of its `##` form; see wwm_vocab.json.",
    "chinese_ref": " `chinese_ref` has the positions of the Chinese characters that continue a word.",
}
_ROW_GROUPS_PER_TASK = 6  # less than a shard, so that one shard keeps several cores busy


class WwmCounts(TypedDict):
    blocks: int
    continuing_characters: int


WwmManifest = Manifest[PlannedShard, WwmCounts, Empty]


class WwmBlocks(Step[WwmManifest]):
    name = "wwm_blocks"
    description = "For each token of a block, whether it begins with a character that continues a word."
    scope = BY_BLOCK_SIZE
    deps = (Dep(PackedBlocks), Dep(WordStarts))

    def enabled(self, settings: Settings) -> bool:
        return settings.branch.wwm != "none"

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings)

    def run(self, context: StepContext) -> WwmManifest:
        planned, spec = context.input(PackedBlocks), BlockSpec.of(context)
        rows = spec.row_group * _ROW_GROUPS_PER_TASK
        marked = context.compute(
            Task(
                "mark",
                bind(tasks.mark_blocks, shard, slice(start, start + rows), spec),
                inputs=[shard["identity"], start],
                weight=shard["bytes"] * min(rows, shard["rows"] - start) // shard["rows"],
            )
            for shard in planned.parts
            for start in range(0, shard["rows"], rows)
        )
        keys, continuing = (marks["key"] for marks in marked), sum(marks["continuing"] for marks in marked)
        parts = [shard | {"marks": [next(keys) for _ in range(0, shard["rows"], rows)]} for shard in planned.parts]
        counts = WwmCounts(blocks=planned.counts["blocks"], continuing_characters=continuing)
        return context.manifest(parts, counts, Empty())

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("continues", "list<bool>", origin="continues")]

    def preview(self, store: Store, manifest: WwmManifest) -> Preview:
        return sample_of(store, manifest.parts[0]["marks"][0])
