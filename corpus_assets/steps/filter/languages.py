"""The languages that the presets know. To add one, add it to `LANGUAGES`.

The stop words and thresholds of Chinese and Romanian are FineWeb-2's (Penedo et al., 2025), from the files cmn_Hani.yml
and ron_Latn.yml in github.com/huggingface/fineweb-2.
"""

from collections.abc import Mapping
from typing import NamedTuple

from corpus_assets.steps.filter.limits import REPEATED_NGRAMS, TOP_NGRAMS


class Language(NamedTuple):
    name: str
    stop_words: list[str]
    marker: str = ""  # a regex that is found in its prose at least once in 100 characters, and rarely in any other
    thresholds: Mapping[str, float | None] = {}  # where they differ from those for English; None turns a limit off
    token: str = ""  # a regex for what spaCy takes for a token in this language, where `gopher.TOKEN` differs
    end_marks: str = ""  # those that may end a line under C4's rules, besides the English ones


def _fineweb_2(top_ngrams: list[float], repeated_ngrams: list[float], **others: float) -> dict[str, float | None]:
    return {
        "max_share_of_repeated_paragraphs": None,
        "max_share_of_characters_in_repeated_paragraphs": None,
        "max_share_of_characters_in_repeated_lines": None,
        "max_share_of_short_lines": None,
        "max_share_of_characters_in_duplicate_lines": 0.1,
        **{f"max_share_of_characters_in_top_{n}gram": most for n, most in zip(TOP_NGRAMS, top_ngrams, strict=True)},
        **{
            f"max_share_of_characters_in_repeated_{n}grams": most
            for n, most in zip(REPEATED_NGRAMS, repeated_ngrams, strict=True)
        },
        **others,
    }


LANGUAGES = {
    "en": Language(
        "English",
        "the be to of and that have with".split(),
        token=(
            r"(?-u:\b)’\p{L}+"  # the end of "it’s"
            r"|\d+(?:[.,:/–]\d+)+\p{L}*|\d+(?-u:\b)"  # "3:10pm" and "60–80" are one token, but "2-3" is three
            r"|\p{L}+-\d+"  # "UTF-8"
            r"|(?-u:\B)~?/[\w.]+/(?-u:\B)"  # a folder
        ),
    ),
    "ro": Language(
        "Romanian",
        "de în a și din la o cu este un pe fost care al".split(),
        marker=r"[ășț]|\b(?:şi|si|în|din|cu|pe|nu|care|este|pentru)\b",
        thresholds=_fineweb_2(
            top_ngrams=[0.161, 0.146, 0.131],
            repeated_ngrams=[0.16, 0.149, 0.138, 0.127, 0.117, 0.106],
            min_mean_word_length=1,
            max_mean_word_length=14,
            min_share_of_tokens_with_a_letter=0.779,
            max_share_of_repeated_lines=0.289,
            min_share_of_lines_with_an_end_mark=0.081,
            max_line_feeds_per_token=0.207,
        ),
        token=r"\p{L}+[-’]\b",  # the hyphen of "s-a" is no punctuation mark
        end_marks="”»",
    ),
    "zh": Language(
        "Chinese",
        "的 年 在 月 是 和 日 了 於 · 為 有 被 人 中 为 他 與 後 也 而 由".split(),
        marker="[，的是了在和为这這]",
        thresholds=_fineweb_2(
            top_ngrams=[0.256, 0.201, 0.171],
            repeated_ngrams=[0.198, 0.182, 0.167, 0.154, 0.14, 0.127],
            min_mean_word_length=1,
            max_mean_word_length=5,
            min_share_of_tokens_with_a_letter=0.735,
            max_share_of_repeated_lines=0.287,
            min_share_of_lines_with_an_end_mark=0.106,
            max_line_feeds_per_token=0.178,
        ),
        end_marks="。！？”’」』",
    ),
}
