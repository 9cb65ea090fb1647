"""Redacting one text, with the standard library alone. It is the reference for the fast path."""

import heapq
import re
from collections.abc import Collection, Iterable, Iterator

from corpus_assets.steps.sensitive import Kind
from corpus_assets.steps.sensitive.rules import RULES, Rule

Value = tuple[int, int, Kind]  # its start, its end and its kind

# The rules see these characters as ASCII. Each stands for one, so positions stay the same.
FOLDED = {
    **{chr(code + 0xFEE0): chr(code) for code in range(128) if chr(code).isalnum() or chr(code) in "@.+-_()"},
    **dict.fromkeys("\u00a0\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
}
_FOLDABLE = f"[{''.join(FOLDED)}]"


def redact(text: str, kinds: Collection[Kind]) -> str:
    """Replace each value of these kinds by its marker.

    >>> redact("请写信给li@example.cn，或致电138 0013 8000。版本1.2.3.4", ["email", "ip", "phone"])
    '请写信给<EMAIL>，或致电<PHONE>。版本1.2.3.4'
    """
    return "".join(with_markers(text, values_in(text, kinds)))


def lines_left(text: str, kinds: Collection[Kind]) -> list[int]:
    """Return the numbers of the lines, from 0, that do not begin inside a value."""
    inside = {at for start, end, _ in values_in(text, kinds) for at in range(start, end) if text[at] == "\n"}
    return [0, *(line for line, feed in enumerate(re.finditer("\n", text), 1) if feed.start() not in inside)]


def values_in(text: str, kinds: Collection[Kind]) -> list[Value]:
    folded = re.sub(_FOLDABLE, lambda match: FOLDED[match[0]], text)
    return [*merged(*(find_values(rule, folded, 0, len(text)) for rule in RULES if rule.kind in kinds))]


def find_values(rule: Rule, folded: str, start: int, end: int) -> Iterator[Value]:
    matches = re.compile(rule.pattern, re.ASCII).finditer(folded, start, end)
    return ((*match.span("value"), rule.kind) for match in matches if rule.accepts(match))


def merged(*by_rule: Iterable[Value]) -> Iterator[Value]:
    """Yield the values of all rules in order. Those that overlap become one, of the kind of the first and longest."""
    last: Value | None = None
    for start, end, kind in heapq.merge(*by_rule, key=lambda value: (value[0], -value[1], value[2])):
        if last and start < last[1]:
            last = last[0], max(last[1], end), last[2]
            continue
        if last:
            yield last
        last = start, end, kind
    if last:
        yield last


def with_markers(text: str, values: Iterable[Value]) -> Iterator[str]:
    """Yield the pieces of the redacted text."""
    done = 0
    for start, end, kind in values:
        yield f"{text[done:start]}<{kind.upper()}>"
        done = end
    yield text[done:]
