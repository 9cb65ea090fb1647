"""What tokenizing keeps in the store: a frozen tokenizer's engines, and the tokens of runs of chunks."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, offsets_of, read_table, slices, write_table
from corpus_assets.conversations import LOSS_MASK
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.engine.traits import EngineName, TokenizerTraits
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.tokenize.document_tokens import ChunkBoundary, document_edges
from corpus_assets.steps.tokenize.engines import Engine, engines_of
from corpus_assets.steps.tokenize.step import Link, TokenizedChunk
from corpus_assets.storage import Store, TaskOutput, digest

T = TypeVar("T")


def load_engine(store: Store, traits: TokenizerTraits, name: EngineName) -> Engine:
    return kept_loaded(traits, lambda: engines_of(Tokenizers(store).definition(traits), traits))(name)


def kept_loaded(key: Hashable, load: Callable[[], T]) -> T:
    if key not in _loaded.engines:
        _loaded.engines.clear()  # those of another branch make way
        _loaded.engines[key] = load()
    return cast(T, _loaded.engines[key])


def preload_engine(store: Store, traits: TokenizerTraits) -> None:
    load_engine(store, traits, traits.engine)


class _Loaded(threading.local):
    """The engines of one thread. They have state, and a Dask worker may have several threads."""

    def __init__(self) -> None:
        self.engines: dict[Hashable, object] = {}


_loaded = _Loaded()


class Stream:
    """The arrays of many chunks as if they were one, for a reader that moves forward."""

    def __init__(self, lengths: list[int], load: Callable[[int], Array]) -> None:
        self.edges = offsets_of(np.array(lengths, np.int64))
        self._load = load
        self._loaded: dict[int, Array] = {}

    def chunk_at(self, position: int) -> int:
        return int(np.searchsorted(self.edges[:-1], position, "right")) - 1

    def read(self, start: int, end: int) -> Array:
        first, last = self.chunk_at(start), self.chunk_at(max(start, end - 1))
        self._loaded = {index: values for index, values in self._loaded.items() if index >= first}
        parts = []
        for index in range(first, last + 1):
            if index not in self._loaded:
                self._loaded[index] = self._load(index)
            parts.append(self._loaded[index][max(start - self.edges[index], 0) : end - self.edges[index]])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def slices(self, starts: Array, ends: Array) -> Ragged:
        low = int(starts.min())
        return slices(self.read(low, int(ends.max())), starts - low, ends - low)


def text_stream(store: Store, chunks: Sequence[SplitChunk], joiner: str) -> Stream:
    lengths = [text_length(chunk, joiner) for chunk in chunks]
    return Stream(lengths, lambda at: SplitRecords(store, chunks[at]).joined(joiner).values)


def boundary_of(store: Store, link: Link) -> ChunkBoundary | None:
    if not link:
        return None
    before, after = (read_table(store, key)["text"] for key in link[:2])
    return before[-1].as_py().encode(), b"\n" * link[2] + after[0].as_py().encode()


def write_tokens(output: TaskOutput, tokens: pa.Table, outline: pa.Table) -> str:
    """Store a chunk's tokens and their outline, and return the key of that."""
    key = digest(output.key, "outline")
    write_table(output, tokens)
    write_table(output, outline, key)
    return key


def count_unknown(ids: Array, traits: TokenizerTraits) -> int:
    return 0 if traits.unknown_id is None else int(np.count_nonzero(ids == traits.unknown_id))


def stored_ids(store: Store, chunk: TokenizedChunk) -> Ragged:
    return Ragged.from_arrow(read_table(store, chunk["key"])["ids"])


def token_stream(store: Store, chunks: Sequence[TokenizedChunk]) -> Stream:
    return Stream([chunk["stream"] for chunk in chunks], lambda number: stored_ids(store, chunks[number]).values)


def stored_masks(store: Store, chunk: TokenizedChunk) -> Array:
    """Return the loss mask of a chunk's ids. All of plain text is learned."""
    if "conversations" not in chunk:
        return np.ones(chunk["stream"], np.int8)
    return Ragged.from_arrow(read_table(store, chunk["key"])[LOSS_MASK]).values


def mask_stream(store: Store, chunks: Sequence[TokenizedChunk]) -> Stream:
    return Stream([chunk["stream"] for chunk in chunks], lambda number: stored_masks(store, chunks[number]))


def conversation_spans(store: Store, chunk: TokenizedChunk) -> tuple[Array, Array]:
    """Return where each conversation of a chunk starts and ends among its tokens."""
    if "conversations" not in chunk:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    starts, ends = row_spans(store, chunk)
    is_conversation = read_table(store, chunk["outline"])["is_conversation"].to_numpy()
    return starts[is_conversation], ends[is_conversation]


def row_spans(store: Store, chunk: TokenizedChunk) -> tuple[Array, Array]:
    """Return where each row of a chunk of documents starts and ends among its tokens."""
    outline = read_table(store, chunk["outline"])
    return outline["start"].to_numpy().astype(np.int64), outline["end"].to_numpy().astype(np.int64)


def document_lengths(store: Store, chunks: Sequence[TokenizedChunk]) -> Iterator[Array]:
    """Yield the documents' lengths, chunk by chunk. One that spans chunks is counted with the chunk where it ends."""
    begun = 0
    for chunk in chunks:
        outline = read_table(store, chunk["outline"])
        firsts = document_edges(outline["opens"].to_numpy())[:-1]
        lengths = np.diff(outline["start"].to_numpy()[firsts].astype(np.int64), append=chunk["stream"])
        lengths[0] += begun
        begun = lengths[-1] if chunk["goes_on"] else 0
        ended = lengths[:-1] if chunk["goes_on"] else lengths
        if len(ended):
            yield ended


def text_length(chunk: SplitChunk, joiner: str) -> int:
    """Return the bytes of a chunk's records, each with the line feeds or the joiner before it."""
    gaps, line_feeds = chunk["gaps"]
    joiners = chunk["rows"] - gaps - (chunk["gap"] > 0)
    return chunk["bytes"] + line_feeds + chunk["gap"] + joiners * len(joiner.encode())
