"""Leaves only blocks, links, images and text in a page. The parser does that far sooner than a walk in Python would."""

import re

from turbohtml import Element, Text

from corpus_assets.steps.read.formats.web.formulas import write_formulas
from corpus_assets.steps.read.formats.web.superscripts import set_scripts_apart

_NEVER_TEXT = "audio canvas iframe input map object rp rt select style svg template textarea video".split()
_INLINE = """abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd mark nobr picture q rb ruby s samp
    small source span strike strong sub sup time tt u var wbr""".split()
_PLAIN_TEXT = ", ".join([*_INLINE, "a:not([href])", ':is(h1, h2, h3, h4, h5, h6) > a[href^="#"]'])
_MARKS = ".headerlink, .mw-editsection, sup.reference, td.linenos, span.linenos, td.gutter"
_HIDDEN = '[hidden], [class=d-none], [style*="display:none"], [style*="display: none"]'
_PAGE_NUMBERS = r"[epub\:type~=pagebreak], [role=doc-pagebreak], .pagenum"  # of the printed book
_LONGEST_PAGE_NUMBER = 20
_CONTROLS = "label, button:not([aria-expanded], :is(h2, h3, h4, dt) *)"  # the other buttons are questions that unfold
_FURNITURE = f"dialog, figcaption, footer, nav, [role=navigation], {_CONTROLS}"
_BLOCK_EDGE = "\0"  # the parser leaves none in a text
_EDGES_IN_LINE = re.compile("\0(?<![\n\0]\0)")


def simplify_page(body: Element) -> None:
    """Simplify a web page. What is hidden and has paragraphs or items stays, since a script or a click may show it."""
    half_of_page = _paragraphs_in(body) / 2
    for element in body.select(_FURNITURE):
        if _paragraphs_in(element) > half_of_page:  # it lacks its end tag, or is misnamed
            element.tag = "div"
        else:
            element.extract()
    for fallback in [*body.iter_elements("noscript")]:
        if len(fallback.select("h1, li, p, tr")) < 2:  # it is a notice or a copy of an image, and not the page
            fallback.extract()
    _leave_only_text(body)
    for element in body.select(_HIDDEN):
        if element.tag not in _INLINE and element.select_one("p, li, tr"):
            element.add_class("hidden")
        else:
            element.extract()
    _leave_only_blocks(body)


def simplify_chapter(body: Element) -> None:
    """Simplify a chapter of a book, whose captions, asides and footers are part of its text."""
    _leave_only_text(body)
    for number in body.select(_PAGE_NUMBERS):
        if len(number.text) <= _LONGEST_PAGE_NUMBER:  # one that is not closed holds the page
            number.extract()
    for image in body.select("p img[alt]"):
        if (letter := image.attr("alt") or "").isupper() and len(letter) == 1:  # a drop cap
            image.replace_with(Text(letter))
    _leave_only_blocks(body.remove(_HIDDEN))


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


def _leave_only_text(body: Element) -> None:
    _remove(body, _NEVER_TEXT)
    write_formulas(body.remove(_MARKS))
    _remove(body, ["script"])  # only now, since one may hold a formula


def _leave_only_blocks(body: Element) -> None:
    set_scripts_apart(body)
    for pre in body.select("pre:not(pre pre)"):
        pre.text = code_in(pre)  # far sooner than taking out the tags of its colours
    body.strip_tags(_PLAIN_TEXT).normalize()


def _remove(body: Element, tags: list[str]) -> None:
    for element in [*body.iter_elements(tags)]:
        element.extract()


def _paragraphs_in(element: Element) -> int:
    return len([*element.iter_elements("p")])
