"""Redacting a column. Rust's regex engine finds the few lines on which a rule may match, and Python reads only those.

Rust has no look-arounds. Without them, a rule's regex matches all that it did and a little more.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.steps.sensitive import Kind
from corpus_assets.steps.sensitive.plain import FOLDED, Value, find_values, merged, with_markers
from corpus_assets.steps.sensitive.rules import RULES, SIGNS

_LOOK_AROUND = re.compile(r"\(\?<?[=!][^()]*\)")


def redact_column(texts: pa.Array, kinds: Collection[Kind], counts: Counter[str]) -> pa.Array:
    """Return what `redact` gives for each text, and count the values. Nulls stay."""
    loose = {rule: _LOOK_AROUND.sub("", rule.pattern) for rule in RULES if rule.kind in kinds}
    column = pl.Series(texts)
    rows = column.str.contains(SIGNS).arg_true()
    folded, values = column.gather(rows).str.replace_many(FOLDED), defaultdict[int, list[Value]](list)
    for rule, pattern in loose.items():
        hits = folded.str.contains(pattern)
        some = folded.filter(hits)
        for row, text, found in zip(rows.filter(hits), some, some.str.extract_all(pattern).to_list(), strict=True):
            values[row] += (value for span in _lines_with(found, text) for value in find_values(rule, text, *span))
    changed = {row: merged(values[row]) for row in sorted(values) if values[row]}
    counts.update(kind for own in changed.values() for _, _, kind in own)
    redacted = pa.array([with_markers(column[row], own) for row, own in changed.items()], texts.type)
    return pc.replace_with_mask(texts, np.isin(np.arange(len(texts)), [*changed]), redacted) if changed else texts


def _lines_with(matches: list[str], text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each run of lines that holds some of these matches, which are in order."""
    start = end = position = 0
    for match in matches:
        first = text.index(match, position)
        if (position := first + len(match)) > end:
            if first >= end:
                yield start, end
                start = text.rfind("\n", 0, first) + 1
            end = text.find("\n", position) + 1 or len(text)
    yield start, end
