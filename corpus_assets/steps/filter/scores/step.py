"""scored: the text with each document's score. scored_out: the documents whose score is out of range.

They are two steps so that a new threshold does not call the function again.
"""

from collections.abc import Iterator
from typing import Any, NotRequired, cast

from corpus_assets.config import Section, Settings
from corpus_assets.config.plug_ins import SCORER, function_version
from corpus_assets.engine import Corpus, Row, StepContext, Task, bind
from corpus_assets.errors import SettingsError
from corpus_assets.steps.base import RewriteStep, drop
from corpus_assets.steps.base.text import TextChunk
from corpus_assets.steps.filter.settings import SCORE, Filter
from corpus_assets.steps.read.settings import Read


class ScoredChunk(TextChunk):
    scores: NotRequired[list[float]]  # the lowest and the highest, if it has any


class Scored(RewriteStep):
    name = "scored"
    description = "The text, with the score that your function gives each document."

    def enabled(self, settings: Settings) -> bool:
        return any(rules.score for rules in settings[Filter].variants())

    def reads(self, settings: Settings) -> list[Section]:
        if SCORE in settings[Read].shard_columns:
            raise SettingsError(f"`score` under [filter] fills the column {SCORE!r}. Take it out of `keep_columns`.")
        return [settings[Filter].only("score", "batch_size")]

    def tasks(self, context: StepContext) -> Iterator[Task[TextChunk]]:
        from corpus_assets.steps.filter.scores.tasks import score_chunk

        rules = context.settings[Filter]
        version = rules.score and function_version(rules.score, SCORER)
        for chunk in drop.remaining_chunks(context):
            yield Task("_score", bind(score_chunk, chunk, rules, version), chunk.identity, chunk.bytes)

    def columns(self, settings: Settings) -> dict[str, str]:
        return super().columns(settings) | {SCORE: "float64"}


class ScoredOut(drop.DropStep[drop.DropManifest]):
    name = "scored_out"
    description = "The documents whose score is under `min_score` or over `max_score`."
    deps = drop.REMAINING_TEXT
    column_types = {**drop.DropStep.column_types, "score": "float64"}
    derived_columns = {"reason": SCORE, "score": SCORE}

    def enabled(self, settings: Settings) -> bool:
        return Scored().enabled(settings)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].only("min_score", "max_score")]

    def run(self, context: StepContext) -> drop.DropManifest:
        from corpus_assets.steps.filter.scores.tasks import threshold_chunk

        scores = [score for part in context.input(Scored).parts for score in cast(ScoredChunk, part).get("scores", ())]
        rules, span = context.settings[Filter], (min(scores, default=0), max(scores, default=0))
        lists = context.compute(
            Task("_threshold", bind(threshold_chunk, chunk, rules, span), [chunk.identity, span], chunk.bytes)
            for chunk in drop.remaining_chunks(context)
        )
        return context.manifest(*drop.summarize_drops(context, lists))

    def explain(self, reason: str, settings: Settings) -> str:
        rules = settings[Filter]
        beyond = (
            f"under {rules.min_score} (min_score)" if reason == "low_score" else f"over {rules.max_score} (max_score)"
        )
        return f"Your function {rules.rules().get('score')} gave the document a score {beyond}."

    def evidence(self, corpus: Corpus, manifest: drop.DropManifest, tell: drop.Tell | None) -> drop.Evidence:
        return _scores


def _scores(index: int, drops: list[Row], texts: Any) -> list[Row]:
    return [{"measured": {"score": float(f"{one['score']:.6g}")}} for one in drops]
