"""Finding the text of valid sources where equal documents do not find it.

A chapter that is held out as a file of its own is no whole passage of the book, but shares runs of words with one.
Rows of JSON and the like are never cut, so one row is compared with another in this way only in a *loose* search.

The search is loose where sources are not all rewritten alike, as when a page loses its menus and the held-out copy
stays whole. Both sides count as they are and as they were before rewriting, so no step can hide a copy.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, read_table, write_table
from corpus_assets.arrays.ngrams import are_among, index_ngrams, line_hashes, shared_ngrams
from corpus_assets.engine import TaskResult
from corpus_assets.steps.base.tasks import document_forms
from corpus_assets.steps.dedup.order import HELD_OUT_WORDS
from corpus_assets.steps.dedup.step import HeldOut, IndexedChunk, SignedChunk
from corpus_assets.storage import Store, TaskOutput, digest

_MANY_RUNS = 500  # more than a footer or a licence has


def index_held_out(output: TaskOutput, chunks: list[IndexedChunk], is_loose: bool) -> TaskResult:
    tables, lines = [], [np.zeros(0, np.uint64)]
    for chunk in chunks:
        documents = read_table(output.store, chunk["key"])["document"].to_numpy()
        is_plain = _of_documents(output.store, chunk, "keeps_lines")
        for (numbers, texts), plain in product(_distinct_forms(output.store, chunk, documents), (True, False)):
            some = texts.filter(is_plain[numbers] == plain)
            ngrams = index_ngrams(some, HELD_OUT_WORDS)[0]
            tables.append(pa.table({"gram": ngrams, "is_plain": np.full(len(ngrams), plain)}))
            if is_loose:
                lines.append(line_hashes(some)[0])
    write_table(output, pa.concat_tables(tables).sort_by("gram"))
    write_table(output, pa.table({"line": np.unique(np.concatenate(lines))}), digest(output.key, "lines"))
    return {}


def find_held_out(store: Store, chunk: SignedChunk, documents: Array, held_out: HeldOut) -> Array:
    """Return those of a chunk's documents that hold the text of a valid source."""
    found = [*_sharing_runs(store, chunk, documents, held_out)]
    if held_out.is_loose:
        found.append(_without_a_line_of_their_own(store, chunk, documents, held_out))
    return np.unique(np.concatenate([documents[:0], *found]))


def _sharing_runs(store: Store, chunk: SignedChunk, documents: Array, held_out: HeldOut) -> Iterator[Array]:
    """Yield the documents that hold runs of words from the index.

    A passage goes for one shared run. A whole text needs many, or most of its own, or else a footer that all files have
    would empty train.
    """
    ngrams = read_table(store, held_out.key)
    is_plain, is_passage = (_of_documents(store, chunk, name) for name in ("keeps_lines", "is_passage"))
    for (numbers, texts), plain in product(_distinct_forms(store, chunk, documents), (True, False)):
        theirs = ngrams if plain or held_out.is_loose else ngrams.filter(ngrams["is_plain"])
        if len(theirs):
            is_chosen = is_plain[numbers] == plain
            shared, total = shared_ngrams(texts.filter(is_chosen), theirs["gram"].to_numpy(), HELD_OUT_WORDS)
            allowed = np.where(is_passage[numbers[is_chosen]], 0, np.minimum(total / 2, _MANY_RUNS))
            yield numbers[is_chosen][shared > allowed]


def _without_a_line_of_their_own(store: Store, chunk: SignedChunk, documents: Array, held_out: HeldOut) -> Array:
    (texts,) = document_forms(store, chunk["text"], "", documents, with_preambles=False)
    hashes, owners = line_hashes(texts)
    is_held_out = are_among(hashes, read_table(store, digest(held_out.key, "lines"))["line"].to_numpy())
    found: Array = documents[np.setdiff1d(owners[is_held_out], owners[~is_held_out])]
    return found


def _distinct_forms(store: Store, chunk: SignedChunk, documents: Array) -> Iterator[tuple[Array, pa.Array]]:
    """Yield the numbers and the texts of these documents, and then those that they had before they were changed."""
    texts, *earlier = document_forms(store, chunk["text"], chunk["cleaned"], documents, with_preambles=False)
    yield documents, texts
    for before in earlier:
        is_changed = np.asarray(pc.not_equal(before, texts))
        yield documents[is_changed], before.filter(is_changed)


def _of_documents(store: Store, chunk: SignedChunk, column: str) -> Array:
    """Return a column's value in the first record of each document."""
    records = read_table(store, chunk["text"])
    values: Array = records[column].to_numpy()[records["opens"].to_numpy()]
    return values
