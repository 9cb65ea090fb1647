"""raw_text: the files of a source are cut at the ends of documents into slices, and slices are grouped into chunks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from posixpath import basename
from typing import TYPE_CHECKING, NotRequired, TypedDict, TypeVar

from corpus_assets.config import Hub, Section, Settings
from corpus_assets.engine import Column, Corpus, Manifest, Preview, StepContext, Task, TaskResult, bind
from corpus_assets.engine.step import SAMPLE_ROWS, Content, ReadingStep
from corpus_assets.errors import some_of
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.sections import Sections
from corpus_assets.steps.read.files.listing import extraction_key, parsing_key
from corpus_assets.steps.read.formats import formats_by_name
from corpus_assets.steps.read.formats.rows import whole_file
from corpus_assets.steps.read.pinned import require_pinned_content
from corpus_assets.steps.read.settings import Read
from corpus_assets.storage import Store, digest
from corpus_resources.extras import require_extra

if TYPE_CHECKING:
    from corpus_assets.steps.read import tasks
else:
    tasks = lazy("corpus_assets.steps.read.tasks")

T = TypeVar("T")
LINE_BYTES = 32  # a shorter line counts as this long in a chunk, since each line takes memory of its own
TASKS_OF_PAGES = 4  # to a chunk's worth of bytes, since extracting text is slower than any other reading
_TASKS_OF_BOOKS = 32  # likewise; a byte of a book takes longer still
_COLUMNS = [
    Column("file", "string"),
    Column("first_line", "int64"),
    Column("bytes", "int64"),
    Column("digest", "string"),
]


class RawSlice(TypedDict):
    """A run of whole documents or passages of one file."""

    file: str  # a member is named as if its archive were a folder
    format: str  # how its lines are parsed: "text", "jsonl", "web", "no_text", or a layout of plain text
    markup: str  # where it has code: "none", "code" for all of it, or a language such as "markdown"
    gaps: list[int]  # the line feeds before and after it, where a document goes on across its edge
    first_line: int
    lines: int
    bytes: int
    digest: str
    archive: NotRequired[str]  # the raw file, if `file` is a member
    copy: NotRequired[str]  # the stored file that has it decoded, unless it is read from the raw file
    offset: NotRequired[int]  # where it lies in either
    compressed: NotRequired[tuple[str, int]]  # how it is compressed in the raw file, and to how many bytes
    sections: NotRequired[Sections]  # of the whole book, in its first slice
    path: NotRequired[str]  # where the raw file now is; `located_chunks` adds it


class RawChunk(TypedDict):
    slices: list[RawSlice]


class Scan(RawChunk, TaskResult):
    lines_skipped: int
    read_as: list[str]
    passed_over: NotRequired[dict[str, str]]


class Extracted(RawChunk, TaskResult):
    """The rows of some slices of web pages. They have no file's name, so a file may be renamed for free."""


class Parsed(TaskResult):
    books: list[list[RawSlice]]  # the slices of each one's text, likewise with no file's name


class RawCounts(TypedDict):
    files: int
    bytes: int
    lines_skipped: int
    read_as: list[str]
    revision: NotRequired[str]


class RawAbout(TypedDict):
    passed_over: dict[str, str]  # members of archives, with reasons


RawManifest = Manifest[RawChunk, RawCounts, RawAbout]


class RawText(ReadingStep[RawManifest]):
    name = "raw_text"
    description = "The raw files of a source, hashed and cut into chunks. The files are only ever read."
    section = Read
    revision = 4

    def reads(self, settings: Settings) -> list[Section]:
        choosing_files = "sources", "include", "exclude"  # they reach this step through the listing
        return [settings[Read].without(*choosing_files), settings.compute.only("chunk_mb")]

    def run(self, context: StepContext) -> RawManifest:
        listing, chunk_bytes = context.corpus.listing, context.settings.compute.chunk_bytes
        files = listing.sources[context.partition.source]
        if context.corpus.settings.raw_files:
            require_pinned_content(context, files, Path(context.corpus.settings.raw_files))
        scans = context.compute(
            Task(
                "scan",
                bind(tasks.scan_files, batch, formats_by_name(), context.settings[Read], chunk_bytes),
                inputs=[(file.name, file.signature) for file in batch],
                weight=sum(file.size for file in batch),
            )
            for batch in _groups(files, chunk_bytes, lambda file: (digest(file.name), file.size))
        )
        slices = _with_pages_extracted(context, [one for scan in scans for one in scan["slices"]])
        slices = _with_books_parsed(context, slices)
        counts: RawCounts = {
            "files": len(files),
            "bytes": sum(one["bytes"] for one in slices),
            "lines_skipped": sum(scan["lines_skipped"] for scan in scans),
            "read_as": sorted({kind for scan in scans for kind in scan["read_as"]}),
        }
        if listing.revision:
            counts["revision"] = listing.revision
        groups = _groups(slices, chunk_bytes, lambda one: (one["digest"], max(one["bytes"], one["lines"] * LINE_BYTES)))
        passed_over = {name: reason for scan in scans for name, reason in scan.get("passed_over", {}).items()}
        chunks = [RawChunk(slices=group) for group in groups]
        return context.manifest(chunks, counts, RawAbout(passed_over=passed_over), rows=len(slices))

    def contents(self, manifest: RawManifest) -> dict[str, Content]:
        slices = (one for chunk in manifest.parts for one in chunk["slices"])
        files = groupby(slices, lambda one: (one["file"], one.get("archive", one["file"])))
        return {
            name: Content(raw_file=raw_file, digest=digest([one["digest"] for one in own]))
            for (name, raw_file), own in files
        }

    def columns(self, settings: Settings) -> list[Column]:
        return _COLUMNS

    def preview(self, store: Store, manifest: RawManifest) -> Preview:
        slices = map(dict, manifest.parts[0]["slices"][:SAMPLE_ROWS])
        return {"sample": [{column.name: row[column.name] for column in _COLUMNS} for row in slices]}

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        if corpus.settings.hub != Hub() and not str(corpus.settings.raw).startswith("hf://"):
            yield "[hub] has no effect, since `raw` is not an hf:// address."
        slices = [one for built in corpus.built(RawText).values() for chunk in built.parts for one in chunk["slices"]]
        if members := {(basename(one["file"]), one["digest"]): one["archive"] for one in slices if "archive" in one}:
            loose = ((basename(one["file"]), one["digest"]) for one in slices if "archive" not in one)
            if twice := some_of(sorted({members[key] for key in loose if key in members})):
                yield f"Members of {twice} also lie unpacked in RAW, and are read twice. Name one copy in `exclude`."


def passed_over_members(corpus: Corpus) -> dict[str, str]:
    built = corpus.built(RawText).values()
    return {name: reason for manifest in built for name, reason in manifest.about["passed_over"].items()}


def located_chunks(context: StepContext) -> list[list[RawSlice]]:
    """Return the slices of each chunk, with the path at which their file now is."""
    locate = _locator(context)
    return [[*map(locate, chunk["slices"])] for chunk in context.input(RawText).parts]


def _locator(context: StepContext) -> Callable[[RawSlice], RawSlice]:
    paths = {file.name: file.path for file in context.corpus.listing.sources[context.partition.source]}
    return lambda one: one | {"path": paths[raw := one.get("archive", one["file"])] + one["file"].removeprefix(raw)}


def _with_pages_extracted(context: StepContext, slices: list[RawSlice]) -> list[RawSlice]:
    """Replace each slice of web pages by that of its rows. All workers share the slices, even those of one file."""
    formats, settings = formats_by_name(), context.settings[Read]
    shared = {name: kind for name, kind in formats.items() if kind.cut}
    pages = [*map(_locator(context), (one for one in slices if one["format"] in shared))]
    if pages and settings.extractor == "trafilatura":
        require_extra("trafilatura", "trafilatura")
    # Only loose pages share a task with other files, so a new crawl or archive leaves the tasks of the old ones alone.
    runs = groupby(pages, lambda one: one.get("archive", shared[one["format"]].cut is whole_file or one["file"]))
    size = context.settings.compute.chunk_bytes // TASKS_OF_PAGES
    results = context.compute(
        Task(
            "extract",
            bind(tasks.extract_pages, group, shared, settings.only("extractor")),
            [extraction_key(settings), identity_of(group), [shared[one["format"]].revision for one in group]],
            sum(one["bytes"] for one in group),
            holds=sum(one["bytes"] for one in group),
            stands_alone=True,  # so that a new kept column, or `block_domains`, extracts no page again
        )
        for _, run in runs
        for group in _groups([*run], size, lambda one: (one["digest"], one["bytes"]))
    )
    extracted, lines_before = (one for result in results for one in result["slices"]), Counter[str]()

    def rows_of(one: RawSlice) -> RawSlice:
        rows = next(extracted) | {"file": one["file"], "first_line": lines_before[one["file"]] + 1}
        lines_before[one["file"]] += rows["lines"]
        return rows | {"archive": one["archive"]} if "archive" in one else rows

    return [rows_of(one) if one["format"] in shared else one for one in slices]


def _with_books_parsed(context: StepContext, slices: list[RawSlice]) -> list[RawSlice]:
    """Replace each slice that is the file of a book by the slices of its text."""
    formats = {name: kind for name, kind in formats_by_name().items() if kind.parser}
    locate, chunk_bytes = _locator(context), context.settings.compute.chunk_bytes
    books = [locate(book) for book in slices if book["format"] in formats]
    results = context.compute(
        Task(
            "parse",
            bind(tasks.parse_books, group, formats, chunk_bytes),
            [chunk_bytes, [[book["digest"], parsing_key(formats[book["format"]])] for book in group]],
            sum(book["bytes"] for book in group),
            holds=sum(book["bytes"] for book in group),
            stands_alone=True,  # no setting under [read] changes the text of a book
        )
        for group in _groups(books, chunk_bytes // _TASKS_OF_BOOKS, lambda book: (book["digest"], book["bytes"]))
    )
    parsed = (book for result in results for book in result["books"])

    def text_of(book: RawSlice) -> list[RawSlice]:
        named = [text | {"file": book["file"]} for text in next(parsed)]
        return [text | {"archive": book["archive"]} for text in named] if "archive" in book else named

    return [text for raw in slices for text in (text_of(raw) if raw["format"] in formats else [raw])]


def identity_of(slices: Sequence[RawSlice]) -> object:
    """Return what decides the records of a chunk. Its files' names are no part of that."""
    return [[one["format"], one["markup"], one["gaps"], one["digest"]] for one in slices]


def _groups(items: list[T], most: int, hash_and_size: Callable[[T], tuple[str, int]]) -> Iterator[list[T]]:
    """Yield runs of up to `most` bytes. An item's own hash says if a run ends with it, so a new item moves few runs."""
    group: list[T] = []
    held, target = 0, max(most * 2 // 3, 1)
    for item in items:
        name, size = hash_and_size(item)
        if group and held + size > most:
            yield group
            group, held = [], 0
        group.append(item)
        held += size
        if int(name, 16) % target < size:
            yield group
            group, held = [], 0
    if group:
        yield group
