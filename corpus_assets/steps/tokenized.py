"""tokenized: the tokens of each side, from the fastest engine that agrees with transformers on a sample of it."""

from functools import partial

import numpy as np

from corpus_assets.stages.documents import document_lengths, document_texts
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Ragged, offsets_of
from corpus_assets.stages.tokenize import outline, record_lengths, tokenize_checked
from corpus_assets.steps.engines import load_engine
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.tables import side_opens, side_records, side_text, write_table
from corpus_assets.store.chunks import Facts
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest


def run(job: Job) -> Manifest:
    sides = job.input("split_corpus").parts
    chunks = job.compute(Task(_tokenize, (side, job.branch.joiner, job.profile), side, side["bytes"]) for side in sides)
    counts = {name: total(chunks, name) for name in ("tokens", "unknown_tokens")}
    engines = sorted({chunk["engine"] for chunk in chunks})
    parts = [side | chunk for side, chunk in zip(sides, chunks, strict=True)]
    return job.finish(parts, counts | {"records": total(sides, "rows"), "engines": engines})


def _tokenize(output: Output, side: Facts, joiner: str, profile: Profile) -> Facts:
    text = side_text(output.store, side, joiner)
    tokens, name = tokenize_checked(text, joiner, partial(load_engine, output.store, profile), profile)
    opens = side_opens(output.store, side)
    if not (profile.splits_at_joiner or opens.all()):  # then a document's tokens are not in the stream
        texts = Ragged.from_arrow(document_texts(side_records(output.store, side).to_strings(), opens, joiner))
        whole = load_engine(output.store, profile, name).encode(texts).astype(profile.id_type)
        at_first_records = Ragged(whole.offsets[offsets_of(opens)], whole.values)
        tokens = tokens.append_column("document", at_first_records.to_lists())
    write_table(output, tokens)
    write_table(output, outline(tokens), outline_key := digest(output.key, "outline"))
    lengths = record_lengths(tokens)
    stream = Ragged.from_arrow(tokens["ids"]).values
    return {
        "engine": name,
        "outline": outline_key,
        "stream": len(stream),
        "documents": int(opens.sum()),
        "document_stream": int(document_lengths(tokens, opens, profile).sum()),
        "tokens": int(lengths.sum()),
        "longest": int(lengths.max()),
        "unknown_tokens": 0 if profile.unknown_id is None else int(np.count_nonzero(stream == profile.unknown_id)),
    }
