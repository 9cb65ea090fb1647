"""Comparing the documents that two builds dropped as copies."""

import numpy as np
import polars as pl

from corpus_assets.arrays import Array, read_table
from corpus_assets.arrays.documents import documents_in, hashes_of
from corpus_assets.errors import PassingError
from corpus_assets.steps.base.drop import Returned
from corpus_assets.steps.base.tasks import places_of
from corpus_assets.steps.dedup.returns import JudgedChunk, Returns
from corpus_assets.storage import Store, TaskOutput

_SAME = ["file", "hash"]


def find_returns(output: TaskOutput, old: list[JudgedChunk], new: list[tuple[JudgedChunk, str]]) -> Returns:
    """Find the texts that a file had only as dropped copies, and now has among its kept documents."""
    store = output.store
    try:
        copies = pl.concat(_documents(store, chunk).filter("is_dropped") for chunk in old).select(_SAME).unique()
        was_kept = pl.concat(_kept(store, chunk).join(copies, _SAME, "semi") for chunk in old)
    except (FileNotFoundError, PassingError):  # the last build's tables are gone, and they serve only this note
        return {"files": []}
    copies = copies.join(was_kept, _SAME, "anti")
    back = pl.concat(
        _kept(store, chunk, read_table(store, signed)["document"].to_numpy()).join(copies, _SAME, "semi")
        for chunk, signed in new
    )
    by_file = back.group_by("file").agg(pl.col("line").min(), pl.len()).sort("file")
    return {"files": [Returned(file=file, line=line, documents=count) for file, line, count in by_file.iter_rows()]}


def _documents(store: Store, chunk: JudgedChunk) -> pl.DataFrame:
    records = read_table(store, chunk.text)
    lines = records["line"].to_numpy()[records["opens"].to_numpy()]
    is_dropped = np.isin(np.arange(len(lines)), read_table(store, chunk.drop_list)["document"].to_numpy())
    files, lines = places_of(lines, chunk.slices)
    hashes = hashes_of(documents_in(records), 0)
    return pl.DataFrame({"file": files, "line": lines, "hash": hashes, "is_dropped": is_dropped})


def _kept(store: Store, chunk: JudgedChunk, among: Array | None = None) -> pl.DataFrame:
    documents = _documents(store, chunk)
    return (documents if among is None else documents[among]).filter(~pl.col("is_dropped"))
