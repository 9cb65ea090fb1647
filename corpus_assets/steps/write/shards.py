"""Writing a shard of text or of blocks."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged
from corpus_assets.conversations import LOSS_MASK
from corpus_assets.publish.steps import ShardFile
from corpus_assets.steps.write.formats import WRITERS, StringColumns
from corpus_assets.steps.write.step import WrittenShard
from corpus_assets.storage import TaskOutput, content_digest

_FILL_BINS = 20


def write_shard(output: TaskOutput, shard_format: str, batches: Iterable[pa.Table], size: int = 0) -> WrittenShard:
    """Write a shard. Its rows are counted as they go to the writer, so that the checks do not rest on the plan."""
    lengths: list[Array] = []
    learned: list[int] = []
    strings = StringColumns()

    def counted() -> Iterator[pa.Table]:
        for batch in batches:
            lengths.append(Ragged.from_arrow(batch["input_ids"]).lengths if size else np.zeros(len(batch), bool))
            if size and LOSS_MASK in batch.column_names:
                learned.append(int(np.count_nonzero(Ragged.from_arrow(batch[LOSS_MASK]).values)))
            if shard_format == "jsonl":
                strings.add(batch)
            yield batch

    ending, write = WRITERS[shard_format]
    with output.file(name := f"{output.key}.{ending}") as file:
        write(file, counted())
        content, tokens = content_digest(file), np.concatenate(lengths)
        shard = ShardFile(file=name, ending=ending, bytes=file.tell(), digest=content, rows=len(tokens))
    if size:
        fill = np.bincount((tokens * _FILL_BINS - 1) // size, minlength=_FILL_BINS)
        shard |= {"tokens": int(tokens.sum()), "longest": int(tokens.max()), "fill": fill.tolist()}
    if shard_format == "parquet":
        shard["has_pages"] = True
    if learned:
        shard["learned"] = sum(learned)
    return {**shard, "dates": strings.dates, "like_json": strings.like_json}
