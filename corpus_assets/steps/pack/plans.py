"""Dividing the blocks of a split into shards, and storing the plan of each."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, Ragged, offsets_of, write_table
from corpus_assets.arrays.lengths import shard_ends
from corpus_assets.steps.pack.compact import span_lengths
from corpus_assets.steps.pack.step import BlockSpec, ChunkToPack, PlannedShard
from corpus_assets.storage import TaskOutput, digest


def block_lengths(blocks: pa.Table, spec: BlockSpec) -> Array:
    """Return the number of tokens in each block of a plan."""
    if spec.is_compact:
        return span_lengths(blocks) + spec.traits.template_length
    lengths = Ragged.from_arrow(blocks["seq_lengths"])
    return np.diff(offsets_of(lengths.values)[lengths.offsets])


def by_shard(batches: Iterable[pa.Table], sizes: Callable[[pa.Table], Array], limit: int) -> Iterator[pa.Table]:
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


class PlanWriter:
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
            "chunks": used,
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
