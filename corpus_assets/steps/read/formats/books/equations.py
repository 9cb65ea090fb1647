"""Writes Word's equations, which are in Office Math Markup (OMML), as TeX. Symbols such as α and ≤ stay as they are."""

import re
from xml.etree.ElementTree import Element

# A layout has a place for each part of its element.
_LAYOUTS = {
    "f": r"\frac{<num>}{<den>}",
    "sSub": "<e>_{<sub>}",
    "sSup": "<e>^{<sup>}",
    "sSubSup": "<e>_{<sub>}^{<sup>}",
    "sPre": "{}_{<sub>}^{<sup>}<e>",
    "rad": r"\sqrt[<deg>]{<e>}",
    "func": "<fName> <e>",
    "limLow": "<e>_{<lim>}",
    "limUpp": r"\overset{<lim>}{<e>}",
}
_OPERATORS = {"∑": "sum", "∏": "prod", "∫": "int", "∬": "iint", "∭": "iiint", "∮": "oint", "⋃": "bigcup", "⋂": "bigcap"}
_ACCENTS = {"\u0303": "tilde", "\u0304": "bar", "\u0305": "bar", "\u0307": "dot", "\u0308": "ddot", "\u20d7": "vec"}
_ALPHABETS = {"double-struck": "mathbb", "script": "mathcal", "fraktur": "mathfrak"}
_FUNCTIONS = re.compile(r"(?:arc)?(?:sin|cos|tan)|(?:sin|cos|tan)h|cot|sec|csc|log|ln|exp|lim|max|min|sup|inf|det")
_SPECIAL = re.compile(r"[{}%#$_]")
_INVISIBLE = re.compile("[\u200b\u2061-\u2064]")
_UNUSED_PLACE = re.compile(r"[_^]\{\}|(?<=\\sqrt)\[\]")


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def value_of(element: Element, path: str, default: str) -> str:
    """Return the value of a property, which is the only attribute of its element."""
    found = element.find("/".join(f"{{*}}{name}" for name in path.split("/")))
    return default if found is None else next(iter(found.attrib.values()), default)


def tex_of(element: Element) -> str:
    """Return an equation, or a part of one, as TeX.

    >>> from xml.etree.ElementTree import fromstring
    >>> print(tex_of(fromstring("<rad><deg/><e><r><t>2x</t></r></e></rad>")))
    \\sqrt{2x}
    """
    match name := name_of(element):
        case "r":
            return _run(element)
        case "del":  # a tracked deletion
            return ""
        case "d":
            opening, closing = value_of(element, "dPr/begChr", "("), value_of(element, "dPr/endChr", ")")
            inner = _joined(element, "e", value_of(element, "dPr/sepChr", "|"))
            return _escaped(opening) + inner + _escaped(closing)
        case "m":
            rows = (_joined(row, "e", " & ") for row in element.iterfind("{*}mr"))
            return _environment("matrix", r" \\ ".join(rows))
        case "eqArr":
            return _environment("aligned", _joined(element, "e", r" \\ "))
        case "nary":
            sign = value_of(element, "naryPr/chr", "∫")
            operator = f"\\{_OPERATORS[sign]}" if sign in _OPERATORS else sign
            return operator + _filled("_{<sub>}^{<sup>} <e>", element)
        case "acc":
            return _command(_ACCENTS.get(value_of(element, "accPr/chr", ""), "hat"), element)
        case "bar":
            return _command("overline" if value_of(element, "barPr/pos", "") == "top" else "underline", element)
        case "f" if value_of(element, "fPr/type", "") == "noBar":
            return _filled(r"{<num> \atop <den>}", element)
    return _filled(_LAYOUTS[name], element) if name in _LAYOUTS else "".join(map(tex_of, element))


def _run(run: Element) -> str:
    text = _escaped(_INVISIBLE.sub("", "".join(piece.text or "" for piece in run.iterfind(".//{*}t"))))
    if _FUNCTIONS.fullmatch(text):
        return f"\\{text} "
    if run.find("{*}rPr/{*}nor") is not None:
        return f"\\text{{{text}}}"
    alphabet = _ALPHABETS.get(value_of(run, "rPr/scr", ""))
    return f"\\{alphabet}{{{text}}}" if alphabet else text


def _filled(layout: str, element: Element) -> str:
    filled = re.sub(r"<(\w+)>", lambda place: _joined(element, place[1], "").strip(), layout)
    return _UNUSED_PLACE.sub("", filled)


def _joined(element: Element, name: str, separator: str) -> str:
    return separator.join(map(tex_of, element.iterfind(f"{{*}}{name}")))


def _command(name: str, element: Element) -> str:
    return f"\\{name}{{{_joined(element, 'e', '')}}}"


def _environment(name: str, content: str) -> str:
    return f"\\begin{{{name}}}{content}\\end{{{name}}}"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
