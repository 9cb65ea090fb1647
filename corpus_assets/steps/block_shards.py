"""block_shards: the planned blocks are filled, given their word marks if they have any, and written."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Ragged
from corpus_assets.stages.wwm import FORMS
from corpus_assets.steps import compact_blocks, document_blocks
from corpus_assets.steps.engines import load_vocabulary
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.plans import Shape
from corpus_assets.steps.previews import sample_blocks
from corpus_assets.steps.shards import finish_shards, write_shard
from corpus_assets.steps.tables import read_table
from corpus_assets.store.chunks import Facts
from corpus_assets.store.manifests import Manifest

_SUMMARIES = {
    "compact": "Blocks of whole records or lines. `input_ids` is exactly what the tokenizer gives for `text`.",
    "concat": "Documents end to end, cut into blocks. `seq_lengths` has the length of each one's piece.",
    "best-fit": "Documents placed whole in blocks, by best fit. `seq_lengths` has the length of each.",
    "sidecar": "In `segment_info`, 0 begins a word, 1 continues it and -1 is a special token.",
    "vocab": "But a Chinese character that continues a word has the id of its `##` form; see wwm_vocab.json.",
    "chinese_ref": "`chinese_ref` has the positions of the Chinese characters that continue a word.",
}


def run(job: Job) -> Manifest:
    branch, shape = job.branch, Shape.of(job)
    plans = job.input("packed_blocks" if branch.wwm == "none" else "wwm_blocks").parts
    source = job.partition.source
    shards = job.compute(
        Task(_write, (plan, shape, source), [plan["identity"], source], plan["bytes"]) for plan in plans
    )
    about: dict[str, Any] = {
        "summary": " ".join(_SUMMARIES[kind] for kind in (branch.packing, branch.wwm) if kind != "none"),
        "profile": job.profile.model_dump(),
        "samples": job.compute(Task(sample_blocks, (shard, shape), shard["digest"], 0) for shard in shards[:1]),
    }
    if branch.wwm == "vocab":
        about["id_map"] = job.compute([Task(_write_id_map, (job.profile,), None, 0)])[0]["file"]
    return finish_shards(job, plans, shards, {"tokens": total(shards, "tokens")}, **about)


def _write(output: Output, shard: Facts, shape: Shape, source: str) -> Facts:
    store, branch = output.store, shape.branch
    plan = read_table(store, shard["plan"])
    filler = (compact_blocks if branch.packing == "compact" else document_blocks).Filler.of(store, shard, shape)
    marks = [read_table(store, key)["continues"].chunk(0) for key in shard.get("marks", [])]

    def row_groups() -> Iterator[pa.Table]:
        for row in range(0, len(plan), shape.row_group):
            blocks = plan[row : row + shape.row_group]
            columns = filler.columns(blocks)
            if marks:
                continuing = Ragged.from_arrow(pa.chunked_array(marks)[row : row + len(blocks)]).values
                ids = Ragged.from_arrow(columns["input_ids"])
                columns |= FORMS[branch.wwm](ids, continuing, load_vocabulary(store, shape.profile))
            yield pa.table(
                {
                    "id": np.arange(len(blocks)) + shard["first_id"] + row,
                    **columns,
                    "source": pa.repeat(source, len(blocks)),
                }
            )

    return write_shard(output, branch.shard_format, row_groups(), shape.size)


def _write_id_map(output: Output, profile: Profile) -> Facts:
    vocabulary = load_vocabulary(output.store, profile)
    extended = np.flatnonzero(vocabulary.plain != np.arange(len(vocabulary.plain)))
    plain_ids = dict(zip(extended.tolist(), vocabulary.plain[extended].tolist(), strict=True))
    content = {"vocabulary_size": profile.vocabulary_size, "added_tokens": vocabulary.added, "plain_ids": plain_ids}
    with output.file(name := f"{output.key}.map") as file:
        file.write(json.dumps(content, ensure_ascii=False).encode())
    return {"file": name}
