"""Finding the text of valid sources where it was cut into other records than theirs.

A chapter that is held out as a file of its own is no whole passage of the book, so equal documents do not find it.
Rows of JSON and the like are never cut, so one row is not compared with another in this way.

Under `max_line_repeats`, a copy of a held-out page loses its menus while that page stays whole. Its lines give it away.
"""

from itertools import product

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, read_table, write_table
from corpus_assets.arrays.ngrams import are_among, index_ngrams, shared_ngrams
from corpus_assets.engine import TaskResult
from corpus_assets.steps.dedup.settings import HELD_OUT_WORDS
from corpus_assets.steps.lines.lines import Lines
from corpus_assets.steps.read.records.documents import document_texts
from corpus_assets.storage import Store, TaskOutput, digest

_MANY_RUNS = 500  # more than a footer or a licence has


def index_held_out(output: TaskOutput, text_tables: list[str], with_lines: bool) -> TaskResult:
    if with_lines:
        hashes = [_line_hashes(read_table(output.store, key)["text"].combine_chunks())[0] for key in text_tables]
        write_table(output, pa.table({"line": np.unique(np.concatenate(hashes))}), digest(output.key, "lines"))
    tables = []
    for records, plain in product((read_table(output.store, key) for key in text_tables), (True, False)):
        texts = records["text"].filter(records["keeps_lines"].to_numpy() == plain).combine_chunks()
        ngrams = index_ngrams(texts, HELD_OUT_WORDS)[0]
        tables.append(pa.table({"gram": ngrams, "is_plain": np.full(len(ngrams), plain)}))
    write_table(output, pa.concat_tables(tables).sort_by("gram"))
    return {}


def find_held_out(store: Store, text_table: str, documents: Array, index: str, with_lines: bool) -> Array:
    """Return those of the documents that hold runs of words from the index.

    A passage goes for one shared run. A whole text needs many, or most of its own, or else a footer that all files have
    would empty train. `with_lines`, a document also goes if the index has each of its lines.
    """
    records, ngrams = read_table(store, text_table), read_table(store, index)
    opens, found = records["opens"].to_numpy(), [documents[:0]]
    texts = document_texts(records["text"].combine_chunks(), opens, "\n")
    is_plain, is_passage = (records[name].to_numpy()[opens] for name in ("keeps_lines", "is_passage"))
    for plain in (True, False):
        some, theirs = documents[is_plain[documents] == plain], ngrams if plain else ngrams.filter(ngrams["is_plain"])
        if len(theirs):
            shared, own = shared_ngrams(texts.take(some), theirs["gram"].to_numpy(), HELD_OUT_WORDS)
            found.append(some[shared > np.where(is_passage[some], 0, np.minimum(own / 2, _MANY_RUNS))])
    if with_lines:
        hashes, owners = _line_hashes(texts.take(documents))
        is_own = ~are_among(hashes, read_table(store, digest(index, "lines"))["line"].to_numpy())
        found.append(np.delete(documents, owners[is_own]))
    return np.unique(np.concatenate(found))


def _line_hashes(texts: pa.Array) -> tuple[Array, Array]:
    """Return the hash of each line that is not blank, and the index of its text."""
    lines = Lines.of(texts)
    return lines.hashes(lines.is_filled), lines.records[lines.is_filled]
