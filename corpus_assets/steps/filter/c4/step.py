"""c4_lines: the text without the lines that C4's rules remove."""

from collections.abc import Iterator

from corpus_assets.config import Section, Settings
from corpus_assets.engine import StepContext, Task, bind
from corpus_assets.steps.base import RewriteStep
from corpus_assets.steps.base.drop import remaining_chunks
from corpus_assets.steps.base.text import TextChunk
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.steps.filter.step import FilteredOut


class C4Lines(RewriteStep):
    name = "c4_lines"
    description = "The text without the lines and citation marks that C4's rules remove."

    def enabled(self, settings: Settings) -> bool:
        return any(rules.removes_lines("en") for rules in settings[Filter].variants())

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].only("preset", "languages")]

    def tasks(self, context: StepContext) -> Iterator[Task[TextChunk]]:
        from corpus_assets.steps.filter.c4.tasks import remove_lines

        rules, languages = context.settings[Filter], context.input(FilteredOut).about.get("languages", ["en"])
        for chunk in remaining_chunks(context):
            removing = bind(remove_lines, chunk, rules, languages, self.name)
            yield Task("_remove", removing, [chunk.identity, languages], chunk.bytes)
