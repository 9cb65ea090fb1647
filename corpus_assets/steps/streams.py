"""The joined text, word marks and tokens of a run of sides, each as one long array."""

from collections.abc import Callable, Iterator

import numpy as np

from corpus_assets.stages.documents import document_lengths, document_tokens
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Array, Ragged, join_rows, offsets_of, repeat_row, slices
from corpus_assets.steps.tables import read_table, side_opens, side_text
from corpus_assets.store.chunks import Facts, Store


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
        pieces = []
        for index in range(first, last + 1):
            if index not in self._loaded:
                self._loaded[index] = self._load(index)
            pieces.append(self._loaded[index][max(start - self.edges[index], 0) : end - self.edges[index]])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def slices(self, starts: Array, ends: Array) -> Ragged:
        low = int(starts.min())
        return slices(self.read(low, int(ends.max())), starts - low, ends - low)


def text_stream(store: Store, sides: list[Facts], joiner: str) -> Stream:
    return Stream(_text_lengths(sides, joiner), lambda index: side_text(store, sides[index], joiner).values)


def mark_stream(store: Store, sides: list[Facts], joiner: str) -> Stream:
    """The segmenter's marks, byte for byte beside the text."""

    def load(index: int) -> Array:
        marks = Ragged.from_arrow(read_table(store, sides[index]["words"])["continues"])
        return join_rows(repeat_row([0] * len(joiner.encode()), len(marks), bool), marks).values

    return Stream(_text_lengths(sides, joiner), load)


def token_stream(store: Store, sides: list[Facts]) -> Stream:
    lengths = [side["stream"] for side in sides]
    return Stream(lengths, lambda index: Ragged.from_arrow(read_table(store, sides[index]["key"])["ids"]).values)


def document_stream(store: Store, sides: list[Facts], profile: Profile) -> Stream:
    lengths = [side["document_stream"] for side in sides]
    return Stream(lengths, lambda index: tokens_of_documents(store, sides[index], profile))


def tokens_of_documents(store: Store, side: Facts, profile: Profile) -> Array:
    return document_tokens(read_table(store, side["key"]), side_opens(store, side), profile).values


def lengths_of_documents(store: Store, sides: list[Facts], profile: Profile) -> Iterator[Array]:
    return (document_lengths(read_table(store, side["outline"]), side_opens(store, side), profile) for side in sides)


def _text_lengths(sides: list[Facts], joiner: str) -> list[int]:
    return [side["bytes"] + side["rows"] * len(joiner.encode()) for side in sides]
