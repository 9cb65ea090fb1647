"""The order of a mix, from the lengths of the blocks alone.

Each source's blocks are shuffled anew for each epoch, and drawn until the source has given its tokens. The sources are
then interleaved so that all are equally far through their tokens at every row. That order depends on where the mix
ends. A stage may be cut short in mid-run, so it takes its sources in turns that look at the earlier rows only.
"""

import heapq
from array import array
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil, floor, lcm

import numpy as np

from corpus_assets.arrays import Array, offsets_of
from corpus_assets.arrays.ngrams import mix
from corpus_assets.storage import digest


def random_numbers(start: int, end: int, seed: object) -> Array:
    """Return a stretch of an endless series of uint64. They are hashes, since NumPy's generators may change."""
    return mix(mix(np.arange(start, end, dtype=np.uint64) + np.uint64(int(digest(seed)[:16], 16))))


def shuffled_epochs(blocks: int, epochs: int, seed: object) -> Array:
    """Return the numbers of the blocks for some epochs."""
    return np.argsort(random_numbers(0, blocks * epochs, seed).reshape(epochs, blocks), axis=1).ravel()


def draw(lengths: Mapping[str, Array], targets: Mapping[str, Fraction], seed: object) -> dict[str, Array]:
    """Return the blocks that each source gives, in order.

    Each source comes within a block of its target, and the whole ends at the first block that reaches their sum.
    """
    orders, counts, claims, missing = {}, {}, {}, sum(targets.values(), Fraction())
    for source, own in lengths.items():
        epochs = ceil(targets[source] / (int(own.sum()) or 1))
        orders[source] = shuffled_epochs(len(own), epochs, [seed, source])
        edges = offsets_of(own[orders[source]])
        counts[source] = count = int(np.searchsorted(edges, floor(targets[source]), "right")) - 1
        missing -= (taken := int(edges[count]))
        if rest := targets[source] - taken:
            claims[source] = rest / int(edges[count + 1] - taken)
    for source in sorted(claims, key=claims.__getitem__, reverse=True):  # the largest remainders are rounded up
        if missing > 0:
            missing -= int(lengths[source][orders[source][counts[source]]])
            counts[source] += 1
    return {source: order[: counts[source]] for source, order in orders.items()}


def interleave(streams: Sequence[Array]) -> Array:
    """Return the order in which to take the blocks of some streams, given their lengths. Blocks are numbered through.

    The two lightest streams are merged again and again. In one merge of all, many small ones would fall due together.

    >>> interleave([np.array([4, 4, 4, 4]), np.array([4, 4])]).tolist()
    [0, 4, 1, 2, 5, 3]
    """
    lengths, edges = np.concatenate(streams), offsets_of(np.array([*map(len, streams)]))
    heap = sorted((int(stream.sum()), at, np.arange(edges[at], edges[at + 1])) for at, stream in enumerate(streams))
    while len(heap) > 1:
        (tokens, at, one), (more, _, other) = heapq.heappop(heap), heapq.heappop(heap)
        progress = np.concatenate([_progress(lengths[one]), _progress(lengths[other])])
        heapq.heappush(heap, (tokens + more, at, np.concatenate([one, other])[np.argsort(progress, kind="stable")]))
    return heap[0][2]


def take_turns(streams: Sequence[Array], targets: Sequence[Fraction]) -> Array:
    """Return the stream that gives each row, up to the first row that reaches the sum of the `targets`.

    This is worst-case fair queueing (WF2Q, Bennett and Zhang 1996). Of the streams that are not ahead of their share,
    the one whose next block is due first has the turn. So each is within a block of its share at every row.

    >>> take_turns([np.full(9, 4), np.full(9, 4)], [Fraction(16), Fraction(8)]).tolist()
    [0, 1, 0, 0, 1, 0]
    """
    scale = lcm(*(target.denominator for target in targets))
    weights = [int(target * scale) for target in targets]
    whole, end = sum(weights), ceil(sum(targets))
    blocks, taken = [iter(stream.data) for stream in streams], [0] * len(streams)
    # Two heaps of a time and a stream. Time is the tokens of all rows so far.
    ahead, ready = [(0, stream) for stream, weight in enumerate(weights) if weight], list[tuple[int, int, int]]()
    turns, now = array("i"), 0
    while now < end:
        while ahead and ahead[0][0] <= now:
            _, stream = heapq.heappop(ahead)
            length = next(blocks[stream])
            taken[stream] += length
            due = -(-taken[stream] * whole // weights[stream])
            heapq.heappush(ready, (due, stream, length))
        due, stream, length = heapq.heappop(ready)
        heapq.heappush(ahead, (due, stream))
        turns.append(stream)
        now += length
    return np.frombuffer(turns, np.int32)


def largest_drift(sources: Array, lengths: Array, shares: Sequence[float], stretch: int) -> float:
    """Return the most that a source's share of the tokens is off, in any `stretch` of these rows."""

    def sums(values: Array) -> Array:
        edges = offsets_of(values)
        return edges[stretch:] - edges[:-stretch]

    tokens = sums(lengths)
    drifts = (np.abs(sums(lengths * (sources == at)) / tokens - share) for at, share in enumerate(shares))
    return max(float(drift.max(initial=0)) for drift in drifts)


def _progress(lengths: Array) -> Array:
    """Return the part of a stream's tokens that lies before the middle of each block."""
    middles: Array = (np.cumsum(lengths) - lengths / 2) / (lengths.sum() or 1)
    return middles
