"""text_shards: the cleaned records of each split, numbered, in gzip files of a set size."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from corpus_assets.stages.columns import ARROW_TYPES
from corpus_assets.steps.job import Job, Output, Task
from corpus_assets.steps.shards import finish_shards, shard_ends, write_shard
from corpus_assets.steps.tables import KEPT, by_split, read_table, side_lengths, side_records, side_rows
from corpus_assets.store.chunks import Facts, Store
from corpus_assets.store.manifests import Manifest

Span = tuple[Facts, int, int]  # a side, and a range of its records


def run(job: Job) -> Manifest:
    sides, limit = job.input("split_corpus").parts, job.settings.shards.size_bytes
    plans: list[Facts] = []
    for run in by_split(sides):
        first_id = 0
        for spans in _shard_spans(job.store, run, limit):
            rows = sum(end - start for _, start, end in spans)
            plans.append({"split": run[0]["split"], "spans": spans, "first_id": first_id, "rows": rows})
            first_id += rows
    columns = job.corpus.settings.read.shard_columns
    shards = job.compute(Task(_write, (plan, columns), [plan, columns], _weight(plan["spans"])) for plan in plans)
    return finish_shards(
        job, plans, shards, {}, summary="Text cleaned by ftfy, one document, passage or other record a row."
    )


def _shard_spans(store: Store, sides: list[Facts], limit: int) -> Iterator[list[Span]]:
    spans: list[Span] = []
    held = 0
    for side in sides:
        if held + side["bytes"] < limit:  # no need to read it
            ends, held = list[int](), held + side["bytes"]
        else:
            ends, held = shard_ends(side_lengths(store, side), held, limit)
        start = 0
        for end in ends:
            yield [*spans, (side, start, end)]
            spans, start = [], end
        if start < side["rows"]:
            spans.append((side, start, side["rows"]))
    if spans:
        yield spans


def _weight(spans: list[Span]) -> int:
    return sum(side["bytes"] * (end - start) // side["rows"] for side, start, end in spans)


def _write(output: Output, plan: Facts, columns: Mapping[str, str]) -> Facts:
    def batches() -> Iterator[pa.Table]:
        first_id = plan["first_id"]
        for side, start, end in plan["spans"]:
            texts = side_records(output.store, side).to_strings()[start:end]
            kept = {name: _kept(output.store, side, name, kind)[start:end] for name, kind in columns.items()}
            yield pa.table({"id": np.arange(first_id, first_id + len(texts)), "text": texts, **kept})
            first_id += len(texts)

    return write_shard(output, "jsonl", batches())


def _kept(store: Store, side: Facts, name: str, kind: str) -> pa.Array:
    table = read_table(store, side["clean"])
    if KEPT + name not in table.column_names:  # only other sources keep it
        return pa.nulls(side["rows"], ARROW_TYPES[kind])
    return table[KEPT + name].take(side_rows(store, side))
