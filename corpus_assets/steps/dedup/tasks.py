"""Signing a chunk, and searching the keys of all chunks for copies.

Each chunk has a sorted run of keys. The space of keys is cut into a few ranges, and a task searches one range of every
run, part by part, so the index is never in memory as a whole.
An *id* counts signed documents through the whole corpus.
"""

from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, offsets_of, read_table, write_table
from corpus_assets.arrays.documents import hashes_of, is_valid
from corpus_assets.config.dedup import Dedup
from corpus_assets.config.split import Split
from corpus_assets.conversations.records import are_conversations
from corpus_assets.engine import TaskResult
from corpus_assets.steps.base.drop import DropList, FilteredChunk
from corpus_assets.steps.base.key_ranges import KeyRange
from corpus_assets.steps.base.sorted_runs import by_parts, rows_in
from corpus_assets.steps.base.tasks import document_forms, is_remaining, write_drops
from corpus_assets.steps.dedup.candidates import Candidates
from corpus_assets.steps.dedup.held_out import find_held_out
from corpus_assets.steps.dedup.signatures import sign, similarity
from corpus_assets.steps.dedup.step import Copies, HeldOut, IndexedChunk, SignedChunk
from corpus_assets.storage import Store, TaskOutput, chunk_path, digest

# A copy's row in its chunk's table of sketches, and its original's id and line.
_COPY = np.dtype([("row", "<i4"), ("original", "<i8"), ("line", "<i4")])
_ORIGINAL = pa.schema({"of_source": pa.string(), "of_chunk": pa.int32(), "of_line": pa.int32()})


def sign_chunk(output: TaskOutput, chunk: FilteredChunk, dedup: Dedup, split: Split) -> SignedChunk:
    records = read_table(output.store, chunk.text)
    opens = records["opens"].to_numpy()
    numbers = np.flatnonzero(is_remaining(output.store, chunk, int(opens.sum())))
    texts, *before_rewriting = document_forms(output.store, chunk.text, chunk.cleaned, numbers)
    compared = texts
    if dedup.method == "minhash" and are_conversations(records).any():
        (compared,) = document_forms(output.store, chunk.text, "", numbers, with_preambles=False)
    signatures = sign(compared, dedup)
    keys, rows, cleaned_hashes = signatures.keys, signatures.rows, np.zeros(len(texts), np.uint64)
    if before_rewriting:  # one hash is a key, and another confirms it
        cleaned_keys, cleaned_hashes = (hashes_of(before_rewriting[0], seed) for seed in (1, 2))
        keys, rows = np.append(keys, cleaned_keys), np.append(rows, np.arange(len(texts)))
    columns = {
        "document": numbers.astype(np.int32),
        "line": records["line"].to_numpy()[opens][numbers],
        "sketch": pa.FixedSizeListArray.from_arrays(signatures.sketches.ravel(), signatures.sketches.shape[1]),
        "cleaned_hash": cleaned_hashes,
        "valid": is_valid(hashes_of(texts, split.seed), split) if split.fraction else np.zeros(len(texts), bool),
    }
    write_table(output, pa.table(columns))
    order, run = np.argsort(keys), digest(output.key, "run")
    write_table(output, pa.table({"key": keys[order], "row": rows[order].astype(np.int32)}), run)
    return {
        "documents": len(numbers),
        "keys": len(keys),
        "run": run,
        "text": chunk.text,
        "cleaned": chunk.cleaned,
        "has_lines": bool(records["keeps_lines"].to_numpy().any()),
    }


def write_index(output: TaskOutput, chunks: list[IndexedChunk]) -> TaskResult:
    """Store the list of all chunks, so that it need not be sent with every other task."""
    write_table(output, pa.Table.from_pylist(chunks))
    return {}


def search_range(output: TaskOutput, index: str, span: KeyRange, settings: Dedup) -> Copies:
    """Store the copies that share a key in this range with their original, each with the earliest such original."""
    store, table = output.store, read_table(output.store, index)
    chunks: list[IndexedChunk] = table.to_pylist()
    first_ids = offsets_of(table["documents"].to_numpy())
    valid_end = int(table["documents"].to_numpy() @ table["is_valid"].to_numpy())  # the valid sources come first

    def read(at: int) -> list[Array]:
        run = rows_in(read_table(store, chunks[at]["run"]), span)
        return [run["key"].to_numpy().copy(), first_ids[at] + run["row"].to_numpy()]

    with TemporaryFile() as groups, TemporaryFile() as sketches:
        is_candidate = np.zeros(first_ids[-1], bool)
        for keys, ids in by_parts(store, len(chunks), read, span):
            np.save(groups, shared := _shared_keys(keys, ids))
            is_candidate[shared[0]] = True
        candidates = Candidates(store, chunks, np.flatnonzero(is_candidate), sketches)
        ids, earliest = candidates.ids, np.arange(len(candidates.ids))
        groups.seek(0)
        for _ in range(span.parts):
            copies, originals = _alike_pairs(candidates, np.load(groups), settings.least_similarity)
            crosses_split = candidates.valid[copies] != candidates.valid[originals]
            must_go = crosses_split | (ids[originals] < valid_end) | (settings.method != "none")
            goes = must_go & (ids[copies] >= valid_end)
            np.minimum.at(earliest, copies[goes], originals[goes])
    copies = np.flatnonzero(earliest < np.arange(len(ids)))
    edges = np.searchsorted(ids[copies], first_ids)
    rows, originals = ids[copies] - np.repeat(first_ids[:-1], np.diff(edges)), earliest[copies]
    with output.file(name := f"{output.key}.copies") as file:
        file.write(np.rec.fromarrays([rows, ids[originals], candidates.lines[originals]], _COPY).tobytes())
    return {"file": name, "edges": (edges * _COPY.itemsize).tolist()}


def list_duplicates(
    output: TaskOutput,
    chunk: IndexedChunk,
    spans: list[tuple[str, int, int]],
    index: str,
    held_out: HeldOut | None,
    dedup: Dedup,
) -> DropList:
    """Write the drop list of a chunk, from the `spans` of bytes in which the searches list its copies."""
    store, text, chunks = output.store, chunk["text"], read_table(output.store, index)
    listed = store.each(lambda span: store.read_range(chunk_path(span[0]), *span[1:]), spans)
    found = np.frombuffer(b"".join(listed), _COPY)
    found = found[np.lexsort((found["original"], found["row"]))]
    found = found[np.diff(found["row"], prepend=-1) > 0]
    signed = read_table(store, chunk["key"])["document"].to_numpy()
    copies = signed[found["row"]]
    quoting = find_held_out(store, chunk, np.setdiff1d(signed, copies), held_out) if held_out else copies[:0]
    reason = "near_duplicate" if dedup.method == "minhash" else "duplicate"
    reasons = np.repeat([reason, "held_out"], [len(copies), len(quoting)])
    order = np.argsort(documents := np.append(copies, quoting))
    holders = np.searchsorted(np.cumsum(chunks["documents"].to_numpy()), found["original"], "right")
    places = chunks.select(["source", "number"]).take(holders).columns
    table = pa.table([*places, found["line"].copy()], _ORIGINAL.names).cast(_ORIGINAL)
    table = table.take(pa.array(order, mask=order >= len(copies)))
    return write_drops(
        output, text, documents[order], reasons[order].tolist(), **{n: table[n] for n in _ORIGINAL.names}
    )


def similarities(store: Store, signed: str, original: str, documents: list[int], lines: list[int]) -> list[float]:
    """Return how alike documents are to those at these lines. The keys name the sketches of each side."""
    ours, theirs = read_table(store, signed), read_table(store, original)
    sketches, others = (table["sketch"].chunk(0).values.to_numpy().reshape(len(table), -1) for table in (ours, theirs))
    rows, their_lines = np.searchsorted(ours["document"].to_numpy(), documents), theirs["line"].to_numpy()
    starts, ends = np.searchsorted(their_lines, lines), np.searchsorted(their_lines, lines, "right")
    if signed == original:  # a line may hold several documents, and the copy among them
        ends = np.minimum(ends, np.maximum(rows, starts + 1))
    pairs = zip(rows, starts, ends, strict=True)
    return [round(float(similarity(sketches[[row]], others[start:end]).max()), 3) for row, start, end in pairs]


def _shared_keys(keys: Array, ids: Array) -> Array:
    """Return the ids that share a key, sorted by key and id, and for each whether it is the first with its key."""
    order = np.argsort(keys)
    same = np.diff(keys[order]) == 0
    shared = order[(np.append(same, False) | np.append(False, same))[: len(order)]]
    shared = shared[np.lexsort((ids[shared], keys[shared]))]
    return np.stack([ids[shared], np.append(True, np.diff(keys[shared]) != 0)[: len(shared)]])


def _alike_pairs(candidates: Candidates, shared: Array, least: float) -> tuple[Array, Array]:
    """Return the ranks of copies and of their originals.

    Among the documents that share a key, each is compared with the first, or else with the one just before it.
    """
    ids, opens = shared
    ranks, later = np.searchsorted(candidates.ids, ids), np.flatnonzero(opens == 0)
    first = np.flatnonzero(opens)[np.cumsum(opens) - 1][later]
    like_first = candidates.are_alike(ranks[later], ranks[first], least)
    rest = later[~like_first & (later - 1 > first)]
    rest = rest[candidates.are_alike(ranks[rest], ranks[rest - 1], least)]
    return ranks[np.append(later[like_first], rest)], ranks[np.append(first[like_first], rest - 1)]
