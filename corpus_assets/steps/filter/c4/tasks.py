"""Removing lines from the records of one chunk."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays.documents import documents_in
from corpus_assets.arrays.ngrams import batches
from corpus_assets.conversations.records import are_conversations
from corpus_assets.steps.base import Answer
from corpus_assets.steps.filter.c4.lines import Lines
from corpus_assets.steps.filter.rules import BATCH_BYTES, languages_of
from corpus_assets.steps.filter.settings import Filter


def remove_lines(records: pa.Table, rules: Filter, languages: list[str]) -> Answer:
    texts = records["text"].combine_chunks()
    codes = languages_of(documents_in(records), languages)[np.cumsum(records["opens"].to_numpy()) - 1]
    shortened, is_prose = texts, ~are_conversations(records)
    for code in filter(rules.removes_lines, np.unique(codes[is_prose])):
        chosen = is_prose & (codes == code)
        of_language = batches(texts.filter(chosen), BATCH_BYTES)
        kept = pa.concat_arrays([Lines(batch, code, rules.preset == "c4").kept() for batch in of_language])
        shortened = pc.replace_with_mask(shortened, chosen, kept)
    removed = pc.subtract(pc.utf8_length(texts), pc.utf8_length(shortened))
    return Answer({"text": shortened}, {"characters_removed": pc.sum(removed, min_count=0).as_py()})
