"""Samples the records that cleaning changed, and finds the options of [clean] that each change needs.

ftfy's fixes overlap: with `fix_encoding` off, `fix_c1_controls` still changes some mojibake. A text stays as it is only
if every fix that would change it is off, so a change is filed under all of those.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator

import ftfy
import numpy as np
import polars as pl

from corpus_assets.arrays import Array
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.clean.step import Change

_SAMPLES, _SEARCHED_CHARACTERS = 12, 1_000_000
_CONTEXT = 40  # characters on each side of a change
_REACH = 4000  # and those of its line that are looked at, if the excerpt alone is cleaned in another way
_WORD_END = re.compile(r"[ \r\n]")
_REST_OF_WORD = 16  # characters
_PARTS_OF_FIX_ENCODING = {"restore_byte_a0", "replace_lossy_sequences", "decode_inconsistent_utf8"}


def ftfy_config(settings: Clean) -> ftfy.TextFixerConfig:
    return ftfy.TextFixerConfig(**settings.model_dump(exclude={"replace", "conversations", "by_source"}))


def sample_changes(
    raw: pl.Series, prefiltered: pl.Series, final: pl.Series, rows: Array, config: ftfy.TextFixerConfig
) -> list[Change]:
    """Return a sample of the changes. ftfy's repairs, all in the candidate `rows`, are rare and so sampled apart."""
    raw, prefiltered, final = map(_starts, (raw, prefiltered, final))
    repaired = rows[(prefiltered.gather(rows) != final.gather(rows)).to_numpy()]
    changed = (raw != final).to_numpy(writable=True)
    changed[repaired] = False
    return [
        _change(raw[row], baseline[row], final[row], records, config)
        for baseline, some in ((raw, np.flatnonzero(changed)), (prefiltered, repaired))
        for row, records in _sample(some)
    ]


def sample_replacements(before: pl.Series, after: pl.Series) -> Iterator[Change]:
    before, after = _starts(before), _starts(after)
    for row, records in _sample(np.flatnonzero((before != after).to_numpy())):
        position = _first_difference(before[row], after[row])
        old, new = (_rest_of_line(texts[row], position) for texts in (before, after))
        yield Change(options=["replace"], records=records, before=old, after=new)


def options_that_change(text: str, config: ftfy.TextFixerConfig) -> list[str]:
    """Return the options that must all be off for ftfy to leave a text as it is.

    >>> options_that_change("“cafÃ©” &amp; ﬁsh", ftfy_config(Clean()))
    ['fix_encoding', 'fix_latin_ligatures', 'unescape_html']
    """
    fixes = {name: fix for name, fix in ftfy.FIXERS.items() if name not in _PARTS_OF_FIX_ENCODING}
    found = [name for name, fix in fixes.items() if getattr(config, name) and fix(text) != text]
    if config.fix_encoding and any(ftfy.fix_encoding(line) != line for line in text.split("\n")):
        found.append("fix_encoding")
    if config.normalization and not unicodedata.is_normalized(config.normalization, text):
        found.append("normalization")
    return sorted(found)


def _starts(texts: pl.Series) -> pl.Series:
    """Cut huge texts short, since each character of Python's strings may take four bytes."""
    is_huge = (texts.str.len_bytes() > _SEARCHED_CHARACTERS).any()
    return texts.str.head(_SEARCHED_CHARACTERS) if is_huge else texts


def _sample(rows: Array) -> Iterator[tuple[int, float]]:
    """Yield evenly spaced rows, each with the number of rows that it stands for."""
    chosen = rows[:: len(rows) // _SAMPLES + 1].tolist()
    return ((row, len(rows) / len(chosen)) for row in chosen)


def _change(raw: str, baseline: str, final: str, records: float, config: ftfy.TextFixerConfig) -> Change:
    """Return an excerpt of a record, from about where `final` first differs from `baseline`."""
    position = _first_difference(baseline, final)
    line, column = baseline.count("\n", 0, position), position - baseline.rfind("\n", 0, position) - 1
    start, end = _excerpt(raw, len(raw) - len(raw.split("\n", line)[-1]) + column)
    before, cut = raw[start:end], "…" if end < len(raw) else ""
    if (after := ftfy.fix_text(before, config)) != before and after in final:
        # The excerpt may end inside a damaged sequence. It may also look like mojibake only after the other fixes.
        options = options_that_change(raw[start : _word_end(raw, end)], config)
        may_be_mojibake = config.fix_encoding and "fix_encoding" not in options and not before.isascii()
        if may_be_mojibake and ftfy.fix_text(before, config._replace(fix_encoding=False)) != after:
            options.append("fix_encoding")
        return Change(options=sorted(options), records=records, before=before + cut, after=after + cut)
    # ftfy judges a line as a whole, and here the rest of the line made a difference.
    position = _first_difference(raw, final)
    start, end = raw.rfind("\n", 0, position) + 1, raw.find("\n", position) + 1 or len(raw)
    options = options_that_change(raw[max(start, position - _REACH) : min(end, position + _REACH)], config)
    before, after = (_rest_of_line(text, position) for text in (raw, final))
    return Change(options=options, records=records, before=before, after=after)


def _first_difference(one: str, other: str) -> int:
    return bisect_left(range(len(one)), True, key=lambda index: one[: index + 1] != other[: index + 1])


def _excerpt(text: str, position: int) -> tuple[int, int]:
    """Return where the text that is shown around a position begins and ends."""
    return max(text.rfind("\n", 0, position) + 1, position - _CONTEXT), _word_end(text, position + _CONTEXT)


def _rest_of_line(text: str, position: int) -> str:
    """Return an excerpt that ends with the line at the latest."""
    start, end = _excerpt(text, position)
    end = text.find("\n", position, end) + 1 or end
    return text[start:end] + ("…" if end < len(text) else "")


def _word_end(text: str, position: int) -> int:
    return position + len(_WORD_END.split(text[position : position + _REST_OF_WORD])[0])
