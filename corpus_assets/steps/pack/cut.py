"""Cut records that are too long for any block into fragments that fit.

The token stream already holds a record's ids between its checkpoints (see `steps.tokenize.row_tokens`). So only a
fragment's *head*, before its first checkpoint, and its *tail*, after its last, are tokenized again. Most records are
cut together, a fragment of each in every round. Very long records, and words longer than a block, are cut one by one.

BERT deletes a form feed and joins the words around it, so a cut just before such a pair can leave a block less full
than it could be.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Joined
from corpus_assets.arrays.ragged import Array, Ragged, slices, stack
from corpus_assets.arrays.utf8 import word_ends
from corpus_assets.engine import TokenizerTraits
from corpus_assets.errors import SettingsError
from corpus_assets.steps.tokenize.engines import Engine
from corpus_assets.steps.tokenize.row_tokens import record_lengths
from corpus_assets.steps.tokenize.split_points import is_lone_space, next_split_points

_MOST_ROUNDS = 12  # a record of more fragments is quicker to cut on its own
_MANY_BYTES = 1 << 20  # cutting more than this one by one makes many calls: several short texts for each fragment
_GUESSES = 6  # after so many, `last_fit` stops trusting the slope

# A span is the joined text from `start` to `end`. Its ids are `head`, the stream[token_start:token_end], and `tail`.
SPAN = pa.schema(
    dict.fromkeys(["start", "end", "token_start", "token_end"], pa.int64())
    | dict.fromkeys(["head", "tail"], pa.list_(pa.int32()))
)
_Fragments = tuple[Array, Array, Ragged]  # starts, ends and heads


def cut_long_records(
    text: Joined, tokens: pa.Table, engine: Engine, traits: TokenizerTraits, budget: int, marks: Array | None = None
) -> pa.Table:
    """Return the fragments, as spans, of every record that has more than `budget` tokens.

    A fragment holds as many words as fit, and a word that fits in no block is cut between characters.
    With a segmenter's word `marks` for the text, Chinese is cut between words too.
    """
    cutter, lengths = _Cutter(text.rows, tokens, engine, traits, budget, marks), record_lengths(tokens)
    rows = np.flatnonzero(lengths > budget)
    starts, ends = text.starts[rows], text.ends[rows]
    reaches = (ends - starts) * budget // lengths[rows]  # about how many bytes fill a block
    is_short = (lengths[rows] < _MOST_ROUNDS * budget) & traits.splits_at_spaces
    found, starts[is_short] = cutter.cut_together(starts[is_short], ends[is_short])
    left = starts < ends
    if (ends - starts).sum() > _MANY_BYTES:
        engine.expect_many_calls()
    starts, ends = cutter.cut_one_by_one(starts[left], ends[left], reaches[left])
    found.append((starts, ends, cutter.encode(starts, cutter.body(starts, ends)[0])))
    all_starts, all_ends, heads = zip(*found, strict=True)
    starts, ends = np.concatenate(all_starts), np.concatenate(all_ends)
    _, body_ends, *body = cutter.body(starts, ends)
    columns = [starts, ends, *body, stack(heads).to_lists(), cutter.encode(body_ends, ends).to_lists()]
    return pa.table(columns, schema=SPAN).sort_by("start")


def last_fit(start: int, ends: Sequence[int], count: Callable[[int], int], budget: int, guess: int) -> int:
    """Return the index of the end that fits in `budget` while the next does not, or -1.

    `count(end)` counts the tokens from `start` to `end`. To call it seldom, the search begins at the position `guess`
    and follows the slope of the counts.

    >>> last_fit(0, [3, 7, 13, 18], lambda end: end // 2, budget=6, guess=0)
    2
    """
    fits, overflows, tries = -1, len(ends), 0
    while overflows - fits > 1:
        tries += 1
        if tries <= _GUESSES:
            index = bisect_right(ends, guess, fits + 2, overflows) - 1
        else:  # the slope misleads: double, then halve
            index = min((fits + overflows) // 2, 2 * fits + 2)
        end = ends[index]
        used = count(end)
        if used <= budget:
            fits = index
        else:
            overflows = index
        guess = start + (end - start) * min(2 * budget + 1, 16 * used + 16) // (2 * used or 1)
    return fits


class _Cutter:
    """The search for cuts, as byte positions in the joined text. It keeps memory views, which are quick to index."""

    def __init__(
        self, text: Ragged, tokens: pa.Table, engine: Engine, traits: TokenizerTraits, budget: int, marks: Array | None
    ) -> None:
        self._data, self._engine, self._budget = text.values.data, engine, budget
        self._is_exact, self._marks = traits.splits_at_spaces, marks
        # The edges of the rows serve as checkpoints too. `_tokens` holds the position of each in the stream.
        inner = Ragged.from_arrow(tokens["stop_bytes"])
        inner_tokens = Ragged.from_arrow(tokens["stop_tokens"]).values.astype(np.int64)
        self._checkpoints = np.insert(inner.values.astype(np.int64), inner.offsets, text.offsets).data
        self._tokens = np.insert(inner_tokens, inner.offsets, Ragged.from_arrow(tokens["ids"]).offsets).data

    def encode(self, starts: Array, ends: Array) -> Ragged:
        return self._engine.encode(slices(np.asarray(self._data), starts, ends))

    def body(self, starts: Array, ends: Array) -> tuple[Array, Array, Array, Array]:
        """Return each fragment's first and last checkpoint, as positions in the text and then in the stream."""
        checkpoints, tokens = np.asarray(self._checkpoints), np.asarray(self._tokens)
        first, last = np.searchsorted(checkpoints, starts, "right"), np.searchsorted(checkpoints, ends, "right") - 1
        has_body = (first <= last) & self._is_exact
        low, high = (np.where(has_body, checkpoints[index], ends) for index in (first, last))
        return low, high, tokens[np.where(has_body, first, last)], tokens[last]

    def cut_together(self, starts: Array, ends: Array) -> tuple[list[_Fragments], Array]:
        """Cut many records in rounds, each until a word is too long. Return the fragments, and how far each got."""
        checkpoints = np.asarray(self._checkpoints)
        found, reached, rows = [], starts.copy(), np.arange(len(starts))
        while len(rows):
            first = np.searchsorted(checkpoints, start := reached[rows], "right")
            heads = self.encode(start, checkpoints[first])
            cuts = self._easy_cuts(start, ends[rows], first, self._budget - heads.lengths)
            easy = np.flatnonzero(cuts)
            rows, cuts = rows[easy], cuts[easy]
            found.append((start[easy], cuts, heads.take(easy)))
            reached[rows] = cuts
            rows, cuts = rows[goes_on := cuts < ends[rows]], cuts[goes_on]
            reached[rows] = self._resume_all(cuts)
        return found, reached

    def _easy_cuts(self, starts: Array, ends: Array, first: Array, budget: Array) -> Array:
        """Return where each fragment ends, given its budget from checkpoint `first`, or 0 if a word may need a cut."""
        checkpoints, tokens = np.asarray(self._checkpoints), np.asarray(self._tokens)
        full = tokens[first] + budget
        last, over = np.searchsorted(checkpoints, ends), np.searchsorted(tokens, full, "right")
        cuts, rows = np.where(over > last, ends, 0), np.flatnonzero((first < over) & (over <= last))
        starts, ends, first, full, over = (of[rows] for of in (starts, ends, first, full, over))

        # Between two checkpoints, a binary search finds the last word that fits.
        near = np.maximum(checkpoints[over - 2], starts), np.minimum(checkpoints.take(over + 1, mode="clip"), ends)
        words = np.concatenate([[0], word_ends(np.asarray(self._data), *near, self._marks).values, [len(self._data)]])
        fits = np.searchsorted(words, checkpoints[over - 1], "right") - 2
        overflows = np.searchsorted(words, checkpoints[over])
        low = np.maximum(fits, np.searchsorted(words, checkpoints[first]) - 1)
        fits = low.copy()
        while len(open_ := np.flatnonzero(overflows - fits > 1)):
            middle = (fits[open_] + overflows[open_]) // 2
            checkpoint = np.searchsorted(checkpoints, words[middle], "right") - 1
            is_within = tokens[checkpoint] + self.encode(checkpoints[checkpoint], words[middle]).lengths <= full[open_]
            fits[open_[is_within]], overflows[open_[~is_within]] = middle[is_within], middle[~is_within]
        is_easy, found, next_ends = fits > low, words[fits], np.minimum(words[overflows], ends)
        long = np.flatnonzero(is_easy & (next_ends - found >= self._budget))
        is_easy[long] = self.encode(self._resume_all(found[long]), next_ends[long]).lengths <= self._budget
        cuts[rows[is_easy]] = found[is_easy]
        return cuts

    def cut_one_by_one(self, starts: Array, ends: Array, reaches: Array) -> Array:
        """Return the starts and the ends of the fragments of these records, found one at a time."""
        inner = word_ends(np.asarray(self._data), starts, ends, self._marks)
        fragments = [
            fragment
            for row, (start, end, reach) in enumerate(np.stack([starts, ends, reaches], axis=1).tolist())
            for fragment in self._fragments(start, end, np.append(inner[row], end).data, reach)
        ]
        return np.array(fragments, np.int64).reshape(-1, 2).T

    def _fragments(self, start: int, end: int, all_words: memoryview, reach: int) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each fragment of one record. About `reach` bytes of it fill a block."""
        long_word_end = 0
        while True:
            count, guess = self._token_counter(start, end, reach)
            if guess == end and count(end) <= self._budget:
                yield start, end
                return
            cut = self._last_character(start, start, long_word_end, count, guess) if start < long_word_end else start
            if cut >= long_word_end:
                words = all_words[bisect_right(all_words, start) :]
                index = last_fit(start, words, count, self._budget, guess)
                cut = words[index] if index >= 0 else start
                if cut < end and (cut == start or self._fits_nowhere(self._resume(cut), words[index + 1], reach)):
                    long_word_end = words[index + 1]
                    cut = self._last_character(start, cut, long_word_end, count, guess)
            if cut == start:
                raise SettingsError(
                    f"A block has room for {self._budget} tokens of text, and one character of the corpus needs more. "
                    "Choose a larger block size. In a build, `--prune` then forgets this one."
                )
            yield start, cut
            if cut == end:
                return
            start = self._resume(cut)

    def _token_counter(self, start: int, end: int, reach: int) -> tuple[Callable[[int], int], int]:
        """Return a function that counts the tokens from `start`, and a guess at where a block from there is full."""
        data, encode, checkpoints, tokens = self._data, self._engine.encode_one, self._checkpoints, self._tokens

        def count_plainly(position: int) -> int:
            return len(encode(bytes(data[start:position])))

        first = bisect_right(checkpoints, start)
        if checkpoints[first] - start > 2 * reach:
            return count_plainly, start + reach
        base, last = count_plainly(checkpoints[first]) - tokens[first], bisect_left(checkpoints, end, first)

        def count(position: int) -> int:
            checkpoint = bisect_right(checkpoints, position, first, last + 1) - 1
            if checkpoint < first or not self._is_exact:
                return count_plainly(position)
            rest = bytes(data[checkpoints[checkpoint] : position])
            return base + tokens[checkpoint] + (len(encode(rest)) if rest else 0)

        full = self._budget - base
        over = bisect_right(tokens, full, first, last + 1)
        if not first < over <= last:
            return count, end if over > last else start + reach
        share = (full - tokens[over - 1]) / (tokens[over] - tokens[over - 1])
        return count, checkpoints[over - 1] + int(share * (checkpoints[over] - checkpoints[over - 1]))

    def _fits_nowhere(self, start: int, end: int, reach: int) -> bool:
        return end - start >= self._budget and self._token_counter(start, end, reach)[0](end) > self._budget

    def _last_character(self, start: int, cut: int, end: int, count: Callable[[int], int], guess: int) -> int:
        """Return the last character boundary from `cut` to `end` up to which the text fits."""
        low = self._resume(cut) if cut > start else start

        def edge(position: int) -> int:
            while position < end and self._data[position] & 0xC0 == 0x80:
                position += 1
            return position

        positions = range(low + 1, end + 1)
        index = last_fit(start, positions, lambda position: count(edge(position)), self._budget, guess)
        return edge(positions[index]) if index >= 0 else cut

    def _resume(self, cut: int) -> int:
        """Return where the next fragment starts. A lone space is dropped, as between blocks; other blanks are kept."""
        return cut + is_lone_space(self._data, cut)

    def _resume_all(self, cuts: Array) -> Array:
        starts: Array = cuts + (next_split_points(np.asarray(self._data), cuts, cuts + 1, "spaces") == cuts)
        return starts
