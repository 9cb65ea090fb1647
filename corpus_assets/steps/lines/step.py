"""unique_lines: the text without the lines that too many documents of its source have.

Each chunk lists its lines, sorted by their hashes. These lists are searched one range of hashes at a time, as dedup's
keys are. A chunk is then rewritten under the name of the repeated lines that it holds, so new data rewrites no other.
"""

from collections import defaultdict
from heapq import nlargest
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

from corpus_assets.config import Section, Settings
from corpus_assets.config.dedup import Dedup
from corpus_assets.config.split import Split
from corpus_assets.engine import Dep, Row, StepContext, Task, TaskResult, bind
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, Given, RewriteStep, TextManifest
from corpus_assets.steps.base.answers import StoredTable
from corpus_assets.steps.base.drop import REMAINING_TEXT, FilteredChunk, remaining_chunks, text_input
from corpus_assets.steps.base.key_ranges import key_ranges
from corpus_assets.steps.read.step import RawChunk, RawText
from corpus_assets.storage import digest

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.lines import tasks
else:
    tasks = lazy("corpus_assets.steps.lines.tasks")

MOST_COMMON = 10
Spans = list[tuple[int, int]]  # of a chunk's lines


class ListedLines(TaskResult):
    """The lines of a chunk. Its first and last documents may reach into other chunks, so their hashes are partial."""

    rows: int
    first: int
    last: int | None  # None if it is also the first
    follows: bool  # whether it begins with a passage that follows another


class Run(NamedTuple):
    key: str  # of a chunk's list of lines
    first: int  # the hashes of its first and last documents, as wholes
    last: int


class Search(TaskResult):
    """Its table has the repeated lines of one range."""

    most_common: list[tuple[int, int, int]]  # how often a line occurs, its hash, and a chunk that has it


class Repeats(TaskResult):
    """Its table has the repeated lines of one chunk."""

    content: str  # a hash of those


class Spelled(TaskResult):
    lines: list[str]


class UniqueLines(RewriteStep):
    name = "unique_lines"
    description = "The text without the lines that too many documents of its source have (max_line_repeats)."
    deps = (*REMAINING_TEXT, Dep(RawText))

    def enabled(self, settings: Settings) -> bool:
        return settings[Dedup].max_line_repeats is not None

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Dedup].only("max_line_repeats"), settings[Split].only("valid")]

    def explain(self, reason: str, settings: Settings) -> str:
        return f"Each line of the record is in over {_limit(settings)} documents of its source (max_line_repeats)."

    def run(self, context: StepContext) -> TextManifest:
        chunks, code = remaining_chunks(context), [*map(_code_files, context.input(RawText).parts)]
        limit = _limit(context.settings)
        lists = context.compute(
            Task("list", bind(tasks.list_lines, chunk, spans, limit), chunk.identity, chunk.bytes, holds=chunk.bytes)
            for chunk, spans in zip(chunks, code, strict=True)
        )
        runs = _runs(lists, [chunk["ends_whole"] for chunk in text_input(context).parts])
        source = digest(runs)
        ranges = key_ranges(sum(one["rows"] for one in lists), context.workers) if runs and limit else []
        searches = context.compute(
            Task("search", bind(tasks.search_range, runs, span, limit or 0), [source, span[:2]]) for span in ranges
        )
        found = [search["key"] for search in searches]
        repeats = context.compute(
            Task("gather", bind(tasks.gather_repeats, run.key, found), [source, run.key]) for run in runs
        )
        given = [
            Given((spans, StoredTable(context.store, repeated["key"])), repeated["content"])
            for spans, repeated in zip(code, repeats, strict=True)
        ]
        return self.apply(context, given, _most_common(context, chunks, searches))

    def edit(self, records: "pa.Table", settings: tuple[Spans, StoredTable]) -> Answer:
        return tasks.remove_lines(records, *settings)


def _limit(settings: Settings) -> int | None:
    """Return in how many documents of a source a line may be. A source that is named as valid stays whole."""
    return None if settings[Split].valid else settings[Dedup].max_line_repeats


def _code_files(chunk: RawChunk) -> Spans:
    edges = pairwise(accumulate((one["lines"] for one in chunk["slices"]), initial=0))
    return [span for span, one in zip(edges, chunk["slices"], strict=True) if one["markup"] == "code"]


def _runs(lists: list[ListedLines], ends_whole: list[bool]) -> list[Run]:
    """Add up the hashes of the documents that reach over several chunks."""
    sums, ends = list[int](), list[tuple[int, int]]()
    for at, one in enumerate(lists):
        if not (at and one["follows"] and ends_whole[at - 1]):
            sums.append(0)
        sums[-1] += one["first"]
        first = len(sums) - 1
        if one["last"] is not None:
            sums.append(one["last"])
        ends.append((first, len(sums) - 1))
    return [Run(one["key"], sums[a] % 2**64, sums[b] % 2**64) for one, (a, b) in zip(lists, ends, strict=True)]


def _most_common(context: StepContext, chunks: list[FilteredChunk], searches: list[Search]) -> list[Row]:
    common = nlargest(MOST_COMMON, (line for search in searches for line in search["most_common"]), key=tuple)
    wanted = defaultdict(list)
    for _, line, at in common:
        wanted[chunks[at].text].append(line)
    spelled = context.compute(Task("spell", bind(tasks.spell_lines, *one), one) for one in wanted.items())
    texts = dict(zip(chain(*wanted.values()), chain(*(one["lines"] for one in spelled)), strict=True))
    return [{"times": times, "text": texts[line]} for times, line, _ in common]
