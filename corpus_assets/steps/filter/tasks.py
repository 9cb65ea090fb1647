"""Finding the languages of a chunk, and judging its documents."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array
from corpus_assets.arrays.documents import documents_in
from corpus_assets.config.plug_ins import FILTER, require_version
from corpus_assets.steps.base import Answer
from corpus_assets.steps.base.drop import FilteredChunk
from corpus_assets.steps.base.histograms import Histogram
from corpus_assets.steps.base.tasks import remaining_documents
from corpus_assets.steps.filter.languages import LANGUAGES
from corpus_assets.steps.filter.limits import Limit
from corpus_assets.steps.filter.measures import Verdict, edges_around, histogram
from corpus_assets.steps.filter.rules import Judged, judge, languages_of, reasons_to_drop
from corpus_assets.steps.filter.step import LanguageSizes, Rules
from corpus_assets.storage import TaskOutput


def size_languages(output: TaskOutput, chunk: FilteredChunk) -> LanguageSizes:
    texts = remaining_documents(output.store, chunk)
    codes, sizes = languages_of(texts, [*LANGUAGES]), pc.binary_length(texts).to_numpy()
    return {"bytes": {code: int(sizes[codes == code].sum()) for code in LANGUAGES}}


def judge_records(records: pa.Table, rules: Rules) -> Answer:
    if rules.settings.function:
        require_version(rules.settings.function, FILTER, rules.plug_in_version)
    texts = documents_in(records)
    lines = records["line"].to_numpy()[records["opens"].to_numpy()]
    verdicts = [*judge(texts, rules.settings, rules.languages)]
    reasons = reasons_to_drop(len(texts), verdicts)
    return Answer({"reason": reasons}, histograms=_histograms(verdicts, texts, lines))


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
