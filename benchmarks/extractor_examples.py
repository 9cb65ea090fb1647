"""Makes the examples that fit_extractor.py learns from: pages whose lines are labelled, whole and cut down."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from wcxb import Page, words_in

from corpus_assets.steps.read.formats.web.head import Head, head_of
from corpus_assets.steps.read.formats.web.layout import Layout
from corpus_assets.steps.read.formats.web.layout import Page as LaidOut
from corpus_assets.steps.read.formats.web.pages import laid_out, parse_page
from corpus_assets.steps.read.formats.web.tree import tree_of

RUN = 4  # words that a line must share with the main text, in a row
NEARBY = 8  # lines on either side


@dataclass(frozen=True)
class Example:
    layout: Layout
    head: Head
    is_main: np.ndarray  # for each paragraph

    @property
    def page(self) -> LaidOut:
        return LaidOut(self.layout, self.head)


def example_of(page: Page) -> Example:
    tree, _ = parse_page(page.html, None)
    layout, head = laid_out(tree, head_of(tree))
    lines = [words_in(line) for line in layout.paragraphs]
    is_main = labels(lines, page.main_text) if lines else np.zeros(0, bool)
    if page.kind == "forum" and is_main.any():
        is_main[heading_before(is_main.argmax(), layout)] = True  # it is the question, and many labels leave it out
    return Example(layout, head, is_main)


def heading_before(paragraph: int, layout: Layout) -> list[int]:
    headings = [block for block, name in zip(layout.owners, layout.names, strict=True) if name[0] == "h1"]
    return np.flatnonzero(np.isin(tree_of(layout).leaves[:paragraph], headings))[-1:].tolist()


def labels(lines: list[list[str]], main_text: str) -> np.ndarray:
    """Which lines make up the main text. Each of its words goes to one line, and the surest lines choose first."""
    wanted = words_in(main_text)
    whole_lines = {tuple(words_in(line)) for line in main_text.split("\n")}
    spaced = f" {' '.join(wanted)} "
    sizes = np.array([*map(len, lines)])
    is_quoted = shares_in_runs(lines, wanted) > 0.6
    support = mean_nearby(is_quoted, np.sqrt(sizes))
    sureness = is_quoted * np.minimum(sizes // RUN, 2) + 0.9 * support

    is_main, unclaimed = (sizes == 0) & (support > 0.5), Counter(wanted)
    for number in np.argsort(-sureness, kind="stable"):
        line = lines[number]
        is_label_amid_text = len(line) < RUN and support[number] >= 0.3 and f" {' '.join(line)} " in spaced
        if is_quoted[number] or tuple(line) in whole_lines or is_label_amid_text:
            claimed = Counter(line) & unclaimed
            if claimed.total() > 0.6 * len(line):
                is_main[number] = True
                unclaimed.subtract(claimed)
    return is_main


def shares_in_runs(lines: list[list[str]], wanted: list[str]) -> np.ndarray:
    """For each line, the share of its words that stand in a run which the wanted text has too."""
    runs = {tuple(wanted[start : start + RUN]) for start in range(len(wanted))}
    words = [word for line in lines for word in line]
    in_run = np.zeros(len(words))
    for start in range(len(words) - RUN + 1):
        if tuple(words[start : start + RUN]) in runs:
            in_run[start : start + RUN] = 1
    sizes = np.array([*map(len, lines)])
    return np.bincount(np.arange(len(lines)).repeat(sizes), in_run, len(lines)) / np.maximum(sizes, 1)


def mean_nearby(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    kernel = np.exp(-abs(np.arange(-NEARBY, NEARBY + 1)) / 3)
    kernel[NEARBY] = 0
    return (np.convolve(values * weights, kernel) / (np.convolve(weights, kernel) + 1e-9))[NEARBY:-NEARBY]


def cut_down(example: Example, draw: random.Random) -> Example:
    """A copy without some of its clutter, text and wrappers. The benchmark has few pages that are short or plain."""
    is_kept = a_few_paragraphs(example, draw) if draw.random() < 0.3 else thinned_paragraphs(example, draw)
    wrappers_cut = draw.choice([0, 0, 0.3])
    layout, kept = example.layout, Layout()
    paragraphs = zip(is_kept, layout.paragraphs, layout.linked, layout.images, strict=True)
    names = defaultdict(list)
    for block, name in zip(layout.owners, layout.names, strict=True):
        names[block].append(name)
    kept_before = []  # each block
    for block, first in enumerate(layout.firsts):
        kept_before.append(len(kept.firsts))
        if first == block:
            is_wanted, *paragraph = next(paragraphs)
            if is_wanted:
                kept.add_paragraph(*paragraph)
        for name in names[block] if len(kept.firsts) > kept_before[first] else []:
            if name[0] not in ("div", "section") or draw.random() >= wrappers_cut:
                kept.enclose(kept_before[first], name)
    return Example(kept, example.head if draw.random() < 0.6 else Head(), example.is_main[is_kept])


def thinned_paragraphs(example: Example, draw: random.Random) -> np.ndarray:
    """A mask that lacks whole blocks of clutter, and some of the main text but for its start."""
    clutter_cut, text_cut = draw.choice([0, 0, 0.2, 0.5, 1]), draw.choice([0, 0.2, 0.5, 0.9])
    leaves, is_kept = tree_of(example.layout).leaves, np.ones(len(example.is_main), bool)
    for block, first in enumerate(example.layout.firsts):
        inside = slice(*leaves.searchsorted([first, block + 1]))
        if not example.is_main[inside].any() and draw.random() < clutter_cut:
            is_kept[inside] = False
    most = draw.randint(2, 8) if draw.random() < 0.3 else len(leaves)
    later = np.flatnonzero(example.is_main)[2:]
    is_kept[later] = [draw.random() >= text_cut for _ in later]
    is_kept[later[is_kept[later]][most - 2 :]] = False
    return is_kept


def a_few_paragraphs(example: Example, draw: random.Random) -> np.ndarray:
    """A mask of a little main text and up to a little clutter, in which prose is likelier than labels and links."""
    main, is_kept = np.flatnonzero(example.is_main), np.zeros(len(example.is_main), bool)
    is_kept[[*main[:2], *draw.choices(main, k=draw.randint(0, 6))]] = True
    unlinked = np.array([*map(len, example.layout.paragraphs)]) - example.layout.linked
    chances = unlinked.clip(5, 100) * ~example.is_main
    if chances.any():
        is_kept[draw.choices(range(len(chances)), chances, k=draw.randint(0, 3))] = True
    return is_kept
