"""Marking the words of a chunk."""

import pyarrow as pa

from corpus_assets.arrays import write_table
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.words.segment import continuations, load_segmenter
from corpus_assets.steps.words.step import Marks
from corpus_assets.storage import TaskOutput


def segment_chunk(output: TaskOutput, chunk: SplitChunk, name: str, version: str | None, words: list[str]) -> Marks:
    marks = continuations(SplitRecords(output.store, chunk).texts(), load_segmenter(name, version), words)
    write_table(output, pa.table({"continues": marks.to_lists()}))
    return {"continuing": int(marks.values.sum())}
