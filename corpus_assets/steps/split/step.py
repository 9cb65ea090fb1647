"""split_corpus: a mask over each chunk, which says of each record whether it is dropped, train or valid."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NotRequired, TypedDict, TypeVar

from corpus_assets.config import Settings
from corpus_assets.config.split import Split
from corpus_assets.engine import (
    SPLITS,
    Check,
    CheckResult,
    Column,
    Corpus,
    Manifest,
    Partition,
    Preview,
    SplitName,
    Step,
    StepContext,
    sample_of,
)
from corpus_assets.engine.context import Task, TaskResult, bind
from corpus_assets.errors import NoRecordsError
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import drop
from corpus_assets.steps.base.checks import Totals, counts_add_up
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.dedup.order import finds_duplicates, sources_before
from corpus_assets.steps.dedup.step import Signatures, SignedChunk
from corpus_assets.steps.read.step import RawText
from corpus_assets.storage import Store

if TYPE_CHECKING:
    from corpus_assets.steps.split import tasks
else:
    tasks = lazy("corpus_assets.steps.split.tasks")


class SplitSize(TypedDict):
    rows: int
    bytes: int
    opened: int  # documents, or parts of them
    has_lines: bool  # whether any record is plain text that keeps its lines
    gaps: list[int]  # how many passages follow another, and the line feeds between them
    conversations: NotRequired[int]  # among its rows, if there are any


class Mask(TaskResult):
    train: SplitSize
    valid: SplitSize
    first_gap: dict[SplitName, int]  # the line feeds before the chunk's first record, if that is in this split
    ends_on: SplitName | None  # the split of its last record


class SplitChunk(SplitSize):
    """The train or the valid records of one chunk. `steps.split.records` reads them."""

    split: SplitName
    text: str  # the table of the chunk's text
    split_table: str  # and that of its mask
    gap: int  # the line feeds before its first passage, if that goes on from the chunk before
    goes_on: bool  # whether its last document goes on in the next chunk


class SplitCounts(TypedDict):
    records_read: int
    records_kept: int
    dropped: dict[str, int]
    train: int
    valid: int
    train_documents: int
    valid_documents: int


class SplitAbout(TypedDict):
    chunks: dict[SplitName, list[int]]  # the numbers of the chunks that have records in each split


SplitManifest = Manifest[SplitChunk, SplitCounts, SplitAbout]
C = TypeVar("C", bound=SplitChunk)


def _totals(_: StepContext, manifest: SplitManifest) -> Totals:
    counts = manifest.counts
    yield "records", counts["records_read"], counts["train"] + counts["valid"] + sum(counts["dropped"].values())


def _splits_are_apart(context: StepContext, manifest: SplitManifest) -> list[CheckResult]:
    """Compare a source's splits with each other, and with the sources that [split] puts in the other split whole.

    Each document counts as it is, and as it was before any step rewrote it.
    """
    train, valid = ([chunk for chunk in manifest.parts if chunk["split"] == split] for split in SPLITS)
    named_train = _signed_before(context, context.corpus.settings[Split].train)
    named_valid = _signed_before(context, context.corpus.settings[Split].valid)
    cleaned = {chunk["key"]: chunk.get("cleaned", "") for chunk in drop.text_input(context).parts}

    def ours(chunks: list[SplitChunk]) -> list[str]:
        hashed = context.compute(
            Task("hash_split", bind(tasks.hash_split_chunk, chunk, cleaned[chunk["text"]]), chunk) for chunk in chunks
        )
        return [result["key"] for result in hashed]

    def theirs(chunks: list[SignedChunk]) -> list[str]:
        hashed = context.compute(Task("hash_signed", bind(tasks.hash_signed_chunk, one), one) for one in chunks)
        return [result["key"] for result in hashed]

    pairs = [(ours(train), ours(valid))] if train and valid else []
    pairs += [(ours(train), theirs(named_valid))] if train and named_valid else []
    pairs += [(theirs(named_train), ours(valid))] if named_train and valid else []
    return context.compute([Task("on_both_sides", bind(tasks.find_shared, pairs), pairs)] if pairs else [])


def _signed_before(context: StepContext, sources: list[str]) -> list[SignedChunk]:
    """Return the signed chunks of those of these sources whose texts this one may not repeat."""
    corpus = context.corpus
    before = sources_before(corpus.settings, context.partition.source, corpus.listing.sources.keys() & sources)
    manifests = [corpus.as_built(Partition(corpus.graph.step(Signatures), source)) for source in before]
    return [
        chunk for manifest in manifests if manifest and finds_duplicates(corpus.settings) for chunk in manifest.parts
    ]


def require_records(corpus: Corpus) -> None:
    """Refuse to go on if no source has a record left. Emptied files or a strict filter would empty the datasets."""
    manifests = corpus.built(SplitCorpus).values()
    if len(manifests) == len(corpus.listing.sources) and not any(manifest.parts for manifest in manifests):
        dropped = Counter(add_counts(manifest.counts["dropped"] for manifest in manifests))
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common()) or "there are none"
        if skipped := sum(manifest.counts["lines_skipped"] for manifest in corpus.built(RawText).values()):
            reasons += f", after `skip_lines` left {skipped:,} lines unread"
        raise NoRecordsError(
            f"No record is left of {corpus.settings.raw}: {reasons}. Check the files and the settings; "
            "`corpus-assets dropped` lists the records."
        )


class SplitCorpus(Step[SplitManifest]):
    name = "split_corpus"
    description = "The split of each document that is kept, train or valid, by a seeded hash of its cleaned text."
    deps = drop.REMAINING_TEXT
    section = Split
    checks = (
        counts_add_up(_totals),
        Check("sides_are_apart", "No document is in both train and valid, even in another form.", _splits_are_apart),
    )

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`valid`": settings[Split].valid}  # a source that is named there leaves train

    def run(self, context: StepContext) -> SplitManifest:
        text, settings = drop.text_input(context), context.settings[Split]
        chunks = {number: chunk for number, chunk in enumerate(drop.remaining_chunks(context)) if chunk.bytes}
        results = context.compute(
            Task("split", bind(tasks.split_chunk, chunk, settings), chunk.identity, chunk.bytes)
            for chunk in chunks.values()
        )
        masks = dict(zip(chunks, results, strict=True))
        filled = {split: [number for number, mask in masks.items() if mask[split]["rows"]] for split in SPLITS}

        def gap_before(number: int, split: SplitName) -> int:
            """Return the line feeds before a chunk's first passage, if it follows the previous chunk's in one split."""
            follows = {number - 1, number} <= masks.keys() and text.parts[number - 1]["ends_whole"]
            return masks[number]["first_gap"][split] if follows and masks[number - 1]["ends_on"] == split else 0

        def part(number: int, split: SplitName) -> SplitChunk:
            gap, goes_on = gap_before(number, split), gap_before(number + 1, split) > 0
            size, table, mask = masks[number][split], chunks[number].text, masks[number]["key"]
            return SplitChunk(**size, split=split, text=table, split_table=mask, gap=gap, goes_on=goes_on)

        train, valid = ([part(number, split) for number in filled[split]] for split in SPLITS)
        counts: SplitCounts = {
            "records_read": text.counts["records_read"],
            "records_kept": sum(chunk["rows"] for chunk in train + valid),
            "dropped": drop.dropped_so_far(context),
            "train": sum(chunk["rows"] for chunk in train),
            "valid": sum(chunk["rows"] for chunk in valid),
            "train_documents": sum(chunk["opened"] - (chunk["gap"] > 0) for chunk in train),
            "valid_documents": sum(chunk["opened"] - (chunk["gap"] > 0) for chunk in valid),
        }
        return context.manifest(train + valid, counts, SplitAbout(chunks=filled))

    def columns(self, settings: Settings) -> list[Column]:
        return [
            Column("kept", "bool"),
            Column("valid", "bool", origin="text"),
            Column("hash", "uint64", origin="text"),
            Column("opens", "bool"),
            Column("bytes", "int32"),
            Column("gap", "int32"),
        ]

    def preview(self, store: Store, manifest: SplitManifest) -> Preview:
        return sample_of(store, manifest.parts[0]["split_table"])

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        built, split = corpus.built(SplitCorpus).values(), corpus.settings[Split]
        if corpus.has_records() and not any(one.counts["valid"] for one in built) and (split.fraction or split.valid):
            yield "The valid split is empty. Raise `valid_fraction` under [split], or use smaller documents."


def by_split(chunks: Sequence[C]) -> list[list[C]]:
    """Return the chunks of each split that has any."""
    return [list(run) for _, run in groupby(chunks, lambda chunk: chunk["split"])]
