"""`trace`: from rows of a dataset or a snapshot back to raw files and lines. RAW need not be there."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpus_assets.engine import Row
from corpus_assets.errors import SettingsError
from corpus_assets.inspection.origins import Origins
from corpus_assets.publish.cards import SPLIT_NAMES
from corpus_assets.steps.base.sections import SECTION_KEYS, without_empty_sections

_ROWS_AT_ONCE = 50_000


def trace(origins: Origins, split_name: str, rows: str) -> Iterator[list[Row]]:
    """Return, in batches, the file and the line of all that has a part in a row, or in a range such as 0:48."""
    split = next((short for short, long in SPLIT_NAMES.items() if split_name in (short, long)), None)
    if not split:
        raise SettingsError(f"There is no split {split_name!r}. The splits are train and validation.")
    count = origins.rows(split)
    start, end = _range_of(rows, count)
    if not start <= end <= count:
        raise SettingsError(f"{SPLIT_NAMES[split]} of {origins.name} has {count:,} rows, counted from 0; not {rows}.")
    batches = (np.arange(first, min(first + _ROWS_AT_ONCE, end)) for first in range(start, end, _ROWS_AT_ONCE))
    return (_places(origins.of(split, batch)) for batch in batches)


def _places(origins: pa.Table) -> list[Row]:
    sections = [key for key in SECTION_KEYS if origins[key].null_count < len(origins)]
    places: list[Row] = origins.select(["file", "line", *sections]).to_pylist()
    return [*map(without_empty_sections, places)] if sections else places


def _range_of(rows: str, count: int) -> tuple[int, int]:
    """Return the first row and the one after the last.

    >>> _range_of("7", 99), _range_of("0:48", 99), _range_of("48:", 99)
    ((7, 8), (0, 48), (48, 99))
    """
    if re.fullmatch(r"[0-9]{1,18}", rows):
        return int(rows), int(rows) + 1
    if not re.fullmatch(r"[0-9]{0,18}:[0-9]{0,18}", rows):
        raise SettingsError(f"The rows should be a number such as 7, or a range such as 0:48, not {rows!r}.")
    start, end = rows.split(":")
    return int(start or 0), int(end or count)
