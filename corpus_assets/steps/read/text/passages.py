"""Finds where the passages of a long text begin.

A passage is a few kB of whole paragraphs. Each break between paragraphs gets a rank from a hash of the lines around it,
and a passage begins at a break that outranks all others within `REACH` bytes. Since only the text nearby counts,
two copies of a book are cut alike, an edit moves few cuts, and a file can be cut into chunks at any such break.

Everything here is counted in lines that are not blank, without the white space at their ends. So a file is cut at the
same points however it was saved.
"""

from dataclasses import dataclass

import numpy as np

from corpus_assets.arrays import Array, offsets_of
from corpus_assets.arrays.ngrams import ODD, mix
from corpus_assets.arrays.utf8 import SPACE, windows

REACH = 2000  # the fewest bytes in a passage; the mean is twice that
WHOLE_BYTES = 16_000  # a document or a paragraph up to this size is never cut
_LONGEST_BYTES = 64_000  # only a text that repeats itself has no best break for so long
_SENTENCE_ENDS = [ending.encode() for ending in ".!?\"'…”’»。！？」』"]


@dataclass(frozen=True)
class Lines:
    """The non-blank lines of some documents. Break `i` lies before line `i`, and a last break lies at the end."""

    data: Array
    starts: Array
    ends: Array
    gaps: Array  # for each break, its line feeds, or 0 where documents meet
    is_edge: Array  # for each break, whether documents or slices of files meet there

    @property
    def positions(self) -> Array:
        """Return the position of each break, in bytes of these lines."""
        return offsets_of(self.ends - self.starts)


def passage_starts(lines: Lines, may_cut: Array | bool = True) -> Array:
    """Return for each break whether a passage begins or ends there. `may_cut` can rule breaks out."""
    candidates = np.flatnonzero(candidate_breaks(lines) & may_cut)
    starts, positions = lines.is_edge.copy(), lines.positions
    starts[best_breaks(lines, candidates)] = True
    low, high = _around(positions[starts], positions[candidates])
    steps = positions[candidates] - (positions[candidates] - low) % (2 * REACH)  # where the step of each begins
    starts[candidates[(high - low > _LONGEST_BYTES) & (steps > low) & (np.diff(steps, prepend=0) > 0)]] = True
    return starts


def certain_starts(lines: Lines, may_cut: Array | bool, begins_with_one: bool) -> Array:
    """Return breaks inside the lines at which a passage begins, whatever text stands around them."""
    candidates, positions = np.flatnonzero(candidate_breaks(lines) & may_cut), lines.positions
    best = best_breaks(lines, candidates)
    margins = np.minimum(positions[best], positions[-1] - positions[best])
    certain: Array = np.union1d(best[margins > WHOLE_BYTES + REACH], np.flatnonzero(lines.is_edge[:-1])[1:])
    return _breaks_in_step(lines, candidates, best) if begins_with_one and not len(certain) else certain


def _breaks_in_step(lines: Lines, candidates: Array, best: Array) -> Array:
    """Return where a text that repeats itself can be cut so that both parts keep their passages.

    There, passages are counted off in even steps from the last `best` break, so the cut must fall right on a step.
    """
    positions = lines.positions
    at, margin = positions[candidates], _LONGEST_BYTES + WHOLE_BYTES + REACH
    low, high = _around(positions[np.union1d(best, np.flatnonzero(lines.is_edge))], at)
    found: Array = candidates[((at - low) % (2 * REACH) == 0) & (at - low > margin) & (high - at > margin)]
    return found


def candidate_breaks(lines: Lines) -> Array:
    """Return a mask of the breaks at blank lines of a long document, and at all line ends of a long paragraph."""
    positions, gaps = lines.positions, lines.gaps

    def in_long(edges: Array, goes_on: Array) -> Array:
        is_long = (np.diff(positions[edges]) > WHOLE_BYTES) | goes_on[edges[:-1]] | goes_on[edges[1:]]
        return np.append(np.repeat(is_long, np.diff(edges)), False)

    in_long_paragraph = in_long(np.flatnonzero(lines.is_edge | (gaps > 1)), gaps == 1)
    found: Array = ~lines.is_edge & in_long(np.flatnonzero(lines.is_edge), gaps > 0) & ((gaps > 1) | in_long_paragraph)
    return found


def best_breaks(lines: Lines, candidates: Array) -> Array:
    """Return the candidates that outrank all others within `REACH`, and that have no edge within it."""
    if not len(candidates):
        return candidates
    ranks, positions = _ranks(lines, candidates), lines.positions[candidates]
    # Only the best of each stretch of REACH bytes can win, which leaves few to look around.
    firsts = np.flatnonzero(np.diff(positions // REACH, prepend=-1))
    best = np.flatnonzero(ranks == np.repeat(np.maximum.reduceat(ranks, firsts), np.diff(firsts, append=len(ranks))))
    best = best[np.diff(positions[best] // REACH, prepend=-1) > 0]
    at = positions[best]
    first, last = np.searchsorted(positions, at - REACH, "right"), np.searchsorted(positions, at + REACH)
    bounds = np.stack([first, best, last], axis=1).ravel()
    before, after = np.maximum.reduceat(np.append(ranks, 0), bounds).reshape(-1, 3).T[:2]
    low, high = _around(lines.positions[lines.is_edge], at)
    wins = ((first == best) | (before < ranks[best])) & (after == ranks[best])
    found: Array = candidates[best[wins & (at - low >= REACH) & (high - at >= REACH)]]
    return found


def _around(edges: Array, positions: Array) -> tuple[Array, Array]:
    """Return the edge at or before each position, and the edge after it."""
    following = np.searchsorted(edges, positions, "right")
    return edges[following - 1], edges[following]


def _ranks(lines: Lines, breaks: Array) -> Array:
    """Rank breaks: a blank line is best, then a sentence's end before an indented line, then any sentence's end."""
    lengths = (lines.ends - lines.starts).astype(np.uint64)
    unused_bits = (8 - np.minimum(lengths, 8)) * 8
    tails = windows(lines.data, lines.ends[breaks - 1] - 8, 8).view(">u8").ravel() << unused_bits[breaks - 1]
    tails >>= unused_bits[breaks - 1]
    heads = windows(lines.data, lines.starts[breaks], 8).view(">u8").ravel() >> unused_bits[breaks]
    hashes = mix(mix(tails * ODD + lengths[breaks - 1]) + heads * ODD + lengths[breaks])

    ends_sentence = np.zeros(len(breaks), bool)
    for ending in _SENTENCE_ENDS:
        ends_sentence |= tails & np.uint64(256 ** len(ending) - 1) == int.from_bytes(ending)
    first_bytes = lines.data[lines.starts[breaks]]
    is_indented = (first_bytes <= SPACE) | (heads >> np.uint64(40) == int.from_bytes("\u3000".encode()))
    kinds = np.where(lines.gaps[breaks] > 1, 3, ends_sentence * (1 + is_indented))
    ranks: Array = kinds << 60 | (hashes >> np.uint64(4)).astype(np.int64)
    return ranks
