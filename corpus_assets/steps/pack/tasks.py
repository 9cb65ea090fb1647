"""Cutting long records, planning the blocks of a split, and building the blocks of a plan."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, Ragged, offsets_of, read_table, write_table
from corpus_assets.arrays.lengths import shard_ends
from corpus_assets.steps.pack import compact
from corpus_assets.steps.pack.cut import SPAN, cut_long_records
from corpus_assets.steps.pack.packers import PACKERS
from corpus_assets.steps.pack.step import BYTES_PER_TOKEN, BlockSpec, ChunkToPack, Cuts, PlannedShard, SplitPlan
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.tokenize.engines import Engine
from corpus_assets.steps.tokenize.row_tokens import record_lengths
from corpus_assets.steps.tokenize.stored import (
    document_lengths,
    document_stream,
    load_engine,
    text_stream,
    token_stream,
)
from corpus_assets.steps.words.stored import text_marks
from corpus_assets.storage import Store, TaskOutput, digest


def cut_chunk(output: TaskOutput, chunk: ChunkToPack, spec: BlockSpec) -> Cuts:
    store, joiner = output.store, spec.branch.joiner
    text, tokens = SplitRecords(store, chunk).joined(joiner), read_table(store, chunk["key"])
    marks = text_marks(store, chunk, chunk["words"], joiner) if "words" in chunk else None
    engine = load_engine(store, spec.traits, chunk["engine"])
    write_table(output, cut_long_records(text, tokens, engine, spec.traits, spec.budget, marks))
    return {"records": int((record_lengths(tokens) > spec.budget).sum())}


def plan_compact_blocks(output: TaskOutput, chunks: list[ChunkToPack], spec: BlockSpec) -> SplitPlan:
    store, plans = output.store, _PlanWriter(output, chunks)
    text, stream = text_stream(store, chunks, spec.branch.joiner), token_stream(store, chunks)

    def items() -> Iterator[pa.Table]:
        for at, chunk in enumerate(chunks):
            tokens = read_table(store, chunk["outline"])
            fragments = read_table(store, chunk["pieces"]) if "pieces" in chunk else SPAN.empty_table()
            opens = tokens["opens"].to_numpy() & spec.branch.within_document
            own = compact.items_to_pack(compact.record_spans(tokens), tokens, fragments, spec.budget, opens)
            yield compact.shifted(own, text.edges[at], stream.edges[at])

    def encode(start: int, end: int) -> Array:
        return common_engine(store, chunks, spec).encode_one(text.read(start, end).tobytes())

    splits = spec.traits.splits_between(any(chunk["has_lines"] for chunk in chunks))
    batches = compact.plan_blocks(items(), spec.budget, None if splits else encode)
    for blocks in _by_shard(batches, lambda rows: rows["end"].to_numpy() - rows["start"].to_numpy(), spec.shard_bytes):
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
        self._text = text_stream(store, shard["sides"], spec.branch.joiner)
        self._tokens, self._traits = token_stream(store, shard["sides"]), spec.traits

    def texts(self, blocks: pa.Table) -> Ragged:
        return self._text.slices(blocks["start"].to_numpy(), blocks["end"].to_numpy())

    def ids(self, blocks: pa.Table) -> Ragged:
        body = self._tokens.slices(blocks["token_start"].to_numpy(), blocks["token_end"].to_numpy())
        return compact.block_ids(blocks, body, self._traits)

    def columns(self, blocks: pa.Table) -> dict[str, pa.Array]:
        return {"input_ids": self.ids(blocks).to_lists(), "text": self.texts(blocks).to_strings().cast(pa.string())}


def plan_document_blocks(output: TaskOutput, chunks: list[ChunkToPack], spec: BlockSpec) -> SplitPlan:
    stream, plans = document_stream(output.store, chunks, spec.traits), _PlanWriter(output, chunks)
    batches = PACKERS[spec.branch.packing](document_lengths(output.store, chunks, spec.traits), spec.budget)
    for blocks in _by_shard(batches, lambda rows: block_lengths(rows, spec) * BYTES_PER_TOKEN, spec.shard_bytes):
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        first, last = stream.chunk_at(starts.values.min()), stream.chunk_at((starts.values + lengths.values).max() - 1)
        starts, tokens = Ragged(starts.offsets, starts.values - stream.edges[first]), int(lengths.values.sum())
        plan = blocks.set_column(0, "starts", starts.to_lists())
        plans.add(plan, first, last, [starts.offsets, starts.values, lengths.values], tokens, tokens * BYTES_PER_TOKEN)
    return {"shards": plans.shards}


def block_lengths(blocks: pa.Table, spec: BlockSpec) -> Array:
    """Return the number of tokens in each block of a plan."""
    if spec.is_compact:
        return compact.span_lengths(blocks) + spec.traits.template_length
    lengths = Ragged.from_arrow(blocks["seq_lengths"])
    return np.diff(offsets_of(lengths.values)[lengths.offsets])


class DocumentBlockBuilder:
    """Gives the columns of the planned blocks of a shard."""

    def __init__(self, store: Store, shard: PlannedShard, spec: BlockSpec) -> None:
        self._stream = document_stream(store, shard["sides"], spec.traits)

    def columns(self, blocks: pa.Table) -> dict[str, pa.Array]:
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        fragments = self._stream.slices(starts.values, starts.values + lengths.values)
        ids = Ragged(fragments.offsets[starts.offsets], fragments.values.astype(np.int32))
        return {"input_ids": ids.to_lists(), "seq_lengths": lengths.to_lists()}


def _by_shard(batches: Iterable[pa.Table], sizes: Callable[[pa.Table], Array], limit: int) -> Iterator[pa.Table]:
    """Yield the blocks of each shard, given a function for their sizes in bytes."""
    waiting: list[pa.Table] = []
    held = 0
    for blocks in filter(len, batches):
        ends, held = shard_ends(sizes(blocks), held, limit)
        start = 0
        for end in ends:
            yield pa.concat_tables([*waiting, blocks[start:end]])
            waiting, start = [], end
        if start < len(blocks):
            waiting.append(blocks[start:])
    if waiting:
        yield pa.concat_tables(waiting)


class _PlanWriter:
    """Stores the plans of the shards of one split, in order."""

    def __init__(self, output: TaskOutput, chunks: list[ChunkToPack]) -> None:
        self._output, self._chunks, self._next_id = output, chunks, 0
        self.shards: list[PlannedShard] = []

    def add(self, plan: pa.Table, first: int, last: int, positions: list[Array], tokens: int, size: int) -> None:
        """Store a plan over the chunks from `first` to `last`. Given those, `positions` must decide all of it."""
        used, first_id = self._chunks[first : last + 1], self._next_id
        write_table(self._output, plan, key := digest(self._output.key, first_id))
        content = [xxhash.xxh3_128_hexdigest(values.tobytes()) for values in positions]
        shard: PlannedShard = {
            "split": used[0]["split"],
            "sides": used,
            "first_record": sum(chunk["rows"] for chunk in self._chunks[:first]),
            "plan": key,
            "identity": digest(content, [[chunk["key"], chunk.get("words")] for chunk in used], first_id),
            "first_id": first_id,
            "rows": len(plan),
            "tokens": tokens,
            "bytes": size,
        }
        self.shards.append(shard)
        self._next_id += len(plan)
