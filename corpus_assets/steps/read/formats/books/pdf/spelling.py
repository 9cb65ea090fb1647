"""Turns the glyphs that a PDF draws into the characters that its author typed."""

import re
import unicodedata

WIDE = re.compile(
    "[\u2e80-\u2fdf\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff]"
)  # written without spaces

_HYPHEN_AT_LINE_END = re.compile("[\x02\ufffe]")  # as PDFium gives it
_NO_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ue000-\uf8ff]")
_MOST_UNKNOWN = 0.1  # of a page; a font that does not name its characters has at least the space among these
_BULLETS = str.maketrans(dict.fromkeys("\uf0a7\uf0b7\uf0d8\uf0fc\uf076", "•"))  # of the fonts Symbol and Wingdings
_LOOK_ALIKES = re.compile("[\ufb00-\ufb06\u2f00-\u2fd5]")  # ligatures, and radicals that share a character's glyph
_SPACING, _COMBINING = "´ˆ˜¯˘˙¨˚˝ˇ¸˛", "\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
_ACCENT_AND_LETTER = re.compile(rf"([{_SPACING}])([A-Za-zı])|(?<=[^\W\d])(`)([aeiou])(?![^`]*['`])")
_ACCENTS = dict(zip(_SPACING + "`", _COMBINING + "\u0300", strict=True))


def readable(page: str) -> str:
    """Return as many characters as the page has. If its fonts do not say which they are, it is garbled on purpose."""
    page = _HYPHEN_AT_LINE_END.sub("-", page).translate(_BULLETS)
    if len(_NO_CHARACTER.findall(page)) > _MOST_UNKNOWN * len(page):
        return re.sub(r"\S", "\ufffd", page)
    return page


def mended(line: str) -> str:
    """Compose what TeX draws as an accent and a letter, and undo ligatures.

    >>> mended("ˆın ﬁecare s˘apt˘amˆan˘a")
    'în fiecare săptămână'
    """
    line = _NO_CHARACTER.sub("", line)
    line = _ACCENT_AND_LETTER.sub(_accented, line)
    if line.isascii():
        return line.strip()
    line = line.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")  # PDFium gives the halves of a pair
    line = _LOOK_ALIKES.sub(lambda glyph: unicodedata.normalize("NFKC", glyph[0]), line)
    return unicodedata.normalize("NFC", line).strip()


def _accented(found: re.Match[str]) -> str:
    accent, letter = filter(None, found.groups())
    composed = unicodedata.normalize("NFC", letter.replace("ı", "i") + _ACCENTS[accent])
    return composed if len(composed) == 1 else found[0]


def as_script(text: str, sign: str) -> str:
    """Return a superscript or a subscript as TeX has it.

    >>> as_script("2", "^"), as_script("n+1", "_")
    ('^2', '_{n+1}')
    """
    return sign + text if len(text) == 1 or text.isdigit() else f"{sign}{{{text}}}"
