"""packed_blocks: each split is planned from lengths alone. For `compact`, long records are cut first.

A plan is stored by shard, with positions that count from the shard's first chunk. So a shard whose blocks have not
changed keeps its identity, and is not written again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NotRequired, TypedDict

from corpus_assets.config import Branch, Section, Settings
from corpus_assets.config.shards import Shards
from corpus_assets.conversations import TOO_LONG
from corpus_assets.engine import (
    BY_BLOCK_SIZE,
    Column,
    Corpus,
    Dep,
    Empty,
    Manifest,
    Preview,
    SplitName,
    Step,
    TokenizerTraits,
    narrow,
    sample_of,
)
from corpus_assets.engine.context import StepContext, Task, TaskResult, bind
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.text import conversations_among
from corpus_assets.steps.split.step import by_split
from corpus_assets.steps.tokenize.step import Tokenized, TokenizedChunk, chunks_of
from corpus_assets.steps.words.step import WordStarts
from corpus_assets.storage import Store

if TYPE_CHECKING:
    from corpus_assets.steps.pack import compact_tasks, tasks
else:
    compact_tasks = lazy("corpus_assets.steps.pack.compact_tasks")
    tasks = lazy("corpus_assets.steps.pack.tasks")

BYTES_PER_TOKEN = 4  # where blocks have no text, a shard's size is that of its ids
_ROW_GROUP_TOKENS = 1 << 20


@dataclass(frozen=True)
class BlockSpec:
    """All that a worker needs to know about the blocks of a partition."""

    branch: Branch
    traits: TokenizerTraits
    size: int
    shard_bytes: int
    has_conversations: bool = False  # whether its source has, and so is packed by best fit
    has_loss_mask: bool = False  # whether any source has

    @classmethod
    def of(cls, context: StepContext) -> "BlockSpec":
        return cls(context.settings.branch, context.traits, context.partition.size, context.settings[Shards].size_bytes)

    @property
    def is_compact(self) -> bool:
        return self.branch.packing == "compact"

    @property
    def budget(self) -> int:
        """The tokens that packing may place. A document brings its template along; a compact block gets it after."""
        return self.size - self.branch.reserve_tokens - (self.traits.template_length if self.is_compact else 0)

    @property
    def row_group(self) -> int:
        return max(_ROW_GROUP_TOKENS // self.size, 1)


def block_settings(settings: Settings, *more: str) -> list[Section]:
    """Return the settings that a `BlockSpec` needs, with `more` of the branch's."""
    packing = ["packing", "joiner", "reserve_tokens", "within_document"]
    return [settings.branch.only(*packing, *more), settings[Shards]]


class ChunkToPack(TokenizedChunk):
    words: NotRequired[str]  # under whole-word masking, the table of its word marks
    fragments: NotRequired[str]  # the table of the fragments of its records that are too long for a compact block


class Cuts(TaskResult):
    records: int


class PlannedShard(TypedDict):
    split: SplitName
    chunks: list[ChunkToPack]  # the chunks that its blocks come from
    first_record: int  # the number of the first record of those, in the split
    plan: str  # the table with a row for each block
    identity: str  # a hash that changes with any of its blocks
    first_id: int
    rows: int
    tokens: int
    bytes: int
    marks: NotRequired[list[str]]  # the tables of its tokens' word marks; `wwm_blocks` adds them


class TooLong(TypedDict):
    """The conversations that fit no block."""

    conversations: int
    tokens: int
    longest: int


class SplitPlan(TaskResult):
    shards: list[PlannedShard]
    too_long: NotRequired[TooLong]


class PlanCounts(TypedDict):
    blocks: int
    tokens: int
    fill: float
    records_cut: NotRequired[int]
    dropped: NotRequired[dict[str, int]]  # conversations
    tokens_dropped: NotRequired[int]
    longest_conversation: NotRequired[int]


PlanManifest = Manifest[PlannedShard, PlanCounts, Empty]


def _cut_long_records(context: StepContext, chunks: list[ChunkToPack], spec: BlockSpec) -> int:
    """Give the chunks their word marks and their fragments, and return how many records were cut."""
    for word_starts in context.inputs(WordStarts):
        for chunk, marks in zip(chunks, word_starts.parts, strict=True):
            chunk["words"] = marks["key"]
    long = [chunk for chunk in chunks if chunk["longest"] > spec.budget]
    cuts = context.compute(
        Task("cut", bind(compact_tasks.cut_chunk, chunk, spec), chunk, chunk["bytes"], holds=chunk["bytes"])
        for chunk in long
    )
    for chunk, cut in zip(long, cuts, strict=True):
        chunk["fragments"] = cut["key"]
    return sum(cut["records"] for cut in cuts)


def _count_too_long(counts: PlanCounts, splits: list[TooLong]) -> None:
    if conversations := sum(split["conversations"] for split in splits):
        counts["dropped"] = {TOO_LONG: conversations}
        counts["tokens_dropped"] = sum(split["tokens"] for split in splits)
        counts["longest_conversation"] = max(split["longest"] for split in splits)


class PackedBlocks(Step[PlanManifest]):
    name = "packed_blocks"
    description = "The plan of every block: which span of the text and of the tokens it holds."
    scope = BY_BLOCK_SIZE
    deps = (Dep(Tokenized), Dep(WordStarts))

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings)

    def run(self, context: StepContext) -> PlanManifest:
        spec = BlockSpec.of(context)
        tokenized = chunks_of(context.input(Tokenized), "rows" if spec.is_compact else "documents")
        chunks = [narrow(chunk, ChunkToPack) for chunk in tokenized]
        spec = replace(spec, has_conversations=conversations_among(chunks) > 0)
        records_cut = _cut_long_records(context, chunks, spec) if spec.is_compact else 0
        plan_split = compact_tasks.plan_compact_blocks if spec.is_compact else tasks.plan_document_blocks

        def identity(split: list[ChunkToPack]) -> object:
            return ["best-fit", split] if spec.has_conversations else split

        plans = context.compute(
            Task("plan_split", bind(plan_split, split, spec), identity(split), sum(chunk["bytes"] for chunk in split))
            for split in by_split(chunks)
        )
        shards = [shard for plan in plans for shard in plan["shards"]]
        blocks, tokens = sum(shard["rows"] for shard in shards), sum(shard["tokens"] for shard in shards)
        counts = PlanCounts(blocks=blocks, tokens=tokens, fill=tokens / (blocks * spec.size or 1))
        if spec.is_compact:
            counts["records_cut"] = records_cut
        _count_too_long(counts, [plan["too_long"] for plan in plans if "too_long" in plan])
        return context.manifest(shards, counts, Empty())

    def columns(self, settings: Settings) -> list[Column]:
        if settings.branch.stated_packing != "compact":
            return [Column("starts", "list<int64>"), Column("seq_lengths", "list<int32>", origin="ids")]
        in_text = [Column("start", "int64"), Column("end", "int64")]
        in_tokens = [Column("token_start", "int64", origin="ids"), Column("token_end", "int64", origin="ids")]
        return [*in_text, *in_tokens, Column("head", "list<int32>"), Column("tail", "list<int32>")]

    def preview(self, store: Store, manifest: PlanManifest) -> Preview:
        return sample_of(store, manifest.parts[0]["plan"])

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        traits = corpus.traits(branch)
        for size in corpus.sizes.coverage(branch):
            if traits and not corpus.sizes.fits(branch, size):
                yield f"Block size {size} is above the {traits.max_length} positions of {branch}. Check `block_sizes`."
