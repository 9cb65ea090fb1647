"""A tokenizer's normalizer, as a function for many short texts."""

import unicodedata
from collections.abc import Callable

from tokenizers.normalizers import BertNormalizer, Normalizer

_DEPENDS = "\0"  # stands for a character whose result depends on its neighbours


def quick_form(normalizer: Normalizer | None) -> Callable[[str], str]:
    if isinstance(normalizer, BertNormalizer):
        return _ByCharacter(normalizer.normalize_str).normalize
    return normalizer.normalize_str if normalizer else str


class _ByCharacter(dict[int, str]):
    """BERT's normalizer takes each character on its own, except that it sorts the combining marks that it keeps."""

    def __init__(self, plain: Callable[[str], str]) -> None:
        self._plain = plain

    def __missing__(self, code: int) -> str:
        text = self._plain(chr(code))
        # Rust may know a mark that Python does not.
        may_move = any(unicodedata.combining(one) or unicodedata.category(one) == "Cn" for one in text)
        return self.setdefault(code, _DEPENDS if may_move else text)

    def normalize(self, text: str) -> str:
        quick = text.translate(self)
        return self._plain(text) if _DEPENDS in quick else quick
