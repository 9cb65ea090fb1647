"""Reading back the conversations that are in the dataset `text`, but not in some dataset of blocks."""

from collections.abc import Iterator

import numpy as np

from corpus_assets.arrays import read_table
from corpus_assets.conversations import TOO_LONG, UNFIT
from corpus_assets.engine import SPLITS, Corpus, Row
from corpus_assets.engine.lineage import Lineage
from corpus_assets.inspection.dropped import Query, kept_columns, wanted_records
from corpus_assets.publish.steps import DatasetManifest
from corpus_assets.steps.base.text import origins_of
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.steps.tokenize.step import Tokenized
from corpus_assets.steps.tokenize.stored import conversation_spans


def left_out_conversations(corpus: Corpus, blocks: DatasetManifest, query: Query) -> Iterator[Row]:
    """Yield the wanted conversations of a source that these blocks lack: those of train, and then those of valid."""
    lineage, partition = Lineage(corpus, blocks), blocks.partition
    numbers = [number for split in SPLITS for number in lineage.last(SplitCorpus).about["chunks"][split]]
    room = partition.size - blocks.about["settings"]["reserve_tokens"]
    for number, chunk in zip(numbers, lineage.last(Tokenized).parts, strict=True):
        starts, ends = conversation_spans(corpus.store, chunk)
        lengths = ends - starts
        left_out = np.flatnonzero((lengths == 0) | (lengths > room))
        if not len(left_out):
            continue
        records, outline = SplitRecords(corpus.store, chunk), read_table(corpus.store, chunk["outline"])
        table = records.table(np.flatnonzero(records.are_conversations())[left_out])
        problems = outline["problem"].filter(outline["is_conversation"]).take(left_out).to_pylist()
        reasons = [UNFIT if problem else TOO_LONG for problem in problems]
        for index in wanted_records(corpus, lineage, number, query, table, reasons):
            (row,), tokens = table.take([index]).to_pylist(), int(lengths[left_out[index]])
            origin = next(origins_of([row["line"]], lineage.last(CleanCorpus).about["origins"][number]))
            problem = problems[index] and corpus.shown(f"The chat template {problems[index]}.")
            found = {"problem": problem} if problem else {"measured": {"tokens": tokens}}
            place = {"source": partition.source, **origin, "reason": reasons[index], "dataset": partition.dataset}
            yield place | found | kept_columns(row) | {"text": row["text"]}
