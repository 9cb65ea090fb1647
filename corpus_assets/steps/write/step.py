"""text_shards and block_shards: the datasets, in shards of a set size."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.config.shards import Shards
from corpus_assets.conversations import LIST_OF_JSON, LOSS_MASK, MESSAGES, TOOLS
from corpus_assets.conversations.chat_format import chat_format
from corpus_assets.engine import (
    BY_BLOCK_SIZE,
    Check,
    CheckResult,
    Column,
    Corpus,
    Dep,
    Partition,
    Preview,
    SplitName,
    TokenizerTraits,
    narrow,
)
from corpus_assets.engine.context import Call, StepContext, StoredFile, Task, bind
from corpus_assets.engine.step import SAMPLE_ROWS
from corpus_assets.lazy import lazy
from corpus_assets.publish.steps import DatasetAbout, DatasetCounts, DatasetManifest, DatasetStep, Shard, ShardFile
from corpus_assets.steps.base.checks import Totals, counts_add_up, earlier
from corpus_assets.steps.base.text import conversations_among
from corpus_assets.steps.clean.census import conversation_sources
from corpus_assets.steps.pack.step import BlockSpec, PackedBlocks, PlannedShard, block_settings
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.split.step import SplitChunk, SplitCorpus, by_split
from corpus_assets.steps.tokenize.step import Tokenized, chunks_of, matches_transformers
from corpus_assets.steps.write.card_settings import card_settings
from corpus_assets.steps.write.conversations import (
    MASK_SUMMARY,
    MESSAGES_SUMMARY,
    add_sample,
    chat_settings,
    marked_rows,
    too_long_warnings,
)
from corpus_assets.steps.wwm.step import FORM_COLUMNS, FORM_SUMMARIES, WwmBlocks
from corpus_assets.storage import Store, digest, version_of

if TYPE_CHECKING:
    from corpus_assets.steps.write import previews, samples, stored, tasks, text_plans
    from corpus_assets.steps.wwm import tasks as wwm_tasks
else:
    tasks = lazy("corpus_assets.steps.write.tasks")
    text_plans = lazy("corpus_assets.steps.write.text_plans")
    previews = lazy("corpus_assets.steps.write.previews")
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

    def column_types(self, context: StepContext) -> dict[str, str]:
        """Return the columns of the shards: those of `columns`, and those that conversations bring."""
        raise NotImplementedError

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
        about: DatasetAbout = {
            "summary": summary,
            "kind": self.variant(corpus, partition),
            "settings": self.listed_settings(corpus, partition),
            "dates": sorted({column for one in written for column in one["dates"]}),
            "like_json": sorted({column for one in written for column in one["like_json"]}),
            "columns": self.column_types(context),
        }
        return context.manifest(shards, counts, about)


def _record_totals(context: StepContext, manifest: DatasetManifest) -> Totals:
    counts = manifest.counts
    yield "records", context.input(SplitCorpus).counts["records_kept"], counts["train"] + counts["valid"]


def _kept_columns(settings: Settings) -> dict[str, str]:
    added = (column for section in settings.sections for column in section.columns_added().items())
    return {**settings[Read].shard_columns, **dict(added)}


def published_name(kept_column: str, with_messages: bool) -> str:
    return f"raw_{kept_column}" if with_messages and kept_column in (MESSAGES, TOOLS) else kept_column


class TextShards(_ShardsStep):
    name = "text_shards"
    description = "The dataset `text`: cleaned records as gzip JSON lines, with its card."
    deps = (Dep(SplitCorpus),)
    section = Shards
    revision = 2
    checks = (counts_add_up(_record_totals),)

    def cache_key(self, settings: Settings) -> object:
        return [version_of("isal"), version_of("polars")]

    def variant(self, corpus: Corpus, partition: Partition) -> str:
        kind = super().variant(corpus, partition)
        return digest(kind, MESSAGES) if conversation_sources(corpus) else kind

    def run(self, context: StepContext) -> DatasetManifest:
        limit, columns = context.settings[Shards].size_bytes, _kept_columns(context.corpus.settings)
        with_messages = bool(conversation_sources(context.corpus))
        splits = by_split(context.input(SplitCorpus).parts)
        plans = [plan for chunks in splits for plan in text_plans.plan_shards(context.store, chunks, limit)]
        written = context.compute(
            Task(
                "write",
                bind(tasks.write_text_shard, plan, columns, with_messages),
                inputs=[plan, columns, MESSAGES] if with_messages else [plan, columns],
                weight=sum(chunk["bytes"] * (end - start) // chunk["rows"] for chunk, start, end in plan["spans"]),
                holds=max(chunk["bytes"] for chunk, _, _ in plan["spans"]),
            )
            for plan in plans
        )
        summary = "Text cleaned by ftfy, one document, passage or other record a row."
        summary += MESSAGES_SUMMARY if with_messages else ""
        return self.manifest(context, [plan["split"] for plan in plans], written, summary)

    def columns(self, settings: Settings) -> list[Column]:
        kept = [Column(name, kind) for name, kind in _kept_columns(settings).items()]
        return [Column("id", "int64"), Column("text", "string", origin="text"), *kept]

    def column_types(self, context: StepContext) -> dict[str, str]:
        with_messages, columns = bool(conversation_sources(context.corpus)), self.columns(context.corpus.settings)
        types = {published_name(column.name, with_messages): column.type for column in columns}
        return types | dict.fromkeys([MESSAGES, TOOLS] if with_messages else [], LIST_OF_JSON)

    def preview(self, store: Store, manifest: DatasetManifest) -> Preview:
        def as_text(cell: object) -> object:
            return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell

        rows = super().preview(store, manifest)["sample"]
        return {"sample": [{name: as_text(cell) for name, cell in row.items()} for row in rows]}


class BlocksStep(_ShardsStep):
    """A step whose dataset holds blocks."""

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings, "shard_format", "wwm", "parse_special_tokens")

    def cache_key(self, settings: Settings) -> object:
        libraries = ["pyarrow", "backports.zstd"] if settings.branch.shard_format == "parquet" else ["isal", "polars"]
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

    def listed_settings(self, corpus: Corpus, partition: Partition) -> dict[str, Any]:
        return super().listed_settings(corpus, partition) | chat_settings(corpus, partition.branch)

    def variant(self, corpus: Corpus, partition: Partition) -> str:
        kind, of_chat = super().variant(corpus, partition), chat_settings(corpus, partition.branch)
        return digest(kind, of_chat) if of_chat else kind

    def preview(self, store: Store, manifest: DatasetManifest) -> Preview:
        return {"conversation": marked_rows(manifest)} | super().preview(store, manifest)

    def manifest(
        self, context: StepContext, splits: Sequence[SplitName], written: Sequence[WrittenShard], summary: str
    ) -> DatasetManifest:
        manifest = super().manifest(context, splits, written, summary)
        manifest.counts["tokens"] = sum(shard["tokens"] for shard in written)
        if any("learned" in shard for shard in written):
            manifest.counts["tokens_with_loss"] = sum(shard["learned"] for shard in written)
        manifest.about["traits"] = context.traits.model_dump()
        manifest.about["shard_format"] = context.settings.branch.shard_format
        if context.settings.branch.wwm == "vocab":
            (id_map,) = context.compute([Task("write_id_map", bind(wwm_tasks.write_id_map, context.traits), None)])
            manifest.about["id_map"] = id_map["file"]
        return manifest


def _block_totals(context: StepContext, manifest: DatasetManifest) -> Totals:
    planned, counts = context.input(PackedBlocks).counts, manifest.counts
    in_documents = sum(chunk["stream"] for chunk in chunks_of(earlier(context, Tokenized), "documents"))
    in_documents -= planned.get("tokens_dropped", 0)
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

    def sampler(shard: Shard, plan: PlannedShard) -> Call[StoredFile]:
        if spec.is_compact:
            return bind(samples.sample_compact_blocks, shard, plan, spec, every_row)
        chat = chat_format(context.corpus, context.partition.branch) if conversations_among(plan["chunks"]) else None
        return bind(samples.sample_document_blocks, shard, plan, spec, every_row, chat)

    return [
        Task(name, sampler(shard, plan), [shard["key"], every_row])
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
        spec = replace(spec, has_loss_mask=LOSS_MASK in self.column_types(context))
        shared = [source, LOSS_MASK] if spec.has_loss_mask else [source]
        written = context.compute(
            Task("write", bind(tasks.write_block_shard, plan, spec, source), [plan["identity"], *shared], plan["bytes"])
            for plan in plans
        )
        packing = self.listed_settings(context.corpus, context.partition)["packing"]
        summary = _SUMMARIES[packing] + (MASK_SUMMARY if spec.has_loss_mask else FORM_SUMMARIES.get(branch.wwm, ""))
        manifest = self.manifest(context, [plan["split"] for plan in plans], written, summary)
        if conversations_among(earlier(context, Tokenized).parts):
            add_sample(context, manifest, spec)
        else:
            manifest.about["samples"] = context.compute(
                Task("sample_blocks", bind(previews.preview_blocks, shard, spec), shard["digest"])
                for shard in written[:1]
            )
        return manifest

    def column_types(self, context: StepContext) -> dict[str, str]:
        *first, last = ((column.name, column.type) for column in self.columns(context.settings))
        is_masked = conversation_sources(context.corpus) and context.settings.branch.packing != "compact"
        return dict([*first, (LOSS_MASK, "list<int8>"), last] if is_masked else [*first, last])

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        return too_long_warnings(corpus, branch)
