"""How the blocks of some pages stand to each other, as arrays of their numbers."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.steps.read.formats.web.layout import Layout

PARENT, BEFORE, AFTER, PAGE = range(1, 5)  # columns of `Tree.neighbours`
A = TypeVar("A")  # arrays of numpy, or of torch while the network is fitted


@dataclass(frozen=True)
class Tree(Generic[A]):
    leaves: A  # the block of each paragraph
    firsts: A  # the first block in each block
    # A row for each block: itself, its parent, the largest blocks that end right before it and begin right after it,
    # and its page. The page also stands in for any that is missing.
    neighbours: A
    by_start: A  # the blocks in the order in which they begin
    last_begun: A  # the position in `by_start` of the last block that begins before each one ends
    depths: A


def tree_of(layout: Layout) -> Tree[Array]:
    firsts = np.array(layout.firsts)
    blocks, count = np.arange(len(firsts)), len(firsts)
    leaves = (firsts == blocks).nonzero()[0]
    begun = np.bincount(firsts, minlength=count).cumsum()
    depths = begun - blocks
    by_start = firsts.argsort(kind="stable")

    roots = (depths == 1).nonzero()[0]
    pages = roots[roots.searchsorted(blocks)]
    by_depth = np.sort(depths * count + blocks)
    parents = by_depth[by_depth.searchsorted((depths - 1) * count + blocks)] % count  # the next block one level up
    next_leaves = leaves.take(leaves.searchsorted(blocks, "right"), mode="wrap")
    neighbours = [
        blocks,
        np.where(depths > 1, parents, pages),
        np.where(firsts > firsts[pages], firsts - 1, pages),
        np.where(pages[next_leaves] == pages, by_start[begun[next_leaves] - 1], pages),
        pages,
    ]
    return Tree(leaves, firsts, np.array(neighbours).T.copy(), by_start, begun - 1, depths)
