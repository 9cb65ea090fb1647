"""The pre-filter in front of ftfy: column operations that find the few texts that ftfy has to see.

Its patterns are built from ftfy's own tables. They may send too many candidates to ftfy, but never too few.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa
from ftfy import TextFixerConfig, badness, chardata, fixes

from corpus_assets.arrays import Array, Ragged, positions_of, slices

_VERBOSE_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]])*\]|#[^\n]*|.", re.DOTALL)
_CURLY = b"\xe2\x80"  # the first two of the three bytes of a curly quote
_HANGUL_JAMO = range(0x1100, 0x1200)  # letters that compose with the one before


class PreFilter:
    def __init__(self, config: TextFixerConfig) -> None:
        self._config = config
        self._replacements = _context_free_replacements(config)
        controls = _character_class([*chardata.CONTROL_CHARS, *map(ord, "\u2028\u2029")])
        simple = [controls, chardata.HTML_ENTITY_RE.pattern, chardata.C1_CONTROL_RE.pattern]
        self._needs_ftfy = "|".join([*simple, _badness_pattern({})] if config.fix_encoding else simple)
        self._unstable = _unstable_characters(config.normalization) if config.normalization else None
        quotes = {old: new for old, new in self._replacements.items() if new in "'\"" and old.encode()[:2] == _CURLY}
        self._straight = np.zeros(256, np.uint8)
        self._straight[[old.encode()[2] for old in quotes]] = [*map(ord, quotes.values())]
        # One pattern finds everything that the tests in `apply` might find, before or after the replacements.
        patterns = [*simple, "\r", _badness_pattern(quotes) if config.fix_encoding else None, self._unstable]
        if others := [ord(old[0]) for old in self._replacements.keys() - quotes.keys()]:
            patterns.append(_character_class(others))
        self._candidate = "|".join(filter(None, patterns))

    def screen(self, texts: pa.Array) -> tuple[pl.Series, Array]:
        """Return the texts with their curly quotes fixed, and the candidates: the rows that may need another fix."""
        series, longest = pl.Series(texts), self._config.max_decode_length
        rows = np.flatnonzero((series.str.contains(self._candidate) | (series.str.len_bytes() > longest)).to_numpy())
        if self._config.uncurl_quotes:
            series = pl.Series(_uncurl(Ragged.from_arrow(texts), self._straight).to_strings())
        return series, rows

    def apply(self, texts: pa.Array) -> tuple[pl.Series, Array]:
        """Return the texts after all context-free fixes, and the rows where ftfy might do more."""
        (fixed, rows), longest = self.screen(texts), self._config.max_decode_length
        before = pl.Series(texts).gather(rows)
        after = before.str.replace_many(self._replacements) if self._replacements else before
        is_long = before.str.len_chars() > longest
        needs_ftfy = (is_long | after.str.contains(f"\r|{self._needs_ftfy}")).to_numpy(writable=True)
        # ftfy repeats its fixes until nothing changes, so it sees both forms.
        rest = np.flatnonzero(~needs_ftfy & (before != after).to_numpy())
        needs_ftfy[rest] = before.gather(rest).str.contains(self._needs_ftfy).to_numpy()
        if self._unstable and (form := self._config.normalization):
            rest = np.flatnonzero(~needs_ftfy)
            rest = rest[after.gather(rest).str.contains(self._unstable).to_numpy()]
            needs_ftfy[rest] = [not unicodedata.is_normalized(form, text) for text in after.gather(rest)]
        return fixed.scatter(rows, after), rows[needs_ftfy]


def _uncurl(texts: Ragged, straight: Array) -> Ragged:
    """Straighten quotes, the only common fix, directly on the bytes. `straight` is indexed by a quote's last byte."""
    data = texts.values
    starts = positions_of(_CURLY[0], data)
    starts = starts[(data[starts + 1] == _CURLY[1]) & (straight[data[starts + 2]] > 0)]
    if not len(starts):
        return texts
    kept = slices(data, np.append(0, starts + 3), np.append(starts + 1, len(data)))
    kept.values[kept.offsets[1:-1] - 1] = straight[data[starts + 2]]
    return Ragged(texts.offsets - 2 * np.searchsorted(starts, texts.offsets), kept.values)


def _context_free_replacements(config: TextFixerConfig) -> dict[str, str]:
    fixers = [  # in ftfy's order
        (config.fix_latin_ligatures, fixes.fix_latin_ligatures),
        (config.fix_character_width, fixes.fix_character_width),
        (config.uncurl_quotes, fixes.uncurl_quotes),
        (config.fix_line_breaks, fixes.fix_line_breaks),
    ]
    plane = "".join(map(chr, range(0x10000)))
    quotes = chardata.SINGLE_QUOTE_RE.findall(plane) + chardata.DOUBLE_QUOTE_RE.findall(plane)
    replacements = {}
    for original in [*map(chr, chardata.LIGATURES), *map(chr, chardata.WIDTH_MAP), *quotes, "\r\n"]:
        text = original
        for wanted, fix in fixers:
            text = fix(text) if wanted else text
        if text != original:
            replacements[original] = text
    return replacements


def _badness_pattern(replacements: dict[str, str]) -> str:
    """Translate ftfy's mojibake pattern for Rust, whose verbose mode and whose `\\w` and `\\s` differ from Python's.

    Wherever the pattern matches the result of one of the `replacements`, it is widened to match the original too.
    """
    wider = {r"\w": r"(?:_|[^\s[:punct:]])", r"\s": r"[\s\x1c-\x1f]", "^": "(?m:^)"}

    def translate(token: str) -> str:
        also = [old for old, new in replacements.items() if token not in "|?*+()" and re.fullmatch(token, new)]
        token = wider.get(token, token)
        return f"(?:{token}|{_character_class(map(ord, also))})" if also else token

    tokens = _VERBOSE_TOKEN.findall(badness.BADNESS_RE.pattern)
    return "".join(translate(token) for token in tokens if token[0] not in "# \t\n")


@cache
def _unstable_characters(form: str) -> str:
    """Return a regex class of every character that could change, or change a neighbour, when normalized to `form`."""
    stable = (
        code
        for code in range(0x10000)
        if unicodedata.category(character := chr(code)) not in ("Mn", "Mc", "Me", "Cs")
        and code not in _HANGUL_JAMO
        and unicodedata.is_normalized(form, character)  # type: ignore[arg-type]
    )
    return f"[^{_character_class(stable)}]"


def _character_class(codes: Iterable[int]) -> str:
    runs = [list(run) for _, run in groupby(enumerate(sorted(codes)), lambda pair: pair[1] - pair[0])]
    return "[" + "".join(rf"\x{{{run[0][1]:x}}}-\x{{{run[-1][1]:x}}}" for run in runs) + "]"
