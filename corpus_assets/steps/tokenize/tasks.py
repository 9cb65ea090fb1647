"""Tokenizing the documents of one chunk, and sampling its ids with their text for `reference` to compare."""

from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Joined, read_table, write_table
from corpus_assets.engine import StoredFile, TokenizerTraits
from corpus_assets.steps.base.tasks import SAMPLED_ROWS, rows_to_check
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.tokenize.document_tokens import ChunkBoundary, DocumentTokens, Neighbours, document_edges
from corpus_assets.steps.tokenize.reference import Sample, write_samples
from corpus_assets.steps.tokenize.sampling import checked
from corpus_assets.steps.tokenize.split_points import is_split_point
from corpus_assets.steps.tokenize.step import Link, TokenizedChunk, Tokens
from corpus_assets.steps.tokenize.stored import load_engine, stored_ids
from corpus_assets.storage import Store, TaskOutput, digest

START_BYTES = 1 << 12  # so much of a long document is compared


def tokenize_documents(
    output: TaskOutput, chunk: SplitChunk, joiner: str, traits: TokenizerTraits, before: Link, after: Link
) -> Tokens:
    store, text = output.store, SplitRecords(output.store, chunk).joined(joiner)
    neighbours = Neighbours(chunk["goes_on"], _boundary(store, before), _boundary(store, after))
    tokens, engine = checked(
        lambda engine: DocumentTokens(text, engine, traits, neighbours),
        DocumentTokens.sample_agrees,
        partial(load_engine, store, traits),
        traits,
    )
    return Tokens(
        form="documents",
        engine=engine,
        outline=write_tokens(output, pa.table({"ids": tokens.ids.to_lists()}), tokens.outline()),
        stream=len(tokens.ids.values),
        documents=int(text.opens.sum()),
        tokens=sum(map(len, tokens.of_text)),
        longest=int(tokens.ids.lengths.max()),
        unknown_tokens=sum(count_unknown(ids, traits) for ids in tokens.of_text),
    )


def write_tokens(output: TaskOutput, tokens: pa.Table, outline: pa.Table) -> str:
    """Store a chunk's tokens and their outline, and return the key of that."""
    key = digest(output.key, "outline")
    write_table(output, tokens)
    write_table(output, outline, key)
    return key


def count_unknown(ids: Array, traits: TokenizerTraits) -> int:
    return 0 if traits.unknown_id is None else int(np.count_nonzero(ids == traits.unknown_id))


def _boundary(store: Store, link: Link) -> ChunkBoundary | None:
    if not link:
        return None
    before, after = (read_table(store, key)["text"] for key in link[:2])
    return before[-1].as_py().encode(), b"\n" * link[2] + after[0].as_py().encode()


def sample_documents(
    output: TaskOutput, chunk: TokenizedChunk, joiner: str, traits: TokenizerTraits, every_row: bool
) -> StoredFile:
    text = SplitRecords(output.store, chunk).joined(joiner)
    ids, edges = stored_ids(output.store, chunk), document_edges(text.opens)
    sizes = np.diff(text.rows.offsets[edges])

    def sample(number: int) -> Sample:
        goes_on = chunk["goes_on"] and number == len(sizes) - 1
        most = sizes[number] if every_row else START_BYTES
        return sample_of_rows(
            text, edges[number], edges[number + 1], goes_on, most, ids[number][: most * 2 + 99], traits
        )

    return write_samples(output, map(sample, rows_to_check(np.minimum(sizes, START_BYTES), SAMPLED_ROWS, every_row)))


def sample_of_rows(
    text: Joined, first: int, end: int, goes_on: bool, most: int, ids: Array, traits: TokenizerTraits
) -> Sample:
    """Return a sample of up to `most` bytes of some rows. If their document has more, it is cut at a split point."""
    data = text.values[text.rows.offsets[first] + text.gaps[first] : text.ends[end - 1]]
    name, opens = name_of(data), bool(text.opens[first])
    if opens and len(data) <= most and not goes_on:
        return Sample(name=name, text=data.tobytes().decode(), ids=ids.tolist(), kind="document")
    part = start_of(data, most, traits, from_split_point=not opens)
    return Sample(name=name, text=part, ids=ids.tolist(), kind="start" if opens else "inside")


def name_of(text: Array) -> str:
    return f"the text that begins {text[:160].tobytes().decode(errors='ignore')[:40]!r}"


def start_of(text: Array, most: int, traits: TokenizerTraits, from_split_point: bool = False) -> str:
    """Return up to `most` bytes of a text, as far as their last split point."""
    data = np.frombuffer(text[:most].tobytes().decode(errors="ignore").encode(), np.uint8)
    points = np.flatnonzero(is_split_point(data, traits.split_points) & traits.splits_at_spaces)
    if not len(points):
        return ""
    return data[points[0] if from_split_point else 0 : points[-1]].tobytes().decode()
