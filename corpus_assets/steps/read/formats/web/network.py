"""A small neural network that gives each paragraph of a page the odds that it is main text.

Each block starts with a state that comes from its measures and its words. In each layer, it then takes in the states of
its neighbours, of all that it holds and of all that hold it. benchmarks/fit_extractor.py fits the weights by running
these same functions on torch's arrays.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from corpus_assets.steps.read.formats.web.layout import Layout, Page
from corpus_assets.steps.read.formats.web.measures import measure_blocks, namesakes_of, tally_paragraphs
from corpus_assets.steps.read.formats.web.tree import Tree, tree_of
from corpus_assets.steps.read.formats.web.words import Vocabulary

WEIGHTS_FILE = Path(__file__).with_name("network.npz")

Tensor = Any  # of numpy or of torch
Weights = Mapping[str, Tensor]


@dataclass(frozen=True)
class Inputs:
    tree: Tree[Tensor]
    measures: Tensor  # a row for each block
    words: Tensor  # of all blocks
    word_counts: Tensor  # of each block
    sizes: Tensor  # of each block that is a paragraph, and 0 for the others
    namesakes: Tensor  # the first block of each one's name


def inputs_of(pages: Sequence[Page], vocabulary: Vocabulary) -> Inputs:
    layout = Layout()
    for page in pages:
        layout.extend(page.layout)
    tree, tallies, namesakes = tree_of(layout), tally_paragraphs(layout, pages), namesakes_of(pages)
    words, word_counts = vocabulary.read(layout, pages, tree.leaves)
    sizes = np.bincount(tree.leaves, tallies[0], len(tree.firsts))
    return Inputs(tree, measure_blocks(tree, tallies, namesakes), words, word_counts, sizes, namesakes)


@cache
def fitted() -> tuple[Vocabulary, Weights]:
    """Return the network that ships. Its floats have 64 bits, so that a processor's rounding decides nothing."""
    with np.load(WEIGHTS_FILE) as stored:
        weights = {name: stored[name].astype(np.float64) for name in stored if name != "vocabulary"}
        return Vocabulary(stored["vocabulary"].tolist()), weights


def log_odds(weights: Weights, states: Tensor, tree: Tree[Tensor]) -> Tensor:
    return (states @ weights["output"])[tree.leaves] + weights["output_bias"]


def block_states(weights: Weights, inputs: Inputs, dropout: Callable[[Tensor], Tensor] = lambda same: same) -> Tensor:
    tree = inputs.tree
    states = _relu(inputs.measures @ weights["measures"] + _word_states(weights, inputs) + weights["bias"])
    emphasis = inputs.sizes[:, None] ** 0.5
    share_inside = 1 / _sums_inside(emphasis, tree)
    share_around = 0.5 / tree.depths[:, None] ** 0.5
    for layer, bias in enumerate(weights["biases"]):
        heard = _rows(states, tree.neighbours.ravel()).reshape(len(states), -1) @ weights["neighbours"][layer]
        heard += (_sums_inside(states * emphasis, tree) * share_inside) @ weights["inside"][layer]
        heard += (_sums_around(states, tree) * share_around) @ weights["around"][layer]
        states = states + dropout(_relu(heard + bias))
    return states


def _word_states(weights: Weights, inputs: Inputs) -> Tensor:
    of_words = _rows(weights["words"], inputs.words)
    running, ends = of_words.cumsum(0), inputs.word_counts.cumsum(0)
    starts = ends - inputs.word_counts
    sums = _rows(running, ends - 1) - _rows(running, starts) + _rows(of_words, starts)
    return sums * inputs.word_counts[:, None] ** -0.5


def _sums_inside(values: Tensor, tree: Tree[Tensor]) -> Tensor:
    """Return for each block the sum over itself and all that it holds."""
    running = values.cumsum(0)
    return running - _rows(running - values, tree.firsts)


def _sums_around(values: Tensor, tree: Tree[Tensor]) -> Tensor:
    """Return for each block the sum over all that hold it: those that have begun, less those that have ended."""
    begun = _rows(_rows(values, tree.by_start).cumsum(0), tree.last_begun)
    return begun - values.cumsum(0)


def _rows(values: Tensor, numbers: Tensor) -> Tensor:
    """Return `values[numbers]`, which each library has a quicker way to do."""
    return values.take(numbers, 0) if isinstance(values, np.ndarray) else values.index_select(0, numbers)


def _relu(values: Tensor) -> Tensor:
    return values.clip(min=0)
