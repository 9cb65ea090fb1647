"""Writing a chunk's mask, and checking that no document is in both splits."""

from itertools import repeat

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, Ragged, read_table, write_table
from corpus_assets.arrays.documents import document_texts, hashes_of, is_valid
from corpus_assets.config.split import Split
from corpus_assets.conversations.records import are_conversations
from corpus_assets.engine import SPLITS, CheckResult, TaskResult
from corpus_assets.steps.base.drop import FilteredChunk
from corpus_assets.steps.base.tasks import document_forms, is_remaining
from corpus_assets.steps.dedup.step import SignedChunk
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import Mask, SplitChunk, SplitSize
from corpus_assets.storage import Store, TaskOutput


def split_chunk(output: TaskOutput, chunk: FilteredChunk, settings: Split) -> Mask:
    records = read_table(output.store, chunk.text)
    texts, opens = records["text"].chunk(0), records["opens"].to_numpy()
    documents, document_of = document_texts(texts, opens, "\n"), np.cumsum(opens) - 1
    hashes = hashes_of(documents, settings.seed)[document_of]
    kept, valid = is_remaining(output.store, chunk, len(documents))[document_of], is_valid(hashes, settings)
    lengths = Ragged.from_arrow(texts).lengths
    splits = np.where(kept, valid, -1)  # the index in SPLITS, or -1 for a dropped record
    gaps = records["gap"].to_numpy() * (np.diff(splits, prepend=-1) == 0) * kept
    columns = {"kept": kept, "valid": valid, "hash": hashes, "opens": opens, "bytes": lengths.astype(np.int32)}
    write_table(output, pa.table(columns | {"gap": gaps}))

    def size(chosen: Array) -> SplitSize:
        counts: SplitSize = {
            "rows": int(chosen.sum()),
            "bytes": int(lengths[chosen].sum()),
            "opened": int((chosen & opens & (gaps == 0)).sum()),
            "has_lines": bool(records["keeps_lines"].to_numpy()[chosen].any()),
            "gaps": [int(np.count_nonzero(gaps[chosen])), int(gaps[chosen].sum())],
        }
        if conversations := int(are_conversations(records)[chosen].sum()):
            counts["conversations"] = conversations
        return counts

    return {
        "train": size(splits == 0),
        "valid": size(splits == 1),
        "first_gap": {name: records["gap"][0].as_py() if splits[0] == at else 0 for at, name in enumerate(SPLITS)},
        "ends_on": SPLITS[splits[-1]] if kept[-1] else None,
    }


def hash_split_chunk(output: TaskOutput, chunk: SplitChunk, cleaned: str) -> TaskResult:
    """Hash the documents of one split, with another function than the split's own."""
    numbers = SplitRecords(output.store, chunk).document_numbers()
    return _write_hashes(output, document_forms(output.store, chunk["text"], cleaned, numbers))


def hash_signed_chunk(output: TaskOutput, chunk: SignedChunk) -> TaskResult:
    """Hash the documents that the filters left of a chunk of another source."""
    numbers = read_table(output.store, chunk["key"])["document"].to_numpy()
    return _write_hashes(output, document_forms(output.store, chunk["text"], chunk["cleaned"], numbers))


def find_shared(output: TaskOutput, pairs: list[tuple[list[str], list[str]]]) -> CheckResult:
    """Compare the hashes of train with those of valid, for each pair of lists of their tables."""
    shared = compared = 0
    for train, valid in pairs:
        held_out = np.unique(np.concatenate([_read_hashes(output.store, key).ravel() for key in valid]))
        for key in train if len(held_out) else ():
            hashes = _read_hashes(output.store, key)
            is_held_out = held_out.take(np.searchsorted(held_out, hashes), mode="clip") == hashes
            shared += int(is_held_out.any(axis=0).sum())
            compared += hashes.shape[1]
    return {"problem": f"{shared:,} documents of train are in valid too."} if shared else {"compared": compared}


def _write_hashes(output: TaskOutput, forms: list[pa.Array]) -> TaskResult:
    """Store a column for each form of the documents. Each has a seed of its own, so it meets only its like."""
    columns = {}
    for seed, texts in enumerate(forms):
        documents = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        columns[str(seed)] = np.fromiter(map(xxhash.xxh64_intdigest, documents, repeat(seed)), np.uint64)
    write_table(output, pa.table(columns).sort_by("0"))
    return {}


def _read_hashes(store: Store, key: str) -> Array:
    return np.stack([column.to_numpy() for column in read_table(store, key).columns])
