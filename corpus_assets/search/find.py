"""Searching each published split for a phrase, in the workers, and joining what they find."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from corpus_assets.arrays import Array
from corpus_assets.arrays.phrases import Phrases
from corpus_assets.engine import Corpus, SplitName
from corpus_assets.errors import CorpusError
from corpus_assets.inspection.origins import Origins, StoredOrigins
from corpus_assets.publish.cards import content_of
from corpus_assets.publish.datasets import datasets
from corpus_assets.publish.notes import read_description
from corpus_assets.publish.steps import ExportManifest, ExportStep
from corpus_assets.search import places, tasks
from corpus_assets.search.pieces import HITS, across
from corpus_assets.search.published import Published, Split
from corpus_assets.search.spelling import as_tokenized
from corpus_assets.snapshots.snapshot import Snapshot
from corpus_assets.steps.mix.exports import MixBin
from corpus_assets.steps.mix.step import MixShards
from corpus_assets.storage import Store

_TOKENS_A_TASK = 1 << 24


Places = Iterator[tuple[Split, pl.DataFrame]]  # see `places.PLACES`


class _Job(NamedTuple):
    path: str
    first_row: int
    scan: Future[tasks.Scan]


class _Found(NamedTuple):
    hits: pl.DataFrame
    tokens: Array  # of each row of blocks


class Search:
    """The search of some splits, whose files the workers get at once. `unsearched` has what failed, and why."""

    def __init__(self, store: Store, published: Published, phrase: str, forms: list[bytes], workers: Executor) -> None:
        self.unsearched, self._store, self._workers = dict(published.unreadable), store, workers
        texts = [phrase, *(form.decode() for form in forms)]
        self._phrases = {
            vocabulary: Phrases({*forms, *(as_tokenized(store, vocabulary, texts) if vocabulary else ())})
            for vocabulary in {split.vocabulary for split in published.splits}
        }
        self._waiting = deque((split, self._start(split)) for split in published.splits)

    def in_snapshot(self, snapshot: Snapshot) -> Places:
        for split, jobs in self._in_turn():
            hits = self._collect(split, jobs, snapshot).hits
            yield split, _each_once(places.in_dataset(snapshot, split.name, hits))

    def in_out(self, corpus: Corpus) -> Places:
        exports = {manifest.folder: manifest for manifest in corpus.manifests.of(ExportStep)}
        origins_of, mixes = cache(partial(_origins, corpus)), dict[tuple[str, SplitName], _Found]()
        for split, jobs in self._in_turn():  # the datasets come first
            origins = None if split.is_export else origins_of(split.dataset)
            hits, tokens = self._collect(split, jobs, origins)
            if split.is_export:
                manifest = exports[split.dataset]
                hits = _in_export(corpus, manifest, split, hits, mixes.get((manifest.partition.name, split.name)))
            else:
                hits = places.in_dataset(origins, split.name, hits)
            if split.is_mix:
                mixes[split.dataset, split.name] = _Found(hits, tokens)
            yield split, _each_once(hits)

    def _start(self, split: Split) -> list[_Job]:
        def submit(task: Callable[..., tasks.Scan], part: str | range) -> Future[tasks.Scan]:
            return self._workers.submit(task, self._store, split, part, self._phrases[split.vocabulary].folded)

        if not split.is_export:
            shards = zip(split.paths, split.first_rows, strict=True)
            return [_Job(path, first_row, submit(tasks.scan_shard, path)) for path, first_row in shards]
        (path,) = split.paths
        stat = self._store.stat(path)
        tokens = range(stat[0] // np.dtype(split.dtype).itemsize if stat else 0)
        parts = (tokens[start : start + _TOKENS_A_TASK] for start in tokens[::_TOKENS_A_TASK])
        return [_Job(path, 0, submit(tasks.scan_export, part)) for part in parts]

    def _in_turn(self) -> Iterator[tuple[Split, list[_Job]]]:
        """Yield each split with its jobs, and let go of their results."""
        while self._waiting:
            yield self._waiting.popleft()

    def _collect(self, split: Split, jobs: list[_Job], origins: Origins | None) -> _Found:
        scans = [*self._scans(jobs)]
        if not scans:
            return _Found(HITS.to_frame(), np.zeros(0, np.int32))
        pieces = pl.concat(scan.pieces for scan in scans)
        if split.packing == "best-fit":
            pieces = self._in_their_order(split, pieces, origins)
        hits = pl.concat([*(scan.hits for scan in scans), across(pieces, self._phrases[split.vocabulary])])
        return _Found(hits, np.concatenate([scan.tokens for scan in scans]))

    def _scans(self, jobs: list[_Job]) -> Iterator[tasks.Scan]:
        """Yield the scan of each file that can be read, with its rows counted through the split."""
        for job in jobs:
            try:
                hits, pieces, tokens = job.scan.result()
            except tasks.UNREADABLE as error:
                self.unsearched[job.path] = f"it is missing or damaged ({type(error).__name__})"
                continue
            hits = hits.with_columns(pl.col("row", "next_row") + job.first_row)
            yield tasks.Scan(hits, pieces.with_columns(pl.col("row") + job.first_row), tokens)

    def _in_their_order(self, split: Split, pieces: pl.DataFrame, origins: Origins | None) -> pl.DataFrame:
        """Give the fragments of `best-fit` their positions. A block does not tell where a cut document goes on."""
        with suppress(CorpusError, OSError):
            if origins:
                entries = places.entries_of(origins, split.name, pieces["row"].to_numpy(), pieces["offset"].to_numpy())
                return pieces.with_columns(start=entries["position"], end=entries["position"] + pl.col("length"))
        self.unsearched[split.dataset] = "the store no longer tells how the parts of its long documents fit together"
        return pieces.clear()


def _in_export(
    corpus: Corpus, manifest: ExportManifest, split: Split, hits: pl.DataFrame, in_mix: _Found | None
) -> pl.DataFrame:
    positions = hits["offset"].unique().sort().to_numpy()
    if isinstance(manifest.partition.step, MixBin):
        mix = corpus.manifests.get(manifest.partition.at(corpus.graph.step(MixShards)))
        if mix and in_mix and manifest.was_made_from(mix) and len(in_mix.tokens) == mix.counts[split.name]:
            return places.in_export_of_blocks(positions, *in_mix)
    elif len(positions):
        return places.in_export(corpus, manifest, split, positions)
    return places.unplaced(pl.DataFrame({"row": positions}))


def _origins(corpus: Corpus, dataset: str) -> Origins | None:
    """Return the origins of a dataset, if its files are those that the store knows."""
    manifests = datasets(corpus).get(dataset, [])
    published = read_description(corpus.store, dataset)
    is_known = manifests and published and published["content"] == content_of(manifests)
    return StoredOrigins(corpus, dataset) if is_known else None


def _each_once(found: pl.DataFrame) -> pl.DataFrame:
    return found.select(places.PLACES.names()).cast(places.PLACES).unique().sort("row", "file", "line")
