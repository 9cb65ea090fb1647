"""Tokenizing one chunk, and sampling its ids with their text for `reference` to compare."""

from functools import partial

import numpy as np

from corpus_assets.arrays import Array, Joined, Ragged, read_table, write_table
from corpus_assets.engine import StoredFile, TokenizerTraits
from corpus_assets.steps.base.tasks import SAMPLED_ROWS, rows_to_check
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.tokenize.document_tokens import ChunkBoundary, Documents, tokenize_documents
from corpus_assets.steps.tokenize.reference import Sample, write_samples
from corpus_assets.steps.tokenize.row_tokens import planning_columns, record_lengths, tokenize_checked
from corpus_assets.steps.tokenize.split_points import is_split_point
from corpus_assets.steps.tokenize.step import Link, TokenizedChunk, Tokens
from corpus_assets.steps.tokenize.stored import documents_of, load_engine
from corpus_assets.storage import Store, TaskOutput, digest

START_BYTES = 1 << 12  # so much of a long document is compared


def tokenize_chunk(
    output: TaskOutput, chunk: SplitChunk, joiner: str, traits: TokenizerTraits, before: Link, after: Link
) -> Tokens:
    store, text = output.store, SplitRecords(output.store, chunk).joined(joiner)
    tokens, engine = tokenize_checked(text, partial(load_engine, store, traits), traits)
    if not traits.splits_between(text.has_lines) and (after or not text.opens.all()):
        boundaries = _boundary(store, before), _boundary(store, after)
        whole = tokenize_documents(text, load_engine(store, traits, engine), traits, *boundaries)
        tokens = tokens.append_column("document", whole.to_lists())
    write_table(output, tokens)
    write_table(output, planning_columns(tokens), outline_key := digest(output.key, "outline"))
    lengths, stream = record_lengths(tokens), Ragged.from_arrow(tokens["ids"]).values
    return {
        "engine": engine,
        "outline": outline_key,
        "stream": len(stream),
        "document_stream": int(Documents(tokens, text.opens, chunk["goes_on"], traits).lengths().sum()),
        "documents": int(text.opens.sum()),
        "tokens": int(lengths.sum()),
        "longest": int(lengths.max()),
        "unknown_tokens": 0 if traits.unknown_id is None else int(np.count_nonzero(stream == traits.unknown_id)),
    }


def _boundary(store: Store, link: Link) -> ChunkBoundary | None:
    if not link:
        return None
    before, after = (read_table(store, key)["text"] for key in link[:2])
    return before[-1].as_py().encode(), b"\n" * link[2] + after[0].as_py().encode()


def sample_documents(
    output: TaskOutput, chunk: TokenizedChunk, joiner: str, traits: TokenizerTraits, every_row: bool
) -> StoredFile:
    documents, text = documents_of(output.store, chunk, traits), SplitRecords(output.store, chunk).joined(joiner)
    ids, edges = documents.ids(), documents.edges
    sizes = np.diff(text.rows.offsets[edges])

    def sample(number: int) -> Sample:
        goes_on = chunk["goes_on"] and number == len(sizes) - 1
        most = sizes[number] if every_row else START_BYTES
        return sample_rows(text, edges[number], edges[number + 1], goes_on, most, ids[number][: most * 2 + 99], traits)

    return write_samples(output, map(sample, rows_to_check(np.minimum(sizes, START_BYTES), SAMPLED_ROWS, every_row)))


def sample_rows(
    text: Joined, first: int, end: int, goes_on: bool, most: int, ids: Array, traits: TokenizerTraits
) -> Sample:
    """Return a sample of up to `most` bytes of some rows. If their document has more, it is cut at a split point."""
    data = text.values[text.rows.offsets[first] + text.gaps[first] : text.ends[end - 1]]
    name = f"the text that begins {data[:160].tobytes().decode(errors='ignore')[:40]!r}"
    if text.opens[first] and len(data) <= most and not goes_on:
        return Sample(name=name, text=data.tobytes().decode(), ids=ids.tolist(), kind="document")
    data = np.frombuffer(data[:most].tobytes().decode(errors="ignore").encode(), np.uint8)
    points = np.flatnonzero(is_split_point(data, traits.split_points) & traits.splits_at_spaces)
    start, stop = (0 if text.opens[first] else points[0], points[-1]) if len(points) else (0, 0)
    part = data[start:stop].tobytes().decode()
    return Sample(name=name, text=part, ids=ids.tolist(), kind="start" if text.opens[first] else "inside")
