"""Marking the tokens of planned blocks."""

import json
from typing import cast

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Ragged, read_table, write_table
from corpus_assets.engine import StoredFile, TokenizerTraits
from corpus_assets.steps.pack.compact_tasks import CompactBlockBuilder, common_engine
from corpus_assets.steps.pack.step import BlockSpec, PlannedShard
from corpus_assets.steps.tokenize.engines import Transformers
from corpus_assets.steps.tokenize.stored import Stream, load_engine, text_length
from corpus_assets.steps.words.step import Marks
from corpus_assets.steps.words.stored import text_marks
from corpus_assets.steps.wwm.stored import load_vocabulary
from corpus_assets.steps.wwm.token_marks import continuing_tokens
from corpus_assets.storage import TaskOutput


def mark_blocks(output: TaskOutput, shard: PlannedShard, rows: slice, spec: BlockSpec) -> Marks:
    store, chunks, joiner = output.store, shard["chunks"], spec.branch.joiner
    plan, builder = read_table(store, shard["plan"])[rows], CompactBlockBuilder(store, shard, spec)
    lengths = [text_length(chunk, joiner) for chunk in chunks]
    marks = Stream(lengths, lambda number: text_marks(store, chunks[number], chunks[number]["words"], joiner))
    engine, groups, count = common_engine(store, chunks, spec), [], 0
    plain = cast(Transformers, load_engine(store, spec.traits, "transformers"))
    for row in range(0, len(plan), spec.row_group):
        blocks = plan[row : row + spec.row_group]
        ids, on_text = builder.ids(blocks), marks.slices(blocks["start"].to_numpy(), blocks["end"].to_numpy())
        continuing = continuing_tokens(builder.texts(blocks), ids, on_text.values, engine, plain, spec.traits)
        groups.append(Ragged(ids.offsets, continuing).to_lists())
        count += int(continuing.sum())
    write_table(output, pa.table({"continues": pa.chunked_array(groups)}))
    return {"continuing": count}


def write_id_map(output: TaskOutput, traits: TokenizerTraits) -> StoredFile:
    """Write wwm_vocab.json, which gives the plain id of each `##` form of a Chinese character."""
    vocabulary = load_vocabulary(output.store, traits)
    extended = np.flatnonzero(vocabulary.plain != np.arange(len(vocabulary.plain)))
    plain_ids = dict(zip(extended.tolist(), vocabulary.plain[extended].tolist(), strict=True))
    content = {"vocabulary_size": traits.vocabulary_size, "added_tokens": vocabulary.added, "plain_ids": plain_ids}
    with output.file(name := f"{output.key}.map") as file:
        file.write(json.dumps(content, ensure_ascii=False).encode())
    return {"file": name}
