"""Searching each published split for a phrase, in the workers, and joining what they find."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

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
from corpus_assets.search.published import Split
from corpus_assets.search.spelling import Vocabulary, as_tokenized
from corpus_assets.steps.mix.exports import MixBin
from corpus_assets.steps.mix.step import MixShards
from corpus_assets.storage import Store

_TOKENS_A_TASK = 1 << 24


@dataclass(frozen=True)
class Started:
    """A split whose files the workers have been given."""

    split: Split
    phrases: Phrases
    scans: list[Future[tasks.Scan]]


@dataclass
class Search:
    """The search of one store. `unsearched` fills up with what could not be read, and why."""

    store: Store
    phrase: str
    spellings: list[bytes]
    workers: Executor
    unsearched: dict[str, str]
    _mixes: dict[tuple[str, SplitName], tuple[pl.DataFrame, Array]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._phrases = cache(self._phrases_under)

    def start(self, split: Split) -> Started:
        phrases = self._phrases(split.vocabulary)
        if not split.dtype:
            calls = [partial(tasks.scan_shard, self.store, split, path) for path in split.paths]
        else:
            tokens = range((self.store.stat(split.paths[0]) or [0])[0] // np.dtype(split.dtype).itemsize)
            parts = [tokens[start : start + _TOKENS_A_TASK] for start in tokens[::_TOKENS_A_TASK]]
            calls = [partial(tasks.scan_export, self.store, split, part) for part in parts]
        return Started(split, phrases, [self.workers.submit(call, phrases.folded) for call in calls])

    def in_dataset(self, started: Started, origins: Origins | None) -> pl.DataFrame:
        """Return the places of the hits in a dataset. A mix must come before its exports."""
        split, (hits, tokens) = started.split, self._hits(started, origins)
        found = places.in_dataset(origins, split.name, hits)
        if split.is_mix:
            self._mixes[split.dataset, split.name] = found, tokens
        return _each_once(found)

    def in_export(self, started: Started, corpus: Corpus, manifest: ExportManifest) -> pl.DataFrame:
        split, positions = started.split, self._hits(started, None)[0]["offset"].unique().sort().to_numpy()
        if isinstance(manifest.partition.step, MixBin):
            mix = corpus.manifests.get(manifest.partition.at(corpus.graph.step(MixShards)))
            in_mix = self._mixes.get((manifest.partition.name, split.name))
            if mix and in_mix and manifest.was_made_from(mix) and len(in_mix[1]) == mix.counts[split.name]:
                return _each_once(places.in_export_of_blocks(positions, *in_mix))
        elif len(positions):
            return _each_once(places.in_export(corpus, manifest, split, positions))
        return _each_once(places.unplaced(pl.DataFrame({"row": positions})))

    def _phrases_under(self, vocabulary: Vocabulary | None) -> Phrases:
        forms = [self.phrase, *(spelling.decode() for spelling in self.spellings)]
        return Phrases({*self.spellings, *(as_tokenized(self.store, vocabulary, forms) if vocabulary else ())})

    def _hits(self, started: Started, origins: Origins | None) -> tuple[pl.DataFrame, Array]:
        """Return the hits in a split, and the tokens of each of its rows if it is a mix."""
        split, scans = started.split, [*self._scans(started)]
        if not scans:
            return HITS.to_frame(), np.zeros(0, np.int32)
        pieces = pl.concat(scan.pieces for scan in scans)
        if split.packing == "best-fit":
            pieces = self._in_their_order(split, pieces, origins)
        hits = pl.concat([*(scan.hits for scan in scans), across(pieces, started.phrases)])
        return hits, np.concatenate([scan.tokens for scan in scans])

    def _scans(self, started: Started) -> Iterator[tasks.Scan]:
        """Yield the scan of each file that can be read, with its rows counted through the split."""
        split = started.split
        for number, future in enumerate(started.scans):
            number = 0 if split.dtype else number
            try:
                hits, pieces, tokens = future.result()
            except tasks.UNREADABLE as error:
                self.unsearched[split.paths[number]] = f"it is missing or damaged ({type(error).__name__})"
                continue
            first = split.first_rows[number]
            yield tasks.Scan(
                hits.with_columns(pl.col("row", "next_row") + first), pieces.with_columns(pl.col("row") + first), tokens
            )
        started.scans.clear()

    def _in_their_order(self, split: Split, pieces: pl.DataFrame, origins: Origins | None) -> pl.DataFrame:
        """Give the fragments of `best-fit` their positions. A block does not tell where a cut document goes on."""
        with suppress(CorpusError, OSError):
            if origins:
                entries = places.entries_of(origins, split.name, pieces["row"].to_numpy(), pieces["offset"].to_numpy())
                return pieces.with_columns(start=entries["position"], end=entries["position"] + pl.col("length"))
        self.unsearched[split.dataset] = "the store no longer tells how the parts of its long documents fit together"
        return pieces.clear()


def search_out(search: Search, corpus: Corpus, started: Iterable[Started]) -> Iterator[tuple[Split, pl.DataFrame]]:
    exports = {manifest.folder: manifest for manifest in corpus.manifests.of(ExportStep)}
    origins_of = cache(partial(_origins, corpus))
    for one in started:
        if one.split.dtype:
            yield one.split, search.in_export(one, corpus, exports[one.split.dataset])
        else:
            yield one.split, search.in_dataset(one, origins_of(one.split.dataset))


def _origins(corpus: Corpus, dataset: str) -> Origins | None:
    """Return the origins of a dataset, if its files are those that the store knows."""
    manifests = datasets(corpus).get(dataset, [])
    published = read_description(corpus.store, dataset)
    is_known = manifests and published and published["content"] == content_of(manifests)
    return StoredOrigins(corpus, dataset) if is_known else None


def _each_once(found: pl.DataFrame) -> pl.DataFrame:
    return found.select(places.PLACES.names()).cast(places.PLACES).unique().sort("row", "file", "line")
