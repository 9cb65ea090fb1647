"""The rules of `filtered_out`. Each filter yields a `Verdict` on a batch of texts for each of its rules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import polars as pl
import pyarrow as pa

from corpus_assets.arrays import Array
from corpus_assets.arrays.ngrams import batches
from corpus_assets.config.plug_ins import FILTER
from corpus_assets.engine import Row
from corpus_assets.errors import SettingsError
from corpus_assets.steps.filter import fineweb
from corpus_assets.steps.filter.c4.lines import Lines
from corpus_assets.steps.filter.functions import answers, wrong_answer
from corpus_assets.steps.filter.gopher import Gopher
from corpus_assets.steps.filter.languages import LANGUAGES
from corpus_assets.steps.filter.limits import Limit
from corpus_assets.steps.filter.measures import Measure, Verdict
from corpus_assets.steps.filter.settings import Filter

Verdicts = Iterator[Verdict]
Rules = Callable[[pa.Array, Filter, str], Verdicts]  # the string is the language of the texts
Judged = tuple[str, Array, Verdict]  # a language, the rows that no earlier rule dropped, and the verdict on those

BATCH_BYTES = 1 << 23  # with less, the regex for tokens spends its time warming up
_MATCH_CHARS = 200  # the most that is shown of a match
_TELLING_CHARS = 2000  # the start of a text that tells its language
_CLD2_CODES = {"iw": "he", "jw": "jv"}  # where it differs from ISO 639-1


def judge(
    texts: pa.Array, settings: Filter, languages: Sequence[str] = ("en",), filters: Sequence[Rules] = ()
) -> Iterator[Judged]:
    """Yield the verdict of each rule in turn, batch by batch. A filter sees only what those before it kept."""
    codes = languages_of(texts, languages)
    for code in languages:
        waiting = np.flatnonzero(codes == code)
        for batch in batches(texts if len(waiting) == len(texts) else texts.take(waiting), BATCH_BYTES):
            rows, waiting = np.split(waiting, [len(batch)])
            for rules in filters or FILTERS:
                left = np.ones(len(rows), bool)
                for reason, is_broken, limit, values in rules(batch, settings, code) if len(rows) else ():
                    yield code, rows[left], Verdict(reason, is_broken[left], limit, values[left] if limit else values)
                    left &= ~is_broken
                if not left.all():
                    batch, rows = batch.filter(left), rows[left]


def reasons_to_drop(count: int, verdicts: Iterable[Judged]) -> Array:
    """Return for each of `count` texts the first rule that it breaks, or "".

    >>> texts = pa.array(["a", "red fox", "blue"], pa.large_string())
    >>> reasons_to_drop(3, judge(texts, Filter(min_chars=2, drop_matching="x$")))
    array(['too_short', 'matched', ''], dtype=object)
    """
    reasons = np.full(count, "", object)
    for _, rows, verdict in verdicts:
        reasons[rows[verdict.is_broken]] = verdict.reason
    return reasons


def languages_of(texts: pa.Array, languages: Sequence[str]) -> Array:
    """Return the one of `languages` that each text is in. One that shows none of them is English, or else the first.

    >>> languages_of(pa.array(["Hello.", "你好，世界。", "Bună ziua."]), ["en", "ro", "zh"]).tolist()
    ['en', 'zh', 'ro']
    """
    if len(languages) == 1:
        return np.full(len(texts), languages[0])
    starts = pl.Series(texts).str.head(_TELLING_CHARS)
    markers, enough = (LANGUAGES[code].marker for code in languages), starts.str.len_chars().to_numpy() / 100
    counts = [starts.str.count_matches(marker).to_numpy() if marker else enough for marker in markers]
    chosen: Array = np.array(languages)[np.argmax(counts, axis=0)]
    return chosen


def measured(texts: pa.Array, reasons: list[str], settings: Filter, languages: Sequence[str] = ("en",)) -> list[Row]:
    """Return for each dropped text the value that broke its rule, if the rule has one.

    >>> texts = pa.array(["a", "red fox"], pa.large_string())
    >>> measured(texts, ["too_short", "matched"], Filter(min_chars=2, drop_matching="f.x"))
    [{'characters': 1}, {'match': 'fox'}]
    """
    found: list[Row] = [{} for _ in reasons]
    for reason, measure in {"matched": _measure_match, "language": _measure_language}.items():
        if rows := [row for row, given in enumerate(reasons) if given == reason]:
            values = (value for batch in batches(texts.take(rows), BATCH_BYTES) for value in measure(batch, settings))
            for row, value in zip(rows, values, strict=True):
                found[row] = value
    limited = np.flatnonzero([reason not in ("matched", "not_matched", "language", "function") for reason in reasons])
    for _, judged, verdict in judge(texts.take(limited), settings, languages, [_length, _gopher, _c4_and_fineweb]):
        for at in np.flatnonzero(verdict.is_broken):
            if verdict.limit and verdict.reason == reasons[row := limited[judged[at]]]:
                amount = round(float(verdict.values[at]), 4)
                found[row] = {verdict.limit.measure: int(amount) if amount.is_integer() else amount}
    return found


def _length(texts: pa.Array, settings: Filter, language: str) -> Verdicts:
    lengths = Measure("characters", pl.Series(texts).str.len_chars().to_numpy())
    if settings.min_chars:
        yield Verdict.of(lengths, Limit("too_short", "min", lengths.name, settings.min_chars))
    if settings.max_chars:
        yield Verdict.of(lengths, Limit("too_long", "max", lengths.name, settings.max_chars))


def _patterns(texts: pa.Array, settings: Filter, language: str) -> Verdicts:
    if settings.drop_matching:
        yield Verdict("matched", pl.Series(texts).str.contains(settings.drop_matching).to_numpy())
    if settings.keep_matching:
        yield Verdict("not_matched", ~pl.Series(texts).str.contains(settings.keep_matching).to_numpy())


def _language(texts: pa.Array, settings: Filter, language: str) -> Verdicts:
    if not settings.languages:
        return
    if (unknown := min(set(settings.languages) - set(_language_codes().values()), default=None)) is not None:
        raise SettingsError(f"filter.languages: there is no language {unknown!r}. Use codes such as 'en', 'ro', 'zh'.")
    yield Verdict("language", np.array([code not in settings.languages for code in _detected(texts)]))


def _language_codes() -> dict[str, str]:
    return {code: _CLD2_CODES.get(code, code).partition("-")[0] for _, code in import_module("pycld2").LANGUAGES}


def _detected(texts: pa.Array) -> Iterator[str]:
    cld2, codes = import_module("pycld2"), _language_codes()
    readable = pl.Series(texts).str.replace_all(r"[\p{Cc}\p{Noncharacter_Code_Point}--\n]", " ")  # CLD2 refuses these
    return (codes.get(cld2.detect(text, isPlainText=True, bestEffort=True)[2][0][1], "unknown") for text in readable)


def _gopher(texts: pa.Array, settings: Filter, language: str) -> Verdicts:
    if settings.preset in ("", "c4"):
        return
    limits, rules = settings.limits(language), Gopher(texts, language)
    is_dropped = np.zeros(len(texts), bool)
    if settings.preset != "gopher-repetition":
        for verdict in _held_to(limits, rules.quality(LANGUAGES[language].stop_words)):
            is_dropped |= verdict.is_broken
            yield verdict
    if settings.preset != "gopher-quality":
        yield from _held_to(limits, rules.repetition(limits, is_dropped))


def _c4_and_fineweb(texts: pa.Array, settings: Filter, language: str) -> Verdicts:
    """FineWeb's own rules judge the text that C4's leave."""
    limits = settings.limits(language)
    if settings.removes_lines(language):
        lines = Lines(texts, language, settings.preset == "c4")
        yield from lines.verdicts()
        yield from _held_to(limits, [lines.sentences()])
    if settings.preset == "fineweb":
        left = lines.kept() if settings.removes_lines(language) else texts
        yield from _held_to(limits, fineweb.measures(left, language, limits))


def _held_to(limits: dict[str, list[Limit]], measures: Iterable[Measure]) -> Verdicts:
    return (Verdict.of(measure, limit) for measure in measures for limit in limits.get(measure.name, ()))


def _function(texts: pa.Array, settings: Filter, language: str) -> Verdicts:
    if not (name := settings.function):
        return
    keeps = []
    for answer in answers(name, FILTER, texts, settings.batch_size):
        if not isinstance(answer, bool):  # otherwise a forgotten `return` would drop everything
            raise wrong_answer(name, answer, "It must give True to keep, or False. For a number, name it in `score`")
        keeps.append(answer)
    yield Verdict("function", ~np.array(keeps))


def _measure_match(texts: pa.Array, settings: Filter) -> list[Row]:
    matches = pl.Series(texts).str.extract(settings.drop_matching, 0).str.head(_MATCH_CHARS)
    return [{"match": match} if match else {} for match in matches]


def _measure_language(texts: pa.Array, settings: Filter) -> list[Row]:
    if not find_spec("pycld2"):  # OUT may have been built on another machine
        return [{}] * len(texts)
    return [{"language": code} for code in _detected(texts)]


FILTERS: list[Rules] = [_length, _patterns, _language, _gopher, _c4_and_fineweb, _function]
