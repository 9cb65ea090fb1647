"""text_shards and block_shards: the datasets, in shards of a set size."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.config.shards import Shards
from corpus_assets.engine import (
    BY_BLOCK_SIZE,
    Check,
    CheckResult,
    Column,
    Dep,
    Partition,
    Preview,
    SplitName,
    TokenizerTraits,
    narrow,
)
from corpus_assets.engine.context import StepContext, StoredFile, Task, bind
from corpus_assets.engine.step import SAMPLE_ROWS
from corpus_assets.lazy import lazy
from corpus_assets.publish.steps import DatasetAbout, DatasetCounts, DatasetManifest, DatasetStep, Shard, ShardFile
from corpus_assets.steps.base.checks import Totals, counts_add_up, earlier
from corpus_assets.steps.pack.step import BlockSpec, PackedBlocks, block_settings
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.split.step import SplitChunk, SplitCorpus, by_split
from corpus_assets.steps.tokenize.step import Tokenized, chunks_of, matches_transformers
from corpus_assets.steps.write.card_settings import card_settings
from corpus_assets.steps.wwm.step import FORM_COLUMNS, FORM_SUMMARIES, WwmBlocks
from corpus_assets.storage import Store, version_of

if TYPE_CHECKING:
    from corpus_assets.steps.write import samples, stored, tasks, text_plans
    from corpus_assets.steps.wwm import tasks as wwm_tasks
else:
    tasks = lazy("corpus_assets.steps.write.tasks")
    text_plans = lazy("corpus_assets.steps.write.text_plans")
    samples = lazy("corpus_assets.steps.write.samples")
    stored = lazy("corpus_assets.steps.write.stored")
    wwm_tasks = lazy("corpus_assets.steps.wwm.tasks")

_SUMMARIES = {
    "compact": "Blocks of whole records or lines. `input_ids` is exactly what the tokenizer gives for `text`.",
    "concat": "Documents end to end, cut into blocks. `seq_lengths` has the length of each one's piece.",
    "best-fit": "Documents placed whole in blocks, by best fit. `seq_lengths` has the length of each.",
}


class WrittenShard(ShardFile):
    dates: list[str]  # the columns that hold mostly dates
    like_json: list[str]  # and those with a string that is valid JSON


class TextShardPlan(TypedDict):
    split: SplitName
    spans: list[tuple[SplitChunk, int, int]]  # a chunk, and a range of its records
    first_id: int
    rows: int


class _ShardsStep(DatasetStep):
    def card_settings(self, settings: Settings, partition: Partition, traits: TokenizerTraits | None) -> dict[str, Any]:
        return card_settings(settings, partition, traits)

    def preview(self, store: Store, manifest: DatasetManifest) -> Preview:
        return {"sample": stored.first_rows(store, manifest.parts[0], SAMPLE_ROWS)}

    def manifest(
        self, context: StepContext, splits: Sequence[SplitName], written: Sequence[WrittenShard], summary: str
    ) -> DatasetManifest:
        """Name the shards, and return the manifest with what a card needs."""
        corpus, partition = context.corpus, context.partition
        shards: list[Shard] = [
            {**narrow(one, ShardFile), "split": split, "name": f"{split}-{at - splits.index(split):03}.{one['ending']}"}
            for at, (split, one) in enumerate(zip(splits, written, strict=True))
        ]
        train, valid = (sum(one["rows"] for one in shards if one["split"] == split) for split in ("train", "valid"))
        counts = DatasetCounts(train=train, valid=valid, shards=len(shards), bytes=sum(one["bytes"] for one in shards))
        columns = self.columns(context.settings if partition.branch else corpus.settings)
        about: DatasetAbout = {
            "summary": summary,
            "kind": self.variant(corpus, partition),
            "settings": self.listed_settings(corpus, partition),
            "dates": sorted({column for one in written for column in one["dates"]}),
            "like_json": sorted({column for one in written for column in one["like_json"]}),
            "columns": {column.name: column.type for column in columns},
        }
        return context.manifest(shards, counts, about)


def _record_totals(context: StepContext, manifest: DatasetManifest) -> Totals:
    counts = manifest.counts
    yield "records", context.input(SplitCorpus).counts["records_kept"], counts["train"] + counts["valid"]


def _kept_columns(settings: Settings) -> dict[str, str]:
    added = (column for section in settings.sections for column in section.columns_added().items())
    return {**settings[Read].shard_columns, **dict(added)}


class TextShards(_ShardsStep):
    name = "text_shards"
    description = "The dataset `text`: cleaned records as gzip JSON lines, with its card."
    deps = (Dep(SplitCorpus),)
    section = Shards
    revision = 2
    checks = (counts_add_up(_record_totals),)

    def cache_key(self, settings: Settings) -> object:
        return [version_of("isal"), version_of("polars")]

    def run(self, context: StepContext) -> DatasetManifest:
        limit, columns = context.settings[Shards].size_bytes, _kept_columns(context.corpus.settings)
        splits = by_split(context.input(SplitCorpus).parts)
        plans = [plan for chunks in splits for plan in text_plans.plan_shards(context.store, chunks, limit)]
        written = context.compute(
            Task(
                "write",
                bind(tasks.write_text_shard, plan, columns),
                inputs=[plan, columns],
                weight=sum(chunk["bytes"] * (end - start) // chunk["rows"] for chunk, start, end in plan["spans"]),
            )
            for plan in plans
        )
        summary = "Text cleaned by ftfy, one document, passage or other record a row."
        return self.manifest(context, [plan["split"] for plan in plans], written, summary)

    def columns(self, settings: Settings) -> list[Column]:
        kept = [Column(name, kind) for name, kind in _kept_columns(settings).items()]
        return [Column("id", "int64"), Column("text", "string", origin="text"), *kept]


class BlocksStep(_ShardsStep):
    """A step whose dataset holds blocks."""

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings, "shard_format", "wwm", "parse_special_tokens")

    def cache_key(self, settings: Settings) -> object:
        libraries = ["pyarrow"] if settings.branch.shard_format == "parquet" else ["isal", "polars"]
        return [*map(version_of, libraries)]

    def columns(self, settings: Settings) -> list[Column]:
        is_compact = settings.branch.stated_packing == "compact"
        return [
            Column("id", "int64"),
            Column("input_ids", "list<int32>", origin="ids"),
            Column("text", "string", origin="text") if is_compact else Column("seq_lengths", "list<int32>"),
            *FORM_COLUMNS.get(settings.branch.wwm, []),
            Column("source", "string"),
        ]

    def manifest(
        self, context: StepContext, splits: Sequence[SplitName], written: Sequence[WrittenShard], summary: str
    ) -> DatasetManifest:
        manifest = super().manifest(context, splits, written, summary)
        manifest.counts["tokens"] = sum(shard["tokens"] for shard in written)
        manifest.about["traits"] = context.traits.model_dump()
        manifest.about["shard_format"] = context.settings.branch.shard_format
        if context.settings.branch.wwm == "vocab":
            (id_map,) = context.compute([Task("write_id_map", bind(wwm_tasks.write_id_map, context.traits), None)])
            manifest.about["id_map"] = id_map["file"]
        return manifest


def _block_totals(context: StepContext, manifest: DatasetManifest) -> Totals:
    planned, counts = context.input(PackedBlocks).counts, manifest.counts
    in_documents = sum(chunk["stream"] for chunk in chunks_of(earlier(context, Tokenized), "documents"))
    yield "blocks", planned["blocks"], counts["train"] + counts["valid"]
    yield "tokens", planned["tokens"] if BlockSpec.of(context).is_compact else in_documents, counts["tokens"]


def _fits_block_size(context: StepContext, manifest: DatasetManifest) -> Iterator[CheckResult]:
    limit = context.partition.size - context.settings.branch.reserve_tokens
    for shard in manifest.parts:
        problem = f"{shard['name']} has a block of {shard['longest']:,} tokens, over {limit:,}."
        yield {"problem": problem} if shard["longest"] > limit else {"compared": shard["rows"]}


def _samplers(context: StepContext, manifest: DatasetManifest) -> list[Task[StoredFile]]:
    spec, every_row = BlockSpec.of(context), context.is_suspect
    name = "of_compact_blocks" if spec.is_compact else "of_document_blocks"
    sample = samples.sample_compact_blocks if spec.is_compact else samples.sample_document_blocks
    return [
        Task(name, bind(sample, shard, plan, spec, every_row), [shard["key"], every_row])
        for shard, plan in zip(manifest.parts, context.input(PackedBlocks).parts, strict=True)
    ]


class BlockShards(BlocksStep):
    name = "block_shards"
    description = "The dataset of one block size, as Parquet or gzip JSON lines, with its card."
    scope = BY_BLOCK_SIZE
    deps = (Dep(PackedBlocks), Dep(WwmBlocks))
    revision = 2
    checks = (
        counts_add_up(_block_totals),
        Check("fits_block_size", "No block is over its size.", _fits_block_size),
        matches_transformers(_samplers),
    )

    def run(self, context: StepContext) -> DatasetManifest:
        spec, branch, source = BlockSpec.of(context), context.settings.branch, context.partition.source
        plans = context.input(PackedBlocks).parts if branch.wwm == "none" else context.input(WwmBlocks).parts
        written = context.compute(
            Task("write", bind(tasks.write_block_shard, plan, spec, source), [plan["identity"], source], plan["bytes"])
            for plan in plans
        )
        summary = _SUMMARIES[branch.packing] + FORM_SUMMARIES.get(branch.wwm, "")
        manifest = self.manifest(context, [plan["split"] for plan in plans], written, summary)
        manifest.about["samples"] = context.compute(
            Task("sample_blocks", bind(tasks.preview_blocks, shard, spec), shard["digest"]) for shard in written[:1]
        )
        return manifest
