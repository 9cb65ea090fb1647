"""Blocks of documents (`concat`, `best-fit`) in the store: planning a split, and filling the blocks of a plan."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus_assets.stages.pack import PACKERS
from corpus_assets.stages.ragged import Array, Ragged, offsets_of
from corpus_assets.steps.job import Output
from corpus_assets.steps.plans import Shape, by_shard, save_plan
from corpus_assets.steps.streams import Stream, document_stream, lengths_of_documents
from corpus_assets.store.chunks import Facts, Store

_BYTES_PER_TOKEN = 4  # these blocks have no text, so a shard's size is that of its ids


def plan_split(output: Output, sides: list[Facts], shape: Shape) -> Facts:
    stream = document_stream(output.store, sides, shape.profile)
    batches = PACKERS[shape.branch.packing](lengths_of_documents(output.store, sides, shape.profile), shape.room)
    shards: list[Facts] = []
    for blocks in by_shard(batches, _sizes, shape.shard_bytes):
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        first, last = stream.chunk_at(starts.values.min()), stream.chunk_at((starts.values + lengths.values).max() - 1)
        starts = Ragged(starts.offsets, starts.values - stream.edges[first])
        plan = blocks.set_column(0, "starts", starts.to_lists())
        shard = save_plan(
            output, plan, sides, slice(first, last + 1), [starts.offsets, starts.values, lengths.values], shards
        )
        tokens = int(lengths.values.sum())
        shards.append(shard | {"tokens": tokens, "bytes": tokens * _BYTES_PER_TOKEN})
    return {"shards": shards}


def _sizes(blocks: pa.Table) -> Array:
    lengths = Ragged.from_arrow(blocks["seq_lengths"])
    return np.diff(offsets_of(lengths.values)[lengths.offsets]) * _BYTES_PER_TOKEN


@dataclass(frozen=True)
class Filler:
    stream: Stream

    @classmethod
    def of(cls, store: Store, shard: Facts, shape: Shape) -> "Filler":
        return cls(document_stream(store, shard["sides"], shape.profile))

    def columns(self, blocks: pa.Table) -> dict[str, pa.Array]:
        starts, lengths = Ragged.from_arrow(blocks["starts"]), Ragged.from_arrow(blocks["seq_lengths"])
        pieces = self.stream.slices(starts.values, starts.values + lengths.values)
        ids = Ragged(pieces.offsets[starts.offsets], pieces.values.astype(np.int32))
        return {"input_ids": ids.to_lists(), "seq_lengths": lengths.to_lists()}
