"""The tokens of whole documents, each with its template and its end token. `concat`, `best-fit` and exports slice them.

A long document goes on over many chunks, so a chunk's first row may open no document, and its last may close none.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Joined, Ragged, join_rows, offsets_of, slices
from corpus_assets.engine import TokenizerTraits
from corpus_assets.steps.tokenize.engines import Engine
from corpus_assets.steps.tokenize.sampling import LONGEST_WORD_BYTES, SAMPLE_BYTES, sampled_rows
from corpus_assets.steps.tokenize.split_points import ends_of_first_words, next_split_points

# The text where a document passes to the next chunk: the passage before, and the gap with the passage after.
ChunkBoundary = tuple[bytes, bytes]


class Neighbours(NamedTuple):
    """How a chunk's first and last documents reach into other chunks."""

    goes_on: bool = False  # whether the last one does
    before: ChunkBoundary | None = None  # only a tokenizer that looks across line feeds is given these
    after: ChunkBoundary | None = None


class _Rows(NamedTuple):
    """The tokens of a chunk without templates, and how they lie over its rows (see `arrays.joined`)."""

    ids: list[Ragged]  # each has a row for each document; end to end, they are its tokens
    has_own: Array  # whether tokens begin in a row; the first row always counts
    starts: Array  # for those rows, the byte at which they do
    counts: Array  # and how many there are until the next
    overlaps: Array  # and how many of the row's tokens stand before that


class DocumentTokens:
    """The documents of one chunk, or the parts of them that lie in it."""

    def __init__(self, text: Joined, engine: Engine, traits: TokenizerTraits, neighbours: Neighbours) -> None:
        self._text, self._traits, self._neighbours = text, traits, neighbours
        if traits.splits_between(text.has_lines):
            self._rows = rows = _cut_between_rows(text, engine, traits)
        else:
            self._rows = rows = _cut_after_first_words(text, engine, traits, neighbours)
        opens = text.opens[document_edges(text.opens)[:-1]]
        closes = np.append(np.ones(len(opens) - 1, bool), not neighbours.goes_on)
        prefixes, closings = _template(traits.prefix, opens, traits), _template(traits.closing, closes, traits)
        self.ids = join_rows(prefixes, *rows.ids, closings)

        self._edges = document_edges(text.opens[rows.has_own])  # among the rows that have tokens of their own
        counts = rows.counts.copy()
        counts[self._edges[:-1]] += prefixes.lengths
        counts[self._edges[1:] - 1] += closings.lengths
        self._offsets = offsets_of(counts)

    @property
    def of_text(self) -> list[Array]:
        """The ids without the special tokens, in no order."""
        return [part.values for part in self._rows.ids]

    def outline(self) -> pa.Table:
        """Return where each row starts and ends among the ids. Special tokens go with their row; spans may overlap."""
        has_own, offsets = self._rows.has_own, self._offsets
        owners = np.cumsum(has_own) - 1
        starts = offsets[owners]
        document_starts = np.repeat(offsets[self._edges[:-1]], np.diff(self._edges))
        starts[has_own] = np.maximum(offsets[:-1] - self._rows.overlaps, document_starts)
        ends = offsets[owners + 1]
        return pa.table({"opens": self._text.opens, "start": starts.astype(np.int32), "end": ends.astype(np.int32)})

    def sample_agrees(self, reference: Engine) -> bool:
        """Return whether a few stretches of text, spread over the chunk, have the ids that `reference` gives them."""
        text, traits, starts = self._text, self._traits, self._rows.starts
        opens, rows = text.opens[self._rows.has_own], np.flatnonzero(self._rows.has_own)
        for first in sampled_rows(len(starts)):
            next_document = self._edges[np.searchsorted(self._edges, first, "right")]
            is_in_last = next_document == len(starts)
            document_end = len(text.values) if is_in_last else text.rows.offsets[rows[next_document]]
            end = self._end_of_sample(starts[first], document_end)
            # At the edges of a chunk, a neighbour decides some of the tokens.
            is_at_edge = (first == 0 and self._neighbours.before) or (
                end == len(text.values) and self._neighbours.after
            )
            if is_at_edge or end - starts[first] > LONGEST_WORD_BYTES:
                continue
            expected = reference.encode_one(text.values[starts[first] : end].tobytes())
            begin = self._offsets[first] + len(traits.prefix) * opens[first]
            closing = 0 if is_in_last and self._neighbours.goes_on else len(traits.closing)
            stop = self._offsets[next_document] - closing if end == document_end else begin + len(expected)
            if not np.array_equal(self.ids.values[begin:stop], expected):
                return False
        return True

    def _end_of_sample(self, start: int, document_end: int) -> int:
        """Return the first place, some way after `start`, at which the text may be cut."""
        least, cuts = min(start + SAMPLE_BYTES, document_end), np.append(self._rows.starts, document_end)
        end = int(cuts[cuts >= least].min())
        if self._traits.splits_at_spaces:
            return int(
                next_split_points(self._text.values, np.array([least]), np.array([end]), self._traits.split_points)[0]
            )
        return end


def document_edges(opens: Array) -> Array:
    """Return the first row of each document, and then the number of rows."""
    return np.flatnonzero(np.concatenate([[True], opens[1:], [True]]))


def _cut_between_rows(text: Joined, engine: Engine, traits: TokenizerTraits) -> _Rows:
    """Tokenize the chunk as one text, which is quickest, and then each document's first word without its joiner."""
    firsts = np.flatnonzero(text.opens)
    word_ends = ends_of_first_words(text.values, text.starts[firsts], text.ends[firsts], traits)
    spans = engine.encode_spans(Ragged(np.insert(text.rows.offsets, firsts + 1, word_ends), text.values))
    words = engine.encode(slices(text.values, text.starts[firsts], word_ends)).astype(traits.id_type)

    inserted = firsts + np.arange(len(firsts)) + 1
    offsets = np.delete(spans.offsets, inserted)
    begins = offsets[:-1].copy()
    begins[firsts] = spans.offsets[inserted]
    counts = offsets[1:] - begins
    counts[firsts] += words.lengths
    edges = document_edges(text.opens)
    heads = words if text.opens[0] else Ragged(np.append(0, words.offsets), words.values)
    bodies = slices(spans.astype(traits.id_type).values, begins[edges[:-1]], offsets[edges[1:]])
    starts = np.where(text.opens, text.starts, text.rows.offsets[:-1])
    return _Rows([heads, bodies], np.ones(len(text), bool), starts, counts, np.zeros(len(text), np.int64))


def _cut_after_first_words(text: Joined, engine: Engine, traits: TokenizerTraits, neighbours: Neighbours) -> _Rows:
    """Tokenize for a tokenizer that looks across gaps, as Qwen's does. The text is cut only at split points.

    At a chunk boundary, the tokens that the following text does not change go to the earlier chunk, and the rest to the
    later one.
    """
    _, before, after = neighbours
    cuts = ends_of_first_words(text.values, text.starts, text.ends, traits)
    has_own = text.opens | (cuts < text.ends)
    has_own[0], cuts[0] = True, 0
    starts = np.where(text.opens, text.starts, cuts)[has_own]
    row_starts = np.where(text.opens, text.starts, text.rows.offsets[:-1])[has_own]
    ends = np.append(np.where(text.opens, text.rows.offsets[:-1], cuts)[has_own][1:], len(text.values))
    spans = slices(text.values, starts, ends)
    if before:
        offsets = np.append(0, spans.offsets[1:] + len(before[0]))
        spans = Ragged(offsets, np.append(np.frombuffer(before[0], np.uint8), spans.values))
    ids = engine.encode(spans).astype(traits.id_type)

    first = _settled_and_unsettled(engine, before)[0] if before else 0
    last = len(ids.values) - (_settled_and_unsettled(engine, after)[1] if after else 0)
    offsets = ids.offsets.clip(first, last) - first
    bodies = Ragged(offsets[document_edges(text.opens[has_own])], ids.values[first:last])
    overlaps = np.zeros(len(starts), np.int64)
    is_cut = row_starts < starts
    overlaps[is_cut] = engine.encode(slices(text.values, row_starts[is_cut], starts[is_cut])).lengths
    return _Rows([bodies], has_own, starts, np.diff(offsets), overlaps)


def _settled_and_unsettled(engine: Engine, boundary: ChunkBoundary) -> tuple[int, int]:
    """Count the leading tokens of the earlier passage that the later one does not change, and the rest of them."""
    alone, followed = engine.encode_one(boundary[0]), engine.encode_one(b"".join(boundary))
    shared = min(len(alone), len(followed))
    settled = int(np.append(alone[:shared] != followed[:shared], True).argmax())
    return settled, len(alone) - settled


def _template(ids: tuple[int, ...], wanted: Array, traits: TokenizerTraits) -> Ragged:
    """Return a row for each document that holds these special tokens if it is `wanted`, and is empty if not."""
    return Ragged(offsets_of(wanted * len(ids)), np.tile(np.array(ids, traits.id_type), wanted.sum()))
