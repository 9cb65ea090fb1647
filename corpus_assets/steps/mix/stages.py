"""The rows of a mix, stage after stage. Each takes up a source's shuffled blocks where the one before left them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import ceil
from typing import NamedTuple

import numpy as np

from corpus_assets.arrays import Array, offsets_of
from corpus_assets.config.mix import PlainMix
from corpus_assets.errors import SettingsError
from corpus_assets.steps.mix.draws import Draw, Targets
from corpus_assets.steps.mix.order import draw, interleave, shuffled_epochs, take_turns


class Rows(NamedTuple):
    """The rows of one stage, in their order."""

    blocks: Array  # numbered through all sources
    sources: Array
    lengths: Array
    taken: dict[str, int]  # tokens, by source


def rows_of_stages(lengths: Mapping[str, Array], wanted: Draw) -> Iterator[Rows]:
    """Yield the rows of each stage, given the lengths of the blocks of each source."""
    sources = _Sources(lengths, [wanted.mix.seed, wanted.split])
    if not wanted.mix.stages:
        yield sources.interleaved(wanted.targets(0, Counter()))
        return
    used, drawn = Counter[str](), np.zeros(len(lengths), np.int64)
    for number, stage in enumerate(wanted.mix.stages):
        targets = wanted.targets(number, used)
        if stage.start_of:
            rows = _start_of(stage.start_of, stage.tokens, sources, wanted)
        else:
            rows = sources.in_turns(targets, used, drawn)
        yield rows
        used.update(rows.taken)
        drawn += np.bincount(rows.sources, minlength=len(lengths))


class _Sources:
    """The blocks of all sources, numbered through."""

    def __init__(self, lengths: Mapping[str, Array], seed: object) -> None:
        self._lengths, self._seed = lengths, seed
        self._all_lengths = np.concatenate([*lengths.values()])
        self._edges = offsets_of(np.array([*map(len, lengths.values())]))
        self._firsts = dict(zip(lengths, self._edges, strict=False))

    def interleaved(self, targets: Targets) -> Rows:
        drawn = draw({source: self._lengths[source] for source in targets}, targets, self._seed)
        streams = [blocks + self._firsts[source] for source, blocks in drawn.items()]
        return self.rows(np.concatenate(streams)[interleave([self._all_lengths[blocks] for blocks in streams])])

    def in_turns(self, targets: Targets, used: Counter[str], drawn: Array) -> Rows:
        """Return the rows of a stage, after earlier ones have `drawn` so many blocks of each source."""
        streams = []
        for (source, lengths), first in zip(self._lengths.items(), drawn, strict=True):
            epochs = ceil((used[source] + targets[source]) / int(lengths.sum())) if targets[source] else 0
            streams.append(shuffled_epochs(len(lengths), epochs, [self._seed, source])[first:] + self._firsts[source])
        turns = take_turns([self._all_lengths[stream] for stream in streams], [*targets.values()])
        counts, blocks = np.bincount(turns, minlength=len(streams)), np.zeros(len(turns), np.int64)
        by_source = np.concatenate([stream[:count] for stream, count in zip(streams, counts, strict=True)])
        blocks[np.argsort(turns, kind="stable")] = by_source
        return self.rows(blocks)

    def rows(self, blocks: Array) -> Rows:
        sources, lengths = np.searchsorted(self._edges[1:], blocks, "right"), self._all_lengths[blocks]
        taken = np.bincount(sources, lengths, len(self._lengths)).astype(np.int64).tolist()
        return Rows(blocks, sources.astype(np.int32), lengths, dict(zip(self._lengths, taken, strict=True)))


def _start_of(plain: PlainMix, tokens: int | None, sources: _Sources, wanted: Draw) -> Rows:
    """Return the first rows of the mix without stages, up to the one that reaches so many tokens."""
    whole = sources.interleaved(wanted.targets_without_stages(plain))
    ends = np.cumsum(whole.lengths)
    if tokens and tokens > ends[-1]:
        raise SettingsError(
            f"{wanted.subject(0)} cannot be filled: the mix in its `start_of` has {ends[-1]:,} tokens. "
            "For all of them, leave the stage's `tokens` out."
        )
    return sources.rows(whole.blocks[: np.searchsorted(ends, tokens) + 1]) if tokens else whole
