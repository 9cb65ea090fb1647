"""split_corpus: a mask over each chunk, which says of each record whether it is dropped, train or valid."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TypedDict, TypeVar

from corpus_assets.config import Settings
from corpus_assets.engine import SPLITS, Check, CheckResult, Corpus, Manifest, SplitName, Step, StepContext
from corpus_assets.engine.context import Task, TaskResult, bind
from corpus_assets.errors import NoRecordsError
from corpus_assets.steps.base import drop
from corpus_assets.steps.base.checks import Totals, counts_add_up
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.dedup.settings import finds_duplicates, sources_before
from corpus_assets.steps.dedup.step import Signatures, SignedChunk
from corpus_assets.steps.read.step import RawText
from corpus_assets.steps.split.settings import Split


class SplitSize(TypedDict):
    rows: int
    bytes: int
    opened: int  # documents, or parts of them
    has_lines: bool  # whether any record is plain text that keeps its lines
    gaps: list[int]  # how many passages follow another, and the line feeds between them


class Mask(TaskResult):
    train: SplitSize
    valid: SplitSize
    first_gap: dict[SplitName, int]  # the line feeds before the chunk's first record, if that is in this split
    ends_on: SplitName | None  # the split of its last record


class SplitChunk(SplitSize):
    """The train or the valid records of one chunk. `steps.split.records` reads them."""

    split: SplitName
    clean: str  # the table of the chunk's text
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
    from corpus_assets.steps.split import tasks

    settings = context.corpus.settings
    signed = context.input_of_all_sources(Signatures) if finds_duplicates(settings) else {}
    others = sources_before(settings, context.partition.source, signed)
    train, valid = ([chunk for chunk in manifest.parts if chunk["split"] == split] for split in SPLITS)
    named_train, named_valid = (
        [chunk for other in others if other in names for chunk in signed[other].parts]
        for names in (settings[Split].train, settings[Split].valid)
    )

    cleaned = {chunk["key"]: chunk.get("cleaned", "") for chunk in drop.text_input(context).parts}

    def ours(chunks: list[SplitChunk]) -> list[str]:
        hashed = context.compute(
            Task("hash_side", bind(tasks.hash_split_chunk, chunk, cleaned[chunk["clean"]]), chunk) for chunk in chunks
        )
        return [result["key"] for result in hashed]

    def theirs(chunks: list[SignedChunk]) -> list[str]:
        hashed = context.compute(Task("hash_signed", bind(tasks.hash_signed_chunk, one), one) for one in chunks)
        return [result["key"] for result in hashed]

    pairs = [(ours(train), ours(valid))] if train and valid else []
    pairs += [(ours(train), theirs(named_valid))] if train and named_valid else []
    pairs += [(theirs(named_train), ours(valid))] if named_train and valid else []
    return context.compute([Task("on_both_sides", bind(tasks.find_shared, pairs), pairs)] if pairs else [])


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
    column_types = {
        "kept": "bool",
        "valid": "bool",
        "hash": "uint64",
        "opens": "bool",
        "bytes": "int32",
        "gap": "int32",
    }
    derived_columns = {"hash": "text", "valid": "text"}
    checks = (
        counts_add_up(_totals),
        Check("sides_are_apart", "No document is in both train and valid, even in another form.", _splits_are_apart),
    )
    refuse_empty_corpus = staticmethod(require_records)

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`valid`": settings[Split].valid}  # a source that is named there leaves train

    def run(self, context: StepContext) -> SplitManifest:
        from corpus_assets.steps.split.tasks import split_chunk

        text, settings = drop.text_input(context), context.settings[Split]
        chunks = {number: chunk for number, chunk in enumerate(drop.remaining_chunks(context)) if chunk.bytes}
        tasks = (Task("_split", bind(split_chunk, one, settings), one.identity, one.bytes) for one in chunks.values())
        masks = dict(zip(chunks, context.compute(tasks), strict=True))
        filled = {split: [number for number, mask in masks.items() if mask[split]["rows"]] for split in SPLITS}

        def gap_before(number: int, split: SplitName) -> int:
            """Return the line feeds before a chunk's first passage, if it follows the previous chunk's in one split."""
            follows = {number - 1, number} <= masks.keys() and text.parts[number - 1]["ends_whole"]
            return masks[number]["first_gap"][split] if follows and masks[number - 1]["ends_on"] == split else 0

        def part(number: int, split: SplitName) -> SplitChunk:
            gap, goes_on = gap_before(number, split), gap_before(number + 1, split) > 0
            size, table, mask = masks[number][split], chunks[number].text, masks[number]["key"]
            return SplitChunk(**size, split=split, clean=table, split_table=mask, gap=gap, goes_on=goes_on)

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

    def first_table(self, manifest: SplitManifest) -> str:
        return manifest.parts[0]["split_table"]

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        built, split = corpus.built(SplitCorpus).values(), corpus.settings[Split]
        if corpus.has_records() and not any(one.counts["valid"] for one in built) and (split.fraction or split.valid):
            yield "The valid split is empty. Raise `valid_fraction` under [split], or use smaller documents."


def by_split(chunks: Sequence[C]) -> list[list[C]]:
    """Return the chunks of each split that has any."""
    return [list(run) for _, run in groupby(chunks, lambda chunk: chunk["split"])]
