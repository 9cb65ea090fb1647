"""Joins the lines of a paragraph. The book's own words tell whether a hyphen at a line's end belongs to its word."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from corpus_assets.steps.read.formats.books.book import SOFT_HYPHEN
from corpus_assets.steps.read.formats.books.pdf.spelling import WIDE

_WORD = re.compile(r"[^\W\d_]+")
_COMPOUND = re.compile(r"(?=\b([^\W\d_]+-[^\W\d_]+))")
_BROKEN_WORD = re.compile(r"\b([^\W\d_]+)[-‐]$")
_NO_SPACE_AFTER = re.compile(r"(?:\S[-‐/—–]|[，。、；：！？（）《》「」【】])$")
_NO_SPACE_BEFORE = "，。、；：！？（）《》「」【】"
_TELLING = 3  # so many more hyphens in known compounds than in known words
_LOOK_BACK = 50  # characters
_SHORTEST_PART = 4  # letters, in a compound that is known only by its parts


class Joiner:
    def __init__(self, lines: Sequence[str]) -> None:
        text = "\n".join(lines).lower().replace("‐", "-")
        breaks = [halves for line, following in pairwise(lines) if (halves := _halves(line, following))]
        self._counts = Counter(_WORD.findall(text)) - Counter(half for halves in breaks for half in halves)
        compounds = _COMPOUND.findall(text)
        self._counts.update(compounds)
        self._first_parts = Counter(compound.partition("-")[0] for compound in compounds)
        # Word processors seldom break words, so there a hyphen is the author's.
        self._breaks_words = sum(_sign(self._evidence_of_a_break(*halves)) for halves in breaks) > -_TELLING

    def joined(self, lines: Sequence[str]) -> str:
        """Return lines as one.

        >>> lines = ["A well-", "known har-", "bour is a well-known harbour."]
        >>> Joiner(lines).joined(lines)
        'A well-known harbour is a well-known harbour.'
        """
        return "".join(map(self._before, lines, lines[1:])) + lines[-1]

    def _before(self, line: str, following: str) -> str:
        if line.endswith(SOFT_HYPHEN) or self._is_broken(line, following):
            return line[:-1]
        is_chinese = WIDE.match(line[-1]) and WIDE.match(following[0])
        if is_chinese or _NO_SPACE_AFTER.search(line[-2:]) or following[0] in _NO_SPACE_BEFORE:
            return line
        return f"{line} "

    def _is_broken(self, line: str, following: str) -> bool:
        halves = _halves(line, following)
        if not halves:
            return False
        if evidence := self._evidence_of_a_break(*halves):
            return evidence > 0
        return self._breaks_words and following[0].islower() and not self._looks_like_a_compound(*halves)

    def _looks_like_a_compound(self, first: str, second: str) -> bool:
        if min(len(first), len(second)) == 1:  # no typesetter leaves a single letter, and Romanian has "le-a"
            return True
        is_prefix = len(first) > 2 and 2 * self._first_parts[first] > self._counts[first]  # such as "non" or "într"
        are_long = min(len(first), len(second)) >= _SHORTEST_PART
        return bool(self._counts[second] and (is_prefix or (are_long and self._counts[first])))

    def _evidence_of_a_break(self, first: str, second: str) -> int:
        return self._counts[first + second] - self._counts[f"{first}-{second}"]


def _halves(line: str, following: str) -> tuple[str, str] | None:
    first = line[-1] in "-‐" and _BROKEN_WORD.search(line[-_LOOK_BACK:])
    second = _WORD.match(following)
    return (first[1].lower(), second[0].lower()) if first and second else None


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)
