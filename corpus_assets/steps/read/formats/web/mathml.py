"""Writes MathML as TeX. The library does the work; its input and its output are mended where it is known to err."""

import re
from xml.parsers.expat import ExpatError

from mathml_to_latex.converter import MathMLToLaTeX
from mathml_to_latex.el_to_tex.protocols import InvalidNumberOfChildrenError
from turbohtml import Element, Text

_FUNCTIONS = "arccos arcsin arctan cos cosh cot csc det exp inf lim ln log max min sec sin sinh sup tan tanh".split()
_NO_LINE = ", ".join(f'mfrac[linethickness="0{unit}"]' for unit in ("", "px", "pt", "em"))
_MENDS = {
    r"\\left ?([^.\s]+?) ?\\right\.": r"\\big\1",  # each bracket comes as a pair with nothing
    r"\\left\. ?\\right ?(\S)": r"\\big\1",
    r"\\big(?=[{}])": r"\\",
    r"\\big(?![a-z])": "",
    r"\\_\{": "{}_{",  # scripts before their base
    r"\\(?:over|under)set\{(\\(?:over|under)line)\}": r"\1",
    r"\\hdots": r"\\cdots",
    "[\u2061-\u2064\u200b]": "",  # invisible operators
}


def tex_of_mathml(math: Element) -> str:
    """Return the TeX of a `<math>` element, which is changed on the way.

    >>> from turbohtml import parse
    >>> tex_of_mathml(parse("<math><mi>sin</mi><msup><mi>π</mi><mn>2</mn></msup></math>").find("math"))
    '\\\\sin \\\\pi^{2}'
    """
    for element in math.iter_elements():
        element.tag = element.tag.rpartition(":")[2]
    math.remove("annotation, annotation-xml")
    for fenced in math.select("mfenced"):
        _spell_out_fences(fenced)
    for name in math.select("mi, mo"):
        if name.text.strip() in _FUNCTIONS:
            name.tag, name.text = "mn", f"\\{name.text.strip()}"  # a number is passed on as it is
    for stack in math.select(_NO_LINE):
        stack.tag = "mtable"  # a binomial coefficient is no fraction
    for base in math.select(":is(msub, msup, msubsup) > :first-child"):
        base.wrap(Element("mrow"))  # or it would get brackets that it does not have
    for table in math.select("mtable:not(mtable *)"):
        table.wrap(Element("mtable"))  # only an inner table becomes a matrix
    try:
        tex: str = MathMLToLaTeX.convert(f"<math>{math.inner_xml}</math>")
    except (ExpatError, InvalidNumberOfChildrenError, RecursionError):
        return " ".join(math.stripped_strings)
    for pattern, mended in _MENDS.items():
        tex = re.sub(pattern, mended, tex)
    return tex or " ".join(math.stripped_strings)


def _spell_out_fences(fenced: Element) -> None:
    separators = "".join((fenced.attr("separators", ",") or "").split())
    for number, child in enumerate(fenced.select(":scope > *")[1:] if separators else []):
        child.insert_before(_operator(separators[min(number, len(separators) - 1)]))
    fenced.insert(0, _operator(fenced.attr("open", "(")))
    fenced.append(_operator(fenced.attr("close", ")")))
    fenced.tag = "mrow"


def _operator(sign: str | None) -> Element:
    return Element("mo", children=[Text(sign or "")])
