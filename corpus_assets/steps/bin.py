"""bin: tokens with no header, as nanoGPT reads them."""

import json

from corpus_assets.stages.export import bin_type
from corpus_assets.steps.exports import export, write_bin
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.tables import by_split
from corpus_assets.store.chunks import Facts
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.verify import content_digest

_NAMES = {"train": "train.bin", "valid": "val.bin"}


def run(job: Job) -> Manifest:
    profile, dtype = job.profile, bin_type(job.profile.vocabulary_size)
    files = {
        _NAMES[sides[0]["split"]]: Task(write_bin, (sides, profile, dtype), sides, total(sides, "bytes"))
        for sides in by_split(job.input("tokenized").parts)
    }
    # Not meta.pkl: from that file nanoGPT's sample.py expects a table of characters.
    meta = {"dtype": dtype, "vocab_size": profile.vocabulary_size, "end_token_id": profile.closing[-1]}
    return export(job, dtype, files and files | {"meta.json": Task(_write_meta, (meta,), meta, 0)})


def _write_meta(output: Output, meta: Facts) -> Facts:
    with output.file(name := f"{output.key}.meta") as file:
        file.write(json.dumps(meta).encode() + b"\n")
        return {"file": name, "digest": content_digest(file)}
