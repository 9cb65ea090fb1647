"""Cleans prose with the result of `ftfy.fix_text(text.strip()).strip()`, though few texts reach ftfy.

The pre-filter picks the candidates, and only their suspect lines are repaired one by one. Two things are kept from
ftfy's changes: code, and a capital letter before a closing quotation mark, which it takes for mojibake.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, pairwise, starmap

import ftfy
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import WHITESPACE, Array, Ragged, offsets_of, positions_of
from corpus_assets.arrays.ragged import stack
from corpus_assets.arrays.utf8 import every_nth_character
from corpus_assets.steps.clean.changes import ftfy_config, sample_changes, sample_replacements
from corpus_assets.steps.clean.find_code import Span, code_by_look
from corpus_assets.steps.clean.prefilter import PreFilter
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.clean.step import Change
from corpus_assets.steps.read.text.markup import code_spans

Parts = list[str]  # of a text, which are prose and code in turns

_prefilter = cache(PreFilter)
_BLANK_LINES = rf"\A[{WHITESPACE}]*\n"
# An opening quote after ASCII or a dash is not part of mojibake, so neither is the quote that closes it.
_QUOTATION = re.compile(
    r"[„“‚‘«»‹›](?<![^\x00-\x7f—–…«„“].)"  # the quote comes first, so that the search can skip to it
    r"(?:(?<=[„“])[^„“”]*+[“”]|(?<=[‚‘])[^‚‘’]*+[‘’]|(?<=[«»])[^«»]*+[«»]|(?<=[‹›])[^‹›]*+[‹›])(?!\w)"
)
_CAPITAL_AND_QUOTE = r"[\p{Lu}&&[^A-Z]][“”‘’«»‹›]"
_PIECE_BYTES, _LINE_FEED = 1 << 20, re.compile(b"\n")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_GUARD = "\ufdd1\ufdd2"  # non-characters, which ftfy leaves alone


def clean(texts: pa.Array, settings: Clean, markup: str = "none") -> pa.Array:
    return clean_and_compare(texts, settings, markup)[0]


def clean_in_every_way(texts: pa.Array, settings: Clean) -> pa.Array:
    """Return for each text all that cleaning may make of it, on lines of their own.

    This is for texts that are searched for in records, since the rest of a record decides whether they are code there.

    >>> clean_in_every_way(pa.array(["a &amp; b", "c"]), Clean()).to_pylist()
    ['a & b\\na &amp; b', 'c']
    """
    joined = by_look = pl.Series(clean(texts, settings))
    for markup in ("prose", "code"):
        other = pl.Series(clean(texts, settings, markup))
        joined = joined.zip_with(other == by_look, joined + "\n" + other)
    return _to_arrow(joined)


def clean_and_compare(
    texts: pa.Array, settings: Clean, markup: str = "none", indented: bool = False
) -> tuple[pa.Array, list[Change]]:
    """Return the cleaned texts, and a sample of the changes.

    `markup` says where the texts have code: "code" for all of a text, "prose" for none of it, a language of
    `read.text.markup`, or "none" if only their look can tell.
    Texts that are `indented` come without white space at their end, and keep their first line's indentation.
    """
    texts = texts.cast(pa.large_string())
    trimmed = texts if indented else pc.utf8_trim(texts, WHITESPACE)
    if markup == "code":
        cleaned, changes = pl.Series(trimmed), list[Change]()
    elif markup == "none":
        cleaned, rows, changes = _repair_by_look(trimmed, settings)
        cleaned.scatter(rows, _stripped(cleaned.gather(rows), indented))  # elsewhere only quotes changed
    else:
        pages, changes = _repair_parts([_parts_by_markup(page, markup) for page in trimmed.to_pylist()], settings)
        cleaned = _stripped(pages, indented)
    if settings.replace:
        replaced = cleaned.str.replace_many(_longest_first(settings), leftmost=True)
        changes += sample_replacements(cleaned, replaced)
        cleaned = _stripped(replaced, indented)
    return _to_arrow(cleaned), changes


def clean_one(text: str, settings: Clean, markup: str = "none", indented: bool = False) -> str:
    """Clean one text without the pre-filter. This is the reference, and also takes text that is not valid Unicode."""

    def strip(text: str) -> str:
        return re.sub(_BLANK_LINES, "", text).rstrip() if indented else text.strip()

    text, config = strip(text), _prepare(settings)[0]
    if markup != "none":
        fixed = _fix_parts(_parts_by_markup(text, markup), config)
    else:
        fixed = _fix_around_quotations(text, config)
        if fixed != text:
            encodable = text.encode(errors="replace").decode()
            spans = code_by_look(pl.Series([encodable])).get(0)
            fixed = _fix_parts(_parts_by_look(text, spans, settings), config) if spans else fixed
    fixed = strip(ftfy.fixes.fix_surrogates(fixed))
    if table := _longest_first(settings):
        fixed = re.sub("|".join(map(re.escape, table)), lambda match: table[match[0]], fixed)
    return strip(fixed)


def _repair(texts: pa.Array, settings: Clean) -> tuple[pl.Series, pl.Series, Array]:
    """Return the texts after the pre-filter and after ftfy, and the rows that the pre-filter took for candidates."""
    config, prefilter = _prepare(settings)
    screened, rows = prefilter.screen(texts)
    candidates = Ragged.from_arrow(texts).take(rows)
    prefiltered, fixed = _fix_in_pieces(candidates, config, prefilter)
    raw = pl.Series(candidates.to_strings())
    repaired = (prefiltered != fixed).arg_true()
    quoting = repaired.filter(raw[repaired].str.contains(_CAPITAL_AND_QUOTE))
    guarded = pl.Series([*map(_with_quotations_guarded, raw[quoting])], dtype=pl.String)
    if (has_guard := guarded != raw[quoting]).any():
        again = _fix_in_pieces(Ragged.from_arrow(_to_arrow(guarded.filter(has_guard))), config, prefilter)[1]
        fixed.scatter(quoting.filter(has_guard), again.str.replace_all(_GUARD, "", literal=True))
    return screened.clone().scatter(rows, prefiltered), screened.scatter(rows, fixed), rows


def _repair_by_look(texts: pa.Array, settings: Clean) -> tuple[pl.Series, Array, list[Change]]:
    """Return the repaired texts, the rows where more than quotes may have changed, and a sample of the changes.

    All texts are repaired as prose first, so that only those that change have to be searched for code.
    """
    raw = pl.Series(texts)
    prefiltered, fixed, candidates = _repair(texts, settings)
    changed = (raw != fixed).arg_true().to_numpy()
    spans = code_by_look(raw.gather(changed))
    with_code = changed[[*spans]]
    originals = raw.gather(with_code)
    fixed.scatter(with_code, originals)
    prefiltered.scatter(with_code, originals)
    changes = sample_changes(raw, prefiltered, fixed, candidates, ftfy_config(settings))
    if spans:
        parts = [_parts_by_look(text, code, settings) for text, code in zip(originals, spans.values(), strict=True)]
        repaired, more_changes = _repair_parts(parts, settings)
        fixed.scatter(with_code, repaired)
        changes += more_changes
    return fixed, np.union1d(candidates, with_code), changes


def _repair_parts(texts: list[Parts], settings: Clean) -> tuple[pl.Series, list[Change]]:
    """Return the texts with their prose repaired, and a sample of the changes."""
    prose = pa.array([part for parts in texts for part in parts[::2]], pa.large_string())
    prefiltered, fixed, candidates = _repair(prose, settings)
    changes = sample_changes(pl.Series(prose), prefiltered, fixed, candidates, ftfy_config(settings))
    in_order = iter(fixed.to_list())
    for parts in texts:
        parts[::2] = [next(in_order) for _ in parts[::2]]
    return pl.Series([*map("".join, texts)], dtype=pl.String), changes


def _parts_by_markup(text: str, markup: str) -> Parts:
    if markup in ("prose", "code"):
        return [text] if markup == "prose" else ["", text]
    return _cut_at(text, code_spans(text, markup))


def _parts_by_look(text: str, spans: list[Span], settings: Clean) -> Parts:
    """Return the parts of a text. That some are code is a guess, so `unescape_html = true` holds for them too."""
    parts = _cut_at(text, spans)
    if settings.unescape_html is True:
        parts[1::2] = map(_unescaped, parts[1::2])
    return parts


def _cut_at(text: str, spans: Iterable[Span]) -> Parts:
    return [text[start:end] for start, end in pairwise([0, *chain(*spans), len(text)])]


def _unescaped(text: str) -> str:
    """Decode entities until none is left, as ftfy does."""
    decoded = ftfy.fixes.unescape_html(text)
    while decoded != text:
        text, decoded = decoded, ftfy.fixes.unescape_html(decoded)
    return decoded


def _fix_parts(parts: Parts, config: ftfy.TextFixerConfig) -> str:
    parts[::2] = (_fix_around_quotations(prose, config) for prose in parts[::2])
    return "".join(parts)


def _fix_around_quotations(text: str, config: ftfy.TextFixerConfig) -> str:
    safe = _with_quotations_guarded(text)
    return _fix(text, config) if safe == text else _fix(safe, config).replace(_GUARD, "")


def _with_quotations_guarded(text: str) -> str:
    """Put a guard before some closing quotes: ftfy would read the end of „Î” as the two bytes of Δ."""

    def guarded(match: re.Match[str]) -> str:
        looks_bad = match[0][-2].isupper() and ftfy.badness.is_bad(match[0][-2:])
        return match[0][:-1] + _GUARD + match[0][-1] if looks_bad else match[0]

    return _QUOTATION.sub(guarded, text)


def _stripped(texts: pl.Series, indented: bool) -> pl.Series:
    if indented:
        return texts.str.strip_chars_end(WHITESPACE).str.replace(_BLANK_LINES, "")
    return texts.str.strip_chars(WHITESPACE)


def _to_arrow(texts: pl.Series) -> pa.Array:
    return texts.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def _longest_first(settings: Clean) -> dict[str, str]:
    return dict(sorted(settings.replace.items(), key=lambda pair: -len(pair[0])))


def _prepare(settings: Clean) -> tuple[ftfy.TextFixerConfig, PreFilter]:
    config = ftfy_config(settings)
    return config, _prefilter(config)


def _fix_in_pieces(texts: Ragged, config: ftfy.TextFixerConfig, prefilter: PreFilter) -> list[pl.Series]:
    """Return the texts after the pre-filter and after ftfy. Each line takes memory, so few are fixed at a time."""
    data = texts.values
    feeds = (_LINE_FEED.search(data.data, at, at + _PIECE_BYTES) for at in range(_PIECE_BYTES, len(data), _PIECE_BYTES))
    pieces = Ragged(np.union1d(texts.offsets, np.array([feed.end() for feed in feeds if feed], int)), data)
    pieces = Ragged(np.union1d(pieces.offsets, np.fromiter(_ftfy_cuts(pieces, config.max_decode_length), int)), data)
    firsts = np.searchsorted(pieces.offsets, texts.offsets)
    tags_before = np.searchsorted(positions_of(ord("<"), data), pieces.offsets)
    follows_tag, fixed = tags_before[:-1] > np.repeat(tags_before[firsts[:-1]], np.diff(firsts)), []
    for batch in pieces.batches(_PIECE_BYTES):
        fixed.append(_fix_by_line(batch, follows_tag[: len(batch)], config, prefilter))
        follows_tag = follows_tag[len(batch) :]
    stages = map(stack, zip(*fixed, strict=True))
    return [pl.Series(Ragged(stage.offsets[firsts], stage.values).to_strings()) for stage in stages]


def _fix_by_line(
    texts: Ragged, follows_tag: Array, config: ftfy.TextFixerConfig, prefilter: PreFilter
) -> tuple[Ragged, Ragged]:
    """Return the texts after the pre-filter and after ftfy, which works by line and so gets only suspect lines."""
    segments = _lines(texts)
    lines, first_lines = pl.Series(segments.to_strings()), np.searchsorted(segments.offsets, texts.offsets)
    prefiltered, rows = prefilter.apply(segments.to_strings())
    # Under "auto", a "<" switches unescaping off for its line and the rest of its text.
    tags_before = offsets_of(lines.str.contains("<", literal=True).to_numpy())
    in_tagged_text = (
        tags_before[rows + 1] > np.repeat(tags_before[first_lines[:-1]] - follows_tag, np.diff(first_lines))[rows]
    )
    in_html = config._replace(unescape_html=False) if config.unescape_html == "auto" else config
    configs = (in_html if tagged else config for tagged in in_tagged_text)
    inputs = list(zip(lines.gather(rows), configs, strict=True))
    repaired, hard = prefilter.apply(pa.array(starmap(_unescape_and_decode, inputs), pa.large_string()))
    repaired = repaired.scatter(hard, pl.Series([_fix(*inputs[row]) for row in hard], dtype=pl.String))

    def as_texts(lines: pl.Series) -> Ragged:
        flat = Ragged.from_arrow(_to_arrow(lines))
        return Ragged(flat.offsets[first_lines], flat.values)

    return as_texts(prefiltered), as_texts(prefiltered.scatter(rows, repaired))


def _unescape_and_decode(line: str, config: ftfy.TextFixerConfig) -> str:
    """Take ftfy's first steps: undo entities and plain mojibake. Most lines then pass the pre-filter."""
    if config.unescape_html and "&" in line:
        line = ftfy.fixes.unescape_html(line)
    if config.fix_encoding and not line.isascii() and "\ufffd" not in line:
        for encoding in ftfy.chardata.CHARMAP_ENCODINGS:
            if ftfy.chardata.possible_encoding(line, encoding):
                with suppress(UnicodeDecodeError):
                    decoded = line.encode(encoding).decode()
                    return decoded if _is_plainly_bad(line) else line
                break
    return line


def _is_plainly_bad(line: str) -> bool:
    """Return whether ftfy's pattern finds mojibake. It is slow, so it begins just before the end of the ASCII."""
    start = _NOT_ASCII.search(line)
    return bool(start and ftfy.badness.BADNESS_RE.search(line, max(start.start() - 3, 0)))


def _lines(texts: Ragged) -> Ragged:
    begins = np.append(False, texts.values == ord("\n"))
    begins[texts.offsets] = True
    return Ragged(np.flatnonzero(begins), texts.values)


def _ftfy_cuts(texts: Ragged, longest: int) -> Iterator[int]:
    """Yield where ftfy cuts the lines of more than `longest` characters. It takes each part for a line."""
    for row in np.flatnonzero(texts.lengths > longest).tolist():
        lines = _lines(Ragged(np.array([0, len(texts[row])]), texts[row]))
        for line in np.flatnonzero(lines.lengths > longest).tolist():
            yield from texts.offsets[row] + lines.offsets[line] + every_nth_character(lines[line], longest)


def _fix(text: str, config: ftfy.TextFixerConfig) -> str:
    # UTF-8 cannot hold a surrogate, so none may stay, whatever `fix_surrogates` says.
    return ftfy.fixes.fix_surrogates(ftfy.fix_text(text, config))
