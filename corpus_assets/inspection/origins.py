"""The table that leads from the rows of a dataset to raw files and lines. Rows are numbered as by `load_dataset`."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, Ragged, offsets_of, read_table
from corpus_assets.engine import Corpus, SplitName
from corpus_assets.engine.lineage import Lineage
from corpus_assets.errors import CorpusError
from corpus_assets.inspection.source_origins import ORIGINS, Spans, Stream
from corpus_assets.publish.datasets import dataset_named
from corpus_assets.publish.steps import DatasetManifest, Shard
from corpus_assets.steps.pack.step import PackedBlocks
from corpus_assets.steps.write.step import BlockShards
from corpus_assets.steps.write.stored import row_groups
from corpus_assets.storage import Store, chunk_path

_ROWS_READ = 4096  # of a shard of JSON lines, at a time


class Origins(Protocol):
    """A dataset in OUT works its table out from the store, and a snapshot keeps it."""

    name: str

    def rows(self, split: SplitName) -> int: ...

    def of(self, split: SplitName, rows: Array) -> pa.Table:
        """Return the table for these rows, which are distinct and ascending. Its columns are `ORIGINS`."""


class StoredOrigins:
    def __init__(self, corpus: Corpus, name: str) -> None:
        self.name, self._corpus, self._manifests = name, corpus, dataset_named(corpus, name)
        self._is_mix = bool(self._manifests[0].partition.name)
        self._sources = [share["source"] for share in self._manifests[0].about.get("shares", [])]
        self._lineage = cache(lambda source: Lineage(corpus, self._manifest_of(source)))
        self._blocks_in = cache(self._read_blocks)

    def rows(self, split: SplitName) -> int:
        return sum(manifest.counts[split] for manifest in self._manifests)

    def of(self, split: SplitName, rows: Array) -> pa.Table:
        tables, (sources, ids) = [ORIGINS.empty_table()], self._sources_and_ids(split, rows)
        for source in np.unique(sources):
            is_own = sources == source
            tables.append(self._of_source(source, split, ids[is_own], rows[is_own]))
        table = pa.concat_tables(tables)
        return table.take(np.argsort(table["row"].to_numpy(), kind="stable")) if self._is_mix else table

    def neighbours(self, split: SplitName) -> Iterator[Array]:
        """Yield all rows, in groups that come from one shard of one source and so are quick to work out together."""
        sources, ids = self._sources_and_ids(split, np.arange(self.rows(split)))
        for source in np.unique(sources):
            rows = np.flatnonzero(sources == source)
            shards, _ = _locate([shard["rows"] for shard in _shards(self._manifest_of(source), split)], ids[rows])
            order = np.argsort(shards, kind="stable")
            yield from np.split(rows[order], np.flatnonzero(np.diff(shards[order])) + 1)

    def _sources_and_ids(self, split: SplitName, rows: Array) -> tuple[Array, Array]:
        """Return the number of each row's source, and its row among those of that source."""
        if not self._is_mix:
            return _locate([manifest.counts[split] for manifest in self._manifests], rows)
        shards, within = _locate([shard["rows"] for shard in _shards(self._manifests[0], split)], rows)
        sources, ids = np.zeros((2, len(rows)), np.int64)
        for shard, here in _runs(shards):
            sources[here], ids[here] = (column[within[here]] for column in self._blocks_in(split, shard))
        return sources, ids

    def _read_blocks(self, split: SplitName, number: int) -> tuple[Array, Array]:
        mix = self._manifests[0]
        if not self._corpus.store.stat(chunk_path(_shards(mix, split)[number]["file"])):
            raise self._out_of_step()
        columns = {"source": "string", "id": "int64"}
        table = pa.concat_tables(row_groups(self._corpus.store, _shards(mix, split)[number], columns, _ROWS_READ))
        return pc.index_in(table["source"], pa.array(self._sources)).to_numpy(), table["id"].to_numpy()

    def _manifest_of(self, source: int) -> DatasetManifest:
        if not self._is_mix:
            return self._manifests[source]
        mix = self._manifests[0]
        blocks = self._corpus.stored(BlockShards, self._sources[source], mix.partition.branch, mix.partition.size)
        if not (blocks and mix.was_made_from(blocks)):
            raise self._out_of_step()
        return blocks

    def _of_source(self, source: int, split: SplitName, ids: Array, rows: Array) -> pa.Table:
        store, lineage, settings = self._corpus.store, self._lineage(source), self._manifests[0].about["settings"]
        order = np.argsort(ids, kind="stable")
        if "packing" in settings:
            stream = Stream(store, lineage, split, settings["joiner"] if settings["packing"] == "compact" else None)
            spans = _planned_spans(store, lineage, stream, split, ids[order])
        else:
            stream = Stream(store, lineage, split, "")
            spans = stream.spans_of_records(ids[order])
        return stream.origins(spans._replace(rows=rows[order][spans.rows]))

    def _out_of_step(self) -> CorpusError:
        return CorpusError(f"{self.name} is out of step with what it was made from. Run `build` first.")


def entries_at(origins: pa.Table, rows: Array, offsets: Array) -> Array:
    """Return the entry of the table for each place, which is a row and a number of tokens or bytes into it."""
    before, own_rows = offsets_of(origins["length"].to_numpy()), origins["row"].to_numpy()
    firsts, ends = np.searchsorted(own_rows, rows), np.searchsorted(own_rows, rows, "right")
    return np.minimum(np.searchsorted(before, before[firsts] + offsets, "right"), ends) - 1


def _planned_spans(store: Store, lineage: Lineage, stream: Stream, split: SplitName, ids: Array) -> Spans:
    """Return the spans of these blocks, each with the index of its block among them."""
    shards = [shard for shard in lineage.last(PackedBlocks).parts if shard["split"] == split]
    numbers, within = _locate([shard["rows"] for shard in shards], ids)
    found = []
    for number, here in _runs(numbers):
        plan, indices = read_table(store, shards[number]["plan"]).take(within[here]), np.arange(here.start, here.stop)
        base = stream.start_of_chunk(shards[number]["first_record"])
        if "starts" in plan.column_names:
            starts, lengths = Ragged.from_arrow(plan["starts"]), Ragged.from_arrow(plan["seq_lengths"]).values
            found.append([np.repeat(indices, starts.lengths), base + starts.values, base + starts.values + lengths])
        else:
            found.append([indices, base + plan["start"].to_numpy(), base + plan["end"].to_numpy()])
    return Spans(*map(np.concatenate, zip(*found, strict=True)))


def _shards(manifest: DatasetManifest, split: SplitName) -> list[Shard]:
    return [shard for shard in manifest.parts if shard["split"] == split]


def _locate(sizes: list[int], positions: Array) -> tuple[Array, Array]:
    """Return which of these runs holds each position, and where in it."""
    edges = offsets_of(np.array(sizes, np.int64))
    numbers = np.searchsorted(edges, positions, "right") - 1
    return numbers, positions - edges[numbers]


def _runs(numbers: Array) -> Iterator[tuple[int, slice]]:
    """Yield each of these ascending numbers once, with where it stands."""
    edges = np.append(np.flatnonzero(np.diff(numbers, prepend=-1)), len(numbers)).tolist()
    return ((int(numbers[start]), slice(start, end)) for start, end in pairwise(edges))
