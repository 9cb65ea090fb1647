"""Writes superscripts and subscripts as TeX does, or 10⁶ would read as 106."""

import re

from turbohtml import Element, Text

_STANDS_APART = re.compile(r"[®™©℠°*†‡]*|TM|\[.*\]")
_ORDINAL_OR_TITLE = re.compile(r"\d(st|nd|rd|th|er|re|ème|-?lea)|[IVX](e|ème|-?lea)|M(rs|me|lle)")
_LONGEST = 40  # characters; anything longer is small print


def set_scripts_apart(body: Element) -> None:
    for script in reversed([*body.iter_elements(["sub", "sup"])]):  # the inner ones first
        base = script.previous_sibling
        written = _written(script.text, "^" if script.tag == "sup" else "_", base.text[-1:] if base else "")
        script.replace_with(Text(written))


def _written(text: str, sign: str, end_of_base: str) -> str:
    script = text.strip()
    if _STANDS_APART.fullmatch(script) or _ORDINAL_OR_TITLE.fullmatch(end_of_base + script):
        return text
    if len(script) > _LONGEST:
        return f" {script} "
    return text.replace(script, f"{sign}{script}" if len(script) == 1 else f"{sign}{{{script}}}")
