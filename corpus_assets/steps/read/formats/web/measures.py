"""Measures each block of a page: how much text it has and of what kind, and where it stands.

Sizes are in bytes of UTF-8, which weigh a Chinese sentence about as its English translation. Spaces count as letters,
since not every script has them.
"""

from collections.abc import Hashable, Iterable
from itertools import count
from operator import itemgetter
from string import ascii_uppercase, digits

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.steps.read.formats.web.head import Head
from corpus_assets.steps.read.formats.web.layout import Layout
from corpus_assets.steps.read.formats.web.tree import Tree

_SIGNS = ["\0", "\n", ".!?", ":", ",;", digits, ascii_uppercase, "|/()[]{}<>=_*#@$%&+"]
_END, _LINE_FEED, _FULL_STOP, _COLON = range(4)
_KIND_OF_SIGN = {ord(sign): kind for kind, signs in enumerate(_SIGNS) for sign in signs}
_KIND_OF_BYTE = bytes(_KIND_OF_SIGN.get(byte, len(_SIGNS)) for byte in range(256))
_OTHER_PUNCTUATION = dict(zip("。！？।，、；،：", "....,,,,:", strict=True))
_LABEL_BYTES = 40  # so much of each line does not count as prose
_OPENING = 40  # characters of a description, by which the paragraph that it quotes is known
_LEAST_OF_TITLE = 0.3


def tally_paragraphs(layout: Layout, head: Head) -> Array:
    """Return a column for each paragraph, of numbers that add up over a block. The first row has their sizes."""
    texts = layout.paragraphs
    sizes, last_signs, sign_counts = _signs_in(texts)
    lines = sign_counts[_LINE_FEED] + 1
    in_links = np.minimum(sizes * layout.linked // np.fromiter(map(len, texts), int), sizes)
    prose = np.maximum(sizes - in_links - _LABEL_BYTES * lines, 0)

    share_of_title = np.fromiter(map(head.title.__contains__, texts), bool) * sizes / (len(head.title.encode()) + 1)
    opening = head.description[:_OPENING]
    is_described = [opening in text for text in texts] if len(opening) == _OPENING else 0 * sizes
    marks = [share_of_title * (share_of_title > _LEAST_OF_TITLE), is_described]

    originals = first_equals(texts)
    is_repeat, has_copies = originals < np.arange(len(texts)), np.bincount(originals)[originals] > 1
    kinds = sizes * np.array([is_repeat, has_copies, last_signs == _FULL_STOP, last_signs == _COLON])
    return np.concatenate([[sizes, prose, lines, layout.images, in_links, *marks], kinds, sign_counts[_FULL_STOP:]])


def namesakes_of(layout: Layout) -> Array:
    """Return for each block the first one whose outermost element has the same tag and class."""
    outer_names = dict(zip(layout.owners, map(itemgetter(0, 1), layout.names), strict=True))
    return first_equals(map(outer_names.get, range(len(layout.firsts))))


def measure_blocks(tree: Tree[Array], tallies: Array, namesakes: Array) -> Array:
    """Return a row of measures for each block. Each is scaled to lie near 0, with a spread of about 1/2."""
    running = np.zeros((len(tallies), len(tree.firsts) + 1))
    running[:, tree.leaves + 1] = tallies
    running = running.cumsum(axis=1)
    earlier = running.take(tree.firsts, axis=1)
    inside = running[:, 1:] - earlier
    amounts, marks, parts = inside[:3], inside[5:7], inside[7:]
    size, prose, lines, _, in_links = inside[:5]
    page = amounts[:, -1:] + 1
    measures = [
        np.log1p(inside[:5]) / 3,
        np.log([size / lines]) / 3,
        np.sqrt(np.concatenate([[prose, in_links], parts]) / size),
        amounts / page,
        amounts / (amounts.take(tree.neighbours[:, 1], axis=1) + 1),
        earlier[:3] / page,
        np.minimum(marks, 1),
        np.minimum(earlier[5:7], 1),
        np.concatenate([np.log(page) / 8, np.minimum(marks[:, -1:], 1)]).repeat(len(size), axis=1),
        *_among_others(tree, namesakes, prose),
    ]
    rows: Array = np.concatenate(measures).T - 0.3
    return rows


def _among_others(tree: Tree[Array], namesakes: Array, prose: Array) -> list[Array]:
    """Return how each block stands among its neighbours, and among those of its name, as a post does in a thread."""
    number = np.bincount(namesakes)[namesakes]
    their_prose = np.bincount(namesakes, prose)[namesakes]
    parents, beside = tree.neighbours[:, 1], tree.neighbours.T[2:4]
    return [
        np.log([number, tree.depths, np.bincount(parents) + 1]) / 2,
        np.array([2 * their_prose / (prose[-1] + their_prose + 1), np.log1p(their_prose / number) / 3]),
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


def first_equals(items: Iterable[Hashable]) -> Array:
    """Return for each item the position of the first that equals it."""
    return np.fromiter(map(dict[Hashable, int]().setdefault, items, count()), int)
