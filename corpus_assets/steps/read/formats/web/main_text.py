"""Finds the main text of a web page: the paragraphs that, by the network's odds, are expected to match it best."""

from itertools import compress

import numpy as np
from turbohtml import Element

from corpus_assets.arrays import Array
from corpus_assets.steps.read.formats.web.head import Head
from corpus_assets.steps.read.formats.web.layout import Layout, lay_out
from corpus_assets.steps.read.formats.web.measures import first_equals
from corpus_assets.steps.read.formats.web.network import Inputs, Weights, block_states, fitted, inputs_of, log_odds
from corpus_assets.steps.read.formats.web.simplify import simplify_page
from corpus_assets.steps.read.formats.web.words import Vocabulary

_DOUBT = 1.6  # the network is surer than it should be on pages that it has not seen
_PULL_OF_PEERS, _SURE_ODDS = 0.4, 5
_ONLY_LINKS = 0.8  # of a paragraph
# A page beyond either is a book or a table of data. Its clutter is nothing beside its text, so it is kept whole.
_MOST_BLOCKS, _MOST_CHARACTERS = 30_000, 4_000_000


def main_text(body: Element, head: Head) -> str:
    """Return the main text of a page, which is taken apart on the way."""
    simplify_page(body)
    return "\n".join(main_paragraphs(lay_out(body), head, *fitted()))


def main_paragraphs(layout: Layout, head: Head, vocabulary: Vocabulary, weights: Weights) -> list[str]:
    texts = layout.paragraphs
    if all(linked > _ONLY_LINKS * len(text) for text, linked in zip(texts, layout.linked, strict=True)):
        return []
    if len(texts) == 1 or len(layout.firsts) > _MOST_BLOCKS or sum(map(len, texts)) > _MOST_CHARACTERS:
        return texts
    inputs = inputs_of(layout, head, vocabulary)
    odds = log_odds(weights, block_states(weights, inputs), inputs.tree)
    sizes = inputs.sizes[inputs.tree.leaves]
    return [*compress(texts, _best_choice(_among_peers(odds, sizes, inputs), sizes).tolist())]


def _among_peers(odds: Array, sizes: Array, inputs: Inputs) -> Array:
    """Pull the odds of each paragraph towards those of its peers, which have its name and its parent's, as posts do."""
    names, parent_names = inputs.namesakes[inputs.tree.neighbours[inputs.tree.leaves, :2]].T
    peers = first_equals((names * len(inputs.namesakes) + parent_names).tolist())
    sums = np.bincount(peers, sizes * np.minimum(np.maximum(odds, -_SURE_ODDS), _SURE_ODDS))
    pulled: Array = odds + _PULL_OF_PEERS * (sums[peers] / np.bincount(peers, sizes)[peers] - odds)
    return pulled


def _best_choice(odds: Array, sizes: Array) -> Array:
    """Return a mask of the likeliest paragraphs, as many as give the highest expected F1. That is never none."""
    order = (-odds).argsort(kind="stable")
    chances = 1 / (1 + np.exp(-np.maximum(odds, -50) / _DOUBT))
    expected = (sizes * chances)[order].cumsum()
    scores = expected / (sizes[order].cumsum() + expected[-1])
    is_main: Array = odds >= odds[order[scores.argmax()]]
    return is_main
