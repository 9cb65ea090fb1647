"""Finding the text of valid sources where it was cut into other records than theirs.

A chapter that is held out as a file of its own is no whole passage of the book, so equal documents do not find it.
Rows of JSON and the like are never cut, so one row is not compared with another in this way.
"""

from itertools import product

import numpy as np
import pyarrow as pa

from corpus_assets.stages.documents import document_texts
from corpus_assets.stages.overlap import index_grams, shared_grams
from corpus_assets.stages.ragged import Array
from corpus_assets.steps.job import Job, Output, Task
from corpus_assets.steps.tables import read_table, write_table
from corpus_assets.store.chunks import Facts, Store

_WORDS = 50  # in a row; so many are not shared by chance
_MANY_RUNS = 500  # more than a footer or a licence has


def index_held_out(job: Job, valid_chunks: list[Facts]) -> str | None:
    """Return the key of the index of these signed chunks, or None if the job's source has no use for it."""
    has_lines = any(chunk["has_lines"] for chunk in [*job.input("clean_corpus").parts, *valid_chunks])
    if job.settings.split.valid or not (valid_chunks and has_lines):
        return None
    cleaned = [chunk["clean"] for chunk in valid_chunks]
    key: str = job.compute_once([Task(_index, (cleaned,), cleaned, 0)])[0]["key"]
    return key


def find_held_out(store: Store, clean: str, documents: Array, index: str) -> Array:
    """Return those of the documents that hold words of the index.

    A passage goes for one shared run. A whole text needs many, or most of its own, or else a footer that all files have
    would empty train.
    """
    records, grams = read_table(store, clean), read_table(store, index)
    opens, found = records["opens"].to_numpy(), [documents[:0]]
    texts = document_texts(records["text"].combine_chunks(), opens, "\n")
    is_plain, is_passage = (records[name].to_numpy()[opens] for name in ("keeps_lines", "is_passage"))
    for plain in (True, False):
        some, theirs = documents[is_plain[documents] == plain], grams if plain else grams.filter(grams["is_plain"])
        if len(theirs):
            shared, own = shared_grams(texts.take(some), theirs["gram"].to_numpy(), _WORDS)
            found.append(some[shared > np.where(is_passage[some], 0, np.minimum(own / 2, _MANY_RUNS))])
    return np.concatenate(found)


def _index(output: Output, chunks: list[str]) -> Facts:
    tables = []
    for records, plain in product((read_table(output.store, key) for key in chunks), (True, False)):
        texts = records["text"].filter(records["keeps_lines"].to_numpy() == plain).combine_chunks()
        grams = index_grams(texts, _WORDS)[0]
        tables.append(pa.table({"gram": grams, "is_plain": np.full(len(grams), plain)}))
    write_table(output, pa.concat_tables(tables).sort_by("gram"))
    return {}
