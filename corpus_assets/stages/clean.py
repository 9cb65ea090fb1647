"""Cleaning: a text becomes `fix_text(text.strip()).strip()`, though few texts reach ftfy.

Two things are kept from ftfy: code, and a capital letter before a closing quotation mark, which it takes for mojibake.
"""

import re
from contextlib import suppress
from functools import cache
from itertools import chain, pairwise, starmap

import ftfy
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.settings import Clean
from corpus_assets.stages.changes import Change, sample_changes, sample_replacements
from corpus_assets.stages.gate import Gate
from corpus_assets.stages.markup import code_spans
from corpus_assets.stages.ragged import Array, Ragged, offsets_of, positions_of
from corpus_assets.stages.words import WHITESPACE

_gate = cache(Gate)
_BLANK_LINES = rf"\A[{WHITESPACE}]*\n"
# A mark that follows ASCII or a dash is no part of mojibake, so the mark that closes it is none either.
_QUOTATION = re.compile(
    r"(?<![^\x00-\x7f—–…«„“])(?:[„“][^„“”]*+[“”]|[‚‘][^‚‘’]*+[‘’]|[«»][^«»]*+[«»]|[‹›][^‹›]*+[‹›])(?!\w)"
)
_CAPITAL_AND_MARK = r"[\p{Lu}&&[^A-Z]][“”‘’«»‹›]"
_GUARD = "\ufdd1\ufdd2"  # non-characters, which ftfy leaves alone


def clean(texts: pa.Array, settings: Clean) -> pa.Array:
    return clean_and_compare(texts, settings)[0]


def clean_and_compare(
    texts: pa.Array, settings: Clean, markup: str = "none", indented: bool = False
) -> tuple[pa.Array, list[Change]]:
    """Return the cleaned texts, and a sample of the changes.

    `markup` says where the texts have code: it is "none", "code" for all of a text, or a language of `stages.markup`.
    Texts that are `indented` come without white space at their end, and keep that of their first line.
    """
    texts = texts.cast(pa.large_string())
    trimmed = texts if indented else pc.utf8_trim(texts, WHITESPACE)
    if markup == "code":
        cleaned, changes = pl.Series(trimmed), list[Change]()
    elif markup == "none":
        cleaned, rows, changes = _repair(trimmed, settings)
        cleaned.scatter(rows, _stripped(cleaned.gather(rows), indented))  # elsewhere only quotes changed
    else:
        pages, changes = _repair_pages(trimmed, settings, markup)
        cleaned = _stripped(pages, indented)
    if settings.replace:
        replaced = cleaned.str.replace_many(_longest_first(settings), leftmost=True)
        changes += sample_replacements(cleaned, replaced)
        cleaned = _stripped(replaced, indented)
    return _to_arrow(cleaned), changes


def clean_one(text: str, settings: Clean, markup: str = "none", indented: bool = False) -> str:
    """The plain way, which also takes text that is not valid Unicode."""

    def strip(text: str) -> str:
        return re.sub(_BLANK_LINES, "", text).rstrip() if indented else text.strip()

    parts, config = _prose_and_code(strip(text), markup), _prepare(settings)[0]
    parts[::2] = (_fix_around_quotations(prose, config) for prose in parts[::2])
    fixed = strip("".join(parts))
    if table := _longest_first(settings):
        fixed = re.sub("|".join(map(re.escape, table)), lambda match: table[match[0]], fixed)
    return strip(fixed)


def _repair(texts: pa.Array, settings: Clean) -> tuple[pl.Series, Array, list[Change]]:
    """Return the texts after ftfy, the rows that had to pass more than the gate, and a sample of the changes."""
    config, gate = _prepare(settings)
    screened, rows = gate.screen(texts)
    doubted = Ragged.from_arrow(texts).take(rows)
    gated, fixed = map(pl.Series, _fix_by_line(doubted, config, gate))
    raw = pl.Series(doubted.to_strings())
    quoting = (raw.str.contains(_CAPITAL_AND_MARK) & (gated != fixed)).arg_true()
    fixed.scatter(quoting, pl.Series([_fix_around_quotations(text, config) for text in raw[quoting]], dtype=pl.String))
    all_gated, all_fixed = (screened.clone().scatter(rows, some) for some in (gated, fixed))
    return all_fixed, rows, sample_changes(pl.Series(texts), all_gated, all_fixed, rows, config)


def _repair_pages(pages: pa.Array, settings: Clean, markup: str) -> tuple[pl.Series, list[Change]]:
    split = [_prose_and_code(page, markup) for page in pages.to_pylist()]
    prose = pa.array([part for parts in split for part in parts[::2]], pa.large_string())
    repaired, _, changes = _repair(prose, settings)
    in_order = iter(repaired.to_list())
    for parts in split:
        parts[::2] = [next(in_order) for _ in parts[::2]]
    return pl.Series([*map("".join, split)], dtype=pl.String), changes


def _prose_and_code(text: str, markup: str) -> list[str]:
    """Return the parts of a text, which are prose and code in turns."""
    if markup in ("none", "code"):
        return [text] if markup == "none" else ["", text]
    return [text[start:end] for start, end in pairwise([0, *chain(*code_spans(text, markup)), len(text)])]


def _fix_around_quotations(text: str, config: ftfy.TextFixerConfig) -> str:
    """As `fix_text`, which would read the end of „Î” as the two bytes of Δ."""

    def guarded(match: re.Match[str]) -> str:
        looks_bad = match[0][-2].isupper() and ftfy.badness.is_bad(match[0][-2:])
        return match[0][:-1] + _GUARD + match[0][-1] if looks_bad else match[0]

    safe = _QUOTATION.sub(guarded, text)
    return _fix(text, config) if safe == text else _fix(safe, config).replace(_GUARD, "")


def _stripped(texts: pl.Series, indented: bool) -> pl.Series:
    if indented:
        return texts.str.strip_chars_end(WHITESPACE).str.replace(_BLANK_LINES, "")
    return texts.str.strip_chars(WHITESPACE)


def _to_arrow(texts: pl.Series) -> pa.Array:
    return texts.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def _longest_first(settings: Clean) -> dict[str, str]:
    return dict(sorted(settings.replace.items(), key=lambda pair: -len(pair[0])))


def _prepare(settings: Clean) -> tuple[ftfy.TextFixerConfig, Gate]:
    config = ftfy.TextFixerConfig(**settings.model_dump(exclude={"replace", "by_source"}))
    return config, _gate(config)


def _fix_by_line(texts: Ragged, config: ftfy.TextFixerConfig, gate: Gate) -> tuple[pa.Array, pa.Array]:
    """The texts after the gate, and after ftfy. That works line by line, so it need not see a whole document."""
    segments = _segments(texts, config.max_decode_length)
    lines, first_lines = pl.Series(segments.to_strings()), np.searchsorted(segments.offsets, texts.offsets)
    gated, rows = gate.apply(segments.to_strings())
    # Under "auto", a "<" switches unescaping off for its line and the rest of its text.
    tags_before = offsets_of(lines.str.contains("<", literal=True).to_numpy())
    in_tagged_text = tags_before[rows + 1] > np.repeat(tags_before[first_lines[:-1]], np.diff(first_lines))[rows]
    in_html = config._replace(unescape_html=False) if config.unescape_html == "auto" else config
    suspects = [
        (line, in_html if tagged else config) for line, tagged in zip(lines.gather(rows), in_tagged_text, strict=True)
    ]
    repaired, hard = gate.apply(pa.array(starmap(_first_steps, suspects), pa.large_string()))
    repaired = repaired.scatter(hard, pl.Series([_fix(*suspects[row]) for row in hard], dtype=pl.String))

    def as_texts(lines: pl.Series) -> pa.Array:
        flat = Ragged.from_arrow(_to_arrow(lines))
        return Ragged(flat.offsets[first_lines], flat.values).to_strings()

    return as_texts(gated), as_texts(gated.scatter(rows, repaired))


def _first_steps(line: str, config: ftfy.TextFixerConfig) -> str:
    """How ftfy begins, with entities and with plain mojibake. Most lines then pass the gate."""
    if config.unescape_html and "&" in line:
        line = ftfy.fixes.unescape_html(line)
    if config.fix_encoding and not line.isascii() and "\ufffd" not in line:
        for encoding in ftfy.chardata.CHARMAP_ENCODINGS:
            if ftfy.chardata.possible_encoding(line, encoding):
                with suppress(UnicodeDecodeError):
                    decoded = line.encode(encoding).decode()
                    return decoded if ftfy.badness.is_bad(line) else line
                break
    return line


def _segments(texts: Ragged, longest: int) -> Ragged:
    """The lines of all texts, long ones cut as ftfy cuts them."""
    lines = Ragged(np.union1d(texts.offsets, positions_of(ord("\n"), texts.values) + 1), texts.values)
    cuts = [
        lines.offsets[row] + np.flatnonzero(lines[row] & 0xC0 != 0x80)[::longest]
        for row in np.flatnonzero(lines.lengths > longest).tolist()
    ]
    return Ragged(np.union1d(lines.offsets, np.concatenate(cuts)), texts.values) if cuts else lines


def _fix(text: str, config: ftfy.TextFixerConfig) -> str:
    # UTF-8 cannot hold a surrogate, so none may stay, whatever `fix_surrogates` says.
    return ftfy.fixes.fix_surrogates(ftfy.fix_text(text, config))
