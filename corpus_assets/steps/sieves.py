"""What the *sieves* share: the boxes that drop whole documents, between cleaning and the split.

For each chunk a sieve writes a table of the documents that it drops. Its parts name only which those are, so nothing
downstream is computed again while they stay the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.stages.documents import document_edges, document_texts
from corpus_assets.stages.ragged import Array
from corpus_assets.steps.job import Job, Output
from corpus_assets.steps.tables import read_table, write_table
from corpus_assets.store.boxes import SIEVES
from corpus_assets.store.chunks import Facts, Store
from corpus_assets.store.manifests import Manifest, dropped_in


@dataclass(frozen=True)
class Sifted:
    """A cleaned chunk, and what the sieves so far have dropped of it."""

    clean: str
    bytes: int
    drops: dict[str, str]  # the key of each table, by the name of its content

    @property
    def name(self) -> list[str]:
        return [self.clean, *self.drops]

    def documents(self, store: Store) -> tuple[Array, pa.Array]:
        """The numbers and the texts of those that are left."""
        records = read_table(store, self.clean)
        texts = document_texts(records["text"].combine_chunks(), records["opens"].to_numpy(), "\n")
        left = self.is_left(store, len(texts))
        return np.flatnonzero(left), texts.filter(left) if self.drops else texts

    def is_left(self, store: Store, documents: int) -> Array:
        left = np.ones(documents, bool)
        for key in self.drops.values():
            left[read_table(store, key)["document"].to_numpy()] = False
        return left


def sieves_before(job: Job) -> list[Manifest]:
    return [job.input(above.box) for above in job.partition.upstream(job.corpus.settings) if above.box in SIEVES]


def sifted_chunks(job: Job) -> list[Sifted]:
    sieves = sieves_before(job)
    return [
        Sifted(
            chunk["key"],
            chunk["bytes"],
            {
                sieve.parts[index]["content"]: sieve.about["tables"][index]
                for sieve in sieves
                if sieve.parts[index]["dropped"]
            },
        )
        for index, chunk in enumerate(job.input("clean_corpus").parts)
    ]


def write_drops(output: Output, clean: str, documents: Array, reasons: Sequence[str] | Array, **more: Any) -> Facts:
    numbers = documents.astype(np.int32)
    sizes = np.diff(document_edges(read_table(output.store, clean)["opens"].to_numpy()))[numbers]
    table = pa.table({"document": numbers, "reason": pa.array(reasons, pa.string()), **more})
    write_table(output, table)
    counts = (
        table.append_column("records", [sizes]).group_by("reason", use_threads=False).aggregate([("records", "sum")])
    )
    dropped = sorted(zip(counts["reason"].to_pylist(), counts["records_sum"].to_pylist(), strict=True))
    return {"content": xxhash.xxh3_128_hexdigest(numbers.tobytes()), "dropped": dict(dropped)}


def finish_sieve(job: Job, chunks: list[Facts], counts: dict[str, int] | None = None, **about: Any) -> Manifest:
    about |= {
        "tables": [chunk.pop("key") for chunk in chunks],
        "clean": [chunk["key"] for chunk in job.input("clean_corpus").parts],
    }
    dropped = dropped_in(chunks)
    return job.finish(
        chunks, {"records_dropped": sum(dropped.values()), "dropped": dropped, **(counts or {})}, about=about
    )
