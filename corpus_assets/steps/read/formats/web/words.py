"""The words that the network reads: those in each element's name, the first of each paragraph, and the page's types."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.steps.read.formats.web.head import Head
from corpus_assets.steps.read.formats.web.layout import Layout, Name, Page

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FIRST_WORD = re.compile(r"[^\W\d]+|.|", re.DOTALL)
_SECTION_TAGS = frozenset("dt h1 h2 h3 h4 h5 h6 section".split())
UNKNOWN = 0


def words_of(name: Name) -> list[str]:
    """Return the words of an element's name.

    >>> words_of(("div", "postBody has-sidebar", "post12", None))
    ['<div>', 'post', 'body', 'has', 'sidebar']
    """
    tag, classes, identifier, role = name
    if tag in _SECTION_TAGS or (classes or "").startswith(("sect", "chapter", "refsect")):
        identifier = None  # it is made from the heading, which may be about cookies or menus
    words = _NAME_WORD.findall(f"{classes or ''} {identifier or ''} {role or ''}")
    return [f"<{tag}>", *dict.fromkeys(map(str.lower, words))]


def first_words(paragraphs: list[str]) -> list[str]:
    """Return the first word or sign of each paragraph, after a quotation mark that tells it from the words of names."""
    return [f'"{word[0].lower()}' for word in map(_FIRST_WORD.match, paragraphs) if word]


def type_words(head: Head) -> list[str]:
    return [f"@{name.lower()}" for name in head.types]


class Vocabulary:
    """Numbers the words that many sites have. All others are `UNKNOWN`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = words
        self._numbers = {word: number for number, word in enumerate(words, UNKNOWN + 1)}
        self._numbers_in = lru_cache(4096)(lambda name: self._numbers_of(words_of(name)))

    def read(self, layout: Layout, pages: Sequence[Page], leaves: Array) -> tuple[Array, Array]:
        """Return the numbers of the words of all blocks, and how many each block has. Each has at least one."""
        roots = np.cumsum([len(page.layout.firsts) for page in pages]) - 1
        of_names = [*map(self._numbers_in, layout.names), *(self._numbers_of(type_words(page.head)) for page in pages)]
        numbers = np.fromiter(chain(self._numbers_of(first_words(layout.paragraphs)), *of_names), int)
        owners = np.concatenate([leaves, np.concatenate([layout.owners, roots]).repeat([*map(len, of_names)])])
        return numbers[owners.argsort(kind="stable")], np.bincount(owners)

    def _numbers_of(self, words: list[str]) -> list[int]:
        return [self._numbers.get(word, UNKNOWN) for word in words]
