"""What the steps that rewrite text have changed, for `status`, the summary and the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from corpus_assets.engine import Corpus
from corpus_assets.steps.base import RewriteStep, TextManifest


def tallied(corpus: Corpus, source: str) -> list[TextManifest]:
    """Return a source's manifests of the steps that are on and that count their changes."""
    steps = (step for step in corpus.graph.enabled("") if isinstance(step, RewriteStep))
    return [one for step in steps if (one := corpus.stored(type(step), source)) and one.counts.get("tally")]


def totals(report: dict[str, Any]) -> Iterator[str]:
    """Yield a line for each such step, with its counts in all sources."""
    sums = defaultdict[str, Counter[str]](Counter)
    for source in report["sources"].values():
        for step, tally in source.get("rewritten", {}).items():
            sums[step].update(tally)
    for step, tally in sums.items():
        yield f"{step}: {', '.join(f'{count:,} ' + name.replace('_', ' ') for name, count in tally.items())}."


def rewrites(corpus: Corpus) -> dict[RewriteStep, list[TextManifest]]:
    """Return the manifests of each such step."""
    found = defaultdict[Any, list[TextManifest]](list)
    for source in corpus.listing.sources:
        for manifest in tallied(corpus, source):
            found[manifest.partition.step].append(manifest)
    return found
