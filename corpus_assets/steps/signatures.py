"""signatures: for each chunk, a sketch of each document and a sorted run of their keys. The runs are the index."""

import numpy as np
import pyarrow as pa

from corpus_assets.settings import Dedup
from corpus_assets.stages.signatures import sign
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.sieves import Sifted, sifted_chunks
from corpus_assets.steps.tables import read_table, write_table
from corpus_assets.store.chunks import Facts
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest


def run(job: Job) -> Manifest:
    chunks = job.compute(
        Task(_sign, (chunk, job.settings.dedup), chunk.name, chunk.bytes) for chunk in sifted_chunks(job)
    )
    return job.finish(chunks, {name: total(chunks, name) for name in ("documents", "keys")})


def _sign(output: Output, chunk: Sifted, settings: Dedup) -> Facts:
    numbers, texts = chunk.documents(output.store)
    signatures, records = sign(texts, settings), read_table(output.store, chunk.clean)
    keys, width = signatures.keys, signatures.sketches.shape[1]
    lines = records["line"].to_numpy()[records["opens"].to_numpy()][numbers]
    sketches = pa.FixedSizeListArray.from_arrays(signatures.sketches.ravel(), width)
    write_table(output, pa.table({"document": numbers.astype(np.int32), "line": lines, "sketch": sketches}))
    order = np.argsort(keys)
    rows = signatures.rows[order].astype(np.int32)
    write_table(output, pa.table({"key": keys[order], "row": rows}), run := digest(output.key, "run"))
    has_lines = bool(records["keeps_lines"].to_numpy().any())
    return {"documents": len(numbers), "keys": len(keys), "run": run, "clean": chunk.clean, "has_lines": has_lines}
