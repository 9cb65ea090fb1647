"""`concat` and `best-fit`: planning the blocks of a split, and slicing them from the tokens of its documents."""

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Ragged
from corpus_assets.steps.pack.packers import PACKERS
from corpus_assets.steps.pack.plans import PlanWriter, block_lengths, by_shard
from corpus_assets.steps.pack.step import BYTES_PER_TOKEN, BlockSpec, ChunkToPack, PlannedShard, SplitPlan
from corpus_assets.steps.tokenize.stored import (
    document_lengths,
    token_stream,
)
from corpus_assets.storage import Store, TaskOutput


def plan_document_blocks(output: TaskOutput, chunks: list[ChunkToPack], spec: BlockSpec) -> SplitPlan:
    stream, plans = token_stream(output.store, chunks), PlanWriter(output, chunks)
    batches = PACKERS[spec.branch.packing](document_lengths(output.store, chunks), spec.budget)
    for blocks in by_shard(batches, lambda rows: block_lengths(rows, spec) * BYTES_PER_TOKEN, spec.shard_bytes):
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        first, last = stream.chunk_at(starts.values.min()), stream.chunk_at((starts.values + lengths.values).max() - 1)
        starts, tokens = Ragged(starts.offsets, starts.values - stream.edges[first]), int(lengths.values.sum())
        plan = blocks.set_column(0, "starts", starts.to_lists())
        plans.add(plan, first, last, [starts.offsets, starts.values, lengths.values], tokens, tokens * BYTES_PER_TOKEN)
    return {"shards": plans.shards}


class DocumentBlockBuilder:
    """Gives the columns of the planned blocks of a shard."""

    def __init__(self, store: Store, shard: PlannedShard, spec: BlockSpec) -> None:
        self._stream = token_stream(store, shard["chunks"])

    def columns(self, blocks: pa.Table) -> dict[str, pa.Array]:
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        fragments = self._stream.slices(starts.values, starts.values + lengths.values)
        ids = Ragged(fragments.offsets[starts.offsets], fragments.values.astype(np.int32))
        return {"input_ids": ids.to_lists(), "seq_lengths": lengths.to_lists()}
