"""SentencePiece's normalizer as a translation table, which is several times as quick.

It looks up each grapheme, so a character that is always a grapheme of its own has one normal form wherever it stands.
"""

import re
import unicodedata
from collections.abc import Callable

from tokenizers.normalizers import Normalizer, Precompiled

_DEPENDS = "\uffff"  # stands for a character that may join its neighbours
_ALONE = re.compile(r"L[ulto]|N.|P.|S[mc]|Zs")  # categories
_JOINING_LETTERS = re.compile("[\u0900-\u0fff\u1100-\u11ff\ua960-\ua97f\ud7b0-\ud7ff\U00010000-\U0001ffff]")


def fast_normalizer(normalizer: Normalizer | None) -> Callable[[str], str]:
    if isinstance(normalizer, Precompiled):
        return _ByCharacter(normalizer.normalize_str).normalize
    return normalizer.normalize_str if normalizer else str


def stands_alone(character: str) -> bool:
    """Return whether a character forms no grapheme with any other for which this is true."""
    if character.isascii():
        return character != "\r"
    return bool(_ALONE.fullmatch(unicodedata.category(character))) and not _JOINING_LETTERS.match(character)


class _ByCharacter(dict[int, str]):
    def __init__(self, plain: Callable[[str], str]) -> None:
        self._plain = plain

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._plain(chr(code)) if stands_alone(chr(code)) else _DEPENDS)

    def normalize(self, text: str) -> str:
        quick = text.translate(self)
        return self._plain(text) if _DEPENDS in quick else quick
