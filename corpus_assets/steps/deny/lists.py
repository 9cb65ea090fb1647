"""Reading lists of phrases, and hiding their phrases in what is shown to people. No message here quotes a phrase."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from corpus_assets.arrays import Ragged
from corpus_assets.arrays.phrases import Phrases, fold, fold_text, unfolded_positions
from corpus_assets.errors import BadRecordError, CorpusError
from corpus_assets.publish.steps import NOT_SHOWN
from corpus_assets.steps.clean.repair import clean
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.read.decoding import as_utf8
from corpus_assets.steps.read.records.parse import split_lines

_TELLING_BYTES = 5  # less of a phrase says nothing about it


def forms_of(phrases: list[str], cleanings: Collection[Clean]) -> pl.DataFrame:
    """Return each distinct folded `phrase` that these may be in a text, with the `index` of the first to give it.

    A phrase may have been copied from RAW or from a dataset, and cleaning spares code and the kept columns.
    """
    typed = pa.array(phrases, pa.large_string())
    composed = [[unicodedata.normalize(form, phrase) for phrase in phrases] for form in ("NFC", "NFD")]
    cleaned = [clean(typed, cleaning, markup) for cleaning in cleanings for markup in ("prose", "code")]
    forms = [Ragged.from_arrow(pa.array(form, typed.type)) for form in [typed, *composed, *cleaned]]
    table = pl.concat(pl.DataFrame({"phrase": fold(form).to_bytes()}).with_row_index() for form in forms)
    # Where `replace` takes a whole phrase, what is left says nothing about it.
    markers = [fold_text(value) for cleaning in cleanings for value in cleaning.replace.values()]
    is_typed = pl.int_range(pl.len()) < len(phrases)
    table = table.filter(
        pl.col("phrase") != b"", is_typed | ~pl.col("phrase").is_in(pl.Series(markers, dtype=pl.Binary).implode())
    )
    return table.sort("index", "phrase").unique("phrase", keep="first", maintain_order=True)


def listed_phrases(files: Iterable[str], cleaning: Clean) -> pl.DataFrame:
    """Return each folded `phrase` of the lists, with the number of its `list` and its `line` there, both from 1."""
    return pl.concat(
        forms_of(_lines_of(Path(file)), [cleaning]).select("phrase", list=number, line=pl.col("index") + 1)
        for number, file in enumerate(files, 1)
    )


def without_phrases(text: str, files: tuple[str, ...], versions: tuple[str, ...]) -> str:
    """Return a text with a marker in the place of each listed phrase, and of the start of one where the text is cut."""
    phrases, folded = _phrases(files, versions), fold_text(text)
    found = phrases.matches(np.frombuffer(folded, np.uint8))
    spans = sorted([*zip(found.starts, found.ends, strict=True), *_cut_short(folded, phrases)])
    if not spans:
        return text
    data = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
    firsts_and_lasts = unfolded_positions(Ragged(np.array([0, len(data)]), data), np.array(spans) - (0, 1))
    return NOT_SHOWN.join(_between(data.tobytes(), firsts_and_lasts.tolist()))


def _cut_short(folded: bytes, phrases: Phrases) -> Iterator[tuple[int, int]]:
    """Yield the spans before an ellipsis with which one of the sorted phrases begins."""
    for cut in re.finditer("…".encode(), folded):
        for start in range(max(cut.start() - phrases.longest, 0), cut.start() - _TELLING_BYTES + 1):
            beginning = folded[start : cut.start()]
            nearest = min(bisect_left(phrases.folded, beginning), len(phrases.folded) - 1)
            if phrases.folded[nearest].startswith(beginning):
                yield start, cut.start()


@lru_cache(1)
def _phrases(files: tuple[str, ...], versions: tuple[str, ...]) -> Phrases:
    try:
        return Phrases(listed_phrases(files, Clean())["phrase"].sort())
    except CorpusError:  # the step fails with it, and that message is shown through here
        return Phrases([])


def _between(text: bytes, spans: list[list[int]]) -> Iterator[str]:
    """Yield the text around spans, each given by the first bytes of its first and last characters."""
    done = 0
    for first, last in spans:
        if first >= done:
            yield text[done:first].decode(errors="ignore")
        done = max(done, last + 1)
    yield text[done:].decode(errors="ignore")


def _lines_of(path: Path) -> list[str]:
    try:
        lines, bad = split_lines(b"".join(as_utf8([path.read_bytes()], "utf-8")[0]))
    except BadRecordError as error:
        bad = {error.line: error.problem}
    except OSError as error:
        raise CorpusError(f"{path} cannot be read: {error}") from None
    if bad:
        raise CorpusError(f"{path}, line {min(bad) + 1:,}: it is not valid UTF-8. Save the list in that encoding.")
    return [*lines.to_strings().to_pylist()]
