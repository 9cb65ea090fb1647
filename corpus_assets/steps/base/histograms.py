"""The histogram of what a step measured against a threshold. The report and the asset's metadata show it."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple, NotRequired, TypedDict

from corpus_assets.engine import Row

NEAREST = 2  # documents on each side of a threshold
PASSES = "passes this rule"  # a later rule may still drop it
_BLOCKS = "▁▂▃▄▅▆▇█"


class NearDocument(TypedDict):
    value: float
    text: str  # its start
    line: int  # in its chunk, or else in its `file`
    chunk: NotRequired[int]
    file: NotRequired[str]
    page: NotRequired[int]
    chapter: NotRequired[str]


class Histogram(TypedDict):
    """Of the documents that reached a rule. A value on an edge counts in the bar on the side that is kept."""

    setting: str  # the key in corpus.toml that holds the threshold
    reason: str  # for which its rule drops a document
    language: str  # whose threshold it is, if languages differ
    side: Literal["min", "max"]
    threshold: float | None  # one of the edges
    edges: list[float]
    counts: list[int]  # one more than the edges, since the outer bars have no end
    dropped: list[NearDocument]  # the nearest first
    kept: list[NearDocument]


def merged(histograms: Iterable[Histogram]) -> list[Histogram]:
    """Add up the histograms that have the same setting, threshold and bars."""
    found: dict[object, Histogram] = {}
    for new in histograms:
        old = found.setdefault(key := identity(new), new)
        if old is not new:
            threshold = new["threshold"] or 0
            dropped, kept = (
                sorted(near, key=lambda document: abs(document["value"] - threshold))[:NEAREST]
                for near in (old["dropped"] + new["dropped"], old["kept"] + new["kept"])
            )
            counts = [*map(sum, zip(old["counts"], new["counts"], strict=True))]
            found[key] = {**old, "counts": counts, "dropped": dropped, "kept": kept}
    return [*found.values()]


def identity(histogram: Histogram) -> object:
    return histogram["setting"], histogram["language"], histogram["threshold"], *histogram["edges"]


class Bar(NamedTuple):
    label: str
    documents: int
    height: float  # as a share of the tallest bar's
    is_dropped: bool


class Chart(NamedTuple):
    """A histogram as it is shown."""

    histogram: Histogram
    sources: Sequence[str] = ()  # those that it adds up

    @property
    def title(self) -> str:
        setting, threshold = self.histogram["setting"], self.histogram["threshold"]
        return setting if threshold is None else f"{setting} = {number(threshold)}"

    @property
    def documents(self) -> int:
        return sum(self.histogram["counts"])

    @property
    def choices(self) -> dict[float, int]:
        """How many documents the rule would drop with each edge as its threshold."""
        below = zip(self.histogram["edges"], accumulate(self.histogram["counts"]), strict=False)
        return {edge: count if self.histogram["side"] == "min" else self.documents - count for edge, count in below}

    @property
    def dropped(self) -> int:
        return 0 if (threshold := self.histogram["threshold"]) is None else self.choices[threshold]

    @property
    def split(self) -> int:
        """How many bars lie to the left of the threshold."""
        threshold = self.histogram["threshold"]
        return 0 if threshold is None else self.histogram["edges"].index(threshold) + 1

    @property
    def bars(self) -> list[Bar]:
        """The bars. Their heights go by the square root, so that the few documents near a threshold are seen."""
        counts, edges = self.histogram["counts"], [*map(number, self.histogram["edges"])]
        labels = [f"below {edges[0]}", *map(" to ".join, pairwise(edges)), f"above {edges[-1]}"]
        is_least = self.histogram["side"] == "min"
        return [
            Bar(label, count, (count / max(counts)) ** 0.5, (at < self.split) == is_least)
            for at, (label, count) in enumerate(zip(labels, counts, strict=True))
        ]


def number(value: float) -> str:
    """Return a value as corpus.toml would have it, to five digits.

    >>> number(100000.0), number(0.7999912), number(2 / 3)
    ('100000', '0.79999', '0.66667')
    """
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def as_tables(histograms: Iterable[Histogram]) -> dict[str, list[Row]]:
    """Return the tables for an asset's metadata: its thresholds, and the documents nearest to those that drop any.

    Each has only two columns, since Dagster's UI gives a table little width.
    """
    charts = sorted(map(Chart, histograms), key=lambda chart: not chart.dropped)
    near = [
        {"verdict": f"{verdict} at {number(one['value'])}: {chart.title}", "text": one["text"]}
        for chart in charts
        if chart.dropped
        for verdict, documents in (("dropped", chart.histogram["dropped"][::-1]), (PASSES, chart.histogram["kept"]))
        for one in documents
    ]
    summary = [{"threshold": _in_words(chart), "histogram": _in_blocks(chart)} for chart in charts]
    return {name: rows for name, rows in {"thresholds": summary, "near_thresholds": near}.items() if rows}


def _in_words(chart: Chart) -> str:
    threshold, language = chart.histogram["threshold"], chart.histogram["language"]
    if threshold is None:
        return f"{chart.title} is not set. {chart.documents:,} documents have a score."
    near = [*chart.choices.items()][max(chart.split - 3, 0) : chart.split + 2]
    others = ", ".join(f"{count:,} at {number(edge)}" for edge, count in near if edge != threshold)
    drops = f"{chart.title} drops {chart.dropped:,} of {chart.documents:,}" + (f" in {language}" if language else "")
    return f"{drops}. It would drop {others}." if others else f"{drops}."


def _in_blocks(chart: Chart) -> str:
    edges = chart.histogram["edges"]
    blocks = [_BLOCKS[round(bar.height * 7)] if bar.documents else "·" for bar in chart.bars]
    blocks.insert(chart.split, "" if chart.histogram["threshold"] is None else "┃")
    return f"{''.join(blocks)} from {number(edges[0])} to {number(edges[-1])}"
