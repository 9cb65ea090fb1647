"""tokenized: the tokens of each side, from the fastest engine that agrees with transformers on a sample of it."""

from functools import partial
from itertools import pairwise

import numpy as np

from corpus_assets.stages.document_tokens import Documents, Junction, tokenize_documents
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Ragged
from corpus_assets.stages.tokenize import outline, record_lengths, tokenize_checked
from corpus_assets.steps.engines import load_engine
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.tables import read_table, side_text, write_table
from corpus_assets.store.chunks import Facts, Store
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest

Link = tuple[str, str, int] | None  # the cleaned chunks that a document passes between, and the gap there


def run(job: Job) -> Manifest:
    sides, joiner, profile = job.input("split_corpus").parts, job.branch.joiner, job.profile
    # Only a tokenizer that looks across gaps has to see the neighbouring chunks.
    links: list[Link] = [None] * (len(sides) + 1)
    for index, side in enumerate(sides):
        if side["gap"] and not profile.splits_between(has_lines=True):
            links[index] = sides[index - 1]["clean"], side["clean"], side["gap"]
    chunks = job.compute(
        Task(_tokenize, (side, joiner, profile, *around), [side, around], side["bytes"])
        for side, around in zip(sides, pairwise(links), strict=True)
    )
    counts = {name: total(chunks, name) for name in ("tokens", "unknown_tokens")}
    engines = sorted({chunk["engine"] for chunk in chunks})
    parts = [side | chunk for side, chunk in zip(sides, chunks, strict=True)]
    return job.finish(parts, counts | {"records": total(sides, "rows"), "engines": engines})


def _tokenize(output: Output, side: Facts, joiner: str, profile: Profile, before: Link, after: Link) -> Facts:
    store, text = output.store, side_text(output.store, side, joiner)
    tokens, name = tokenize_checked(text, partial(load_engine, store, profile), profile)
    if not profile.splits_between(text.has_lines) and (after or not text.opens.all()):
        junctions = _junction(store, before), _junction(store, after)
        whole = tokenize_documents(text, load_engine(store, profile, name), profile, *junctions)
        tokens = tokens.append_column("document", whole.to_lists())
    write_table(output, tokens)
    write_table(output, outline(tokens), outline_key := digest(output.key, "outline"))
    lengths = record_lengths(tokens)
    stream = Ragged.from_arrow(tokens["ids"]).values
    return {
        "engine": name,
        "outline": outline_key,
        "stream": len(stream),
        "documents": int(text.opens.sum()),
        "document_stream": int(Documents(tokens, text.opens, side["goes_on"], profile).lengths().sum()),
        "tokens": int(lengths.sum()),
        "longest": int(lengths.max()),
        "unknown_tokens": 0 if profile.unknown_id is None else int(np.count_nonzero(stream == profile.unknown_id)),
    }


def _junction(store: Store, link: Link) -> Junction | None:
    if not link:
        return None
    before, after = (read_table(store, key)["text"] for key in link[:2])
    return before[-1].as_py().encode(), b"\n" * link[2] + after[0].as_py().encode()
