"""contaminated: the documents that share a run of words with an evaluation file."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.errors import BadRecordError
from corpus_assets.settings import Clean, Read
from corpus_assets.stages.clean import clean
from corpus_assets.stages.convert.rows import EVERY_COLUMN
from corpus_assets.stages.overlap import index_grams, shared_grams
from corpus_assets.stages.read import read_every_string, read_text
from corpus_assets.steps.job import Job, Output, Task
from corpus_assets.steps.pieces import cut_file
from corpus_assets.steps.raw_files import open_raw
from corpus_assets.steps.sieves import Sifted, finish_sieve, sifted_chunks, write_drops
from corpus_assets.steps.tables import read_table, write_table
from corpus_assets.store.chunks import Facts
from corpus_assets.store.curation import evaluation_files
from corpus_assets.store.listing import RawFile
from corpus_assets.store.manifests import Manifest

_PIECE_BYTES = 8_000_000


def run(job: Job) -> Manifest:
    files, words = evaluation_files(job.settings), job.settings.dedup.against_words
    (index,) = job.compute_once([Task(_index, (files, job.settings.clean, words), None, 0)])
    chunks = job.compute(
        Task(_search, (chunk, None if job.settings.split.valid else index["key"], words), chunk.name, chunk.bytes)
        for chunk in sifted_chunks(job)
    )
    return finish_sieve(
        job, chunks, {name: index[name] for name in ("evaluation_records", "evaluation_records_too_short")}
    )


def _index(output: Output, files: list[RawFile], cleaning: Clean, words: int) -> Facts:
    reading, grams = Read(text_column=EVERY_COLUMN, record="line"), [np.zeros(0, np.uint64)]
    records = too_short = 0
    for file in files:
        with open_raw(file, reading) as opened:
            for piece in cut_file(opened.stream, opened.reader, reading, _PIECE_BYTES):
                try:
                    texts, longest = _texts(piece.data, opened.reader, cleaning)
                except BadRecordError as error:
                    raise BadRecordError(piece.line + error.line, error.problem) from None
                grams.append(index_grams(texts, words)[0])
                records, too_short = records + len(longest), too_short + index_grams(longest, words)[1]
    write_table(output, pa.table({"gram": np.sort(np.concatenate(grams))}))
    return {"evaluation_records": records, "evaluation_records_too_short": too_short}


def _texts(data: bytes, reader: str, cleaning: Clean) -> tuple[pa.Array, pa.Array]:
    """Of each record that has any: its strings joined, and the longest, which is most likely to be quoted alone."""
    if reader == "text":
        both = [read_text(data, Read()).texts] * 2
    else:
        records = [strings for strings in read_every_string(data) if strings]
        both = [pa.array(map(choose, records), pa.large_string()) for choose in (b"\n".join, partial(max, key=len))]
    joined, longest = (clean(texts, cleaning) for texts in both)
    return joined, longest.filter(pc.not_equal(longest, ""))


def _search(output: Output, chunk: Sifted, index: str | None, words: int) -> Facts:
    """A source that is named as valid has no index, since it stays whole."""
    numbers, texts = chunk.documents(output.store)
    found = numbers[:0]
    if index:
        found = numbers[shared_grams(texts, read_table(output.store, index)["gram"].to_numpy(), words)[0] > 0]
    return write_drops(output, chunk.clean, found, ["contaminated"] * len(found))
