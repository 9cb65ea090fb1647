"""The joined text, word marks and tokens of a run of sides, each as one long array."""

from collections.abc import Callable, Iterator

import numpy as np

from corpus_assets.stages.document_tokens import Documents
from corpus_assets.stages.joined import gaps_before
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Array, Ragged, join_rows, offsets_of, slices
from corpus_assets.steps.tables import read_table, side_line_feeds, side_text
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
        gaps = offsets_of(gaps_before(side_line_feeds(store, sides[index]), joiner))
        return join_rows(Ragged(gaps, np.zeros(gaps[-1], bool)), marks).values

    return Stream(_text_lengths(sides, joiner), load)


def token_stream(store: Store, sides: list[Facts]) -> Stream:
    lengths = [side["stream"] for side in sides]
    return Stream(lengths, lambda index: Ragged.from_arrow(read_table(store, sides[index]["key"])["ids"]).values)


def document_stream(store: Store, sides: list[Facts], profile: Profile) -> Stream:
    lengths = [side["document_stream"] for side in sides]
    return Stream(lengths, lambda index: tokens_of_documents(store, sides[index], profile))


def documents_of(store: Store, side: Facts, profile: Profile, table: str = "key") -> Documents:
    tokens = read_table(store, side[table])
    return Documents(tokens, tokens["opens"].to_numpy(), side["goes_on"], profile)


def tokens_of_documents(store: Store, side: Facts, profile: Profile) -> Array:
    return documents_of(store, side, profile).ids().values


def lengths_of_documents(store: Store, sides: list[Facts], profile: Profile) -> Iterator[Array]:
    """Yield them chunk by chunk. A document that goes on is counted with the chunk in which it ends."""
    begun = 0
    for side in sides:
        lengths = documents_of(store, side, profile, "outline").lengths()
        lengths[0] += begun
        begun = lengths[-1] if side["goes_on"] else 0
        if len(ended := lengths[: len(lengths) - side["goes_on"]]):
            yield ended


def _text_lengths(sides: list[Facts], joiner: str) -> list[int]:
    def length(side: Facts) -> int:
        (gaps, line_feeds), first = side.get("gaps", [0, 0]), side.get("gap", 0)
        return int(side["bytes"] + line_feeds + first + (side["rows"] - gaps - (first > 0)) * len(joiner.encode()))

    return [*map(length, sides)]
