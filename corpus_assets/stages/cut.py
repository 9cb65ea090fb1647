"""Cutting records that are too long for any block into pieces that fit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from corpus_assets.errors import SettingsError
from corpus_assets.stages.engines import Engine
from corpus_assets.stages.joined import Joined
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Array, Ragged, slices, stack
from corpus_assets.stages.search import last_fit
from corpus_assets.stages.tokenize import record_lengths
from corpus_assets.stages.words import is_lone_space, next_seams, word_ends

_MOST_ROUNDS = 12  # a record of more pieces is quicker to cut on its own
_MANY_BYTES = 1 << 20  # for that search, which tokenizes several short texts for each piece

# A stretch of the joined text, from `start` to `end`, whose ids are
# `head`, then the stream from `token_start` to `token_end`, then `tail`.
STRETCH = pa.schema(
    dict.fromkeys(["start", "end", "token_start", "token_end"], pa.int64())
    | dict.fromkeys(["head", "tail"], pa.list_(pa.int32()))
)
_Pieces = tuple[Array, Array, Ragged]  # starts, ends and heads


def cut_long_records(
    text: Joined, tokens: pa.Table, engine: Engine, profile: Profile, room: int, marks: Array | None = None
) -> pa.Table:
    """The pieces, as stretches, of every record of the joined `text` that has more than `room` tokens.

    A piece holds as many words as fit. A word that fits in no block is cut between characters.
    With a segmenter's `marks` on the text, Chinese has words too.
    """
    cutter, lengths = _Cutter(text.rows, tokens, engine, profile, room, marks), record_lengths(tokens)
    rows = np.flatnonzero(lengths > room)
    starts, ends = text.starts[rows], text.ends[rows]
    reaches = (ends - starts) * room // lengths[rows]  # the bytes of a full block
    few_pieces = (lengths[rows] < _MOST_ROUNDS * room) & profile.splits_at_seams
    found, starts[few_pieces] = cutter.easy_pieces(starts[few_pieces], ends[few_pieces])
    left = starts < ends
    if (ends - starts).sum() > _MANY_BYTES:
        engine.expect_many_calls()
    starts, ends = cutter.other_pieces(starts[left], ends[left], reaches[left])
    found.append((starts, ends, cutter.encode(starts, cutter.body(starts, ends)[0])))
    all_starts, all_ends, heads = zip(*found, strict=True)
    starts, ends = np.concatenate(all_starts), np.concatenate(all_ends)
    _, body_ends, *body = cutter.body(starts, ends)
    columns = [starts, ends, *body, stack(heads).to_lists(), cutter.encode(body_ends, ends).to_lists()]
    return pa.table(columns, schema=STRETCH).sort_by("start")


class _Cutter:
    """Positions are bytes of the joined text. Memory views give Python numbers, which are quick one by one."""

    def __init__(
        self, text: Ragged, tokens: pa.Table, engine: Engine, profile: Profile, room: int, marks: Array | None
    ) -> None:
        self._data, self._engine, self._room = text.values.data, engine, room
        self._exact_stops, self._marks = profile.splits_at_seams, marks
        inner = Ragged.from_arrow(tokens["stop_bytes"])
        inner_tokens = Ragged.from_arrow(tokens["stop_tokens"]).values.astype(np.int64)
        self._stops = np.insert(inner.values.astype(np.int64), inner.offsets, text.offsets).data
        self._tokens = np.insert(inner_tokens, inner.offsets, Ragged.from_arrow(tokens["ids"]).offsets).data

    def encode(self, starts: Array, ends: Array) -> Ragged:
        return self._engine.encode(slices(np.asarray(self._data), starts, ends))

    def body(self, starts: Array, ends: Array) -> tuple[Array, Array, Array, Array]:
        """What the stream has of each piece, from its first stop to its last: in the text, and in the stream."""
        stops, tokens = np.asarray(self._stops), np.asarray(self._tokens)
        first, last = np.searchsorted(stops, starts, "right"), np.searchsorted(stops, ends, "right") - 1
        has_body = (first <= last) & self._exact_stops
        low, high = (np.where(has_body, stops[stop], ends) for stop in (first, last))
        return low, high, tokens[np.where(has_body, first, last)], tokens[last]

    def easy_pieces(self, starts: Array, ends: Array) -> tuple[list[_Pieces], Array]:
        """The pieces of many records, found in step until a word is too long, and where each record has got to."""
        stops = np.asarray(self._stops)
        found, reached, rows = [], starts.copy(), np.arange(len(starts))
        while len(rows):
            first = np.searchsorted(stops, start := reached[rows], "right")
            heads = self.encode(start, stops[first])
            cuts = self._easy_cuts(start, ends[rows], first, self._room - heads.lengths)
            easy = np.flatnonzero(cuts)
            rows, cuts = rows[easy], cuts[easy]
            found.append((start[easy], cuts, heads.take(easy)))
            reached[rows] = cuts
            rows, cuts = rows[goes_on := cuts < ends[rows]], cuts[goes_on]
            reached[rows] = self._resume_all(cuts)
        return found, reached

    def _easy_cuts(self, starts: Array, ends: Array, first: Array, room: Array) -> Array:
        """Where each piece ends that has so much room from its first stop on, or 0 if a word may have to be cut."""
        stops, tokens = np.asarray(self._stops), np.asarray(self._tokens)
        full = tokens[first] + room
        last, over = np.searchsorted(stops, ends), np.searchsorted(tokens, full, "right")
        cuts, rows = np.where(over > last, ends, 0), np.flatnonzero((first < over) & (over <= last))
        starts, ends, first, full, over = (of[rows] for of in (starts, ends, first, full, over))

        # Between two stops, halving finds the last word that fits.
        near = np.maximum(stops[over - 2], starts), np.minimum(stops.take(over + 1, mode="clip"), ends)
        words = np.concatenate([[0], word_ends(np.asarray(self._data), *near, self._marks).values, [len(self._data)]])
        fits, overflows = np.searchsorted(words, stops[over - 1], "right") - 2, np.searchsorted(words, stops[over])
        low = np.maximum(fits, np.searchsorted(words, stops[first]) - 1)
        fits = low.copy()
        while len(open_ := np.flatnonzero(overflows - fits > 1)):
            middle = (fits[open_] + overflows[open_]) // 2
            stop = np.searchsorted(stops, words[middle], "right") - 1
            is_within = tokens[stop] + self.encode(stops[stop], words[middle]).lengths <= full[open_]
            fits[open_[is_within]], overflows[open_[~is_within]] = middle[is_within], middle[~is_within]
        is_easy, found, next_ends = fits > low, words[fits], np.minimum(words[overflows], ends)
        long = np.flatnonzero(is_easy & (next_ends - found >= self._room))
        is_easy[long] = self.encode(self._resume_all(found[long]), next_ends[long]).lengths <= self._room
        cuts[rows[is_easy]] = found[is_easy]
        return cuts

    def other_pieces(self, starts: Array, ends: Array, reaches: Array) -> Array:
        """The starts and the ends of the pieces of these records, found one at a time."""
        inner = word_ends(np.asarray(self._data), starts, ends, self._marks)
        pieces = [
            piece
            for row, (start, end, reach) in enumerate(np.stack([starts, ends, reaches], axis=1).tolist())
            for piece in self._pieces(start, end, np.append(inner[row], end).data, reach)
        ]
        return np.array(pieces, np.int64).reshape(-1, 2).T

    def _pieces(self, start: int, end: int, all_words: memoryview, reach: int) -> Iterator[tuple[int, int]]:
        long_word_end = 0
        while True:
            count, guess = self._ruler(start, end, reach)
            if guess == end and count(end) <= self._room:
                yield start, end
                return
            cut = self._last_character(start, start, long_word_end, count, guess) if start < long_word_end else start
            if cut >= long_word_end:
                words = all_words[bisect_right(all_words, start) :]
                index = last_fit(start, words, count, self._room, guess)
                cut = words[index] if index >= 0 else start
                if cut < end and (cut == start or self._fits_nowhere(self._resume(cut), words[index + 1], reach)):
                    long_word_end = words[index + 1]
                    cut = self._last_character(start, cut, long_word_end, count, guess)
            if cut == start:
                raise SettingsError(
                    f"A block has room for {self._room} tokens of text, and one character of the corpus needs more. "
                    "Choose a larger block size. In a build, `--prune` then forgets this one."
                )
            yield start, cut
            if cut == end:
                return
            start = self._resume(cut)

    def _ruler(self, start: int, end: int, reach: int) -> tuple[Callable[[int], int], int]:
        """A function that counts the tokens from `start`, and about where a block from there is full."""
        data, encode, stops, tokens = self._data, self._engine.encode_one, self._stops, self._tokens

        def count_plainly(position: int) -> int:
            return len(encode(bytes(data[start:position])))

        first = bisect_right(stops, start)
        if stops[first] - start > 2 * reach:
            return count_plainly, start + reach
        base, last = count_plainly(stops[first]) - tokens[first], bisect_left(stops, end, first)

        def count(position: int) -> int:
            stop = bisect_right(stops, position, first, last + 1) - 1
            if stop < first or not self._exact_stops:
                return count_plainly(position)
            rest = bytes(data[stops[stop] : position])
            return base + tokens[stop] + (len(encode(rest)) if rest else 0)

        full = self._room - base
        over = bisect_right(tokens, full, first, last + 1)
        if not first < over <= last:
            return count, end if over > last else start + reach
        share = (full - tokens[over - 1]) / (tokens[over] - tokens[over - 1])
        return count, stops[over - 1] + int(share * (stops[over] - stops[over - 1]))

    def _fits_nowhere(self, start: int, end: int, reach: int) -> bool:
        return end - start >= self._room and self._ruler(start, end, reach)[0](end) > self._room

    def _last_character(self, start: int, cut: int, end: int, count: Callable[[int], int], guess: int) -> int:
        """The last edge between characters that fits, from `cut` to `end`."""
        low = self._resume(cut) if cut > start else start

        def edge(position: int) -> int:
            while position < end and self._data[position] & 0xC0 == 0x80:
                position += 1
            return position

        positions = range(low + 1, end + 1)
        index = last_fit(start, positions, lambda position: count(edge(position)), self._room, guess)
        return edge(positions[index]) if index >= 0 else cut

    def _resume(self, cut: int) -> int:
        """Where the next piece starts: a lone space goes, as between blocks; other white space is kept."""
        return cut + is_lone_space(self._data, cut)

    def _resume_all(self, cuts: Array) -> Array:
        starts: Array = cuts + (next_seams(np.asarray(self._data), cuts, cuts + 1, "spaces") == cuts)
        return starts
