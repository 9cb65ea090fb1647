"""From a row of a dataset back to raw files and lines. It reads only the store, so RAW need not be there."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from corpus_assets.arrays import offsets_of, read_table
from corpus_assets.engine import Corpus, SplitName
from corpus_assets.engine.lineage import Lineage
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.inspection.aligning import lines_before_rewriting
from corpus_assets.publish.cards import SPLIT_NAMES
from corpus_assets.publish.datasets import dataset_named
from corpus_assets.publish.steps import DatasetManifest
from corpus_assets.steps.base.text import Origin, TextStep, origins_of
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.pack.step import PackedBlocks
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.steps.tokenize.stored import row_spans, text_length
from corpus_assets.steps.write.step import BlockShards
from corpus_assets.steps.write.stored import row_at
from corpus_assets.storage import Store

Lines = list[tuple[int, int]]  # a record's number in the split of its source, and a line of that record, from 0


def trace(corpus: Corpus, dataset: str, split_name: str, row: int) -> list[Origin]:
    """Return the file and the line of all that has a part in a row. Rows are numbered as by `load_dataset`."""
    manifests = dataset_named(corpus, dataset)
    if not (split := next((short for short, long in SPLIT_NAMES.items() if split_name in (short, long)), None)):
        raise SettingsError(f"There is no split {split_name!r}. The splits are train and validation.")
    sizes = [manifest.counts[split] for manifest in manifests]
    if not 0 <= row < sum(sizes):
        raise SettingsError(f"{SPLIT_NAMES[split]} of {dataset} has {sum(sizes):,} rows, counted from 0; not {row}.")
    index, row = _locate(sizes, row)
    manifest = manifests[index]
    if manifest.partition.name:
        manifest, row = _block_of_mix(corpus, manifest, split, row)
    lineage, find = Lineage(corpus, manifest), _block_lines if manifest.partition.size else _record_lines
    return list(_origins(corpus.store, lineage, split, find(corpus.store, lineage, split, row)))


def _block_of_mix(corpus: Corpus, mix: DatasetManifest, split: SplitName, row: int) -> tuple[DatasetManifest, int]:
    """Return the blocks that a row of a mix was drawn from, and its row there."""
    if mix.is_intact(corpus.store):
        block = row_at(corpus.store, [shard for shard in mix.parts if shard["split"] == split], row)
        blocks = corpus.stored(BlockShards, block["source"], mix.partition.branch, mix.partition.size)
        if blocks and mix.was_made_from(blocks):
            return blocks, block["id"]
    raise CorpusError(f"{mix.partition.name} is out of step with what it was made from. Run `build` first.")


def _locate(sizes: Iterable[int], position: int) -> tuple[int, int]:
    """Return which of these runs holds a position, and where in it."""
    edges = offsets_of(np.fromiter(sizes, np.int64))
    index = int(np.searchsorted(edges, position, "right")) - 1
    return index, position - int(edges[index])


def _record_lines(store: Store, lineage: Lineage, split: SplitName, record: int) -> Lines:
    chunks = [chunk for chunk in lineage.last(SplitCorpus).parts if chunk["split"] == split]
    index, number = _locate((chunk["rows"] for chunk in chunks), record)
    text = SplitRecords(store, chunks[index]).joined("")
    return [(record, line) for line in text.lines_in_records()[text.records == number].tolist()]


def _block_lines(store: Store, lineage: Lineage, split: SplitName, row: int) -> Lines:
    about = lineage.last(BlockShards).about
    shards = [shard for shard in lineage.last(PackedBlocks).parts if shard["split"] == split]
    index, row = _locate((shard["rows"] for shard in shards), row)
    block, joiner = read_table(store, shards[index]["plan"])[row : row + 1].to_pylist()[0], about["settings"]["joiner"]
    if by_tokens := "starts" in block:  # a block of documents is planned in tokens, and a compact one in bytes
        spans = [(start, start + length) for start, length in zip(block["starts"], block["seq_lengths"], strict=True)]
    else:
        spans = [(block["start"], block["end"])]
    found: Lines = []
    first, low = shards[index]["first_record"], 0
    for chunk in shards[index]["chunks"]:
        high = low + (chunk["stream"] if by_tokens else text_length(chunk, joiner))
        if inside := [(start - low, end - low) for start, end in spans if start < high and end > low]:
            text = SplitRecords(store, chunk).joined(joiner)
            starts, ends, lines = text.starts, text.ends, text.lines_in_records()
            if by_tokens:
                starts, ends = row_spans(store, chunk)
            for start, end in inside:
                rows = np.flatnonzero((ends > start) & (starts < end))
                found += zip((first + text.records[rows]).tolist(), lines[rows].tolist(), strict=True)
        first, low = first + chunk["rows"], high
    return found


def _origins(store: Store, lineage: Lineage, split: SplitName, lines: Lines) -> Iterator[Origin]:
    cleaned = lineage.last(CleanCorpus)
    chunks = [chunk for chunk in lineage.last(SplitCorpus).parts if chunk["split"] == split]
    numbers, edges = lineage.last(SplitCorpus).about["chunks"][split], offsets_of(np.array([c["rows"] for c in chunks]))
    for index, run in groupby(lines, lambda line: int(np.searchsorted(edges, line[0], "right")) - 1):
        firsts = np.asarray(SplitRecords(store, chunks[index]).column("line"))
        records, below = np.array([*run]).T
        starts = firsts[records - edges[index]]
        origins = origins_of(starts, cleaned.about["origins"][numbers[index]])
        unwritten = lines_before_rewriting(
            store, lineage.all(TextStep), numbers[index], starts.tolist(), below.tolist()
        )
        yield from (one | {"line": one["line"] + more} for one, more in zip(origins, unwritten, strict=True))
