"""Redacting what is shown to people. An excerpt may cut a value in two, and no rule knows half a value."""

import re
from collections.abc import Collection

from corpus_assets.steps.sensitive import Kind
from corpus_assets.steps.sensitive.plain import redact

_WORD = r"[^\s\"'<>…\u3001-\u9fff，：；！？]"  # in a script with no spaces, a value ends at the next character
_LINES_OF_KEY = r"(?:(?:[0-9A-Za-z+/=\\]{40,90}[\s↵]{1,9}){1,9}(?:[0-9A-Za-z+/=\\]+[\s↵]+)?(?:-----END [0-9A-Z ]*)?)?"
_PIECE = rf"(?:{_LINES_OF_KEY}(?:[\d().+/（）－-]{{1,12}}\s){{0,6}}{_WORD}{{0,400}})"
_AT_A_CUT = rf"^…{_WORD}*(?:\s[\d()./（）－-]{{1,12}}(?![A-Za-z])){{0,6}}|{_PIECE}…(?=['\".]|$)"


def redact_excerpt(text: str, kinds: Collection[Kind]) -> str:
    """Redact a text, and take away the word or the groups of digits at each cut.

    A cut is marked by an ellipsis at the start, at the end, or before a closing quote or a full stop.

    >>> redact_excerpt("…le.org, or li@example.cn, or +40 722 12…", ["email", "phone"])
    '… or <EMAIL>, or …'
    """
    return re.sub(_AT_A_CUT, "…", redact(text, kinds)) if "…" in text else redact(text, kinds)
