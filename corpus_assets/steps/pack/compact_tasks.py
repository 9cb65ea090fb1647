"""`compact` packing: cutting long records, planning the blocks of a split, and building those of a plan."""

from collections.abc import Iterator

import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, read_table, write_table
from corpus_assets.steps.pack import compact
from corpus_assets.steps.pack.cut import SPAN, cut_long_records
from corpus_assets.steps.pack.plans import PlanWriter, block_lengths, by_shard
from corpus_assets.steps.pack.step import BlockSpec, ChunkToPack, Cuts, PlannedShard, SplitPlan
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.tokenize.engines import Engine
from corpus_assets.steps.tokenize.row_tokens import record_lengths
from corpus_assets.steps.tokenize.stored import (
    load_engine,
    text_stream,
    token_stream,
)
from corpus_assets.steps.words.stored import text_marks
from corpus_assets.storage import Store, TaskOutput


def cut_chunk(output: TaskOutput, chunk: ChunkToPack, spec: BlockSpec) -> Cuts:
    store, joiner = output.store, spec.branch.joiner
    text, tokens = SplitRecords(store, chunk).joined(joiner), read_table(store, chunk["key"])
    marks = text_marks(store, chunk, chunk["words"], joiner) if "words" in chunk else None
    engine = load_engine(store, spec.traits, chunk["engine"])
    write_table(output, cut_long_records(text, tokens, engine, spec.traits, spec.budget, marks))
    return {"records": int((record_lengths(tokens) > spec.budget).sum())}


def plan_compact_blocks(output: TaskOutput, chunks: list[ChunkToPack], spec: BlockSpec) -> SplitPlan:
    store, plans = output.store, PlanWriter(output, chunks)
    text, stream = text_stream(store, chunks, spec.branch.joiner), token_stream(store, chunks)

    def items() -> Iterator[pa.Table]:
        for at, chunk in enumerate(chunks):
            tokens = read_table(store, chunk["outline"])
            fragments = read_table(store, chunk["fragments"]) if "fragments" in chunk else SPAN.empty_table()
            opens = tokens["opens"].to_numpy() & spec.branch.within_document
            own = compact.items_to_pack(compact.record_spans(tokens), tokens, fragments, spec.budget, opens)
            yield compact.shifted(own, text.edges[at], stream.edges[at])

    def encode(start: int, end: int) -> Array:
        return common_engine(store, chunks, spec).encode_one(text.read(start, end).tobytes())

    splits = spec.traits.splits_between(any(chunk["has_lines"] for chunk in chunks))
    batches = compact.plan_blocks(items(), spec.budget, None if splits else encode)
    for blocks in by_shard(batches, lambda rows: rows["end"].to_numpy() - rows["start"].to_numpy(), spec.shard_bytes):
        start, end = blocks["start"][0].as_py(), blocks["end"][-1].as_py()
        first, last = text.chunk_at(start), text.chunk_at(end - 1)
        plan = compact.shifted(blocks, -text.edges[first], -stream.edges[first])
        tokens = int(block_lengths(plan, spec).sum())
        plans.add(plan, first, last, [plan["start"].to_numpy(), plan["end"].to_numpy()], tokens, end - start)
    return {"shards": plans.shards}


def common_engine(store: Store, chunks: list[ChunkToPack], spec: BlockSpec) -> Engine:
    """Return the engine that all these chunks were tokenized with, or else the plain one."""
    names = {chunk["engine"] for chunk in chunks}
    return load_engine(store, spec.traits, names.pop() if len(names) == 1 else "transformers")


class CompactBlockBuilder:
    """Gives the text and the ids of the planned blocks of a shard, which must be asked for in order."""

    def __init__(self, store: Store, shard: PlannedShard, spec: BlockSpec) -> None:
        self._text = text_stream(store, shard["chunks"], spec.branch.joiner)
        self._tokens, self._traits = token_stream(store, shard["chunks"]), spec.traits

    def texts(self, blocks: pa.Table) -> Ragged:
        return self._text.slices(blocks["start"].to_numpy(), blocks["end"].to_numpy())

    def ids(self, blocks: pa.Table) -> Ragged:
        body = self._tokens.slices(blocks["token_start"].to_numpy(), blocks["token_end"].to_numpy())
        return compact.block_ids(blocks, body, self._traits)

    def columns(self, blocks: pa.Table) -> dict[str, pa.Array]:
        return {"input_ids": self.ids(blocks).to_lists(), "text": self.texts(blocks).to_strings().cast(pa.string())}
