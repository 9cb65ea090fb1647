"""wwm_blocks: the marks on the tokens of each planned block."""

from typing import TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.engine import Dep, Empty, Manifest, Scope, Step, StepContext, Task, bind
from corpus_assets.steps.pack.step import BlockSpec, PackedBlocks, PlannedShard, block_settings
from corpus_assets.steps.wwm.word_starts import WordStarts

# By the form that `wwm` names: the columns that it adds to a dataset, and what the card says of it.
FORM_COLUMNS = {"sidecar": {"segment_info": "list<int8>"}, "chinese_ref": {"chinese_ref": "list<int32>"}}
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
    scope = Scope.BLOCK_SIZE
    deps = (Dep(PackedBlocks), Dep(WordStarts))
    column_types = {"continues": "list<bool>"}
    derived_columns = {"continues": "continues"}

    def enabled(self, settings: Settings) -> bool:
        return settings.branch.wwm != "none"

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings)

    def run(self, context: StepContext) -> WwmManifest:
        from corpus_assets.steps.wwm.tasks import mark_blocks

        planned, spec = context.input(PackedBlocks), BlockSpec.of(context)
        rows = spec.row_group * _ROW_GROUPS_PER_TASK
        marked = context.compute(
            Task(
                "_mark",
                bind(mark_blocks, shard, slice(start, start + rows), spec),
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

    def first_table(self, manifest: WwmManifest) -> str:
        return manifest.parts[0]["marks"][0]
