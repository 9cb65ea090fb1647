"""denied: the documents that hold a listed phrase. Nothing shows them, nor the phrases.

A phrase may run on from one passage or line of a file to the next, and so from one chunk to the next. Each chunk is
therefore searched with a margin of its neighbours' text, and loses its documents that a phrase touches.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

from corpus_assets.config import Section, Settings
from corpus_assets.engine import Column, Corpus, Dep, StepContext, Task, TaskResult, bind
from corpus_assets.errors import SettingsError
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, DropManifest, FilterStep, Given
from corpus_assets.steps.base.answers import StoredTable
from corpus_assets.steps.base.drop import REMAINING_TEXT, remaining_chunks
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.filter.c4.step import C4Lines
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.steps.lines.step import UniqueLines
from corpus_assets.steps.read.records.web import WEB
from corpus_assets.steps.read.step import RawChunk, RawText
from corpus_assets.steps.redact.step import Redacted
from corpus_assets.storage import version_of

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.deny import lists, tasks
else:
    lists = lazy("corpus_assets.steps.deny.lists")
    tasks = lazy("corpus_assets.steps.deny.tasks")

REASON = "denied"


class PhraseList(TaskResult):
    """Its table has each folded phrase, with its place in the lists."""

    phrases: int
    longest: int  # in bytes


class Ends(TaskResult):
    """The first and the last bytes of a chunk's folded text, in hex."""

    first: str
    last: str


class Layout(NamedTuple):
    """Where the text of a chunk runs on from one record to the next, besides within a document."""

    file_starts: list[int]  # the lines at which a file begins
    read_by_line: list[tuple[int, int]]  # the spans of plain text in which each line is a record


class ChunkSearch(NamedTuple):
    phrases: StoredTable
    layout: Layout
    before: bytes  # the margins
    after: bytes


class Denied(FilterStep):
    name = "denied"
    description = "The documents that hold a phrase which `deny` lists."
    deps = (*REMAINING_TEXT, Dep(RawText))
    hides_what_it_drops = True

    def enabled(self, settings: Settings) -> bool:
        return bool(settings[Filter].deny)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].only("deny"), settings[Clean]]

    def cache_key(self, settings: Settings) -> object:
        return [CleanCorpus.revision, version_of("ftfy")]

    def private_settings(self) -> list[str]:
        return ["deny"]  # a list may be named after a person

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`deny`": settings[Filter].list_versions("deny")}

    def conceal(self, text: str, settings: Settings) -> str:
        with suppress(SettingsError):  # OUT may have been copied to a machine that lacks the lists
            return lists.without_phrases(text, (*settings[Filter].deny,), (*settings[Filter].list_versions("deny"),))
        return text

    def columns(self, settings: Settings) -> list[Column]:
        return [*super().columns(settings), Column("list", "int32"), Column("line_of_list", "int32")]

    def run(self, context: StepContext) -> DropManifest:
        reading = bind(tasks.read_lists, context.settings[Filter].deny, context.settings[Clean])
        (listed,) = context.compute([Task("read", reading, None)])
        raw, phrases = context.input(RawText).parts, StoredTable(context.store, listed["key"])
        layouts = [*_layouts(raw)]
        margins = tasks.margins(_ends(context, raw, layouts, listed["longest"]), listed["longest"])
        given = [
            Given(ChunkSearch(phrases, layout, before, after), [layout, before.hex(), after.hex()])
            for layout, (before, after) in zip(layouts, margins, strict=True)
        ]
        manifest = self.apply_each(context, given)
        manifest.counts["tally"]["phrases"] = listed["phrases"]
        return manifest

    def judge(self, records: "pa.Table", settings: ChunkSearch) -> Answer:
        return tasks.find_denied(records, settings)

    def explain(self, reason: str, settings: Settings) -> str:
        return "The document holds a listed phrase (deny). Neither is shown."

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        if not all(manifest.counts["tally"]["phrases"] for manifest in corpus.built(Denied).values()):
            yield "The lists in `deny` hold no phrase."


class DeniedAfterRewriting(Denied):
    """Taking out a menu or a citation mark may join the halves of a phrase, and a phrase may quote a marker."""

    name = "denied_after_rewriting"
    description = "The documents that hold a phrase which `deny` lists only now that they have been rewritten."

    def enabled(self, settings: Settings) -> bool:
        is_rewritten = any(step.enabled(settings) for step in (C4Lines(), UniqueLines(), Redacted()))
        return super().enabled(settings) and (is_rewritten or bool(settings.steps))

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        return iter(())  # the first search has given them


def _layouts(raw: Sequence[RawChunk]) -> Iterator[Layout]:
    file = None
    for chunk in raw:
        layout, edges = Layout([], []), accumulate((part["lines"] for part in chunk["slices"]), initial=0)
        for part, span in zip(chunk["slices"], pairwise(edges), strict=True):
            if part["file"] != file:
                layout.file_starts.append(span[0])
            if part["format"] == "text":
                layout.read_by_line.append(span)
            file = part["file"]
        yield layout


def _ends(context: StepContext, raw: Sequence[RawChunk], layouts: list[Layout], size: int) -> list[Ends | None]:
    """Return the ends of each chunk that shares a file of plain text with another."""
    follows = [
        0 not in layout.file_starts and chunk["slices"][0]["format"] not in ("jsonl", WEB)
        for chunk, layout in zip(raw, layouts, strict=True)
    ]
    chunks = remaining_chunks(context)
    numbers = [number for number in range(len(raw)) if any(follows[number : number + 2])]
    found = context.compute(
        Task(
            "ends",
            bind(tasks.find_ends, chunks[number], layouts[number], size),
            [chunks[number].identity, layouts[number]],
        )
        for number in numbers
    )
    by_number = dict(zip(numbers, found, strict=True))
    return [by_number.get(number) for number in range(len(raw))]
