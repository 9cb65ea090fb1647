"""Tokenizing the documents of one chunk, and sampling its ids with their text for `reference` to compare."""

from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Joined, Ragged
from corpus_assets.conversations.by_hand import spelled_turn_token
from corpus_assets.conversations.chat_format import ChatFormat
from corpus_assets.engine import StoredFile, TokenizerTraits
from corpus_assets.steps.base.tasks import SAMPLED_ROWS, rows_to_check
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.tokenize.conversation_tasks import sample_conversations
from corpus_assets.steps.tokenize.document_tokens import DocumentTokens, Neighbours, document_edges
from corpus_assets.steps.tokenize.reference import Sample, write_samples
from corpus_assets.steps.tokenize.sampling import checked
from corpus_assets.steps.tokenize.split_points import is_split_point
from corpus_assets.steps.tokenize.step import Link, TokenizedChunk, Tokens
from corpus_assets.steps.tokenize.stored import boundary_of, count_unknown, load_engine, stored_ids, write_tokens
from corpus_assets.storage import TaskOutput

START_BYTES = 1 << 12  # so much of a long document is compared


def tokenize_documents(
    output: TaskOutput,
    chunk: SplitChunk,
    joiner: str,
    traits: TokenizerTraits,
    turn_tokens: list[str],
    before: Link,
    after: Link,
) -> Tokens:
    store, text = output.store, SplitRecords(output.store, chunk).joined(joiner)
    neighbours = Neighbours(chunk["goes_on"], boundary_of(store, before), boundary_of(store, after))
    tokens, engine = checked(
        lambda engine: DocumentTokens(text, engine, traits, neighbours),
        DocumentTokens.sample_agrees,
        partial(load_engine, store, traits),
        traits.engine,
    )
    counted = Tokens(
        form="documents",
        engine=engine,
        outline=write_tokens(output, pa.table({"ids": tokens.ids.to_lists()}), tokens.outline()),
        stream=len(tokens.ids.values),
        documents=int(text.opens.sum()),
        tokens=sum(map(len, tokens.of_text)),
        longest=int(tokens.ids.lengths.max()),
        unknown_tokens=sum(count_unknown(ids, traits) for ids in tokens.of_text),
    )
    if token := spelled_turn_token(Ragged(text.rows.offsets[document_edges(text.opens)], text.values), turn_tokens):
        counted["spells"] = token
    return counted


def sample_documents(
    output: TaskOutput,
    chunk: TokenizedChunk,
    joiner: str,
    traits: TokenizerTraits,
    every_row: bool,
    chat_format: ChatFormat | None,
) -> StoredFile:
    records = SplitRecords(output.store, chunk)
    text = records.joined(joiner)
    ids, edges = stored_ids(output.store, chunk), document_edges(text.opens)
    sizes = np.diff(text.rows.offsets[edges])

    def sample(number: int) -> Sample:
        goes_on = chunk["goes_on"] and number == len(sizes) - 1
        most = sizes[number] if every_row else START_BYTES
        return sample_of_rows(
            text, edges[number], edges[number + 1], goes_on, most, ids[number][: most * 2 + 99], traits
        )

    plain = np.flatnonzero(~records.are_conversations()[text.records[edges[:-1]]])
    chosen = plain[rows_to_check(np.minimum(sizes[plain], START_BYTES), SAMPLED_ROWS, every_row)]
    conversations = sample_conversations(output.store, chunk, traits, chat_format, every_row) if chat_format else ()
    return write_samples(output, [*map(sample, chosen), *conversations])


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
