"""Giving hits their rows, raw files and lines. Where the store no longer knows those, they are null."""

from contextlib import suppress
from posixpath import basename

import numpy as np
import polars as pl

from corpus_assets.arrays import Array, offsets_of
from corpus_assets.engine import AnyManifest, Corpus, SplitName
from corpus_assets.engine.lineage import Lineage
from corpus_assets.errors import CorpusError
from corpus_assets.inspection.origins import Origins, entries_at
from corpus_assets.inspection.source_origins import ORIGINS, Spans, Stream
from corpus_assets.publish.steps import ExportManifest
from corpus_assets.search.published import Split
from corpus_assets.steps.export.tasks import megatron_lengths
from corpus_assets.steps.mix.documents import chosen_starts
from corpus_assets.steps.tokenize.step import Tokenized

PLACES = pl.Schema(
    {"row": pl.Int64(), "file": pl.String(), "line": pl.Int64(), "page": pl.Int32(), "chapter": pl.String()}
)
_ORIGIN = PLACES.names()[1:]
_ROWS_AT_ONCE = 200_000


def entries_of(origins: Origins, split: SplitName, rows: Array, offsets: Array) -> pl.DataFrame:
    """Return the entry of a dataset's table of origins for each place."""
    distinct = np.unique(rows)
    if len(distinct) and distinct[-1] >= origins.rows(split):
        raise CorpusError(f"{origins.name} is out of step with what it was made from.")
    found = [pl.DataFrame(ORIGINS.empty_table()).with_columns(index=np.zeros(0, np.int64))]
    for start in range(0, len(distinct), _ROWS_AT_ONCE):
        some = distinct[start : start + _ROWS_AT_ONCE]
        table, here = origins.of(split, some), np.flatnonzero((rows >= some[0]) & (rows <= some[-1]))
        found.append(pl.DataFrame(table.take(entries_at(table, rows[here], offsets[here]))).with_columns(index=here))
    return pl.concat(found).sort("index")


def in_dataset(origins: Origins | None, split: SplitName, hits: pl.DataFrame) -> pl.DataFrame:
    """Add the file and the line to hits, and leave out those that run on from one document into another."""
    with suppress(CorpusError, OSError):
        if origins:
            first = entries_of(origins, split, hits["row"].to_numpy(), hits["offset"].to_numpy())
            hits = hits.hstack(first.select(_ORIGIN))
            whole, cut = hits.filter(pl.col("next_row").is_null()), hits.drop_nulls("next_row")
            following = entries_of(origins, split, cut["next_row"].to_numpy(), cut["next_offset"].to_numpy())
            return pl.concat([whole, cut.filter(~following["opens"])])
    return unplaced(hits)


def in_export(corpus: Corpus, manifest: ExportManifest, split: Split, positions: Array) -> pl.DataFrame:
    """Return the places of tokens in an export of documents. Its row is Megatron's document, or else the token."""
    hits, offsets = pl.DataFrame({"row": positions}), np.zeros_like(positions)
    index = split.paths[0].removesuffix(".bin") + ".idx"
    with suppress(CorpusError, OSError):
        if basename(index) in manifest.files:
            starts = offsets_of(megatron_lengths(corpus.store, index))
            documents = np.searchsorted(starts, positions, "right") - 1
            hits, offsets = pl.DataFrame({"row": documents}), positions - starts[documents]
        if manifest.is_published(corpus.store) and manifest.partition.source:
            return hits.hstack(_of_tokens(corpus, manifest, split.name, positions))
        if manifest.is_published(corpus.store):
            return _of_chosen_documents(corpus, manifest, split, hits["row"].to_numpy(), offsets)
    return unplaced(hits)


def in_export_of_blocks(positions: Array, in_mix: pl.DataFrame, tokens: Array) -> pl.DataFrame:
    """Return the places of tokens in a mix's blocks end to end, given the hits in the mix and the `tokens` of its rows.

    A phrase that is cut between two blocks is in the export as it is in the mix, though its parts are not together.
    """
    starts = offsets_of(tokens)
    rows = in_mix["row"].to_numpy()
    in_mix = in_mix.select(
        *_ORIGIN,
        "next_row",
        block="row",
        row=starts[rows] + np.minimum(in_mix["offset"].to_numpy(), tokens[rows] - 1),
    )
    whole = pl.DataFrame({"row": positions, "block": np.searchsorted(starts, positions, "right") - 1}).sort("row")
    nearest = whole.join_asof(in_mix.sort("row"), on="row", by="block", strategy="nearest", check_sortedness=False)
    return pl.concat([nearest.select(PLACES.names()), in_mix.drop_nulls("next_row").select(PLACES.names())])


def unplaced(hits: pl.DataFrame) -> pl.DataFrame:
    return hits.with_columns(pl.lit(None, PLACES[name]).alias(name) for name in _ORIGIN)


def _of_tokens(corpus: Corpus, manifest: AnyManifest, split: SplitName, positions: Array) -> pl.DataFrame:
    stream = Stream(corpus.store, Lineage(corpus, manifest), split, None)
    found = pl.DataFrame(stream.origins(Spans(np.arange(len(positions)), positions, positions + 1)))
    return found.unique("row", keep="last", maintain_order=True).select(_ORIGIN)


def _of_chosen_documents(
    corpus: Corpus, manifest: ExportManifest, split: Split, documents: Array, offsets: Array
) -> pl.DataFrame:
    found, first = [], 0
    for source, choice in manifest.about["choices"][split.stem].items():
        starts, tokenized = (
            chosen_starts(corpus.store, choice),
            corpus.stored(Tokenized, source, manifest.partition.branch),
        )
        if not (tokenized and manifest.was_made_from(tokenized)):
            raise CorpusError(f"{manifest.folder} is out of step with what it was made from.")
        is_own = (documents >= first) & (documents < first + len(starts))
        if is_own.any():
            places = _of_tokens(corpus, tokenized, split.name, starts[documents[is_own] - first] + offsets[is_own])
            found.append(places.with_columns(row=documents[is_own]))
        first += len(starts)
    return pl.concat(found)
