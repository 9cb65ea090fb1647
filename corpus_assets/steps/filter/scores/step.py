"""scored: the text with each document's score. scored_out: the documents whose score is out of range.

They are two steps so that a new threshold does not call the function again.
"""

from itertools import repeat
from typing import TYPE_CHECKING

from corpus_assets.config import Section, Settings
from corpus_assets.config.plug_ins import SCORER, function_version
from corpus_assets.engine import Column, StepContext, Task, TaskResult, bind
from corpus_assets.errors import SettingsError
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, DropManifest, FilterStep, Given, RewriteStep, TextManifest
from corpus_assets.steps.filter.settings import SCORE, Filter
from corpus_assets.steps.read.settings import Read

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.filter.scores import tasks
else:
    tasks = lazy("corpus_assets.steps.filter.scores.tasks")


Span = tuple[float, float]  # the lowest and the highest score


class Extremes(TaskResult):
    scores: list[float]  # a chunk's lowest and highest, if it has any


class Scored(RewriteStep):
    name = "scored"
    description = "The text, with the score that your function gives each document."

    def enabled(self, settings: Settings) -> bool:
        return any(rules.score for rules in settings[Filter].variants())

    def reads(self, settings: Settings) -> list[Section]:
        if SCORE in settings[Read].shard_columns:
            raise SettingsError(f"`score` under [filter] fills the column {SCORE!r}. Take it out of `keep_columns`.")
        return [settings[Filter].only("score", "batch_size")]

    def columns(self, settings: Settings) -> list[Column]:
        return [*super().columns(settings), Column(SCORE, "float64")]

    def run(self, context: StepContext) -> TextManifest:
        rules = context.settings[Filter]
        version = function_version(rules.score, SCORER) if rules.score else None
        return self.apply(context, repeat(Given((rules, version))))

    def edit(self, records: "pa.Table", settings: tuple[Filter, str | None]) -> Answer:
        return tasks.score_records(records, *settings)


class ScoredOut(FilterStep):
    name = "scored_out"
    description = "The documents whose score is under `min_score` or over `max_score`."

    def enabled(self, settings: Settings) -> bool:
        return Scored().enabled(settings)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].only("min_score", "max_score")]

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("document", "int32"), Column("reason", "string", SCORE), Column("score", "float64", SCORE)]

    def run(self, context: StepContext) -> DropManifest:
        tables = [chunk["key"] for chunk in context.input(Scored).parts]
        found = context.compute(Task("extremes", bind(tasks.find_extremes, table), table) for table in tables)
        scores = [score for extremes in found for score in extremes["scores"]]
        span = min(scores, default=0), max(scores, default=0)
        return self.apply(context, Given((context.settings[Filter], span), span))

    def judge(self, records: "pa.Table", settings: tuple[Filter, Span]) -> Answer:
        return tasks.hold_against_thresholds(records, *settings)

    def explain(self, reason: str, settings: Settings) -> str:
        rules = settings[Filter]
        beyond = (
            f"under {rules.min_score} (min_score)" if reason == "low_score" else f"over {rules.max_score} (max_score)"
        )
        return f"Your function {rules.rules().get('score')} gave the document a score {beyond}."
