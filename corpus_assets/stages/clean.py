"""Cleaning: every text becomes `fix_text(text.strip()).strip()`, though few of them reach ftfy."""

import re
from contextlib import suppress
from functools import cache
from itertools import starmap

import ftfy
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.settings import Clean
from corpus_assets.stages.changes import Change, sample_changes, sample_replacements
from corpus_assets.stages.gate import Gate
from corpus_assets.stages.ragged import Ragged, offsets_of, positions_of
from corpus_assets.stages.words import WHITESPACE

_gate = cache(Gate)


def clean(texts: pa.Array, settings: Clean) -> pa.Array:
    return clean_and_compare(texts, settings)[0]


def clean_and_compare(texts: pa.Array, settings: Clean) -> tuple[pa.Array, list[Change]]:
    config, gate = _prepare(settings)
    trimmed = pc.utf8_trim(texts.cast(pa.large_string()), WHITESPACE)
    cleaned, rows = gate.screen(trimmed)
    gated, fixed = _fix_by_line(Ragged.from_arrow(trimmed).take(rows), config, gate)
    all_gated, all_fixed = (cleaned.clone().scatter(rows, pl.Series(some)) for some in (gated, fixed))
    changes = sample_changes(pl.Series(trimmed), all_gated, all_fixed, rows, config)
    cleaned.scatter(rows, pl.Series(pc.utf8_trim(fixed, WHITESPACE)))  # elsewhere only quotes changed
    if settings.replace:
        replaced = cleaned.str.replace_many(_longest_first(settings), leftmost=True)
        changes += sample_replacements(cleaned, replaced)
        cleaned = replaced.str.strip_chars(WHITESPACE)
    return _to_arrow(cleaned), changes


def clean_one(text: str, settings: Clean) -> str:
    """The plain way, which also takes text that is not valid Unicode."""
    fixed = _fix(text.strip(), _prepare(settings)[0]).strip()
    if table := _longest_first(settings):
        fixed = re.sub("|".join(map(re.escape, table)), lambda match: table[match[0]], fixed)
    return fixed.strip()


def _to_arrow(texts: pl.Series) -> pa.Array:
    return texts.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def _longest_first(settings: Clean) -> dict[str, str]:
    return dict(sorted(settings.replace.items(), key=lambda pair: -len(pair[0])))


def _prepare(settings: Clean) -> tuple[ftfy.TextFixerConfig, Gate]:
    config = ftfy.TextFixerConfig(**settings.model_dump(exclude={"replace"}))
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
