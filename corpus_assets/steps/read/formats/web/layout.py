"""Lays a web page out as a tree of blocks, whose leaves are its paragraphs.

A heading, a block of code, and a plain list or table each count as one paragraph, so they are kept or left out whole.
Elements that hold the same paragraphs are one block, which has the names of them all.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from turbohtml import Element, Node, Text

from corpus_assets.steps.read.formats.web.head import Head

Name = tuple[str, str | None, str | None, str | None]  # an element's tag, class, id, and role or itemprop

_OF_LINES = frozenset("blockquote dd dl li ol table tbody ul".split())
_PLAIN = _OF_LINES | {"caption", "dt", "p", "td", "th", "thead", "tr"}  # a list with anything else may be a thread
_WIDE = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_BREAK_IN_CHINESE = re.compile(rf"\n(?<={_WIDE}\n)\s*(?={_WIDE})")  # where the source was wrapped, and no space belongs


@dataclass
class Layout:
    """Paragraphs, and the blocks that hold them. A block comes after all that it holds, so the last is the page."""

    paragraphs: list[str] = field(default_factory=list)
    linked: list[int] = field(default_factory=list)  # the characters of each paragraph that are in links
    images: list[int] = field(default_factory=list)  # in each paragraph, or since the one before it
    firsts: list[int] = field(default_factory=list)  # the first block in each block, which for a paragraph is itself
    names: list[Name] = field(default_factory=list)  # of the elements
    owners: list[int] = field(default_factory=list)  # the block of each element

    def add_paragraph(self, text: str, linked: int, images: int) -> None:
        self.paragraphs.append(text)
        self.linked.append(linked)
        self.images.append(images)
        self.firsts.append(len(self.firsts))

    def enclose(self, first: int, name: Name) -> None:
        """Put the blocks from this one on into an element."""
        if self.firsts[-1] != first:
            self.firsts.append(first)
        self.names.append(name)
        self.owners.append(len(self.firsts) - 1)

    def extend(self, page: "Layout") -> None:
        """Add another page, beside those that are there."""
        start = len(self.firsts)
        self.paragraphs += page.paragraphs
        self.linked += page.linked
        self.images += page.images
        self.firsts += [start + first for first in page.firsts]
        self.names += page.names
        self.owners += [start + owner for owner in page.owners]

    def join(self, count: int, elements: int, separator: str) -> None:
        """Make one paragraph of so many of the latest blocks, which are paragraphs. Only the first elements stay."""
        joined = separator.join(self.paragraphs[-count:]), sum(self.linked[-count:]), sum(self.images[-count:])
        del self.paragraphs[-count:], self.linked[-count:], self.images[-count:], self.firsts[-count:]
        del self.names[elements:], self.owners[elements:]
        self.add_paragraph(*joined)


class Page(NamedTuple):
    layout: Layout
    head: Head


def lay_out(body: Element, joins_lists: bool = True) -> Layout:
    """Return the layout of a simplified body, which has only blocks, links, images and text."""
    walk = _Walk(_OF_LINES if joins_lists else frozenset())
    walk.add_children([body], False)
    return walk.layout


class _Walk:
    def __init__(self, joined_tags: frozenset[str]) -> None:
        self.layout = Layout()
        self._joined_tags = joined_tags
        self._texts: list[str] = []  # of the paragraph that has not ended yet
        self._linked = self._images = 0  # likewise
        self._last_box = -1  # the latest block of an element that is not plain

    def add_children(self, nodes: Iterable[Node], in_link: bool) -> None:
        """Add nodes, with one call for each level, since the parser nests elements half as deep as Python can go."""
        texts, layout = self._texts, self.layout
        for node in nodes:
            if type(node) is Text:
                text = node.data
                if texts or not text.isspace():
                    texts.append(text)
                    if in_link:
                        self._linked += len(text.strip())
            elif type(node) is Element:
                tag = node.tag
                if tag == "a":
                    self.add_children(node, True)
                elif tag == "img":
                    self._images += 1
                else:
                    if texts:
                        self._end_paragraph(_joined(texts))
                    start = len(layout.firsts), len(layout.paragraphs), len(layout.names)
                    if tag == "pre":
                        self._end_paragraph(node.text)
                    else:
                        self.add_children(node, in_link)
                    if texts:
                        self._end_paragraph(_joined(texts))
                    if len(layout.firsts) > start[0]:
                        self._close(node, tag, *start)

    def _end_paragraph(self, text: str) -> None:
        self._texts.clear()
        if text:
            self.layout.add_paragraph(text, self._linked, self._images)
            self._linked = self._images = 0

    def _close(self, element: Element, tag: str, first: int, paragraphs_before: int, elements_before: int) -> None:
        layout = self.layout
        count = len(layout.firsts) - first
        if tag not in _PLAIN:
            self._last_box = len(layout.firsts) - 1
        elif count > 1 and count == len(layout.paragraphs) - paragraphs_before:
            if tag == "tr" and _are_cells(layout.paragraphs[-count:], element):
                layout.join(count, elements_before, " | ")
                self._last_box = min(self._last_box, first - 1)
            elif tag in self._joined_tags and self._last_box < first:
                layout.join(count, elements_before, "\n")
        if element.attrs:
            attr = element.attr
            layout.enclose(first, (tag, attr("class"), attr("id"), attr("role") or attr("itemprop")))
        else:
            layout.enclose(first, (tag, None, None, None))


def _are_cells(texts: list[str], row: Element) -> bool:
    """Return whether the paragraphs of a row fit on one line."""
    return "\n" not in "".join(texts) and not row.find("pre")


def _joined(texts: list[str]) -> str:
    text = "".join(texts)
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join((text if text.isascii() else _BREAK_IN_CHINESE.sub("", text)).split())
