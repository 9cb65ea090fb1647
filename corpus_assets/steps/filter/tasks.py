"""Finding the languages of a chunk, and judging its documents."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, read_table
from corpus_assets.config.plug_ins import FILTER, require_version
from corpus_assets.steps.base.drop import FilteredChunk, MeasuredDropList
from corpus_assets.steps.base.histograms import Histogram
from corpus_assets.steps.base.tasks import remaining_documents, write_drops
from corpus_assets.steps.filter.languages import LANGUAGES
from corpus_assets.steps.filter.limits import Limit
from corpus_assets.steps.filter.measures import Verdict, edges_around, histogram
from corpus_assets.steps.filter.rules import Judged, judge, languages_of, reasons_to_drop
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.steps.filter.step import LanguageSizes
from corpus_assets.storage import TaskOutput


def size_languages(output: TaskOutput, chunk: FilteredChunk) -> LanguageSizes:
    texts = remaining_documents(output.store, chunk)[1]
    codes, sizes = languages_of(texts, [*LANGUAGES]), pc.binary_length(texts).to_numpy()
    return {"bytes": {code: int(sizes[codes == code].sum()) for code in LANGUAGES}}


def judge_chunk(
    output: TaskOutput, chunk: FilteredChunk, settings: Filter, languages: list[str], plug_in_version: str | None
) -> MeasuredDropList:
    if settings.function:
        require_version(settings.function, FILTER, plug_in_version)
    numbers, texts = remaining_documents(output.store, chunk)
    records = read_table(output.store, chunk.text)
    lines = records["line"].to_numpy()[records["opens"].to_numpy()][numbers]
    verdicts = [*judge(texts, settings, languages)]
    reasons = reasons_to_drop(len(texts), verdicts)
    drops = write_drops(output, chunk.text, numbers[reasons != ""], reasons[reasons != ""].tolist())
    return {**drops, "histograms": _histograms(verdicts, texts, lines)}


def _histograms(verdicts: list[Judged], texts: pa.Array, lines: Array) -> list[Histogram]:
    batches = defaultdict[tuple[str, Limit], list[tuple[Array, Array, Array]]](list)
    for code, rows, verdict in verdicts:
        if verdict.limit and len(rows):
            batches[code, verdict.limit].append((rows, verdict.is_broken, verdict.values))
    found = []
    for (code, limit), parts in batches.items():
        rows, is_broken, values = map(np.concatenate, zip(*parts, strict=True))
        one = histogram(Verdict(limit.reason, is_broken, limit, values), edges_around(limit), texts, rows, lines)
        if limit.measure == "characters":
            one["setting"] = f"{limit.side}_chars"
        else:
            one["language"] = LANGUAGES[code].name
        found.append(one)
    return found
