"""Writing shards of text and of blocks."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Ragged, read_table
from corpus_assets.conversations import MESSAGES, TOOLS
from corpus_assets.steps.base.text import KEPT
from corpus_assets.steps.pack.compact_tasks import CompactBlockBuilder
from corpus_assets.steps.pack.step import BlockSpec, PlannedShard
from corpus_assets.steps.pack.tasks import DocumentBlockBuilder
from corpus_assets.steps.read.records.parse import ARROW_TYPES
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.write.shards import write_shard
from corpus_assets.steps.write.step import TextShardPlan, WrittenShard, published_name
from corpus_assets.steps.wwm.stored import load_vocabulary
from corpus_assets.steps.wwm.token_marks import FORMS
from corpus_assets.storage import TaskOutput


def write_text_shard(
    output: TaskOutput, plan: TextShardPlan, columns: Mapping[str, str], with_messages: bool
) -> WrittenShard:
    def batches() -> Iterator[pa.Table]:
        first_id = plan["first_id"]
        for chunk, start, end in plan["spans"]:
            records = SplitRecords(output.store, chunk)
            table = {"id": np.arange(end - start) + first_id, "text": _texts(records, chunk, slice(start, end))}
            for name, kind in columns.items():
                table[published_name(name, with_messages)] = _column(
                    records, KEPT + name, ARROW_TYPES[kind], start, end
                )
            for name in (MESSAGES, TOOLS) if with_messages else ():
                table[name] = _column(records, name, pa.large_string(), start, end).cast(pa.large_binary())
            yield pa.table(table)
            first_id += end - start

    return write_shard(output, "jsonl", batches())


def _texts(records: SplitRecords, chunk: SplitChunk, rows: slice) -> pa.Array:
    """Return the texts of some records. That of a conversation is left empty, so the row reads as one again."""
    texts = records.texts(rows).to_strings()
    return pc.if_else(records.are_conversations()[rows], "", texts) if "conversations" in chunk else texts


def _column(records: SplitRecords, name: str, kind: pa.DataType, start: int, end: int) -> pa.Array:
    values = records.column(name)  # None if only other sources have it
    return pa.nulls(end - start, kind) if values is None else values[start:end]


def write_block_shard(output: TaskOutput, shard: PlannedShard, spec: BlockSpec, source: str) -> WrittenShard:
    store, plan = output.store, read_table(output.store, shard["plan"])
    builder = (CompactBlockBuilder if spec.is_compact else DocumentBlockBuilder)(store, shard, spec)
    marks = [read_table(store, key)["continues"].chunk(0) for key in shard.get("marks", [])]

    def row_groups() -> Iterator[pa.Table]:
        for row in range(0, len(plan), spec.row_group):
            blocks = plan[row : row + spec.row_group]
            columns = {"id": np.arange(len(blocks)) + shard["first_id"] + row, **builder.columns(blocks)}
            if marks:
                continuing = Ragged.from_arrow(pa.chunked_array(marks)[row : row + len(blocks)]).values
                ids = Ragged.from_arrow(columns["input_ids"])
                columns |= FORMS[spec.branch.wwm](ids, continuing, load_vocabulary(store, spec.traits))
            yield pa.table(columns | {"source": pa.repeat(source, len(blocks))})

    return write_shard(output, spec.branch.shard_format, row_groups(), spec.size)
