"""clean_corpus: each chunk is parsed into records and cleaned, and empty and bad records are dropped."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import NotRequired, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.engine import Check, CheckResult, Corpus, Dep, Manifest, Row, StepContext, Task, bind, narrow
from corpus_assets.steps.base.checks import Totals, counts_add_up, sampled
from corpus_assets.steps.base.rewrite import record_totals
from corpus_assets.steps.base.text import Origin, Slices, TextChunk, TextCounts, TextStep, origins_of, text_counts
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.read.records import web
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.step import RawText, identity_of, located_chunks
from corpus_assets.storage import Store, version_of

LISTED_BAD_RECORDS = 100  # of a source, in its manifest
_EXAMPLES = 5  # of each kind of change
# These settings choose and cut the files, and reach this step only through its input.
_NOT_PARSING = "record sources skip_lines encoding format quotes include exclude extractor max_expansion".split()
_REASONS = {
    "empty": "The record has no text, or none is left after cleaning.",
    "separator": "The line only marks where a document ends, as <|endoftext|> does.",
    "bad_record": 'The record cannot be read, and was skipped (on_bad_record = "skip").',
    **web.REASONS,
}


class Change(TypedDict):
    """A sampled record that cleaning changed."""

    options: NotRequired[list[str]]  # those that must be off for it to stay as it was
    option: NotRequired[str]  # what version 0.2 stored in their place
    records: float  # how many it stands for
    before: str
    after: str


class CleanedChunk(TextChunk):
    bad: list[tuple[int, str]]  # lines, each with its problem
    columns: list[str]  # those named in the settings that had a value
    lengths: list[int]  # a histogram of its records' bytes, by powers of two
    changes: list[Change]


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
    has_options: NotRequired[bool]  # without it, `changes` are by the `option` of version 0.2


CleanManifest = Manifest[TextChunk, TextCounts, CleanAbout]


def _totals(context: StepContext, manifest: CleanManifest) -> Totals:
    slices, read = [one for chunk in located_chunks(context) for one in chunk], manifest.counts["records_read"]
    least = sum(one["lines"] for one in slices if one["format"] == "text")  # there, each line is a record
    may_have_lists = any(one["format"] == "jsonl" for one in slices)  # a line of JSON may hold many texts
    yield "lines", min(max(read, least), read if may_have_lists else sum(one["lines"] for one in slices)), read
    yield from record_totals(context, manifest)


def _matches_ftfy(context: StepContext, manifest: CleanManifest) -> list[CheckResult]:
    from corpus_assets.steps.clean.tasks import compare_with_ftfy

    how = context.settings[Read], context.settings[Clean], context.is_suspect
    tasks = [
        Task("against_ftfy", bind(compare_with_ftfy, slices, chunk, *how), [identity_of(slices), context.is_suspect])
        for slices, chunk in zip(located_chunks(context), manifest.parts, strict=True)
    ]
    return context.compute(sampled(context, tasks))


class CleanCorpus(TextStep[CleanManifest]):
    name = "clean_corpus"
    description = "Documents, passages and other records, repaired by ftfy. Empty and skipped ones are counted."
    deps = (Dep(RawText),)
    section = Clean
    revision = 3
    derived_columns = {"text": "file", "line": "first_line"}
    checks = (
        counts_add_up(_totals),
        Check("matches_ftfy", "Sampled prose equals plain `ftfy.fix_text` of its raw lines.", _matches_ftfy),
    )

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Read].without(*_NOT_PARSING), settings[Clean]]

    def cache_key(self, settings: Settings) -> object:
        return [version_of("ftfy"), unicodedata.unidata_version]

    def private_settings(self) -> list[str]:
        return ["replace"]

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`replace`": settings[Clean].replace}

    def run(self, context: StepContext) -> CleanManifest:
        from corpus_assets.steps.clean.tasks import clean_chunk

        raw, how = located_chunks(context), (context.settings[Read], context.settings[Clean])
        chunks = context.compute(
            Task("_clean", bind(clean_chunk, slices, *how), identity_of(slices), sum(one["bytes"] for one in slices))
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
            "changes": _by_options((one for chunk in chunks for one in chunk["changes"]), context.settings[Clean]),
            "has_options": True,
        }
        parts = [narrow(chunk, TextChunk) for chunk in chunks]
        return context.manifest(parts, text_counts(sum(chunk["read"] for chunk in chunks), parts), about)

    def explain(self, reason: str, settings: Settings) -> str:
        return _REASONS[reason]

    def sample_rows(self, store: Store, manifest: CleanManifest, count: int) -> list[Row]:
        """Return the first rows, each with its line as its file counts it."""
        rows = super().sample_rows(store, manifest, count)
        origins = origins_of((row["line"] for row in rows), manifest.about["origins"][0])
        return [row | {"line": origin["line"]} for row, origin in zip(rows, origins, strict=True)]

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        wanted: dict[str, str] = {}
        for reading in map(corpus.settings[Read].of, corpus.listing.sources):
            wanted |= dict.fromkeys(reading.keep_columns, "keep_columns")
            wanted |= dict.fromkeys(reading.text_paths if isinstance(reading.text_column, list) else (), "text_column")
        if len(cleaned := corpus.built(CleanCorpus)) == len(corpus.listing.sources):
            for name in sorted(wanted.keys() - {name for one in cleaned.values() for name in one.about["columns"]}):
                yield f"No record has a value for {name!r}. Check `{wanted[name]}` under [read]."


def add_histograms(histograms: Iterable[list[int]]) -> list[int]:
    return [*map(sum, zip_longest(*histograms, fillvalue=0))]


def refiled_changes(manifest: CleanManifest, settings: Clean) -> dict[str, ChangesOfOption]:
    """Return the changes in a manifest of version 0.2, by the options that turn their examples off."""
    changes = (
        Change(option=option, records=found["records"] / len(found["examples"]), before=before, after=after)
        for option, found in manifest.about["changes"].items()
        for before, after in found["examples"]
    )
    return _by_options(changes, settings)


def _by_options(changes: Iterable[Change], settings: Clean) -> dict[str, ChangesOfOption]:
    from corpus_assets.steps.clean.changes import with_options

    options: dict[str, ChangesOfOption] = {}
    for change in changes:
        option = options.setdefault(" ".join(with_options(change, settings)["options"]), {"records": 0, "examples": []})
        option["records"] += change["records"]
        if len(option["examples"]) < _EXAMPLES:
            option["examples"].append((change["before"], change["after"]))
    return options
