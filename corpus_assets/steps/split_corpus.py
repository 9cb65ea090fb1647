"""split_corpus: a mark for each record. The parts that it hands on are sides (see `tables.side_rows`)."""

import numpy as np
import pyarrow as pa

from corpus_assets.settings import Split
from corpus_assets.stages.documents import document_texts
from corpus_assets.stages.ragged import Ragged
from corpus_assets.stages.split import hashes_of, is_valid
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.sieves import Sifted, sieves_before, sifted_chunks
from corpus_assets.steps.tables import read_table, write_table
from corpus_assets.store.chunks import Facts
from corpus_assets.store.manifests import SPLITS, Manifest, dropped_in


def run(job: Job) -> Manifest:
    cleaned = job.input("clean_corpus")
    chunks = {index: chunk for index, chunk in enumerate(sifted_chunks(job)) if chunk.bytes}
    tasks = (Task(_split, (chunk, job.settings.split), chunk.name, chunk.bytes) for chunk in chunks.values())
    marks = dict(zip(chunks, job.compute(tasks), strict=True))
    filled = {split: [index for index, mark in marks.items() if mark[split]["rows"]] for split in SPLITS}

    def gap_before(index: int, split: str) -> int:
        """The line feeds before a chunk's first passage, if it follows the last of the chunk before on one side."""
        are_there = {index - 1, index} <= marks.keys() and cleaned.parts[index - 1]["ends_whole"]
        return marks[index]["first_gap"][split] if are_there and marks[index - 1]["ends_on"] == split else 0

    sides = [
        {"split": split, "clean": chunks[index].clean, "split_table": marks[index]["key"], **marks[index][split]}
        | {"gap": gap_before(index, split), "goes_on": gap_before(index + 1, split) > 0}
        for split in SPLITS
        for index in filled[split]
    ]
    counts = {
        "records_read": cleaned.counts["records_read"],
        "records_kept": total(sides, "rows"),
        "dropped": dropped_in(manifest.counts for manifest in [cleaned, *sieves_before(job)]),
        **{split: sum(mark[split]["rows"] for mark in marks.values()) for split in SPLITS},
        **{
            f"{split}_documents": sum(side["opened"] - (side["gap"] > 0) for side in sides if side["split"] == split)
            for split in SPLITS
        },
    }
    return job.finish(sides, counts, about={"chunks": filled})


def _split(output: Output, chunk: Sifted, settings: Split) -> Facts:
    records = read_table(output.store, chunk.clean)
    texts, opens = records["text"].chunk(0), records["opens"].to_numpy()
    documents, document_of = document_texts(texts, opens, "\n"), np.cumsum(opens) - 1
    hashes = hashes_of(documents, settings.seed)[document_of]
    kept, valid = chunk.is_left(output.store, len(documents))[document_of], is_valid(hashes, settings)
    lengths = Ragged.from_arrow(texts).lengths
    places = np.where(kept, valid, -1)
    gaps = records["gap"].to_numpy() * (np.diff(places, prepend=-1) == 0) * kept
    columns = {"kept": kept, "valid": valid, "hash": hashes, "opens": opens, "bytes": lengths.astype(np.int32)}
    write_table(output, pa.table(columns | {"gap": gaps}))
    facts: Facts = {"first_gap": {}, "ends_on": None}
    for place, split in enumerate(SPLITS):
        chosen = places == place
        facts[split] = {
            "rows": int(chosen.sum()),
            "bytes": int(lengths[chosen].sum()),
            "opened": int((chosen & opens & (gaps == 0)).sum()),  # documents, or parts of them
            "has_lines": bool(records["keeps_lines"].to_numpy()[chosen].any()),
            "gaps": [int(np.count_nonzero(gaps[chosen])), int(gaps[chosen].sum())],  # how many, and their bytes
        }
        facts["first_gap"][split] = records["gap"][0].as_py() if chosen[0] else 0
        facts["ends_on"] = split if chosen[-1] else facts["ends_on"]
    return facts
