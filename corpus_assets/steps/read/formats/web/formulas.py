"""Writes each formula of a page once, as TeX between `$` signs.

A page often has a formula several times: as TeX, as MathML, as an image, and laid out in HTML. The outermost element
that holds them is replaced by the one that is nearest to what its author typed.
"""

import re
from urllib.parse import unquote

from turbohtml import Element, Text, parse

from corpus_assets.steps.read.formats.web.mathml import tex_of_mathml

_MATHML = r"math, m\:math, mml\:math"
_SCRIPTS = 'script[type^="math/"]'
_IMAGES = r'img:is([class*=tex], [class*=math], [class*=equation], [src*=tex], [alt*="\\"], [alt^="$"])'
_WRAPPERS = ".katex, .katex-display, .mwe-math-element, .MathJax, .MathJax_Display, mjx-container"
_WITH_TEX = "[data-tex], [data-latex]"
_FORMULAS = f"{_MATHML}, {_SCRIPTS}, {_IMAGES}, {_WRAPPERS}, {_WITH_TEX}, .math"
_DISPLAYED = "[display=block], [display=true], [type*=display], .katex-display, .MathJax_Display, div"
_CODE = "code, kbd, pre, samp, script, tt"

_IMAGE_CLASS = re.compile(r"(?<![a-z])((la)?tex|math|equation)(?![a-z])")
_RENDERER = re.compile(r"(?:latex|mimetex|mathtex)(?:\.\w+)?\?(?:latex=(?P<field>[^&]*)|(?P<query>.*))", re.DOTALL)
_PATH = re.compile(r"^[A-Za-z]:\\|\.(png|jpe?g|gif|svg|bmp|webp)$", re.IGNORECASE)
_COMMAND = re.compile(r"\\[A-Za-z]+|[_^]\{")
_ENCLOSED = re.compile(r"\{\\(?:display|text)style (.*)\}|\$\$(.*)\$\$|\$(.*)\$|\\\((.*)\\\)|\\\[(.*)\\\]")
_COMMENT = re.compile(r"(?<!\\)%.*\n|%\]\]>")
_TYPESETTER = re.compile("mathjax|katex", re.IGNORECASE)
_DELIMITER = re.compile(r"\\\\|\\[(\[]\s*|(?<!\s)\s*+\\[)\]]|\[/?i?(?:la)?tex\]")
_DOLLARS = {"\\[": "$$", "\\]": "$$", "\\\\": "\\\\"}  # the last is TeX's line break, which a bracket may follow


def write_formulas(body: Element) -> None:
    """Replace the formulas in a page by their text."""
    formulas = body.select(_FORMULAS)
    if any(formula.has_class("math") for formula in formulas) or _is_typeset(body):
        _rewrite_delimiters(body)
    if any(formula.tag == "script" for formula in formulas):
        body.remove("[class*=MathJax]:not(:has(script), script)")  # what MathJax 2 has made of the scripts
    for formula in formulas:
        if formula.closest("body"):  # otherwise it has gone with the one that held it
            _replace(formula, _bare(_tex_in(formula)))


def _replace(formula: Element, tex: str) -> None:
    if not tex:
        return
    text = Text(f"$${tex}$$" if _first(formula, _DISPLAYED) else f"${tex}$")
    formula.replace_with(Element("p", children=[text]) if formula.tag in ("div", "p") else text)


def _tex_in(formula: Element) -> str:
    """Return the TeX of an element, or nothing if it turns out to be no formula."""
    if formula.tag == "script":
        math = parse(formula.text).find("math") if formula.matches("[type*=mml]") else None
        return _tex_in(math) if math else formula.text
    if formula.tag == "img":
        return _tex_of_image(formula)
    if not formula.matches(f"{_MATHML}, {_WRAPPERS}, {_WITH_TEX}"):  # the class "math" may also mean a school subject
        is_tex = not formula.find() and "$" not in formula.text and _COMMAND.search(formula.text)
        return formula.text if is_tex else ""
    if annotation := formula.select_one('[encoding*="tex" i]:not([encoding^=text])'):
        return annotation.text
    if holder := _first(formula, f'{_WITH_TEX}, [alttext]:not([alttext=""])'):
        return holder.attr("data-tex") or holder.attr("data-latex") or holder.attr("alttext") or ""
    if math := _first(formula, _MATHML):
        return tex_of_mathml(math)
    if image := formula.select_one("img[alt]"):
        return image.attr("alt") or ""
    if remains := formula.select_one(".katex-mathml"):  # a sanitizer has taken its tags, and left the TeX at its end
        return re.split(r"\n\s*\n", remains.text.strip())[-1]
    return formula.text


def _first(element: Element, selector: str) -> Element | None:
    return element if element.matches(selector) else element.select_one(selector)


def _tex_of_image(image: Element) -> str:
    text = (image.attr("alt") or "").replace("<br />", " ").strip()
    if request := _RENDERER.search(image.attr("src") or ""):
        asked = request["query"] or (request["field"] or "").replace("+", " ")
        return text or unquote(asked).replace("&space;", " ")
    is_tex = _IMAGE_CLASS.search(image.attr("class") or "") or _COMMAND.search(text) or _ENCLOSED.fullmatch(text)
    return text if is_tex and not _PATH.search(text) else ""


def _bare(tex: str) -> str:
    """Return TeX on one line, and without what encloses it."""
    tex = " ".join(_COMMENT.sub("", tex.strip()).split())
    enclosed = _ENCLOSED.fullmatch(tex)
    return "".join(enclosed.groups("")).strip() if enclosed else tex


def _is_typeset(body: Element) -> bool:
    """Return whether a script of the page would look for TeX in its text."""
    scripts = (body.parent or body).iter_elements("script")
    return any(_TYPESETTER.search(script.attr("src") or "") or "MathJax" in script.text for script in scripts)


def _rewrite_delimiters(body: Element) -> None:
    """Put `$` for the other signs that enclose TeX."""
    texts = [node for node in body.descendants if type(node) is Text and ("\\" in node.data or "tex]" in node.data)]
    for text in texts:
        if text.parent and not text.parent.closest(_CODE):
            text.data = _DELIMITER.sub(lambda found: _DOLLARS.get(found[0].strip(), "$"), text.data)
