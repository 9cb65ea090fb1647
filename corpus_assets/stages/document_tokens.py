"""The tokens of documents: the tokenizer's for the joined rows of each, closed by the end token.

A long document goes on over many chunks. So a chunk's first row may open no document, and its last may close none.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus_assets.stages.engines import Engine
from corpus_assets.stages.joined import Joined
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Array, Ragged, join_rows, offsets_of, slices
from corpus_assets.stages.words import next_seams

# Where a document passes to the next chunk: the passage before, and the gap and passage after.
Junction = tuple[bytes, bytes]


@dataclass(frozen=True)
class Documents:
    """The documents of one chunk, or their parts in it."""

    tokens: pa.Table  # see `tokenize`
    opens: Array
    goes_on: bool  # whether the last one does, in the next chunk
    profile: Profile

    def ids(self) -> Ragged:
        heads, starts, ends = self._head_and_body()
        body = slices(Ragged.from_arrow(self.tokens[self._stream]).values, starts, ends)
        return join_rows(self._prefixes(), heads, body, self._closings())

    def lengths(self) -> Array:
        heads, starts, ends = self._head_and_body()
        lengths: Array = self._prefixes().lengths + heads.lengths + ends - starts + self._closings().lengths
        return lengths

    def row_spans(self) -> tuple[Array, Array]:
        """Return where each row lies among the ids. Templates go with the rows beside them, and spans may overlap."""
        edges, offsets, starts = self.edges, self._offsets(), offsets_of(self.lengths())
        document = np.searchsorted(edges, np.arange(len(self.opens)), "right") - 1
        from_the_end = self._closings().lengths[document] + offsets[edges[document + 1]] - offsets[:-1]
        begins = np.where(self.opens, starts[document], starts[document + 1] - from_the_end)
        if self._stream == "ids":
            return begins, np.append(begins[1:], starts[-1])
        # Here a row's tokens begin after its first word, and a row with no seam has them all in one before it.
        has_own = self.opens | (np.diff(offsets) > 0)
        has_own[0], owner = True, np.cumsum(np.append(True, has_own[1:])) - 1
        first_words = np.where(has_own & ~self.opens, self.tokens["first_word"].to_numpy(), 0)
        own = begins[has_own]
        return np.maximum(own[owner] - first_words, starts[document]), np.append(own[1:], starts[-1])[owner]

    @property
    def edges(self) -> Array:
        """The first row of each, and the end."""
        return np.flatnonzero(np.concatenate([[True], self.opens[1:], [True]]))

    @property
    def _stream(self) -> str:
        return "document" if "document" in self.tokens.column_names else "ids"

    def _offsets(self) -> Array:
        if self._stream == "ids":
            return offsets_of(self.tokens["count"].to_numpy())
        return Ragged.from_arrow(self.tokens["document"]).offsets

    def _prefixes(self) -> Ragged:
        return self._template(self.profile.prefix, self.opens[self.edges[:-1]])

    def _closings(self) -> Ragged:
        return self._template(self.profile.closing, np.append(np.ones(len(self.edges) - 2, bool), not self.goes_on))

    def _template(self, ids: tuple[int, ...], wanted: Array) -> Ragged:
        return Ragged(offsets_of(wanted * len(ids)), np.tile(np.array(ids, self.profile.id_type), wanted.sum()))

    def _head_and_body(self) -> tuple[Ragged, Array, Array]:
        edges, offsets = self.edges, self._offsets()
        firsts, opening = edges[:-1], Ragged.from_arrow(self.tokens["opening"])
        swaps = self.opens[firsts] & (self._stream == "ids")
        heads = slices(opening.values, opening.offsets[firsts], opening.offsets[firsts + swaps])
        return heads, offsets[firsts] + self.tokens["first_word"].to_numpy()[firsts] * swaps, offsets[edges[1:]]


def tokenize_documents(
    text: Joined, engine: Engine, profile: Profile, before: Junction | None, after: Junction | None
) -> Ragged:
    """Return the ids of the documents, dealt out to their rows, for a tokenizer that looks across the gaps.

    The text is cut only at seams. At a junction, the tokens that the text after it leaves as they are go to the chunk
    before it, and the rest to the chunk after it.
    """
    seams = next_seams(text.values, text.starts + 1, text.ends, profile.seams) if profile.splits_at_seams else text.ends
    has_own = text.opens | (seams < text.ends)
    has_own[0], seams[0] = True, 0
    starts = np.where(text.opens, text.starts, seams)[has_own]
    ends = np.append(np.where(text.opens, text.rows.offsets[:-1], seams)[has_own][1:], len(text.values))
    spans = slices(text.values, starts, ends)
    if before:
        offsets = np.append(0, spans.offsets[1:] + len(before[0]))
        spans = Ragged(offsets, np.append(np.frombuffer(before[0], np.uint8), spans.values))
    ids = engine.encode(spans).astype(profile.id_type)
    first = _settled_and_unsettled(engine, before)[0] if before else 0
    last = len(ids.values) - (_settled_and_unsettled(engine, after)[1] if after else 0)
    return Ragged(ids.offsets[offsets_of(has_own)].clip(first, last) - first, ids.values[first:last])


def _settled_and_unsettled(engine: Engine, junction: Junction) -> tuple[int, int]:
    """Count the first tokens of the passage before that the one after leaves alone, and the rest of them."""
    alone, followed = engine.encode_one(junction[0]), engine.encode_one(b"".join(junction))
    shared = min(len(alone), len(followed))
    settled = int(np.append(alone[:shared] != followed[:shared], True).argmax())
    return settled, len(alone) - settled
