"""`concat` and `best-fit`: planning the blocks of a split, and slicing them from the tokens of its documents."""

from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged
from corpus_assets.conversations import LOSS_MASK
from corpus_assets.steps.pack.packers import PACKERS, best_fit
from corpus_assets.steps.pack.plans import PlanWriter, block_lengths, by_shard
from corpus_assets.steps.pack.step import BYTES_PER_TOKEN, BlockSpec, ChunkToPack, PlannedShard, SplitPlan, TooLong
from corpus_assets.steps.tokenize.step import TokenizedChunk
from corpus_assets.steps.tokenize.stored import (
    conversation_spans,
    document_lengths,
    mask_stream,
    token_stream,
)
from corpus_assets.storage import Store, TaskOutput


def plan_document_blocks(output: TaskOutput, chunks: list[ChunkToPack], spec: BlockSpec) -> SplitPlan:
    stream, plans = token_stream(output.store, chunks), PlanWriter(output, chunks)
    too_long = np.concatenate(
        [base + _too_long_spans(output.store, chunk, spec) for chunk, base in zip(chunks, stream.edges, strict=False)]
    )
    pack = PACKERS[spec.branch.packing]
    if spec.has_conversations:
        pack = partial(best_fit, left_out=too_long.ravel())
    batches = pack(document_lengths(output.store, chunks), spec.budget)
    for blocks in by_shard(batches, lambda rows: block_lengths(rows, spec) * BYTES_PER_TOKEN, spec.shard_bytes):
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        first, last = stream.chunk_at(starts.values.min()), stream.chunk_at((starts.values + lengths.values).max() - 1)
        starts, tokens = Ragged(starts.offsets, starts.values - stream.edges[first]), int(lengths.values.sum())
        plan = blocks.set_column(0, "starts", starts.to_lists())
        plans.add(plan, first, last, [starts.offsets, starts.values, lengths.values], tokens, tokens * BYTES_PER_TOKEN)
    return {"shards": plans.shards, "too_long": _counted(np.diff(too_long).ravel())}


def _too_long_spans(store: Store, chunk: TokenizedChunk, spec: BlockSpec) -> Array:
    """Return the start and the end of each conversation of a chunk that fits no block."""
    spans = np.stack(conversation_spans(store, chunk), axis=1)
    found: Array = spans[spans[:, 1] - spans[:, 0] > spec.budget]
    return found


def _counted(lengths: Array) -> TooLong:
    return TooLong(conversations=len(lengths), tokens=int(lengths.sum()), longest=int(lengths.max(initial=0)))


class DocumentBlockBuilder:
    """Gives the columns of the planned blocks of a shard."""

    def __init__(self, store: Store, shard: PlannedShard, spec: BlockSpec) -> None:
        self._stream = token_stream(store, shard["chunks"])
        self._masks = mask_stream(store, shard["chunks"]) if spec.has_loss_mask else None

    def columns(self, blocks: pa.Table) -> dict[str, pa.Array]:
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        fragments = self._stream.slices(starts.values, starts.values + lengths.values)
        ids = Ragged(fragments.offsets[starts.offsets], fragments.values.astype(np.int32))
        columns = {"input_ids": ids.to_lists(), "seq_lengths": lengths.to_lists()}
        if self._masks:
            masks = self._masks.slices(starts.values, starts.values + lengths.values)
            columns[LOSS_MASK] = Ragged(ids.offsets, masks.values).to_lists()
        return columns
