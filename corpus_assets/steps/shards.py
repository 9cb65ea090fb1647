"""What text shards and block shards share: where one ends, how it is written, and what it is called."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip

from corpus_assets.stages.looks import Looks
from corpus_assets.stages.ragged import Array, Ragged
from corpus_assets.stages.write import WRITERS
from corpus_assets.steps.job import Job, Output, total
from corpus_assets.store.boxes import BOXES
from corpus_assets.store.chunks import Facts, Store, chunk
from corpus_assets.store.manifests import SPLITS, Manifest
from corpus_assets.store.verify import content_digest

FILL_BINS = 20


def shard_ends(sizes: Array, held: int, limit: int) -> tuple[list[int], int]:
    """After how many of these rows each shard closes, and what the open one then holds.

    A shard closes once it holds `limit` bytes; the first already holds `held`.
    """
    sums, ends, base = np.cumsum(sizes), [], -held
    while (row := int(np.searchsorted(sums, base + limit))) < len(sums):
        ends.append(row + 1)
        base = int(sums[row])
    return ends, int(sizes.sum()) - base


def write_shard(output: Output, shard_format: str, batches: Iterable[pa.Table], size: int = 0) -> Facts:
    """What it reports is counted as the rows go to the writer, so that the checks do not rest on the plan."""
    lengths: list[Array] = []
    looks = Looks()

    def counted() -> Iterator[pa.Table]:
        for batch in batches:
            lengths.append(Ragged.from_arrow(batch["input_ids"]).lengths if size else np.zeros(len(batch), bool))
            if shard_format == "jsonl":
                looks.add(batch)
            yield batch

    ending, write = WRITERS[shard_format]
    name = f"{output.key}.{ending}"
    with output.file(name) as file:
        write(file, counted())
        content = content_digest(file)
        facts: Facts = {"file": name, "ending": ending, "bytes": file.tell(), "digest": content}
    tokens = np.concatenate(lengths)
    if size:
        fill = np.bincount((tokens * FILL_BINS - 1) // size, minlength=FILL_BINS)
        facts |= {"tokens": int(tokens.sum()), "longest": int(tokens.max()), "fill": fill.tolist()}
    return facts | {"rows": len(tokens), "dates": looks.dates, "like_json": looks.like_json}


def first_rows(store: Store, shard: Facts, count: int) -> list[dict[str, Any]]:
    with store.open(chunk(shard["file"])) as file:
        if shard["ending"] == "parquet":
            rows: list[dict[str, Any]] = next(pq.ParquetFile(file).iter_batches(count, use_threads=False)).to_pylist()
            return rows
        with igzip.open(file) as lines:
            return [json.loads(line) for line in islice(lines, count)]


def finish_shards(job: Job, plans: list[Facts], shards: list[Facts], counts: dict[str, int], **about: Any) -> Manifest:
    numbers: Counter[str] = Counter()
    parts: list[Facts] = []
    for plan, shard in zip(plans, shards, strict=True):
        split = plan["split"]
        parts.append(shard | {"split": split, "name": f"{split}-{numbers[split]:03}.{shard['ending']}"})
        numbers[split] += 1
    rows = {split: sum(part["rows"] for part in parts if part["split"] == split) for split in SPLITS}
    branch = job.branch if job.partition.branch else None
    about |= {
        "kind": job.corpus.kind(job.partition),
        "settings": job.corpus.card_settings(job.partition),
        **{name: sorted({column for part in parts for column in part.pop(name)}) for name in ("dates", "like_json")},
        "columns": BOXES[job.partition.box].columns(job.corpus.settings, branch),
    }
    return job.finish(
        parts,
        rows | counts | {"shards": len(parts), "bytes": total(parts, "bytes")},
        folder=job.partition.folder,
        about=about,
    )
