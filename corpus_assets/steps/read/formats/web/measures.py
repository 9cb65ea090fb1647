"""Measures each block of a page: how much text it has and of what kind, and where it stands.

Sizes are in bytes of UTF-8, which weigh a Chinese sentence about as its English translation. Spaces count as letters,
since not every script has them.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count
from operator import itemgetter
from string import ascii_uppercase, digits

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.steps.read.formats.web.layout import Layout, Page
from corpus_assets.steps.read.formats.web.tree import AFTER, BEFORE, PAGE, PARENT, Tree

_SIGNS = ["\0", "\n", ".!?", ":", ",;", digits, ascii_uppercase, "|/()[]{}<>=_*#@$%&+"]
_END, _LINE_FEED, _FULL_STOP, _COLON = range(4)
_KIND_OF_SIGN = {ord(sign): kind for kind, signs in enumerate(_SIGNS) for sign in signs}
_KIND_OF_BYTE = bytes(_KIND_OF_SIGN.get(byte, len(_SIGNS)) for byte in range(256))
_OTHER_PUNCTUATION = dict(zip("。！？।，、；،：", "....,,,,:", strict=True))
_LABEL_BYTES = 40  # so much of each line does not count as prose
_OPENING = 40  # characters of a description, by which the paragraph that it quotes is known
_LONGEST_TITLE = 1000
_LEAST_OF_TITLE = 0.3


def tally_paragraphs(layout: Layout, pages: Sequence[Page]) -> Array:
    """Return a column for each paragraph, of numbers that add up over a block. The first row has their sizes.

    The layout is that of all the pages.
    """
    texts = layout.paragraphs
    sizes, last_signs, sign_counts = _signs_in(texts)
    lines = sign_counts[_LINE_FEED] + 1
    in_links = np.minimum(sizes * layout.linked // np.fromiter(map(len, texts), int), sizes)
    prose = np.maximum(sizes - in_links - _LABEL_BYTES * lines, 0)

    share_of_title = sizes * np.fromiter(chain.from_iterable(map(_title_weights, pages)), float)
    is_described = np.fromiter(chain.from_iterable(map(_are_described, pages)), bool)
    marks = [share_of_title * (share_of_title > _LEAST_OF_TITLE), is_described]

    originals = first_equals(page.layout.paragraphs for page in pages)
    is_repeat, has_copies = originals < np.arange(len(texts)), np.bincount(originals)[originals] > 1
    kinds = sizes * np.array([is_repeat, has_copies, last_signs == _FULL_STOP, last_signs == _COLON])
    return np.concatenate([[sizes, prose, lines, layout.images, in_links, *marks], kinds, sign_counts[_FULL_STOP:]])


def _title_weights(page: Page) -> list[float]:
    """Return for each paragraph the share of the title that one of its bytes makes up."""
    title = page.head.title[:_LONGEST_TITLE]
    weight = 1 / (len(title.encode()) + 1)
    return [weight if text in title else 0 for text in page.layout.paragraphs]


def _are_described(page: Page) -> list[bool]:
    opening = page.head.description[:_OPENING]
    return [len(opening) == _OPENING and opening in text for text in page.layout.paragraphs]


def namesakes_of(pages: Sequence[Page]) -> Array:
    """Return for each block the first of its page whose outermost element has the same tag and class."""
    return first_equals(_outer_names(page.layout) for page in pages)


def _outer_names(layout: Layout) -> Iterable[Hashable]:
    by_block = dict(zip(layout.owners, map(itemgetter(0, 1), layout.names), strict=True))
    return map(by_block.get, range(len(layout.firsts)))


def measure_blocks(tree: Tree[Array], tallies: Array, namesakes: Array) -> Array:
    """Return a row of measures for each block. Each is scaled to lie near 0, with a spread of about 1/2."""
    running = np.zeros((len(tallies), len(tree.firsts) + 1))
    running[:, tree.leaves + 1] = tallies
    running = running.cumsum(axis=1)
    earlier = running.take(tree.firsts, axis=1)
    inside = running[:, 1:] - earlier
    pages = tree.neighbours[:, PAGE]
    earlier = earlier[:7] - earlier[:7].take(pages, axis=1)
    amounts, marks, parts = inside[:3], inside[5:7], inside[7:]
    size, prose, lines, _, in_links = inside[:5]
    page = amounts.take(pages, axis=1) + 1
    measures = [
        np.log1p(inside[:5]) / 3,
        np.log([size / lines]) / 3,
        np.sqrt(np.concatenate([[prose, in_links], parts]) / size),
        amounts / page,
        amounts / (amounts.take(tree.neighbours[:, PARENT], axis=1) + 1),
        earlier[:3] / page,
        np.minimum(marks, 1),
        np.minimum(earlier[5:7], 1),
        np.log(page) / 8,
        np.minimum(marks.take(pages, axis=1), 1),
        *_among_others(tree, namesakes, prose),
    ]
    rows: Array = np.concatenate(measures).T - 0.3
    return rows


def _among_others(tree: Tree[Array], namesakes: Array, prose: Array) -> list[Array]:
    """Return how each block stands among its neighbours, and among those of its name, as a post does in a thread."""
    number = np.bincount(namesakes)[namesakes]
    their_prose = np.bincount(namesakes, prose)[namesakes]
    parents, pages = tree.neighbours[:, PARENT], tree.neighbours[:, PAGE]
    beside = tree.neighbours.T[[BEFORE, AFTER]]
    return [
        np.log([number, tree.depths, np.bincount(parents) + 1]) / 2,
        np.array([2 * their_prose / (prose[pages] + their_prose + 1), np.log1p(their_prose / number) / 3]),
        namesakes[beside] == namesakes,
        parents[beside] == parents,
    ]


def _signs_in(texts: list[str]) -> tuple[Array, Array, Array]:
    """Return the size of each text, the kind of its last sign, and for each kind how many signs each text has."""
    joined = "\0".join(texts) + "\0"
    if not joined.isascii():
        for other, plain in _OTHER_PUNCTUATION.items():
            joined = joined.replace(other, plain)
    kinds = np.frombuffer(joined.encode().translate(_KIND_OF_BYTE), np.uint8)
    positions = (kinds < len(_SIGNS)).nonzero()[0]
    signs = kinds[positions]
    is_end = signs == _END
    ends, owners = positions[is_end], is_end.cumsum() - is_end
    counts = np.bincount(owners * len(_SIGNS) + signs, minlength=len(texts) * len(_SIGNS))
    return ends - np.concatenate([[-1], ends[:-1]]), kinds[ends - 1], counts.reshape(len(texts), -1).T


def first_equals(groups: Iterable[Iterable[Hashable]]) -> Array:
    """Return for each item the position of the first in its group that equals it.

    >>> first_equals(["aba", "bb"]).tolist()
    [0, 1, 0, 3, 3]
    """
    positions = count()
    firsts = (map(dict[Hashable, int]().setdefault, items, positions) for items in groups)
    return np.fromiter(chain.from_iterable(firsts), int)
