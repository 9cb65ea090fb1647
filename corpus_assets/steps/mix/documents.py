"""Choosing whole documents of a source for its share of a mix, and reading their tokens."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, offsets_of, read_table, write_table
from corpus_assets.steps.mix.exports import Choice
from corpus_assets.steps.mix.order import shuffled_epochs
from corpus_assets.steps.tokenize.step import TokenizedChunk
from corpus_assets.steps.tokenize.stored import document_lengths, stored_ids
from corpus_assets.storage import Store, TaskOutput


def choose_documents(output: TaskOutput, chunks: list[TokenizedChunk], stages: list[int], seed: object) -> Choice:
    """Choose for the last of some stages, given the tokens of each. It goes on where the ones before it left off."""
    lengths = np.concatenate([*document_lengths(output.store, chunks)]).astype(np.int64)
    order, so_far = shuffled_epochs(len(lengths), 1, seed), np.zeros(len(lengths), np.int32)
    for tokens in filter(None, stages):
        times = times_to_take(lengths, tokens, order, so_far < so_far.max())
        so_far += times
    write_table(output, pa.table({"length": lengths, "times": times}))
    return {"documents": int(times.sum()), "tokens": int(lengths @ times)}


def times_to_take(lengths: Array, tokens: int, order: Array, is_left: Array) -> Array:
    """Return how often to take each document, for up to so many tokens.

    First come those that are left of an epoch that has begun, and then whole epochs. The rest is filled with those that
    still fit, in `order`. At least one is taken.

    >>> times_to_take(np.array([5, 9, 2, 4]), 32, np.arange(4), np.array([False, False, False, True])).tolist()
    [2, 1, 2, 2]
    """
    left = int(lengths[is_left].sum())
    if tokens < left:
        times, room, candidates = np.zeros(len(lengths), np.int32), tokens, np.flatnonzero(is_left)
        order = order[is_left[order]]
    else:
        epochs, room = divmod(tokens - left, int(lengths.sum()))
        times, candidates = is_left.astype(np.int32) + epochs, np.arange(len(lengths))
    order = order[lengths[order] <= room]
    while len(order):
        fitting = np.searchsorted(np.cumsum(lengths[order]), room, "right")
        taken, rest = order[:fitting], order[fitting:]
        times[taken] += 1
        room -= int(lengths[taken].sum())
        order = rest[lengths[rest] <= room]
    if not times.any():
        times[candidates[lengths[candidates].argmin()]] = 1
    return times


def chosen_lengths(store: Store, choice: str) -> Iterator[Array]:
    lengths = read_table(store, choice)["length"].to_numpy()
    return (lengths[is_taken] for is_taken in _epochs(store, choice))


def chosen_ids(store: Store, choice: str, chunks: list[TokenizedChunk]) -> Iterator[Array]:
    for is_taken in _epochs(store, choice):
        first = 0
        for chunk in chunks:
            pieces = stored_ids(store, chunk)
            yield pieces.take(np.flatnonzero(is_taken[first : first + len(pieces)])).values
            first += len(pieces) - chunk["goes_on"]


def chosen_starts(store: Store, choice: str) -> Array:
    """Return where each document that an export has of a source starts among the tokens of that source."""
    starts = offsets_of(read_table(store, choice)["length"].to_numpy())[:-1]
    return np.concatenate([starts[is_taken] for is_taken in _epochs(store, choice)])


def _epochs(store: Store, choice: str) -> Iterator[Array]:
    """Yield a mask of the documents that each epoch takes."""
    times = read_table(store, choice)["times"].to_numpy()
    return (times > epoch for epoch in range(times.max()))
