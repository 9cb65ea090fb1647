"""Writing shards of text and of blocks, and spelling out the first blocks for the report."""

import re
from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Ragged, read_table
from corpus_assets.engine.traits import unspellable_name
from corpus_assets.publish.steps import BlockPreviews, ShardFile
from corpus_assets.steps.base.text import KEPT
from corpus_assets.steps.pack.compact_tasks import CompactBlockBuilder
from corpus_assets.steps.pack.step import BlockSpec, PlannedShard
from corpus_assets.steps.pack.tasks import DocumentBlockBuilder
from corpus_assets.steps.read.records.parse import ARROW_TYPES
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.tokenize.engines import Transformers
from corpus_assets.steps.tokenize.stored import load_engine
from corpus_assets.steps.write.shards import write_shard
from corpus_assets.steps.write.step import TextShardPlan, WrittenShard
from corpus_assets.steps.write.stored import first_rows
from corpus_assets.steps.wwm.stored import load_vocabulary
from corpus_assets.steps.wwm.token_marks import FORMS
from corpus_assets.storage import TaskOutput

_PREVIEW_BLOCKS, _PREVIEW_TOKENS = 2, 160
_RENAMED_SPECIAL = re.compile(unspellable_name(r"(\d+)"))


def write_text_shard(output: TaskOutput, plan: TextShardPlan, columns: Mapping[str, str]) -> WrittenShard:
    def batches() -> Iterator[pa.Table]:
        first_id = plan["first_id"]
        for chunk, start, end in plan["spans"]:
            records = SplitRecords(output.store, chunk)
            table = {"id": np.arange(end - start) + first_id, "text": records.texts().to_strings()[start:end]}
            for name, kind in columns.items():
                kept = records.column(KEPT + name)  # None if only other sources keep it
                table[name] = pa.nulls(end - start, ARROW_TYPES[kind]) if kept is None else kept[start:end]
            yield pa.table(table)
            first_id += end - start

    return write_shard(output, "jsonl", batches())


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


def preview_blocks(output: TaskOutput, shard: ShardFile, spec: BlockSpec) -> BlockPreviews:
    """Spell out how the first blocks begin: as words under whole-word masking, and otherwise as tokens."""
    tokenizer = cast(Transformers, load_engine(output.store, spec.traits, "transformers"))
    preview = BlockPreviews(blocks=[])
    for row in first_rows(output.store, shard, _PREVIEW_BLOCKS):
        ids, tokens = np.array(row["input_ids"][:_PREVIEW_TOKENS]), len(row["input_ids"])
        continues = np.zeros(len(ids), bool)
        if spec.branch.wwm != "none":
            vocabulary = load_vocabulary(output.store, spec.traits)
            continues = vocabulary.is_piece[ids] | np.isin(np.arange(len(ids)), row.get("chinese_ref", []))
            continues[np.flatnonzero(np.array(row.get("segment_info", []))[: len(ids)] == 1)] = True
            ids = vocabulary.plain[ids]
        units: list[str] = []
        for text, joins in zip(tokenizer.spell(ids.tolist()), continues, strict=True):
            if joins and units:
                units[-1] += text.strip()
            elif text:
                units.append(_RENAMED_SPECIAL.sub(r"⟨\1⟩", text))
        preview["blocks"].append({"units": units, "tokens": tokens, "cut": tokens > len(ids)})
    return preview
