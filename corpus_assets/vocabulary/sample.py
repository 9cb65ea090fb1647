"""A seeded sample of the sources' text. It depends on their records alone, and not on the chunks that hold them.

It is made of *excerpts*: short records, and the parts of long ones. So neither a whole book nor one endless word can
take it over.
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from corpus_assets.arrays import Array, Ragged, offsets_of, slices
from corpus_assets.arrays.ragged import stack
from corpus_assets.config import Mix
from corpus_assets.steps.mix.order import random_numbers
from corpus_assets.steps.mix.shares import source_shares
from corpus_assets.steps.pack.step import BYTES_PER_TOKEN
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.storage import Store

_EXCERPT_BYTES, _LONGEST_WORD_BYTES = 4096, 256
_COUNTED_AT_ONCE = 100  # the distinct words are counted in so many parts of a sample

Chunks = Mapping[str, Sequence[SplitChunk]]  # of one split, by source


class Sample(NamedTuple):
    """Excerpts in a random order, so that any start of it has the shares of the whole."""

    texts: Ragged
    sources: Array  # the number of each excerpt's source

    def bytes_by_source(self, sources: Sequence[str]) -> dict[str, int]:
        sizes = np.bincount(self.sources, self.texts.lengths, len(sources)).astype(np.int64).tolist()
        return dict(zip(sources, sizes, strict=True))


def sizes_of(chunks: Chunks) -> dict[str, int]:
    return {source: sum(chunk["bytes"] for chunk in parts) for source, parts in chunks.items()}


def rates_by_size(sizes: Mapping[str, int], most_bytes: int) -> dict[str, float]:
    """Return the part of each source's text to take, for up to so many bytes in all."""
    return dict.fromkeys(sizes, most_bytes / max(sum(sizes.values()), most_bytes))


def rates_by_mix(name: str, mix: Mix, sizes: Mapping[str, int], most_bytes: int) -> dict[str, float]:
    """Return those parts for the shares of a mix, over all its stages. A source repeats up to `max_epochs` times.

    >>> rates_by_mix("m", Mix(weights={"a": 1, "b": 1}, max_epochs=2), {"a": 1000, "b": 100, "c": 5}, 10_000)
    {'a': 0.2, 'b': 2.0}
    """
    parts: dict[str, Fraction] = {}
    for stage in mix.blends:
        shares = source_shares(f"The mix {name}", stage, sizes)
        most = min(sizes[source] / share for source, share in shares.items()) * Fraction(mix.max_epochs)
        size = stage.tokens * BYTES_PER_TOKEN if stage.tokens else most
        parts |= {source: parts.get(source, 0) + share * size for source, share in shares.items()}
    rates = {source: part / sizes[source] for source, part in parts.items()}
    within_sample = most_bytes / sum(parts.values(), Fraction())
    within_epochs = Fraction(mix.max_epochs) / max(rates.values())
    all_of_each = 1 / min(rates.values())
    return {source: float(rate * min(within_sample, within_epochs, all_of_each)) for source, rate in rates.items()}


def take_sample(store: Store, chunks: Chunks, rates: Mapping[str, float], seed: int) -> Sample:
    texts, places, sources = [Ragged.from_texts([])], [np.zeros(0)], [np.zeros(0, np.int32)]
    numbers = {source: number for number, source in enumerate(chunks)}
    for source, rate in rates.items():
        for excerpts, their_places in _draw(store, chunks[source], rate, [seed, source]):
            texts.append(excerpts)
            places.append(their_places)
            sources.append(np.full(len(excerpts), numbers[source], np.int32))
    order = np.argsort(np.concatenate(places), kind="stable")
    return Sample(stack(texts).take(order), np.concatenate(sources)[order])


def with_few_words(sample: Sample, most_bytes: int) -> Sample:
    """Return the start of a sample whose distinct words take about so many bytes. They are what a trainer holds."""
    words, count = pl.Series(dtype=pl.String), 0
    for batch in sample.texts.batches(len(sample.texts.values) // _COUNTED_AT_ONCE + 1):
        found = pl.Series(batch.to_strings()).str.extract_all(r"\w+").explode()
        words, count = pl.concat([words, found]).unique(), count + len(batch)
        if words.str.len_bytes().sum() >= most_bytes:
            break
    offsets = sample.texts.offsets[: count + 1]
    return Sample(Ragged(offsets, sample.texts.values[: offsets[-1]]), sample.sources[:count])


def _draw(store: Store, chunks: Sequence[SplitChunk], rate: float, seed: object) -> Iterator[tuple[Ragged, Array]]:
    """Yield so large a part of a source's excerpts, each with its place in the sample, from 0 to 1."""
    first = 0
    for chunk in chunks:
        records = SplitRecords(store, chunk)
        edges = offsets_of(-(-records.mask_column("bytes") // _EXCERPT_BYTES))
        draws = random_numbers(first, first + int(edges[-1]), seed) / 2**64
        first += len(draws)
        for epoch in range(ceil(rate)):
            chosen = np.flatnonzero(epoch + draws < rate)
            if len(chosen):
                yield _excerpts(records, edges, chosen), (epoch + draws[chosen]) / rate


def _excerpts(records: SplitRecords, edges: Array, chosen: Array) -> Ragged:
    """Return the chosen excerpts of a chunk, given the number of each record's first one."""
    owners = np.searchsorted(edges, chosen, "right") - 1
    distinct, rows = np.unique(owners, return_inverse=True)
    texts = records.texts(distinct)
    starts = texts.offsets[rows] + (chosen - edges[owners]) * _EXCERPT_BYTES
    ends = np.minimum(starts + _EXCERPT_BYTES, texts.offsets[rows + 1])
    for cuts, is_inside in [(starts, starts > texts.offsets[rows]), (ends, ends < texts.offsets[rows + 1])]:
        cuts[is_inside] = [_start_of_word(texts.values, cut) for cut in cuts[is_inside]]
    return slices(texts.values, starts, ends)


def _start_of_word(text: Array, position: int) -> int:
    """Move a position back to the space before its word or, if that is far, to the start of its character."""
    before = text[position - _LONGEST_WORD_BYTES : position + 1].tobytes()
    start = before.rfind(b" ")
    if start < 0:
        start = len(before.rstrip(bytes(range(0x80, 0xC0)))) - 1
    return position - _LONGEST_WORD_BYTES + start
