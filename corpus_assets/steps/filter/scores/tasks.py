"""Scoring the documents of a chunk, and holding the stored scores against the thresholds."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import read_table
from corpus_assets.arrays.documents import documents_in
from corpus_assets.config.plug_ins import SCORER, require_version
from corpus_assets.steps.base import Answer
from corpus_assets.steps.base.text import KEPT
from corpus_assets.steps.filter.functions import answers, wrong_answer
from corpus_assets.steps.filter.limits import Limit
from corpus_assets.steps.filter.measures import Measure, Verdict, histogram
from corpus_assets.steps.filter.scores.step import Extremes, Span
from corpus_assets.steps.filter.settings import SCORE, Filter
from corpus_assets.storage import TaskOutput

_BARS = 25  # at most


def score_records(records: pa.Table, rules: Filter, version: str | None) -> Answer:
    """Give each record its document's score, or null if the source has no `score`."""
    texts = documents_in(records)
    scores = np.full(len(texts), np.nan)
    if rules.score and len(texts):
        require_version(rules.score, SCORER, version)
        scores[:] = [_number(answer, rules.score) for answer in answers(rules.score, SCORER, texts, rules.batch_size)]
    documents = np.cumsum(records["opens"].to_numpy()) - 1
    return Answer({KEPT + SCORE: pa.array(scores[documents], from_pandas=True)})


def find_extremes(output: TaskOutput, table: str) -> Extremes:
    extremes = pc.min_max(read_table(output.store, table)[KEPT + SCORE]).as_py()
    return {"scores": [score for score in extremes.values() if score is not None]}


def hold_against_thresholds(records: pa.Table, rules: Filter, span: Span) -> Answer:
    """Drop documents by their scores. The `span` of the source's scores decides the bars of the histogram."""
    texts, opens = documents_in(records), records["opens"].to_numpy()
    scores, lines = records[KEPT + SCORE].to_numpy()[opens], records["line"].to_numpy()[opens]
    limits = [Limit("low_score", "min", "score", rules.min_score)] if rules.min_score is not None else []
    limits += [Limit("high_score", "max", "score", rules.max_score)] if rules.max_score is not None else []
    reasons, histograms = np.full(len(scores), "", object), []
    for limit in limits or [Limit("", "min", "score", _edges(span, 0)[0])]:
        if len(rows := np.flatnonzero((reasons == "") & ~np.isnan(scores))):
            verdict = Verdict.of(Measure("score", scores[rows]), limit)
            reasons[rows[verdict.is_broken]] = limit.reason
            edges = sorted({limit.threshold, *_edges(span, limit.threshold)})
            histograms.append(histogram(verdict, edges, texts, rows, lines))
            if not limits:  # the histogram is there to choose the first threshold by
                histograms[-1].update({"threshold": None, "dropped": [], "kept": []})
    return Answer({"reason": reasons, "score": scores}, histograms=histograms)


def _number(answer: object, name: str) -> float:
    if isinstance(answer, int | float) and abs(answer) < 1e300:  # which is false for nan
        return float(answer)
    raise wrong_answer(name, answer, "As `score`, it must give a finite number for each text")


def _edges(span: Span, threshold: float) -> list[float]:
    """Return edges a round step apart that lie within the span, and in step with the threshold.

    >>> _edges((0.01, 0.9), 0.33)[:3]
    [0.03, 0.08, 0.13]
    """
    low, high = span
    least = max((high - low) / _BARS, abs(high) * 1e-9) or 1
    step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** math.floor(math.log10(least))) >= least)
    first, digits = low + (threshold - low) % step, 4 - math.floor(math.log10(step))
    edges = (round(first + at * step, digits) + 0.0 for at in range(int((high - first) / step) + 1))
    return [threshold if abs(edge - threshold) < step / 2 else edge for edge in edges] or [low]
