"""The thresholds of the presets, and each rule in words.

They are those of Gopher (Rae et al., 2021), C4 (Raffel et al., 2020) and FineWeb (Penedo et al., 2024), for English.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Limit(NamedTuple):
    """The least or the most that a measure may be. A rule may have several limits."""

    reason: str
    side: Literal["min", "max"]
    measure: str  # as `dropped` names it
    threshold: float
    step: float = 0  # the width of a bar in its histogram; with 0, the bars grow by ratio

    @property
    def name(self) -> str:
        return f"{self.side}_{self.measure}"


TOP_NGRAMS = {2: 0.20, 3: 0.18, 4: 0.16}
REPEATED_NGRAMS = {5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.10}
SHORT_LINE = 30  # characters

QUALITY = [
    Limit("gopher_word_count", "min", "words", 50),
    Limit("gopher_word_count", "max", "words", 100_000),
    Limit("gopher_word_length", "min", "mean_word_length", 3, 0.25),
    Limit("gopher_word_length", "max", "mean_word_length", 10, 0.5),
    Limit("gopher_hashes", "max", "hashes_per_token", 0.1, 0.01),
    Limit("gopher_ellipses", "max", "ellipses_per_token", 0.1, 0.01),
    Limit("gopher_bullet_lines", "max", "share_of_bullet_lines", 0.9, 0.05),
    Limit("gopher_ellipsis_lines", "max", "share_of_ellipsis_lines", 0.3, 0.025),
    Limit("gopher_few_letters", "min", "share_of_tokens_with_a_letter", 0.8, 0.02),
    Limit("gopher_stop_words", "min", "stop_words", 2, 1),
]
REPETITION = [
    Limit("gopher_repeated_paragraphs", "max", "share_of_repeated_paragraphs", 0.3, 0.025),
    Limit("gopher_repeated_paragraphs", "max", "share_of_characters_in_repeated_paragraphs", 0.2, 0.02),
    Limit("gopher_repeated_lines", "max", "share_of_repeated_lines", 0.3, 0.025),
    Limit("gopher_repeated_lines", "max", "share_of_characters_in_repeated_lines", 0.2, 0.02),
    *(Limit("gopher_top_ngram", "max", f"share_of_characters_in_top_{n}gram", x, 0.02) for n, x in TOP_NGRAMS.items()),
    *(
        Limit("gopher_repeated_ngrams", "max", f"share_of_characters_in_repeated_{n}grams", most, 0.005)
        for n, most in REPEATED_NGRAMS.items()
    ),
]
C4 = [Limit("c4_few_sentences", "min", "sentences", 5, 1)]
FINEWEB = [
    Limit("fineweb_line_endings", "min", "share_of_lines_with_an_end_mark", 0.12, 0.04),
    Limit("fineweb_short_lines", "max", "share_of_short_lines", 0.67, 0.05),
    Limit("fineweb_duplicate_lines", "max", "share_of_characters_in_duplicate_lines", 0.01, 0.005),
    Limit("fineweb_line_feeds", "max", "line_feeds_per_token", 0.3, 0.02),
]
PRESETS = {
    "": [],
    "gopher": QUALITY + REPETITION,
    "gopher-quality": QUALITY,
    "gopher-repetition": REPETITION,
    "c4": C4,
    "fineweb": QUALITY + REPETITION + C4 + FINEWEB,
}

_BREACHES = {  # by measure; the braces take "under 50" or "over 30%"
    "words": "the document has {} words",
    "mean_word_length": "the mean length of a word is {} characters",
    "hashes_per_token": "the document has {} hash signs for each word or punctuation mark",
    "ellipses_per_token": "the document has {} ellipses for each word or punctuation mark",
    "share_of_bullet_lines": "{} of the lines begin with a bullet",
    "share_of_ellipsis_lines": "{} of the lines end in an ellipsis",
    "share_of_tokens_with_a_letter": "{} of the words and punctuation marks hold a letter",
    "stop_words": "the document has {} of the words {stop_words}",
    "share_of_repeated_paragraphs": "{} of the paragraphs repeat an earlier one",
    "share_of_characters_in_repeated_paragraphs": "such repeats hold {} of the characters",
    "share_of_repeated_lines": "{} of the lines repeat an earlier one",
    "share_of_characters_in_repeated_lines": "such repeats hold {} of the characters",
    **{f"share_of_characters_in_top_{n}gram": f"{{}} for {n} tokens" for n in TOP_NGRAMS},
    **{f"share_of_characters_in_repeated_{n}grams": f"{{}} for {n} tokens" for n in REPEATED_NGRAMS},
    "sentences": "the lines that C4's rules keep have {} sentences",
    "share_of_lines_with_an_end_mark": "{} of the lines end in a mark that ends a sentence",
    "share_of_short_lines": f"{{}} of the lines have at most {SHORT_LINE} characters",
    "share_of_characters_in_duplicate_lines": "lines that repeat an earlier one hold {} of the characters",
    "line_feeds_per_token": "the document has {} line feeds for each word or punctuation mark",
}
_OPENINGS = {
    "gopher_top_ngram": "the most frequent short phrase holds too many of the characters: ",
    "gopher_repeated_ngrams": "repeated phrases hold too many of the characters: ",
    "c4_lorem_ipsum": "the document has the words “lorem ipsum”",
    "c4_curly_bracket": "the document has a curly bracket, as code does",
}


def in_words(reason: str, limits: Mapping[str, list[Limit]], stop_words: list[str]) -> str:
    """Return when a preset drops a document for a reason, given its limits by measure.

    >>> in_words("gopher_word_count", {"words": QUALITY[:2]}, [])
    'the document has under 50 or over 100,000 words'
    """
    breaches = (
        _BREACHES[measure].format(" or ".join(map(_beyond, own)), stop_words=", ".join(stop_words))
        for measure, own in limits.items()
        if own[0].reason == reason
    )
    return _OPENINGS[reason] + ", ".join(breaches) if reason in _OPENINGS else ", or ".join(breaches)


def _beyond(limit: Limit) -> str:
    amount = f"{limit.threshold * 100:g}%" if limit.measure.startswith("share_") else f"{limit.threshold:,.10g}"
    return f"{'under' if limit.side == 'min' else 'over'} {amount}"
