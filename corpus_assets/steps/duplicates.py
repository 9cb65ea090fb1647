"""duplicates: the documents that repeat an earlier one, in this source or in any before it.

Sources that are named as valid come first and lose nothing. With dedup off, a copy goes only if it would put a
text on both sides: a copy of a valid source's document, or a train source's that its hash would send to valid.

The keys are cut into ranges of bounded size. A task reads one range from the sorted run of every chunk, so the index
is never in memory as a whole. An *id* counts the signed documents through the whole corpus.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from corpus_assets.settings import Dedup, Split
from corpus_assets.stages.ragged import Array, offsets_of
from corpus_assets.stages.signatures import are_alike
from corpus_assets.stages.split import hashes_of, is_valid
from corpus_assets.steps.held_out import find_held_out, index_held_out
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.sieves import Sifted, finish_sieve, write_drops
from corpus_assets.steps.tables import read_table, write_table
from corpus_assets.store.chunks import Facts, Store
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest

KEYS_IN_A_RANGE = 1_000_000
_PAIRS_AT_ONCE = 200_000


def run(job: Job) -> Manifest:
    # Later sources change no answer. With them in, one pass serves all the partitions.
    source, signed, split = job.partition.source, job.corpus.signatures(), job.corpus.settings.split
    chunks: list[Facts] = [
        chunk | {"source": name, "number": number, "is_valid": name in split.valid, "is_train": name in split.train}
        for name, manifest in signed.items()
        for number, chunk in enumerate(manifest.parts)
    ]
    names = list(accumulate(chunks, digest, initial=""))  # of the corpus up to each chunk
    count = total(chunks, "keys") // KEYS_IN_A_RANGE + 1
    bounds = [(step << 64) // count for step in range(count + 1)]
    dedup, weight = job.settings.dedup, 12 * total(chunks, "keys") // count
    index = job.compute_once([Task(_list, (chunks,), names[-1], 0)])[0]["key"]
    tasks = (Task(_match, (index, *span, dedup), [names[-1], span], weight) for span in pairwise(bounds))
    ranges = [found["key"] for found in job.compute_once(tasks)]
    job.keys.clear()  # they serve only this build

    mine = [place for place, chunk in enumerate(chunks) if chunk["source"] == source]
    held_out = index_held_out(job, [chunk for chunk in chunks if chunk["is_valid"]])
    drops = job.compute(
        Task(_gather, (index, place, ranges, held_out, dedup, job.settings.split), names[place + 1], 0)
        for place in mine
    )
    compared = job.corpus.signed_before(source) | {source: signed[source]}
    return finish_sieve(job, drops, signatures={name: manifest.version for name, manifest in compared.items()})


def _list(output: Output, chunks: list[Facts]) -> Facts:
    """Stored once, since every other task needs it."""
    write_table(output, pa.Table.from_pylist(chunks))
    return {}


def _match(output: Output, index: str, low: int, high: int, settings: Dedup) -> Facts:
    """Among those that share a key, a document is compared with the first, or else with the one just before it."""
    chunks, least = read_table(output.store, index).to_pylist(), settings.least_similarity
    keys, ids = _shared_keys(output.store, chunks, low, high)
    opens = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    later = np.flatnonzero(~opens)
    first = np.flatnonzero(opens)[np.cumsum(opens) - 1][later]
    like_first = _are_alike(output.store, chunks, ids[later], ids[first], least)
    rest = later[~like_first & (later - 1 > first)]
    rest = rest[_are_alike(output.store, chunks, ids[rest], ids[rest - 1], least)]
    copies, originals = ids[np.append(later[like_first], rest)], ids[np.append(first[like_first], rest - 1)]
    valid_ids, train_ids = (total([c for c in chunks if c[side]], "documents") for side in ("is_valid", "is_train"))
    crosses = (originals < valid_ids) | ((originals < valid_ids + train_ids) & (copies >= valid_ids + train_ids))
    goes = (copies >= valid_ids) & (crosses | (settings.method != "none"))
    write_table(output, pa.table(_earliest(copies[goes], originals[goes]), ["id", "original"]))
    return {}


def _shared_keys(store: Store, chunks: list[Facts], low: int, high: int) -> tuple[Array, Array]:
    """The keys from `low` up to `high` that occur more than once, with their ids, sorted by both."""
    first_ids = _first_ids(chunks)

    def in_range(place: int) -> tuple[Array, Array]:
        table = read_table(store, chunks[place]["run"])
        run = table["key"].to_numpy()
        span = slice(np.searchsorted(run, np.uint64(low)), np.searchsorted(run, np.uint64(high - 1), "right"))
        return run[span].copy(), first_ids[place] + table["row"].to_numpy()[span]

    keys, ids = zip(*store.each(in_range, range(len(chunks))), strict=True)
    order = np.argsort(every_key := np.concatenate(keys))
    same = np.diff(every_key[order]) == 0
    shared = order[(np.append(same, False) | np.append(False, same))[: len(order)]]
    every_id = np.concatenate(ids)
    shared = shared[np.lexsort((every_id[shared], every_key[shared]))]
    return every_key[shared], every_id[shared]


def _are_alike(store: Store, chunks: list[Facts], ids: Array, others: Array, least: float) -> Array:
    alike = np.zeros(len(ids), bool)
    for start in range(0, len(ids), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        wanted, places = np.unique(np.append(ids[some], others[some]), return_inverse=True)
        sketches = np.concatenate(
            [
                table["sketch"].chunk(0).values.to_numpy().reshape(len(table), -1)[rows]
                for _, table, rows in _tables(store, chunks, wanted)
            ]
        )
        ones, their_others = np.split(sketches[places], 2)
        alike[some] = are_alike(ones, their_others, least)
    return alike


def _gather(
    output: Output, index: str, place: int, ranges: list[str], held_out: str | None, dedup: Dedup, split: Split
) -> Facts:
    """What all ranges found in the chunk at this place."""
    chunks = read_table(output.store, index)[: place + 1].to_pylist()
    store, span = output.store, _first_ids(chunks)[-2:]

    def in_chunk(key: str) -> Array:
        table = read_table(store, key)
        start, end = np.searchsorted(table["id"].to_numpy(), span)
        return np.stack([column.to_numpy()[start:end] for column in table.columns])

    ids, originals = _earliest(*np.concatenate(store.each(in_chunk, ranges), axis=1))
    clean, signed = chunks[-1]["clean"], read_table(store, chunks[-1]["key"])["document"].to_numpy()
    if dedup.method == "none" and len(ids):
        texts = Sifted(clean, 0, {}).documents(store)[1].take(signed[ids - span[0]])
        of_valid = originals < total([chunk for chunk in chunks if chunk["is_valid"]], "documents")
        goes = of_valid | is_valid(hashes_of(texts, split.seed), split)
        ids, originals = ids[goes], originals[goes]
    wanted, places = np.unique(originals, return_inverse=True)
    origins = [
        (chunk["source"], chunk["number"], line)
        for chunk, table, rows in _tables(store, chunks, wanted)
        for line in table["line"].to_numpy()[rows].tolist()
    ]
    kinds = {"of_source": pa.string(), "of_chunk": pa.int32(), "of_line": pa.int32()}
    columns = {
        name: pa.array([origin[at] for origin in origins], kind).take(places)
        for at, (name, kind) in enumerate(kinds.items())
    }
    reason = "near_duplicate" if dedup.method == "minhash" else "duplicate"
    copies = signed[ids - span[0]]
    quoting = find_held_out(store, clean, np.setdiff1d(signed, copies), held_out) if held_out else copies[:0]
    order = np.argsort(documents := np.append(copies, quoting))
    reasons = np.repeat([reason, "held_out"], [len(copies), len(quoting)])
    columns = {
        name: pa.concat_arrays([values, pa.nulls(len(quoting), values.type)]) for name, values in columns.items()
    }
    return write_drops(
        output, clean, documents[order], reasons[order].tolist(), **{n: v.take(order) for n, v in columns.items()}
    )


def _earliest(ids: Array, originals: Array) -> list[Array]:
    """Each id once and in order, with the earliest of its originals."""
    order = np.lexsort((originals, ids))
    chosen = order[np.diff(ids[order], prepend=-1) > 0]
    return [ids[chosen], originals[chosen]]


def _first_ids(chunks: list[Facts]) -> Array:
    return offsets_of(np.array([chunk["documents"] for chunk in chunks]))


def _tables(store: Store, chunks: list[Facts], ids: Array) -> Iterator[tuple[Facts, pa.Table, Array]]:
    """For sorted ids: each chunk that has any, its table of sketches, and their rows in it."""
    first_ids = _first_ids(chunks)
    for chunk, first_id, (start, end) in zip(
        chunks, first_ids, pairwise(np.searchsorted(ids, first_ids)), strict=False
    ):
        if start < end:
            yield chunk, read_table(store, chunk["key"]), ids[start:end] - first_id
