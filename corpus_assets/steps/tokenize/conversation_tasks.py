"""Tokenizing a chunk that has conversations, and sampling them for the check.

Its table has a `loss_mask` beside the `ids`. Its outline tells which rows are conversations, and the `problem` of each
that the template cannot write. Such a conversation has no ids.
"""

import json
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, offsets_of
from corpus_assets.arrays.ragged import stack
from corpus_assets.conversations import LOSS_MASK, MESSAGES, TOOLS
from corpus_assets.conversations.chat_format import ChatFormat
from corpus_assets.conversations.records import conversations_in
from corpus_assets.conversations.reference import ConversationSample
from corpus_assets.conversations.rendering import Renderer
from corpus_assets.conversations.template import arguments_of
from corpus_assets.conversations.tokens import ChatVocabulary
from corpus_assets.engine import TokenizerTraits
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.engine.traits import EngineName
from corpus_assets.steps.base.tasks import SAMPLED_BYTES
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.tokenize.conversation_counts import ConversationCounts
from corpus_assets.steps.tokenize.document_tokens import DocumentTokens, Neighbours, document_edges
from corpus_assets.steps.tokenize.engines import Engine, Engines, engines_of
from corpus_assets.steps.tokenize.freezing.probing import probes, same_ids
from corpus_assets.steps.tokenize.sampling import SAMPLE_BYTES, checked, sampled_rows
from corpus_assets.steps.tokenize.step import Link, TokenizedChunk, Tokens
from corpus_assets.steps.tokenize.stored import (
    boundary_of,
    conversation_spans,
    count_unknown,
    kept_loaded,
    stored_ids,
    stored_masks,
    write_tokens,
)
from corpus_assets.storage import Store, TaskOutput

_BATCH_BYTES = 1 << 20
_IN_ITS_PLACE = "a"  # of a conversation, while the other documents of its chunk are tokenized


class _Chat(NamedTuple):
    renderer: Renderer
    vocabulary: ChatVocabulary
    engines: Engines
    engine: EngineName  # the fastest one that is right for this vocabulary too


class _Batch(NamedTuple):
    ids: Ragged
    mask: Array
    problems: list[str | None]
    incomplete: int
    engine: EngineName


def tokenize_conversations(
    output: TaskOutput,
    chunk: SplitChunk,
    joiner: str,
    traits: TokenizerTraits,
    chat_format: ChatFormat,
    before: Link,
    after: Link,
) -> Tokens:
    store, records = output.store, SplitRecords(output.store, chunk)
    chat, is_conversation = _load(store, traits, chat_format), records.are_conversations()
    batches = [_tokenize(chat, some, traits) for some in _batches(records, np.flatnonzero(is_conversation))]
    talk = stack([batch.ids for batch in batches])

    text = records.joined(joiner, for_conversations=_IN_ITS_PLACE)
    neighbours = Neighbours(chunk["goes_on"], boundary_of(store, before), boundary_of(store, after))
    plain, engine = checked(
        lambda engine: DocumentTokens(text, engine, traits, neighbours),
        DocumentTokens.sample_agrees,
        chat.engines,
        chat.engine,
    )
    rows = is_conversation[text.records]
    documents = rows[document_edges(text.opens)[:-1]]
    ids = _merged(plain.ids, talk, documents)
    all_learned = Ragged(plain.ids.offsets, np.ones(len(plain.ids.values), np.int8))
    mask = _merged(all_learned, Ragged(talk.offsets, np.concatenate([batch.mask for batch in batches])), documents)

    problems = pa.array([problem for batch in batches for problem in batch.problems], pa.string())
    outline = _outline(plain, ids, text.opens, rows, problems)
    return Tokens(
        form="documents",
        engine="transformers" if any(batch.engine != engine for batch in batches) else engine,
        outline=write_tokens(output, pa.table({"ids": ids.to_lists(), LOSS_MASK: mask.to_lists()}), outline),
        stream=len(ids.values),
        documents=int(text.opens.sum()),
        tokens=len(ids.values),
        longest=int(ids.lengths.max()),
        unknown_tokens=count_unknown(ids.values, traits),
        of_conversations=ConversationCounts(
            unfit=len(problems) - problems.null_count,
            first_problem=next(filter(None, problems.to_pylist()), ""),
            incomplete=sum(batch.incomplete for batch in batches),
        ),
    )


class Sampler:
    """Makes samples of the conversations of a chunk."""

    def __init__(self, store: Store, chunk: TokenizedChunk, traits: TokenizerTraits, chat_format: ChatFormat) -> None:
        self._renderer, self._format = _load(store, traits, chat_format).renderer, chat_format
        self._records = SplitRecords(store, chunk)
        self._numbers = np.flatnonzero(self._records.are_conversations())
        self.starts, self.ends = conversation_spans(store, chunk)

    def number_at(self, position: int) -> int | None:
        """Return the number of the conversation that begins at a position among the chunk's ids, if one does."""
        found = np.flatnonzero((self.starts == position) & (self.ends > position))
        return int(found[0]) if len(found) else None

    def samples(self, number: int, ids: Array, mask: Array) -> Iterator[ConversationSample]:
        """Yield the sample of a conversation, unless it is dropped or transformers would take its text for tokens."""
        row = self._records.table(self._numbers[[number]])
        if len(ids) and not _spell_a_token(row, self._renderer)[0]:
            (conversation,) = conversations_in(row)
            arguments = arguments_of(conversation) | {"chat_template": self._format.template}
            yield ConversationSample(
                name=f"the conversation that begins {row['text'][0].as_py()[:40]!r}",
                arguments=arguments | dict(self._format.named_tokens),
                segments=self._renderer.render(conversation, spells_a_token=False).segments,
                ids=ids.tolist(),
                mask=mask.tolist(),
            )


def sample_conversations(
    store: Store, chunk: TokenizedChunk, traits: TokenizerTraits, chat_format: ChatFormat, every_row: bool
) -> Iterator[ConversationSample]:
    sampler = Sampler(store, chunk, traits, chat_format)
    ids, masks = stored_ids(store, chunk).values, stored_masks(store, chunk)
    short = np.flatnonzero(sampler.ends - sampler.starts <= SAMPLED_BYTES)
    for number in range(len(sampler.starts)) if every_row else short[sampled_rows(len(short))]:
        span = slice(sampler.starts[number], sampler.ends[number])
        yield from sampler.samples(number, ids[span], masks[span])


def _load(store: Store, traits: TokenizerTraits, chat_format: ChatFormat) -> _Chat:
    def load() -> _Chat:
        tokenizers = Tokenizers(store)
        added = json.loads(tokenizers.text(chat_format.tokenizer))["added_tokens"]
        special = {token["content"] for token in added if token["special"]}
        renderer = Renderer(chat_format, special, {token["content"] for token in added})
        vocabulary = ChatVocabulary(tokenizers.definition(traits), added, traits.vocabulary_size)
        engine: EngineName = "gigatoken" if traits.engine == "gigatoken" else "transformers"
        chat_traits = traits.model_copy(update={"vocabulary_size": vocabulary.size, "engine": engine})
        engines, texts = engines_of(vocabulary.definition, chat_traits), Ragged.from_texts(probes(vocabulary.names))
        is_right = same_ids(engines(engine).encode(texts), engines("transformers").encode(texts))
        return _Chat(renderer, vocabulary, engines, engine if is_right else "transformers")

    return kept_loaded((traits, chat_format), load)


def _batches(records: SplitRecords, numbers: Array) -> Iterator[pa.Table]:
    """Yield these records a few at a time, since Python's strings take much memory."""
    batches = np.cumsum(records.mask_column("bytes")[numbers], dtype=np.int64) // _BATCH_BYTES
    return map(records.table, np.split(numbers, np.flatnonzero(np.diff(batches)) + 1))


def _tokenize(chat: _Chat, records: pa.Table, traits: TokenizerTraits) -> _Batch:
    rendered = [*map(chat.renderer.render, conversations_in(records), _spell_a_token(records, chat.renderer))]
    counts = np.array([len(talk.segments) for talk in rendered])
    segments = chat.vocabulary.texts([text for talk in rendered for text in talk.segments], chat.renderer.disguises)
    (ids, mask), engine = checked(
        lambda engine: chat.vocabulary.encode(segments, counts, engine.encode),
        partial(_sample_agrees, chat.vocabulary, Ragged(segments.offsets[offsets_of(counts)], segments.values)),
        chat.engines,
        chat.engine,
    )
    incomplete = sum(not talk.is_complete for talk in rendered)
    return _Batch(ids.astype(traits.id_type), mask, [talk.problem for talk in rendered], incomplete, engine)


def _sample_agrees(vocabulary: ChatVocabulary, texts: Ragged, tokens: tuple[Ragged, Array], plain: Engine) -> bool:
    """Compare the first conversation that is short enough for the plain engine to be quick."""
    rows = np.flatnonzero(texts.lengths <= 4 * SAMPLE_BYTES)[:1]
    return same_ids(tokens[0].take(rows), vocabulary.real(plain.encode(texts.take(rows))))


def _spell_a_token(records: pa.Table, renderer: Renderer) -> list[bool]:
    """Return whether each conversation may spell a token. Its text lacks the ids of calls, and its JSON has escapes."""
    found = pl.col("text", MESSAGES, TOOLS).str.contains_any([*renderer.disguises]).fill_null(False)
    frame = pl.DataFrame(records.select(["text", MESSAGES, TOOLS]))
    return frame.select(pl.any_horizontal(found)).to_series().to_list()


def _merged(plain: Ragged, conversations: Ragged, is_conversation: Array) -> Ragged:
    """Return the rows of `plain`, with the conversations in the place of those that stood for them."""
    if is_conversation.all():
        return conversations
    rows = np.where(is_conversation, len(plain) + np.cumsum(is_conversation) - 1, np.arange(len(plain)))
    return stack([plain, conversations]).take(rows)


def _outline(plain: DocumentTokens, ids: Ragged, opens: Array, is_conversation: Array, problems: pa.Array) -> pa.Table:
    documents, outline = np.cumsum(np.append(False, opens[1:])), plain.outline()
    moved = (ids.offsets - plain.ids.offsets)[documents]
    ends = np.where(is_conversation, ids.offsets[documents + 1], outline["end"].to_numpy() + moved)
    return pa.table(
        {
            "opens": opens,
            "start": (outline["start"].to_numpy() + moved).astype(np.int32),
            "end": ends.astype(np.int32),
            "is_conversation": is_conversation,
            "problem": problems.take(pa.array(np.cumsum(is_conversation) - 1, mask=~is_conversation)),
        }
    )
