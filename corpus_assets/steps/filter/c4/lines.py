"""C4's rules, in datatrove's order, for all the lines of a batch of texts at once."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import WHITESPACE, Array, offsets_of
from corpus_assets.steps.filter.languages import LANGUAGES
from corpus_assets.steps.filter.measures import Measure, Verdict

_LINE_BREAKS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # with the line feed, those of str.splitlines()
_LONGEST_WORD = 1000
_CITATION = r"\[(?:\d*|edit|citation needed)\]"
_POLICIES = "terms of use|privacy policy|cookie policy|uses? cookies|use of cookies"
# A sentence ends inside a line where spaCy would take the mark for a token of its own, and a word follows.
_NEXT_WORD = r"\p{P}*\s[\s\p{P}]*[^\s\p{P}]"
_ABBREVIATION = (
    r"(?-u:\b)(?:[a-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Gen|Gov|Sen|Rep|Rev|Inc|Corp|Ltd|Co|Bros|vs|Calif"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\."
)
_SENTENCE_END = r"(?:[!?]|(?:[^.\p{Lu}]|\p{Lu}{2})\.)"


class Lines:
    """The lines of some texts, and which of them C4 keeps. FineWeb does not ask for a mark at the end of a line."""

    def __init__(self, texts: pa.Array, language: str, needs_end_mark: bool) -> None:
        self._is_chinese, self._count = language == "zh", len(texts)
        unified = pl.Series(texts).str.replace_all(f"[{_LINE_BREAKS}]", "\n")
        split = unified.str.split("\n")
        lines = split.explode().str.strip_chars(WHITESPACE)
        # Chinese has no spaces, so there each character counts as a word.
        three_words = r"\S\s+\S+\s+\S|\p{Han}.*\p{Han}.*\p{Han}" if self._is_chinese else r"\S\s+\S+\s+\S"
        is_read = lines.str.contains(three_words).to_numpy() & ~self._has_long_word(lines)
        lines = lines.filter(is_read).str.replace_all(_CITATION, "")
        self._owners = np.repeat(np.arange(len(texts)), split.list.len().to_numpy())[is_read]
        if needs_end_mark:
            ends = lines.str.tail(1).is_in([*".?!\"'", *LANGUAGES[language].end_marks]) & ~lines.str.ends_with("...")
            lines, self._owners = lines.filter(ends), self._owners[ends.to_numpy()]
        self._lines = lines
        self._is_about_script = self._has("(?i-u)javascript")
        self._is_kept = ~(self._is_about_script | self._has(f"(?i-u){_POLICIES}"))

    def verdicts(self) -> Iterator[Verdict]:
        yield Verdict("c4_lorem_ipsum", self._sum_by_text(self._has("(?i-u)lorem ipsum")) > 0)
        yield Verdict("c4_curly_bracket", self._sum_by_text(self._has(r"\{") & ~self._is_about_script) > 0)

    def sentences(self) -> Measure:
        count = self._lines.str.count_matches
        ends = count(_SENTENCE_END + _NEXT_WORD).cast(pl.Int64) - count(_ABBREVIATION + _NEXT_WORD)
        if self._is_chinese:
            ends += count(r"[。！？]\p{P}*[^\p{P}]")
        return Measure("sentences", self._sum_by_text((np.maximum(ends.to_numpy(), 0) + 1) * self._is_kept))

    def kept(self) -> pa.Array:
        """Return each text without the lines and citation marks that C4 removes."""
        lines = self._lines.filter(self._is_kept).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        texts = pa.LargeListArray.from_arrays(offsets_of(self._sum_by_text(self._is_kept).astype(int)), lines)
        return pc.utf8_trim(pc.binary_join(texts, pa.scalar("\n", lines.type)), WHITESPACE)

    def _has(self, pattern: str) -> Array:
        return self._lines.str.contains(pattern).to_numpy()

    def _sum_by_text(self, of_lines: Array) -> Array:
        return np.bincount(self._owners, of_lines, self._count)

    def _has_long_word(self, lines: pl.Series) -> Array:
        # The regex is a quick first look, which needs no counting up to a thousand.
        suspects = np.flatnonzero(lines.str.len_bytes().to_numpy() > _LONGEST_WORD)
        suspects = suspects[lines.gather(suspects).str.contains(r"[^ ]{100}").to_numpy()]
        words = lines.gather(suspects).str.extract_all(r"[^\s\p{Han}]+" if self._is_chinese else r"\S+")
        longest = words.list.eval(pl.element().str.len_chars()).list.max().fill_null(0).to_numpy()
        return np.isin(np.arange(len(lines)), suspects[longest > _LONGEST_WORD])
