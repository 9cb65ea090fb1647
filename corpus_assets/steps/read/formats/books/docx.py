"""Word's DOCX, which mammoth turns into HTML. It gets a copy in which what it would leave out is ordinary text."""

import re
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring
from zipfile import ZipFile

import mammoth

from corpus_assets.steps.read.formats.books.book import Book, damaged
from corpus_assets.steps.read.formats.books.chapters import in_chapters, marked_paragraphs
from corpus_assets.steps.read.formats.books.equations import name_of, tex_of, value_of
from corpus_assets.steps.read.formats.books.fonts import is_monospaced

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # the format of .doc, in which Word also wraps what it encrypts
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")
_NEEDS_EDITING = re.compile(rb"oMath|:fldSimple|:dir\b|:bdo\b|:ruby\b|:vanish\b")
_WRAPPERS = ("fldSimple", "ruby", "rubyBase", "dir", "bdo")  # of a field's result, a word with its reading, a direction
_STYLES = """
p[style-name^='toc '] => !
p[style-name='Source Code'] => pre:separator('\\n')
p[style-name='HTML Preformatted'] => pre:separator('\\n')
"""
_NOTE_LINK = re.compile(r'<sup><a href="#(?:foot|end)note-[^<>]*>(\[\d+\])</a></sup>| <a href="#[^<>]*>↑</a>')


def read_book(data: bytes) -> Book:
    if data.startswith(_COMPOUND_FILE):
        if _ENCRYPTED_PACKAGE in data:
            return Book(reason="encrypted")
        raise damaged("it has the older format of .doc")
    converted = mammoth.convert_to_html(
        _edited_copy(data),
        style_map=_STYLES,
        include_embedded_style_map=False,
        convert_image=lambda image: [],
        transform_document=mammoth.transforms.paragraph(_with_code_marked),
    )
    page = _NOTE_LINK.sub(r"\1", converted.value)  # a note's mark stays, as [1]
    return in_chapters({"": [*marked_paragraphs(page.encode())]})


def _edited_copy(data: bytes) -> BytesIO:
    copy = BytesIO()
    with ZipFile(BytesIO(data)) as original, ZipFile(copy, "w") as archive:
        for name in dict.fromkeys(original.namelist()):
            if name.endswith((".xml", ".rels")):
                part = original.read(name)
                archive.writestr(name, _edited(part) if _NEEDS_EDITING.search(part) else part)
    return copy


def _edited(part: bytes) -> bytes:
    root = fromstring(part)
    for paragraph in root.findall(".//{*}p"):
        namespace = paragraph.tag.removesuffix("p")
        for element in [*paragraph.iter()]:
            if name_of(element) in ("oMathPara", "oMath"):
                _replace_by_tex(element, namespace)
            elif name_of(element) in _WRAPPERS:
                element.tag = f"{namespace}smartTag"  # which mammoth looks into
            elif _is_hidden(element):
                element.clear()
    edited: bytes = tostring(root, "utf-8")
    return edited


def _is_hidden(element: Element) -> bool:
    has_switch = name_of(element) == "r" and element.find("{*}rPr/{*}vanish") is not None
    return has_switch and value_of(element, "rPr/vanish", "true") not in ("0", "false", "off")


def _replace_by_tex(equation: Element, namespace: str) -> None:
    """Turn an equation, or a display of several, into a run of text."""
    formulas = [tex_of(formula).strip() for formula in equation.findall("{*}oMath") or [equation]]
    equation.clear()
    equation.tag = f"{namespace}r"
    SubElement(equation, f"{namespace}t").text = " ".join(f"${formula}$" for formula in formulas if formula)


def _with_code_marked(paragraph: Any) -> Any:
    """Give a paragraph in a typewriter's font the style of code, so that it keeps its indentation."""
    fonts = [getattr(child, "font", None) or "" for child in paragraph.children]
    is_code = fonts and not paragraph.style_id and all(map(is_monospaced, fonts))
    return paragraph.copy(style_name="Source Code") if is_code else paragraph
