"""One epoch of one loader, as int64 tensors of 8 blocks. It prints the tokens and the seconds of its second epoch.

litdata and Mosaic read their own quickest format, uncompressed and shuffled already, which `convert` writes beforehand.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch

BATCH, BLOCK = 8, 1024
Epoch = Callable[[], Iterable[torch.Tensor]]


def blocks_in(dataset: str) -> Iterator[np.ndarray]:
    for shard in sorted(Path(dataset).glob("data/train-*")):
        for rows in pq.ParquetFile(shard).iter_batches(1024, columns=["input_ids"]):
            yield from (ids.astype(np.uint16) for ids in rows[0].to_numpy(False) if len(ids) == BLOCK)


def convert(dataset: str) -> None:
    from litdata.streaming import Cache, TokensLoader
    from streaming import MDSWriter

    cache = Cache("litdata-blocks", chunk_size=BLOCK * 32_768, item_loader=TokensLoader())
    with MDSWriter(out="mosaic-blocks", columns={"ids": f"ndarray:uint16:{BLOCK}"}) as writer:
        for number, ids in enumerate(blocks_in(dataset)):
            cache[number] = ids
            writer.write({"ids": ids})
    cache.done()
    cache.merge()


def stacked(blocks: Iterable[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.array([ids for ids in blocks if len(ids) == BLOCK], np.int64))


def ours(dataset: str) -> Epoch:
    from corpus_assets import Loader

    return lambda: Loader(dataset, BATCH, collate_fn=lambda rows: stacked(row["input_ids"] for row in rows))


def batched(blocks: Iterable[np.ndarray]) -> Iterator[torch.Tensor]:
    """Batch without torch's DataLoader, which would only add to a peer's time."""
    return map(stacked, zip(*[(ids for ids in blocks)] * BATCH, strict=False))


def litdata(dataset: str, can_resume: bool = True) -> Epoch:
    """Only its `StreamingDataLoader` keeps the state of a run."""
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader

    def epoch() -> Iterable[torch.Tensor]:
        blocks = StreamingDataset("litdata-blocks", item_loader=TokensLoader(block_size=BLOCK))
        return StreamingDataLoader(blocks, batch_size=BATCH, collate_fn=stacked) if can_resume else batched(blocks)

    return epoch


def mosaic(dataset: str) -> Epoch:
    from streaming import StreamingDataset

    return lambda: batched(row["ids"] for row in StreamingDataset(local="mosaic-blocks", batch_size=BATCH))


def streamed(dataset: str) -> Epoch:
    from datasets import load_dataset

    def epoch() -> Iterator[torch.Tensor]:
        blocks = load_dataset(dataset, split="train", streaming=True).select_columns("input_ids")
        return (stacked(rows[0].to_numpy()) for rows in blocks.with_format("arrow").iter(BATCH))

    return epoch


if __name__ == "__main__":
    job, dataset = sys.argv[1:]
    if job == "convert":
        sys.exit(convert(dataset))
    readers = {"corpus-assets": ours, "litdata": litdata, "mosaic": mosaic, "datasets": streamed}
    epoch = (readers | {"litdata-bare": partial(litdata, can_resume=False)})[job](dataset)
    for _ in range(2):  # the first pays for imports
        start = time.perf_counter()
        tokens = sum(batch.numel() for batch in epoch())
    print(tokens, time.perf_counter() - start)
