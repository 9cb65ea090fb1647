"""Dividing a search of sorted 64-bit keys among tasks. `sorted_runs` reads one range."""

from itertools import pairwise
from typing import NamedTuple

KEYS_IN_MEMORY = 1_000_000
_MOST_RANGES = 32


class KeyRange(NamedTuple):
    """The keys from `low` up to `high`, which one task searches in so many `parts`."""

    low: int
    high: int
    parts: int


def key_ranges(keys: int, workers: int) -> list[KeyRange]:
    """Divide all keys among tasks. Each task reads from every chunk, so their number must not grow with the corpus."""
    parts = keys // KEYS_IN_MEMORY + 1
    count = min(parts, workers, _MOST_RANGES)
    return [KeyRange(*span, -(-parts // count)) for span in pairwise((at << 64) // count for at in range(count + 1))]
