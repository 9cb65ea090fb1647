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
_IMAGES = r'img:is([class*=tex], [class*=math], [class*=equation], [src*=tex], [alt*="\\"], [alt^="$"], .math *)'
_WRAPPERS = ".katex, .katex-display, .mwe-math-element, [class~=MathJax], .MathJax_Display, mjx-container"
_WITH_TEX = "[data-tex], [data-latex]"
_FORMULAS = f"{_MATHML}, {_SCRIPTS}, {_IMAGES}, {_WRAPPERS}, {_WITH_TEX}, .math"
_DISPLAYED = "[display=block], [display=true], [type*=display], .katex-display, .MathJax_Display, div"
_HAS_PROSE = "article, blockquote, h1, h2, h3, li, p"
_CODE = "code, kbd, pre, samp, script, tt"

_IMAGE_CLASS = re.compile(r"(?:^|[ _-])((la)?tex|math|equation)(?:$| )")
_RENDERER = re.compile(r"\blatex\.php\?latex=(?P<field>[^&]*)|(?:\.latex|tex\.cgi)\?(?P<query>.*)", re.DOTALL)
_PATH = re.compile(r"^\w{2,}\\\w+ [a-z]{3}|^[A-Z]:\\|\.(png|jpe?g|gif|svg|bmp|webp)$", re.IGNORECASE)
_WORDS = re.compile(r"(?=.*?[a-z]{4})[^\\^_=$(+]*+")  # a description, in place of TeX
_COMMAND = re.compile(r"\\[A-Za-z]+|[_^]\{")
_ENCLOSED = re.compile(r"\{\\(?:display|text)style (.*)\}|\$\$(.*)\$\$|\$(.*)\$|\\\((.*)\\\)|\\\[(.*)\\\]")
_COMMENT = re.compile(r"(?<!\\)%.*")
_TYPESETTER = re.compile("mathjax|katex", re.IGNORECASE)
_DELIMITER = re.compile(r"(\\\\|\\[(\[]\s*|(?<!\s)\s*+\\[)\]]|\[/?i?(?:la)?tex\])")  # or TeX's line break
_CLOSING = {"\\(": "\\)", "\\[": "\\]", **{f"[{name}]": f"[/{name}]" for name in ("tex", "itex", "latex", "ilatex")}}


def write_formulas(body: Element) -> None:
    """Replace the formulas in a page by their text."""
    formulas = body.select(_FORMULAS)
    if any(formula.has_class("math") for formula in formulas) or _is_typeset(body):
        _rewrite_delimiters(body)
    if any(formula.tag == "script" for formula in formulas):
        body.remove(f"[class^=MathJax]:not(:has(script, {_HAS_PROSE}))")  # what MathJax 2 has made of the scripts
    for formula in formulas:
        has_gone = not formula.closest("body")  # with the one that held it
        if not (has_gone or formula.select_one(_HAS_PROSE)):
            _replace(formula, _bare(_tex_in(formula)))


def _replace(formula: Element, tex: str) -> None:
    if not tex:
        return
    text = Text(f"$${tex}$$" if _first(formula, _DISPLAYED) else f"${tex}$")
    if (before := formula.previous_sibling) and before.text.endswith("$"):
        formula.insert_before(Text(" "))  # or two would read as the start of a display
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
    if holder := _first(formula, _WITH_TEX):
        return holder.attr("data-tex") or holder.attr("data-latex") or ""
    if math := _first(formula, _MATHML):
        text = math.attr("alttext")
        return text if text and not _WORDS.fullmatch(text) else tex_of_mathml(math)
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
    is_named_so = _IMAGE_CLASS.search(image.attr("class") or "") or image.closest(".math")
    is_tex = is_named_so or _COMMAND.search(text) or _ENCLOSED.fullmatch(text)
    return text if is_tex and not (_PATH.search(text) or _WORDS.fullmatch(text)) else ""


def _bare(tex: str) -> str:
    """Return TeX on one line, and without what encloses it."""
    lines, _, last_line = tex.strip().removesuffix("%]]>").rpartition("\n")  # there, % is more likely a percentage
    tex = " ".join(f"{_COMMENT.sub('', lines)} {last_line}".split())
    enclosed = _ENCLOSED.fullmatch(tex)
    return "".join(enclosed.groups("")).strip() if enclosed else tex


def _is_typeset(body: Element) -> bool:
    """Return whether a script of the page would look for TeX in its text."""
    scripts = (body.parent or body).iter_elements("script")
    return any(_TYPESETTER.search(script.attr("src") or "") or "MathJax" in script.text for script in scripts)


def _rewrite_delimiters(body: Element) -> None:
    """Put `$` for each pair of the other signs that enclose TeX."""
    texts = [node for node in body.descendants if type(node) is Text and ("\\" in node.data or "tex]" in node.data)]
    texts = [text for text in texts if text.parent and not text.parent.closest(_CODE)]
    pieces = [_DELIMITER.split(text.data) for text in texts]  # a formula may go on over a line break
    opening: tuple[list[str], int] | None = None
    for of_text in pieces:
        for position in range(1, len(of_text), 2):
            sign = of_text[position].strip()
            if sign in _CLOSING:
                opening = of_text, position
            elif opening and sign == _CLOSING[opening[0][opening[1]].strip()]:
                of_text[position] = opening[0][opening[1]] = "$$" if sign == "\\]" else "$"
                opening = None
    for text, of_text in zip(texts, pieces, strict=True):
        text.data = "".join(of_text)
