"""Redacting a column. Rust's regex engine finds the few lines on which a rule may match, and Python reads only those.

Rust has no look-arounds. Without them, a rule's regex matches all that it did and a little more.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.steps.sensitive import Kind
from corpus_assets.steps.sensitive.plain import FOLDED, Value, find_values, merged, with_markers
from corpus_assets.steps.sensitive.rules import RULES, SIGNS, Rule

_MANY_MATCHES = 10_000
_LOOK_AROUND = re.compile(r"\(\?<?[=!][^()]*\)")


def redact_column(texts: pa.Array, kinds: Collection[Kind], counts: Counter[str]) -> pa.Array:
    """Return what `redact` gives for each text, and count the values. Nulls stay."""
    loose = {rule: _LOOK_AROUND.sub("", rule.pattern) for rule in RULES if rule.kind in kinds}
    column = pl.Series(texts)
    rows = column.str.contains(SIGNS).arg_true()
    folded, matches = column.gather(rows).str.replace_many(FOLDED), defaultdict[int, dict[Rule, Iterable[str]]](dict)
    for rule, pattern in loose.items():
        hits = folded.str.contains(pattern).arg_true()
        for hit, found in zip(hits, _matches(folded.gather(hits), pattern), strict=True):
            matches[hit][rule] = found
    changed: dict[int, bytearray] = {}
    for hit in sorted(matches):
        if redacted := _redacted(column[rows[hit]], folded[hit], matches.pop(hit), counts):
            changed[rows[hit]] = redacted
    if not changed:
        return texts
    return pc.replace_with_mask(
        texts, np.isin(np.arange(len(texts)), [*changed]), pa.array(changed.values(), texts.type)
    )


def _matches(texts: pl.Series, pattern: str) -> Iterable[Iterable[str]]:
    """Return the matches in each text. Python's strings take much memory, so many of them stay in polars."""
    found = texts.str.extract_all(pattern)
    return found.to_list() if (found.list.len() < _MANY_MATCHES).all() else found


def _redacted(text: str, folded: str, matches: Mapping[Rule, Iterable[str]], counts: Counter[str]) -> bytearray | None:
    """Return a text with its markers, as UTF-8, or None if it has no value."""

    def values_of(rule: Rule) -> Iterator[Value]:
        return (value for span in _lines_with(matches[rule], folded) for value in find_values(rule, folded, *span))

    def counted(value: Value) -> Value:
        counts[value[2]] += 1
        return value

    redacted, before = bytearray(), counts.total()
    for piece in with_markers(text, map(counted, merged(*map(values_of, matches)))):
        redacted += piece.encode()
    return redacted if counts.total() > before else None


def _lines_with(matches: Iterable[str], text: str) -> Iterator[tuple[int, int]]:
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
