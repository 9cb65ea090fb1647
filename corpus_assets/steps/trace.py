"""From a row of a dataset back to raw files and lines. It reads the store alone, so RAW need not be there."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from corpus_assets.errors import SettingsError
from corpus_assets.stages.document_tokens import Documents
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import offsets_of
from corpus_assets.steps.origins import lineage, places_of
from corpus_assets.steps.streams import text_stream
from corpus_assets.steps.tables import read_table, side_rows, side_text
from corpus_assets.store.cards import SPLIT_NAMES
from corpus_assets.store.chunks import Facts, Store
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.datasets import dataset_named
from corpus_assets.store.manifests import Manifest

Rows = list[tuple[int, int]]  # a record's number in the split of its source, and a line of it, from 0


def trace(corpus: Corpus, dataset: str, split_name: str, row: int) -> list[Facts]:
    """Return the file and the line of all that has a part in a row. Rows are numbered as by `load_dataset`."""
    manifests = dataset_named(corpus, dataset)
    if not (split := next((short for short, long in SPLIT_NAMES.items() if split_name in (short, long)), None)):
        raise SettingsError(f"There is no split {split_name!r}. The splits are train and validation.")
    sizes = [manifest.counts[split] for manifest in manifests]
    if not 0 <= row < sum(sizes):
        raise SettingsError(f"{SPLIT_NAMES[split]} of {dataset} has {sum(sizes):,} rows, counted from 0; not {row}.")
    index, row = _locate(sizes, row)
    made_from = lineage(corpus, manifests[index])
    find = _block_rows if "packed_blocks" in made_from else _record_rows
    return list(_origins(corpus.store, made_from, split, find(corpus.store, made_from, split, row)))


def _locate(sizes: Iterable[int], position: int) -> tuple[int, int]:
    """Which of these runs holds the position, and where in it."""
    edges = offsets_of(np.fromiter(sizes, np.int64))
    index = int(np.searchsorted(edges, position, "right")) - 1
    return index, position - int(edges[index])


def _record_rows(store: Store, made_from: dict[str, Manifest], split: str, record: int) -> Rows:
    sides = [side for side in made_from["split_corpus"].parts if side["split"] == split]
    index, number = _locate((side["rows"] for side in sides), record)
    text = side_text(store, sides[index], "")
    return [(record, line) for line in text.lines_in_records()[text.records == number].tolist()]


def _block_rows(store: Store, made_from: dict[str, Manifest], split: str, row: int) -> Rows:
    about = made_from["block_shards"].about
    shards = [shard for shard in made_from["packed_blocks"].parts if shard["split"] == split]
    index, row = _locate((shard["rows"] for shard in shards), row)
    sides, block = shards[index]["sides"], read_table(store, shards[index]["plan"])[row : row + 1].to_pylist()[0]
    if "starts" in block:
        spans = [(start, start + length) for start, length in zip(block["starts"], block["seq_lengths"], strict=True)]
        edges = offsets_of(np.array([side["document_stream"] for side in sides]))
    else:
        spans = [(block["start"], block["end"])]
        edges = text_stream(store, sides, about["settings"]["joiner"]).edges
    found: Rows = []
    first = shards[index]["first_record"]
    for side, low, high in zip(sides, edges, edges[1:], strict=False):
        if inside := [(start - low, end - low) for start, end in spans if start < high and end > low]:
            text = side_text(store, side, about["settings"]["joiner"])
            starts, ends, lines = text.starts, text.ends, text.lines_in_records()
            if "starts" in block:
                tokens, profile = read_table(store, side["key"]), Profile(**about["profile"])
                starts, ends = Documents(tokens, text.opens, side.get("goes_on", False), profile).row_spans()
            for start, end in inside:
                rows = np.flatnonzero((ends > start) & (starts < end))
                found += zip((first + text.records[rows]).tolist(), lines[rows].tolist(), strict=True)
        first += side["rows"]
    return found


def _origins(store: Store, made_from: dict[str, Manifest], split: str, rows: Rows) -> Iterator[Facts]:
    cleaned = made_from["clean_corpus"]
    sides = [side for side in made_from["split_corpus"].parts if side["split"] == split]
    chunks = made_from["split_corpus"].about["chunks"][split]
    edges = offsets_of(np.array([side["rows"] for side in sides]))
    for index, run in groupby(rows, lambda row: int(np.searchsorted(edges, row[0], "right")) - 1):
        firsts = read_table(store, sides[index]["clean"])["line"].to_numpy()[side_rows(store, sides[index])]
        records, below = np.array([*run]).T
        places = places_of(firsts[records - edges[index]], cleaned.about["origins"][chunks[index]])
        for place, lines in zip(places, below.tolist(), strict=True):
            yield place | {"line": place["line"] + lines}
