"""clean_corpus: each chunk is parsed into records and cleaned, and empty and bad records are dropped."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, NotRequired, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.conversations import NO_ANSWER
from corpus_assets.engine import (
    Check,
    CheckResult,
    Column,
    Corpus,
    Dep,
    Manifest,
    Preview,
    StepContext,
    Task,
    bind,
    narrow,
)
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.checks import Totals, counts_add_up, sampled
from corpus_assets.steps.base.rewrite import record_totals
from corpus_assets.steps.base.sections import Sections
from corpus_assets.steps.base.text import (
    Origin,
    Slices,
    TextChunk,
    TextCounts,
    TextStep,
    add_counts,
    origins_of,
    text_counts,
)
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.read.formats import books
from corpus_assets.steps.read.records import web
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.step import RawSlice, RawText, identity_of, located_chunks
from corpus_assets.storage import Store, version_of

if TYPE_CHECKING:
    from corpus_assets.steps.clean import tasks
else:
    tasks = lazy("corpus_assets.steps.clean.tasks")

LISTED_BAD_RECORDS = 100  # of a source, in its manifest
_EXAMPLES = 5  # of each kind of change
_USUAL_EMPTY_SHARE = 0.1  # of web pages and books, at most
# These settings choose and cut the files, and reach this step only through its input.
_NOT_PARSING = "record sources skip_lines encoding format quotes include exclude extractor max_expansion".split()
_REASONS = {
    "empty": "The record has no text, or none is left after cleaning.",
    "separator": "The line only marks where a document ends, as <|endoftext|> does.",
    "bad_record": 'The record cannot be read, and was skipped (on_bad_record = "skip").',
    NO_ANSWER: "The conversation has no answer of the assistant to learn.",
    **web.REASONS,
    **books.REASONS,
}


class Change(TypedDict):
    """A sampled record that cleaning changed."""

    options: list[str]  # those that must be off for it to stay as it was
    records: float  # how many it stands for
    before: str
    after: str


class CleanedChunk(TextChunk):
    bad: list[tuple[int, str]]  # lines, each with its problem
    columns: list[str]  # those named in the settings that had a value
    lengths: list[int]  # a histogram of its records' bytes, by powers of two
    changes: list[Change]
    pages_and_books: NotRequired[dict[str, int]]  # how many were "read", and how many of those "empty" or scanned


class BadRecord(Origin):
    problem: str


class ChangesOfOption(TypedDict):
    records: float
    examples: list[tuple[str, str]]


class CleanAbout(TypedDict):
    origins: list[Slices]  # for each chunk; later steps keep the chunks, and the `line` of each record
    bad_records: list[BadRecord]
    columns: list[str]
    lengths: list[int]
    changes: dict[str, ChangesOfOption]  # by their options, with spaces between
    books: NotRequired[dict[str, Sections]]  # by file
    pages_and_books: NotRequired[dict[str, int]]  # the sum of the chunks'


CleanManifest = Manifest[TextChunk, TextCounts, CleanAbout]


def _totals(context: StepContext, manifest: CleanManifest) -> Totals:
    slices, read = [one for chunk in located_chunks(context) for one in chunk], manifest.counts["records_read"]
    least = sum(one["lines"] for one in slices if one["format"] == "text")  # there, each line is a record
    may_have_lists = any(one["format"] == "jsonl" for one in slices)  # a line of JSON may hold many texts
    yield "lines", min(max(read, least), read if may_have_lists else sum(one["lines"] for one in slices)), read
    yield from record_totals(context, manifest)


def _matches_ftfy(context: StepContext, manifest: CleanManifest) -> list[CheckResult]:
    how = context.settings[Read], context.settings[Clean], context.is_suspect
    comparisons = [
        Task(
            "against_ftfy",
            bind(tasks.compare_with_ftfy, slices, chunk, *how),
            [identity_of(slices), context.is_suspect],
        )
        for slices, chunk in zip(located_chunks(context), manifest.parts, strict=True)
    ]
    return context.compute(sampled(context, comparisons))


class CleanCorpus(TextStep[CleanManifest]):
    name = "clean_corpus"
    description = "Documents, passages and other records, repaired by ftfy. Empty and skipped ones are counted."
    deps = (Dep(RawText),)
    section = Clean
    revision = 3
    checks = (
        counts_add_up(_totals),
        Check("matches_ftfy", "Sampled prose equals plain `ftfy.fix_text` of its raw lines.", _matches_ftfy),
    )

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Read].without(*_NOT_PARSING), settings[Clean]]

    def cache_key(self, settings: Settings) -> object:
        # A chunk that was cleaned without this in its key may have skipped conversations as bad records.
        skipping = ["but not conversations"] if settings[Read].on_bad_record == "skip" else []
        return [version_of("ftfy"), unicodedata.unidata_version, *skipping]

    def private_settings(self) -> list[str]:
        return ["replace"]

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`replace`": settings[Clean].replace}

    def run(self, context: StepContext) -> CleanManifest:
        raw, how = located_chunks(context), (context.settings[Read], context.settings[Clean])
        chunks = context.compute(
            Task(
                "_clean",
                bind(tasks.clean_chunk, slices, *how),
                identity_of(slices),
                sum(one["bytes"] for one in slices),
                holds=sum(one["bytes"] for one in slices),
            )
            for slices in raw
        )
        origins = [[(one["file"], one["first_line"], one["lines"]) for one in slices] for slices in raw]
        bad = [
            BadRecord(**next(origins_of([line], slices)), problem=problem)
            for chunk, slices in zip(chunks, origins, strict=True)
            for line, problem in chunk["bad"]
        ]
        about: CleanAbout = {
            "origins": origins,
            "bad_records": bad[:LISTED_BAD_RECORDS],
            "columns": sorted({name for chunk in chunks for name in chunk["columns"]}),
            "lengths": add_histograms(chunk["lengths"] for chunk in chunks),
            "changes": _by_options(change for chunk in chunks for change in chunk["changes"]),
            "books": _sections_of_books(raw, context.settings[Clean]),
            "pages_and_books": add_counts(chunk.get("pages_and_books", {}) for chunk in chunks),
        }
        parts = [narrow(chunk, TextChunk) for chunk in chunks]
        return context.manifest(parts, text_counts(sum(chunk["read"] for chunk in chunks), parts), about)

    def explain(self, reason: str, settings: Settings) -> str:
        return _REASONS[reason]

    def columns(self, settings: Settings) -> list[Column]:
        origins = {"text": "file", "line": "first_line"}
        return [column._replace(origin=origins.get(column.name, "")) for column in super().columns(settings)]

    def preview(self, store: Store, manifest: CleanManifest) -> Preview:
        """Return the first rows, each with its line as its file counts it."""
        rows = super().preview(store, manifest)["sample"]
        origins = origins_of((row["line"] for row in rows), manifest.about["origins"][0])
        return {"sample": [row | {"line": origin["line"]} for row, origin in zip(rows, origins, strict=True)]}

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        wanted: dict[str, str] = {}
        for reading in map(corpus.settings[Read].of, corpus.listing.sources):
            wanted |= dict.fromkeys(reading.keep_columns, "keep_columns")
            wanted |= dict.fromkeys(reading.text_paths if isinstance(reading.text_column, list) else (), "text_column")
        if len(cleaned := corpus.built(CleanCorpus)) == len(corpus.listing.sources):
            for name in sorted(wanted.keys() - {name for one in cleaned.values() for name in one.about["columns"]}):
                yield f"No record has a value for {name!r}. Check `{wanted[name]}` under [read]."
        for source, manifest in cleaned.items():
            yield from _warning_of_empty_pages(source, manifest)


def _sections_of_books(raw: list[list[RawSlice]], cleaning: Clean) -> dict[str, Sections]:
    """Return the sections of each book. Titles are cleaned too, since `replace` takes text out."""
    books = {text["file"]: text["sections"] for slices in raw for text in slices if "sections" in text}
    return {
        file: sections | {"titles": tasks.clean_titles(sections["titles"], cleaning)}
        if "titles" in sections
        else sections
        for file, sections in books.items()
    }


def _warning_of_empty_pages(source: str, manifest: CleanManifest) -> Iterator[str]:
    counts = Counter(manifest.about.get("pages_and_books", {}))
    if counts["empty"] <= _USUAL_EMPTY_SHARE * counts["read"]:
        return
    scanned = manifest.counts["dropped"].get("scanned", 0)
    reasons = ["--reason empty"] * (counts["empty"] > scanned) + ["--reason scanned"] * bool(scanned)
    yield (
        f"In {source}, {counts['empty']:,} of {counts['read']:,} web pages and documents "
        f"({counts['empty'] / counts['read']:.0%}) were empty{' or scanned' if scanned else ''}, and gave no text. "
        f"`dropped {' '.join(reasons)}` lists them."
    )


def add_histograms(histograms: Iterable[list[int]]) -> list[int]:
    return [*map(sum, zip_longest(*histograms, fillvalue=0))]


def _by_options(changes: Iterable[Change]) -> dict[str, ChangesOfOption]:
    by_options: dict[str, ChangesOfOption] = {}
    for change in changes:
        found = by_options.setdefault(" ".join(change["options"]), {"records": 0, "examples": []})
        found["records"] += change["records"]
        if len(found["examples"]) < _EXAMPLES:
            found["examples"].append((change["before"], change["after"]))
    return by_options
