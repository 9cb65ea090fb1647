"""Removing lines from the records of one chunk."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays.ngrams import batches
from corpus_assets.steps.base.drop import FilteredChunk
from corpus_assets.steps.base.tasks import rewrite_records
from corpus_assets.steps.base.text import TextChunk
from corpus_assets.steps.filter.c4.lines import Lines
from corpus_assets.steps.filter.rules import BATCH_BYTES, languages_of
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.steps.read.records.documents import document_texts
from corpus_assets.storage import TaskOutput


def remove_lines(output: TaskOutput, chunk: FilteredChunk, rules: Filter, languages: list[str], step: str) -> TextChunk:
    tally = {"characters_removed": 0}

    def rewrite(records: pa.Table) -> dict[str, pa.Array]:
        texts, opens = records["text"].combine_chunks(), records["opens"].to_numpy()
        codes = languages_of(document_texts(texts, opens, "\n"), languages)[np.cumsum(opens) - 1]
        new = texts
        for code in filter(rules.removes_lines, np.unique(codes)):
            some = batches(texts.filter(codes == code), BATCH_BYTES)
            kept = pa.concat_arrays([Lines(batch, code, rules.preset == "c4").kept() for batch in some])
            new = pc.replace_with_mask(new, codes == code, kept)
        tally["characters_removed"] = pc.sum(
            pc.subtract(pc.utf8_length(texts), pc.utf8_length(new)), min_count=0
        ).as_py()
        return {"text": new}

    return {**rewrite_records(output, chunk, rewrite, step), "tally": tally}
