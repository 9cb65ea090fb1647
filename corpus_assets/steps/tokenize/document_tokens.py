"""The tokens of whole documents: the ids of each document's joined rows, closed by the end token.

A long document goes on over many chunks, so a chunk's first row may open no document, and its last may close none.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Joined, Ragged, join_rows, offsets_of, slices
from corpus_assets.engine import TokenizerTraits
from corpus_assets.steps.tokenize.engines import Engine
from corpus_assets.steps.tokenize.row_tokens import ends_of_first_words

# The text where a document passes to the next chunk: the passage before, and the gap with the passage after.
ChunkBoundary = tuple[bytes, bytes]


@dataclass(frozen=True)
class Documents:
    """The documents of one chunk, or the parts of them that lie in it."""

    tokens: pa.Table  # see `row_tokens`
    opens: Array  # whether each row begins a document
    goes_on: bool  # whether the last document goes on in the next chunk
    traits: TokenizerTraits

    def ids(self) -> Ragged:
        heads, starts, ends = self._head_and_body()
        body = slices(Ragged.from_arrow(self.tokens[self._column]).values, starts, ends)
        return join_rows(self._prefixes(), heads, body, self._closings())

    def lengths(self) -> Array:
        heads, starts, ends = self._head_and_body()
        lengths: Array = self._prefixes().lengths + heads.lengths + ends - starts + self._closings().lengths
        return lengths

    def row_spans(self) -> tuple[Array, Array]:
        """Return where each row starts and ends among the ids. Special tokens go with their row; spans may overlap."""
        edges, offsets, starts = self.edges, self._offsets(), offsets_of(self.lengths())
        document = np.searchsorted(edges, np.arange(len(self.opens)), "right") - 1
        from_the_end = self._closings().lengths[document] + offsets[edges[document + 1]] - offsets[:-1]
        begins = np.where(self.opens, starts[document], starts[document + 1] - from_the_end)
        if self._column == "ids":
            return begins, np.append(begins[1:], starts[-1])
        # In `document`, a row's ids begin after its first word. A row with no split point has them in an earlier row.
        has_own = self.opens | (np.diff(offsets) > 0)
        has_own[0], owner = True, np.cumsum(np.append(True, has_own[1:])) - 1
        first_words = np.where(has_own & ~self.opens, self.tokens["first_word"].to_numpy(), 0)
        own = begins[has_own]
        return np.maximum(own[owner] - first_words, starts[document]), np.append(own[1:], starts[-1])[owner]

    @property
    def edges(self) -> Array:
        """Return the first row of each document, and then the number of rows."""
        return np.flatnonzero(np.concatenate([[True], self.opens[1:], [True]]))

    @property
    def _column(self) -> str:
        return "document" if "document" in self.tokens.column_names else "ids"

    def _offsets(self) -> Array:
        if self._column == "ids":
            return offsets_of(self.tokens["count"].to_numpy())
        return Ragged.from_arrow(self.tokens["document"]).offsets

    def _prefixes(self) -> Ragged:
        return self._template(self.traits.prefix, self.opens[self.edges[:-1]])

    def _closings(self) -> Ragged:
        return self._template(self.traits.closing, np.append(np.ones(len(self.edges) - 2, bool), not self.goes_on))

    def _template(self, ids: tuple[int, ...], wanted: Array) -> Ragged:
        """Return a row for each document that holds these special tokens if it is `wanted`, and is empty if not."""
        return Ragged(offsets_of(wanted * len(ids)), np.tile(np.array(ids, self.traits.id_type), wanted.sum()))

    def _head_and_body(self) -> tuple[Ragged, Array, Array]:
        """Return the ids that replace each document's first word, and where the rest starts and ends in the column."""
        edges, offsets = self.edges, self._offsets()
        firsts, opening = edges[:-1], Ragged.from_arrow(self.tokens["opening"])
        swaps = self.opens[firsts] & (self._column == "ids")
        heads = slices(opening.values, opening.offsets[firsts], opening.offsets[firsts + swaps])
        return heads, offsets[firsts] + self.tokens["first_word"].to_numpy()[firsts] * swaps, offsets[edges[1:]]


def tokenize_documents(
    text: Joined, engine: Engine, traits: TokenizerTraits, before: ChunkBoundary | None, after: ChunkBoundary | None
) -> Ragged:
    """Return the ids of the documents, dealt out to their rows, for a tokenizer that looks across gaps.

    The text is cut only at split points. At a chunk boundary, the tokens that the following text does not change go to
    the earlier chunk, and the rest to the later one.
    """
    cuts = ends_of_first_words(text, traits)
    has_own = text.opens | (cuts < text.ends)
    has_own[0], cuts[0] = True, 0
    starts = np.where(text.opens, text.starts, cuts)[has_own]
    ends = np.append(np.where(text.opens, text.rows.offsets[:-1], cuts)[has_own][1:], len(text.values))
    spans = slices(text.values, starts, ends)
    if before:
        offsets = np.append(0, spans.offsets[1:] + len(before[0]))
        spans = Ragged(offsets, np.append(np.frombuffer(before[0], np.uint8), spans.values))
    ids = engine.encode(spans).astype(traits.id_type)
    first = _settled_and_unsettled(engine, before)[0] if before else 0
    last = len(ids.values) - (_settled_and_unsettled(engine, after)[1] if after else 0)
    return Ragged(ids.offsets[offsets_of(has_own)].clip(first, last) - first, ids.values[first:last])


def _settled_and_unsettled(engine: Engine, boundary: ChunkBoundary) -> tuple[int, int]:
    """Count the leading tokens of the earlier passage that the later one does not change, and the rest of them."""
    alone, followed = engine.encode_one(boundary[0]), engine.encode_one(b"".join(boundary))
    shared = min(len(alone), len(followed))
    settled = int(np.append(alone[:shared] != followed[:shared], True).argmax())
    return settled, len(alone) - settled
