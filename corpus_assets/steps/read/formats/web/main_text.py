"""Finds the main text of a web page.

The page is laid out as lines: one for each paragraph, heading, item, row of a table or block of code. A line counts
for the elements around it by its length, and against them if it is mostly links, or stands in an element whose name
marks it as clutter. The main text is that of the element with the highest sum, without its clutter and lines of links.
Lengths are in bytes of UTF-8, which weigh a Chinese sentence about as its English translation.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate

from turbohtml import Document, Element, Text

_NEVER_TEXT = """annotation annotation-xml aside audio button canvas dialog figcaption footer iframe img input label map
    nav noscript object picture rp rt script select style svg template textarea video""".split()
_LEFT_OUT = """[hidden], [style*="display:none"], [style*="display: none"], [role=navigation], .headerlink,
    .mw-editsection, sup.reference, td.linenos, span.linenos, td.gutter"""
_INLINE = """a:not([href]), abbr, acronym, b, bdi, bdo, big, cite, code, data, del, dfn, em, font, i, ins, kbd, mark,
    nobr, q, rb, ruby, s, samp, small, span, strike, strong, sub, sup, time, tt, u, var, wbr"""
_CONTAINERS = frozenset("article body center div form main section td".split())
_CLUTTER_WORDS = frozenset(
    """ad ads advert advertisement author banner bio breadcrumb breadcrumbs byline caption catlinks comment
    comments complementary consent contentinfo cookie cookies copyright credit disclaimer docnav footer gallery
    login masthead menu meta modal nav navbar navbox navfooter navheader navigation newsletter pagination
    popular popup printfooter promo recommended related share sharing sidebar signup social sponsor sponsored
    subscribe subscription tags toolbar trending widget""".split()
)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WIDE = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_BREAK_IN_CHINESE = re.compile(rf"\n(?<={_WIDE}\n)\s*(?={_WIDE})")  # where the source was wrapped, and no space belongs
_BLOCK_EDGE = "\0"  # the parser leaves none in a text
_EDGES_IN_LINE = re.compile("\0(?<![\n\0]\0)")

_LINE_COST = 20  # bytes of each line that hardly count, so that a list of labels is worth little
_MOST_LINK_COST = 50  # of one line of links
_LINKS_AGAINST, _LINKS_LEFT_OUT = 0.5, 0.8  # shares of a line
_CLUTTER_WEIGHT, _WRAPPER_SHARE = 0.3, 0.6
_NEARLY_BEST = 0.9
_LEAST_PROSE = 0.25  # of the page's, so that links amid the text do not leave us with one paragraph or a caption

Span = tuple[int, int]  # the first line of an element, and the line after its last


def main_text(page: Document) -> str:
    """Return the main text of a page, which is taken apart on the way.

    >>> from turbohtml import parse
    >>> main_text(parse('<p><a href="/">Home</a><div><h1>Ferries</h1>They leave <b>hourly</b>.<p class="share">Like'))
    'Ferries\\nThey leave hourly.'
    """
    if (body := page.find("body")) is None:
        return ""
    layout = _Layout(_simplified(body))
    lines, links = layout.lines, layout.links
    sizes = [len(line.encode()) for line in lines]
    worths = [*map(_worth, sizes, links)]
    depths = _depths(_without_wrappers(layout.clutter, worths), len(lines))
    sums = _sums(-abs(worth) / 2 if depth else worth for worth, depth in zip(worths, depths, strict=True))
    prose = _sums(0 if depth or worth < 0 else worth for worth, depth in zip(worths, depths, strict=True))
    spans = [(start, end) for start, end in layout.containers if prose[end] - prose[start] >= _LEAST_PROSE * prose[-1]]
    best = max(sums[end] - sums[start] for start, end in spans)
    # Inner elements come first. One that is nearly as good as the best has less of what surrounds the text.
    start, end = next(span for span in spans if sums[span[1]] - sums[span[0]] >= min(best, _NEARLY_BEST * best))
    return "\n".join(
        lines[at] for at in range(start, end) if not depths[at] and links[at] <= _LINKS_LEFT_OUT * sizes[at]
    )


def all_lines(page: Document) -> list[str]:
    """Return each paragraph, heading, item, row and block of code of a page, which is taken apart on the way."""
    body = page.find("body")
    return [] if body is None else _Layout(_simplified(body)).lines


def code_in(pre: Element) -> str:
    """Return the text of a block of code, in the lines that a browser shows."""
    for element in pre.select("br, div, p, li, tr"):
        if element.tag == "br":
            element.replace_with(Text("\n"))
        else:
            element.insert_before(Text(_BLOCK_EDGE))
            # Sphinx wraps each function in a block, and keeps the line feeds of the source between them.
            if (after := element.next_sibling) is not None and not (type(after) is Text and after.data[:1] == "\n"):
                element.insert_after(Text(_BLOCK_EDGE))
    return _EDGES_IN_LINE.sub("\n", pre.text).replace(_BLOCK_EDGE, "").rstrip().lstrip("\n")


def _simplified(body: Element) -> Element:
    """Leave only blocks, links and text. The parser does that far sooner than a walk in Python would."""
    for element in [*body.iter_elements(_NEVER_TEXT)]:
        element.extract()
    for power in body.remove(_LEFT_OUT).select("sup"):
        if type(base := power.previous_sibling) is Text and re.fullmatch(r"\d[-−]?\d+", base.data[-1:] + power.text):
            power.replace_with(Text(f"^{power.text}"))  # or 10⁶ would read as 106
    body.strip_tags(_INLINE).normalize()
    return body


def _worth(size: int, links: int) -> float:
    if links > _LINKS_AGAINST * size:
        return -min(size / 2, _MOST_LINK_COST)
    return max(size - links - _LINE_COST, 0) + size / 100


def _without_wrappers(clutter: list[Span], worths: list[float]) -> list[Span]:
    """Return the clutter but for what holds most of the text, as an element named "with-sidebar" may."""
    depths = _depths(clutter, len(worths))
    sums = _sums(max(worth, 0) * _CLUTTER_WEIGHT**depth for worth, depth in zip(worths, depths, strict=True))
    return [(start, end) for start, end in clutter if sums[end] - sums[start] <= _WRAPPER_SHARE * sums[-1]]


def _depths(spans: list[Span], lines: int) -> list[int]:
    """Return for each line the number of spans that it lies in."""
    steps = [0] * (lines + 1)
    for start, end in spans:
        steps[start] += 1
        steps[end] -= 1
    return [*accumulate(steps[:-1])]


def _sums(values: Iterable[float]) -> list[float]:
    return [*accumulate(values, initial=0)]


class _Layout:
    """The lines of a simplified body, and the spans of its elements."""

    def __init__(self, body: Element) -> None:
        self.lines: list[str] = []
        self.links: list[int] = []  # for each line, its bytes in links
        self.containers: list[Span] = []  # the elements that may hold the main text
        self.clutter: list[Span] = []
        self._texts, self._linked = list[str](), 0  # of the line that has not ended yet
        self._last_code = -1  # the line of the latest block of code
        self._add(body, False)
        if self._texts:
            self._end_line()
        self.containers.append((0, len(self.lines)))

    def _add(self, parent: Element, in_link: bool) -> None:
        texts, lines = self._texts, self.lines
        for node in parent:
            if type(node) is Text:
                text = node.data
                if texts or text.strip():
                    texts.append(text)
                    if in_link:
                        self._linked += len(text.strip().encode())
            elif type(node) is Element:
                if (tag := node.tag) == "a":
                    self._add(node, not (parent.tag[0] == "h" and (node.attr("href") or "").startswith("#")))
                elif tag == "math":
                    texts += (node.attr("alttext") or node.text).split(maxsplit=0)
                else:
                    if texts:
                        self._end_line()
                    start = len(lines)
                    if tag == "pre":
                        self._add_code(node)
                    else:
                        self._add(node, in_link)
                        if texts:
                            self._end_line()
                    if len(lines) > start and (node.attrs or tag in _CONTAINERS or tag == "tr"):
                        self._close(node, tag, start)

    def _end_line(self) -> None:
        text = "".join(self._texts)
        self.lines.append(" ".join((text if text.isascii() else _BREAK_IN_CHINESE.sub("", text)).split()))
        self.links.append(self._linked)
        self._texts.clear()
        self._linked = 0

    def _add_code(self, element: Element) -> None:
        if code := code_in(element):
            self._last_code = len(self.lines)
            self.lines.append(code)
            self.links.append(0)

    def _close(self, element: Element, tag: str, start: int) -> None:
        span = start, len(self.lines)
        if tag == "tr" and self._last_code < start and span[1] - start <= len(element.select(":scope > *")):
            return self._join_cells(start)
        is_clutter, is_container = _kind(tag, element.attr("class"), element.attr("role"), element.attr("id"))
        if is_clutter:
            self.clutter.append(span)
        if is_container:
            self.containers.append(span)
        return None

    def _join_cells(self, start: int) -> None:
        self.lines[start:], self.links[start:] = [" | ".join(self.lines[start:])], [sum(self.links[start:])]
        for spans in (self.containers, self.clutter):
            while spans and spans[-1][0] >= start:
                spans.pop()


@lru_cache(4096)
def _kind(tag: str, classes: str | None, role: str | None, name: str | None) -> tuple[bool, bool]:
    """Return whether an element is clutter, and whether it may hold the main text."""
    is_section = tag[0] == "h" or tag in ("section", "dt") or (classes or "").startswith(("sect", "chapter", "refsect"))
    # The id of a section is made from its heading, which may be about cookies or menus.
    words = _WORDS.findall(" ".join(filter(None, (classes, role, None if is_section else name))))
    return not _CLUTTER_WORDS.isdisjoint(map(str.lower, words)), tag in _CONTAINERS and not is_section
