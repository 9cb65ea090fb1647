"""Dividing the records of a split into shards. It runs in the coordinator, and reads only masks."""

import numpy as np

from corpus_assets.arrays.lengths import shard_ends
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.write.step import TextShardPlan
from corpus_assets.storage import Store


def plan_shards(store: Store, chunks: list[SplitChunk], limit: int) -> list[TextShardPlan]:
    """Divide the records of one split into shards of `limit` bytes."""
    plans, held = [TextShardPlan(split=chunks[0]["split"], spans=[], first_id=0, rows=0)], 0
    for chunk in chunks:
        if held + chunk["bytes"] < limit:  # no shard ends in it, so it need not be read
            ends, held = list[int](), held + chunk["bytes"]
        else:
            ends, held = shard_ends(SplitRecords(store, chunk).mask_column("bytes").astype(np.int64), held, limit)
        for start, end in zip([0, *ends], [*ends, chunk["rows"]], strict=True):
            if start:
                plans.append(
                    plans[-1] | {"spans": [], "first_id": plans[-1]["first_id"] + plans[-1]["rows"], "rows": 0}
                )
            if start < end:
                plans[-1]["spans"].append((chunk, start, end))
                plans[-1]["rows"] += end - start
    return [plan for plan in plans if plan["rows"]]
