"""Finds the main text of a web page: the paragraphs that, by the network's odds, are expected to match it best."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.steps.read.formats.web.layout import Layout, Page
from corpus_assets.steps.read.formats.web.measures import first_equals
from corpus_assets.steps.read.formats.web.network import Inputs, Weights, block_states, inputs_of, log_odds
from corpus_assets.steps.read.formats.web.words import Vocabulary

_DOUBT = 1.6  # the network is surer than it should be on pages that it has not seen
_PULL_OF_PEERS = 0.4
_LEAST_BEST_ODDS, _SURE_ODDS, _MOST_ODDS = 2, 5, 50  # logarithms, as all odds here
_ONLY_LINKS = 0.8  # of a paragraph
# A page beyond either is a book or a table of data. Its clutter is nothing beside its text, so it is kept whole.
_MOST_BLOCKS, _MOST_CHARACTERS = 30_000, 4_000_000


def main_texts(pages: Sequence[Page], vocabulary: Vocabulary, weights: Weights) -> list[str]:
    """Return the main text of each page. They go through the network together only because that is quicker."""
    texts = [_evident_text(page.layout) for page in pages]
    doubtful = [page for page, text in zip(pages, texts, strict=True) if text is None]
    chosen = _chosen_texts(doubtful, vocabulary, weights)
    return [next(chosen) if text is None else text for text in texts]


def _evident_text(layout: Layout) -> str | None:
    texts = layout.paragraphs
    if all(linked > _ONLY_LINKS * len(text) for text, linked in zip(texts, layout.linked, strict=True)):
        return ""
    if len(texts) == 1 or len(layout.firsts) > _MOST_BLOCKS or sum(map(len, texts)) > _MOST_CHARACTERS:
        return "\n".join(texts)
    return None


def _chosen_texts(pages: Sequence[Page], vocabulary: Vocabulary, weights: Weights) -> Iterator[str]:
    inputs = inputs_of(pages, vocabulary)
    sizes = inputs.sizes[inputs.tree.leaves]
    odds = _among_peers(log_odds(weights, block_states(weights, inputs), inputs.tree), sizes, inputs)
    end = 0
    for page in pages:
        start, end = end, end + len(page.layout.paragraphs)
        yield "\n".join(compress(page.layout.paragraphs, _best_choice(odds[start:end], sizes[start:end]).tolist()))


def _among_peers(odds: Array, sizes: Array, inputs: Inputs) -> Array:
    """Pull the odds of each paragraph towards those of its peers, which have its name and its parent's, as posts do."""
    names, parent_names = inputs.namesakes[inputs.tree.neighbours[inputs.tree.leaves, :2]].T
    peers = first_equals([(names * len(inputs.namesakes) + parent_names).tolist()])
    sums = np.bincount(peers, sizes * odds.clip(-_SURE_ODDS, _SURE_ODDS))
    pulled: Array = odds + _PULL_OF_PEERS * (sums[peers] / np.bincount(peers, sizes)[peers] - odds)
    return pulled


def _best_choice(odds: Array, sizes: Array) -> Array:
    """Return a mask of the likeliest paragraphs, as many as give the highest expected F1. That is never none."""
    odds = odds + max(_LEAST_BEST_ODDS - odds.max(), 0)  # some paragraph is main text, whatever the names say
    chances = 1 / (1 + np.exp(-np.maximum(odds, -_MOST_ODDS) / _DOUBT))
    order = (-chances).argsort(kind="stable")
    expected = (sizes * chances)[order].cumsum()
    scores = expected / (sizes[order].cumsum() + expected[-1])
    is_main: Array = chances >= chances[order[scores.argmax()]]
    return is_main
