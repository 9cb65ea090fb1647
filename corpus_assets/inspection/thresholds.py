"""The report's charts to choose thresholds by. Sources that share a threshold share its chart."""

from collections import defaultdict
from collections.abc import Iterator

from corpus_assets.engine import Corpus
from corpus_assets.inspection.concealed import has_hidden_text
from corpus_assets.inspection.sections import Books
from corpus_assets.steps.base import DropManifest, DropStep
from corpus_assets.steps.base.histograms import Chart, Histogram, NearDocument, identity, merged
from corpus_assets.steps.base.text import origins_of
from corpus_assets.steps.clean.step import CleanCorpus


def charts(corpus: Corpus) -> list[Chart]:
    """Return a chart for each threshold in force, in the order in which the rules apply."""
    found, sources = [], defaultdict[object, list[str]](list)
    for step in corpus.graph.enabled(""):
        for source, manifest in corpus.built(type(step)).items() if isinstance(step, DropStep) else ():
            for histogram in _located(corpus, manifest):
                found.append(histogram)
                sources[identity(histogram)].append(source)
    return [Chart(histogram, sources[identity(histogram)]) for histogram in merged(found)]


def _located(corpus: Corpus, manifest: DropManifest) -> Iterator[Histogram]:
    """Yield the histograms of a current partition, with the file and line of each document."""
    histograms, cleaned = manifest.about.get("histograms"), corpus.stored(CleanCorpus, manifest.partition.source)
    if not (histograms and cleaned) or corpus.stale([manifest.partition], thorough=False):
        return

    books = Books(corpus, [cleaned])

    def located(one: NearDocument) -> NearDocument:
        (origin,) = origins_of([one["line"]], cleaned.about["origins"][one["chunk"]])
        return {**one, **origin, **books.section(**origin), "text": corpus.shown(one["text"])}

    is_hidden = has_hidden_text(corpus, manifest.partition)
    for one in histograms:
        kept = [] if is_hidden else one["kept"]
        yield {**one, "dropped": [*map(located, one["dropped"])], "kept": [*map(located, kept)]}
