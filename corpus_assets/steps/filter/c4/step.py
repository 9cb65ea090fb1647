"""c4_lines: the text without the lines that C4's rules remove."""

from typing import TYPE_CHECKING

from corpus_assets.config import Section, Settings
from corpus_assets.engine import StepContext
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, Given, RewriteStep, TextManifest
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.steps.filter.step import FilteredOut

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.filter.c4 import tasks
else:
    tasks = lazy("corpus_assets.steps.filter.c4.tasks")


class C4Lines(RewriteStep):
    name = "c4_lines"
    description = "The text without the lines and citation marks that C4's rules remove."

    def enabled(self, settings: Settings) -> bool:
        return any(rules.removes_lines("en") for rules in settings[Filter].variants())

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].only("preset", "languages")]

    def run(self, context: StepContext) -> TextManifest:
        rules, judged = context.settings[Filter], context.input(FilteredOut).parts
        return self.apply(context, (Given((rules, part["languages"]), part["languages"]) for part in judged))

    def edit(self, records: "pa.Table", settings: tuple[Filter, list[str]]) -> Answer:
        return tasks.remove_lines(records, *settings)
