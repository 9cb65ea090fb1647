"""What a rule measures in a batch of texts, how that is held against a limit, and its histogram."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array
from corpus_assets.errors import cut
from corpus_assets.steps.base.histograms import NEAREST, Histogram, NearDocument
from corpus_assets.steps.filter.limits import Limit

_BARS = 12  # on each side of a threshold
_EXCERPT = 240  # characters


class Measure(NamedTuple):
    """For each text, an amount as a share of a total. An amount of -inf is only known to lie in the first bar."""

    name: str
    amounts: Array
    totals: Array | int = 1

    @property
    def values(self) -> Array:
        values: Array = self.amounts / np.maximum(self.totals, 1)
        return values

    def breaks(self, limit: Limit) -> Array:
        bound = limit.threshold * self.totals
        return self.amounts < bound if limit.side == "min" else self.amounts > bound


class Verdict(NamedTuple):
    """Which texts break a rule and, if the rule is a limit, what they measure."""

    reason: str
    is_broken: Array
    limit: Limit | None = None
    values: Array = np.zeros(0)

    @classmethod
    def of(cls, measure: Measure, limit: Limit) -> "Verdict":
        return cls(limit.reason, measure.breaks(limit), limit, measure.values)


def edges_around(limit: Limit) -> list[float]:
    """Return the edges between the bars of a limit's histogram. The threshold is one of them.

    >>> edges_around(Limit("few", "min", "share_of_letters", 0.5, 0.25))
    [0.25, 0.5, 0.75, 1.0]
    """
    steps = range(-_BARS, _BARS + 1)
    if limit.step:
        edges = [round(limit.threshold + limit.step * at, 6) + 0.0 for at in steps]  # which is never -0.0
    else:
        edges = [round(float(f"{max(limit.threshold, 1) * 2 ** (at / 2):.2g}")) for at in steps if at]
    top = 1 if limit.measure.startswith("share_") else np.inf
    inside = (edge for edge in edges if (0 < edge <= top if limit.side == "min" else 0 <= edge < top))
    return sorted({limit.threshold, *inside})


def histogram(verdict: Verdict, edges: list[float], texts: pa.Array, rows: Array, lines: Array) -> Histogram:
    """Return the histogram of a verdict on some `rows` of `texts`, whose documents begin on these `lines`."""
    _, is_broken, limit, values = verdict
    assert limit
    is_least, split = limit.side == "min", bisect_left(edges, limit.threshold)
    bars = np.searchsorted(edges, values, "right" if is_least else "left")
    # The verdict decides the side, since a quotient may be rounded onto the threshold.
    bars = np.where(is_broken == is_least, bars.clip(max=split), bars.clip(min=split + 1))

    def nearest(is_on_side: Array) -> list[NearDocument]:
        known = np.flatnonzero(is_on_side & np.isfinite(values))
        chosen = known[np.argsort(abs(values[known] - limit.threshold), kind="stable")[:NEAREST]]
        return [
            {"value": float(value), "text": _excerpt(texts[row].as_py()), "line": int(lines[row])}
            for value, row in zip(values[chosen], rows[chosen], strict=True)
        ]

    return {
        "setting": limit.name,
        "reason": limit.reason,
        "language": "",
        "side": limit.side,
        "threshold": limit.threshold,
        "edges": edges,
        "counts": np.bincount(bars, minlength=len(edges) + 1).tolist(),
        "dropped": nearest(is_broken),
        "kept": nearest(~is_broken),
    }


def _excerpt(text: str) -> str:
    """Return the start of a text, up to white space if there is any near."""
    space = max(text.rfind(" ", _EXCERPT // 2, _EXCERPT), text.rfind("\n", _EXCERPT // 2, _EXCERPT))
    return cut(text, space if space > 0 and len(text) > _EXCERPT else _EXCERPT)
