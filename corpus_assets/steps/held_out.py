"""Finding the text of valid sources in plain text that was cut into other records than theirs.

A chapter that is held out as a file of its own is no whole passage of the book, so equal documents do not find it.
"""

import numpy as np
import pyarrow as pa

from corpus_assets.stages.documents import document_edges
from corpus_assets.stages.overlap import index_grams, shared_shares
from corpus_assets.stages.ragged import Array
from corpus_assets.steps.job import Job, Output, Task
from corpus_assets.steps.tables import read_table, write_table
from corpus_assets.store.chunks import Facts, Store

_WORDS = 50  # in a row; so many are not shared by chance


def index_held_out(job: Job, valid_chunks: list[str]) -> str | None:
    """Return the key of the index of these cleaned chunks, or None if the job's source has no use for it."""
    has_lines = any(chunk["has_lines"] for chunk in job.input("clean_corpus").parts)
    if job.settings.split.valid or not (valid_chunks and has_lines):
        return None
    key: str = job.compute_once([Task(_index, (valid_chunks,), valid_chunks, 0)])[0]["key"]
    return key


def find_held_out(store: Store, clean: str, documents: Array, index: str) -> Array:
    """Return those of the documents that are plain text and hold words of the index.

    A passage goes for one shared run. A whole text goes if most of its runs are shared, or else a footer that all
    files have would empty train.
    """
    records = read_table(store, clean)
    rows = document_edges(records["opens"].to_numpy())[documents]
    is_plain = records["keeps_lines"].to_numpy()[rows]
    plain = records.take(rows[is_plain])
    shares = shared_shares(plain["text"].combine_chunks(), read_table(store, index)["gram"].to_numpy(), _WORDS)
    found: Array = documents[is_plain][shares > np.where(plain["is_passage"].to_numpy(), 0, 0.5)]
    return found


def _index(output: Output, chunks: list[str]) -> Facts:
    grams = [index_grams(read_table(output.store, key)["text"].combine_chunks(), _WORDS)[0] for key in chunks]
    write_table(output, pa.table({"gram": np.sort(np.concatenate(grams))}))
    return {}
