"""signatures and duplicates: each source signs its documents, and then the signatures of all sources are searched.

Sources that are named as valid come first and lose nothing. With dedup off, a copy goes only if it repeats a valid
source's document, or would be in another split than the first copy. Two documents that were equal before a step rewrote
them are still copies.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.config.dedup import Dedup
from corpus_assets.config.split import Split
from corpus_assets.engine import (
    AnyStep,
    Column,
    Corpus,
    Dep,
    Empty,
    Input,
    Manifest,
    Partition,
    Preview,
    Row,
    Step,
    StepContext,
    Task,
    TaskResult,
    bind,
)
from corpus_assets.engine.context import StoredFile
from corpus_assets.engine.lineage import Lineage
from corpus_assets.errors import CorpusError, some_of
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import TextStep, drop
from corpus_assets.steps.base.key_ranges import key_ranges
from corpus_assets.steps.base.text import Slices, origins_of
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.dedup.order import (
    HELD_OUT_WORDS,
    copies_may_differ,
    finds_duplicates,
    rank,
    sources_before,
)
from corpus_assets.steps.dedup.returns import note_returns
from corpus_assets.storage import Store, digest

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.base import tasks as base_tasks
    from corpus_assets.steps.dedup import held_out as held_out_tasks
    from corpus_assets.steps.dedup import tasks
else:
    tasks = lazy("corpus_assets.steps.dedup.tasks")
    held_out_tasks = lazy("corpus_assets.steps.dedup.held_out")
    base_tasks = lazy("corpus_assets.steps.base.tasks")

_BYTES_PER_KEY = 12


class SignatureCounts(TypedDict):
    documents: int
    keys: int


class SignedChunk(SignatureCounts, TaskResult):
    """Its table has a sketch of each document that is left."""

    run: str  # the table of its sorted keys
    text: str  # the table of its text
    cleaned: str  # and that of its text before any step rewrote it, if one did
    has_lines: bool


class IndexedChunk(SignedChunk):
    """A signed chunk in the list of those of all sources."""

    source: str
    number: int  # in its source
    is_valid: bool  # whether [split] names its source as valid


class Copies(StoredFile):
    """Its file has the copies that were found in one range of keys, in the order of the corpus."""

    edges: list[int]  # the byte at which those of each chunk start, and then the end


class HeldOut(NamedTuple):
    key: str  # of the valid sources' n-grams
    is_loose: bool  # whether a copy may have been rewritten, so that equal documents would not find it


SignaturesManifest = Manifest[SignedChunk, SignatureCounts, Empty]


class OtherSources(Dep):
    """All sources are searched together. Those before a source decide what it loses, and it needs the valid ones."""

    def inputs(self, corpus: Corpus, reader: Partition, step: AnyStep) -> Iterator[Input]:
        sources, valid = corpus.listing.sources, corpus.settings[Split].valid
        required = [] if reader.source in valid else valid
        before = {*sources_before(corpus.settings, reader.source, sources)}
        yield Input(reader.at(step))
        for source in required:
            yield Input(Partition(step, source), refusal=_without_valid_source(source, [*sources]))
        for source in sources:
            if source != reader.source and source not in required:
                yield Input(Partition(step, source), is_required=False, decides=source in before)


def _without_valid_source(source: str, sources: list[str]) -> str:
    if source in sources:
        return f"The other sources wait for {source!r}, whose texts must stay out of train."
    return (
        f"The valid source {source!r} is not in RAW, so its texts could not be kept out of train. "
        f"Add it, or change `valid` under [split]. The sources are: {some_of(sources)}."
    )


class Signatures(Step[SignaturesManifest]):
    name = "signatures"
    description = "A hash or a MinHash sketch of each document that is left, with sorted keys to find its like."
    deps = drop.REMAINING_TEXT
    section = Dedup
    revision = 2

    def enabled(self, settings: Settings) -> bool:
        return finds_duplicates(settings)

    def reads(self, settings: Settings) -> list[Section]:
        dedup, split = settings[Dedup], settings[Split]
        # Dedup drops a copy whatever its split, so there a new seed signs nothing again.
        splitting = split if dedup.method == "none" else Split(valid_fraction=0)
        return [dedup.for_signing(), splitting.only("valid_fraction", "seed")]

    def run(self, context: StepContext) -> SignaturesManifest:
        how = context.settings[Dedup], context.settings[Split]
        chunks = context.compute(
            Task("sign", bind(tasks.sign_chunk, chunk, *how), chunk.identity, chunk.bytes, holds=chunk.bytes)
            for chunk in drop.remaining_chunks(context)
        )
        documents, keys = sum(chunk["documents"] for chunk in chunks), sum(chunk["keys"] for chunk in chunks)
        return context.manifest(chunks, SignatureCounts(documents=documents, keys=keys), Empty(), rows=documents)

    def columns(self, settings: Settings) -> list[Column]:
        return [
            Column("document", "int32"),
            Column("line", "int32"),
            Column("sketch", "list<uint8>", origin="text"),
            Column("cleaned_hash", "uint64"),
            Column("valid", "bool"),
        ]


class Duplicates(drop.DropStep):
    name = "duplicates"
    description = "The documents that repeat one of a valid source or, under [dedup], any earlier one."
    deps = (Dep(TextStep), OtherSources(Signatures, all_sources=True))

    def enabled(self, settings: Settings) -> bool:
        return finds_duplicates(settings)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Dedup].only("method", "threshold"), settings[Split].only("valid")]

    def variant(self, corpus: Corpus, partition: Partition) -> object:
        """Return the order of the sources before this one that the settings name, and the part that each has."""
        settings, valid = corpus.settings, corpus.settings[Split].valid
        named = sources_before(settings, partition.source, {*settings[Split].named_sources(), *settings[Dedup].prefer})
        return [[source, source in valid and [copies_may_differ(settings)]] for source in named]

    def columns(self, settings: Settings) -> list[Column]:
        original = [Column("of_source", "string"), Column("of_chunk", "int32"), Column("of_line", "int32")]
        return [*super().columns(settings), *original]

    def run(self, context: StepContext) -> drop.DropManifest:
        chunks = _all_chunks(context)
        hashes = list(accumulate(chunks, digest, initial=""))  # of the corpus up to each chunk
        (index,) = context.compute([Task("list", bind(tasks.write_index, chunks), hashes[-1])])
        searches = _search(context, index["key"], sum(chunk["keys"] for chunk in chunks))
        context.keys.clear()  # these tasks serve only this build
        held_out = _index_held_out(context, chunks, is_loose=copies_may_differ(context.corpus.settings))

        def gather(number: int) -> Task[drop.DropList]:
            spans = [(search["file"], search["edges"][number], search["edges"][number + 1]) for search in searches]
            found = [(file, start, end) for file, start, end in spans if start < end]
            call = bind(tasks.list_duplicates, chunks[number], found, index["key"], held_out, context.settings[Dedup])
            return Task("gather", call, [hashes[number + 1], held_out])

        numbers = [number for number, chunk in enumerate(chunks) if chunk["source"] == context.partition.source]
        manifest = drop.drop_manifest(context, context.compute(map(gather, numbers)))
        if held_out:
            manifest.about["ngrams"] = held_out.key
        note_returns(context, manifest, [chunks[number]["key"] for number in numbers])
        return manifest

    def preview(self, store: Store, manifest: drop.DropManifest) -> Preview:
        return super().preview(store, manifest) | {"came_back": [*map(dict, manifest.about.get("came_back", []))]}

    def explain(self, reason: str, settings: Settings) -> str:
        dedup = settings[Dedup]
        if reason == "held_out":
            return f"The document shares runs of {HELD_OUT_WORDS} words, or all its lines, with a valid source."
        if reason == "near_duplicate":
            return (
                f"The document is like an earlier one: the Jaccard similarity of their runs of {dedup.shingle_chars} "
                f"characters is at least {dedup.threshold} (threshold), as MinHash estimates it."
            )
        if dedup.method == "none":
            return "The same text is in the other split, or in a source that [split] names as valid."
        return 'The document has the same text as an earlier one (method = "exact").'

    def evidence(self, corpus: Corpus, manifest: drop.DropManifest, tell: drop.Tell | None) -> drop.Evidence:
        @cache
        def compared(source: str) -> list[tuple[str, Slices]]:
            """Return each chunk's table of sketches and its slices, unless the source has been built anew since."""
            signed = corpus.stored(Signatures, source)
            if signed and manifest.was_made_from(signed):
                with suppress(CorpusError):
                    origins = Lineage(corpus, signed).last(CleanCorpus).about["origins"]
                    return [*zip((chunk["key"] for chunk in signed.parts), origins, strict=True)]
            return []

        def find(index: int, drops: list[Row], texts: "pa.Array") -> list[Row]:
            found, by_original = dict[int, Row](), defaultdict(list)
            if quoting := [at for at, row in enumerate(drops) if row["reason"] == "held_out"]:
                shared = base_tasks.shared_words(
                    corpus.store, manifest.about["ngrams"], texts.take(quoting), HELD_OUT_WORDS
                )
                found.update(zip(quoting, shared, strict=True))
            for at, row in enumerate(drops):
                if row["of_source"] and compared(row["of_source"]):
                    by_original[row["of_source"], row["of_chunk"]].append(at)
            for (source, chunk), copies in by_original.items():
                (sketches, slices), lines = compared(source)[chunk], [drops[at]["of_line"] for at in copies]
                found |= {at: {"duplicate_of": one} for at, one in zip(copies, origins_of(lines, slices), strict=True)}
                if drops[copies[0]]["reason"] == "near_duplicate" and (own := compared(manifest.partition.source)):
                    documents = [drops[at]["document"] for at in copies]
                    shares = tasks.similarities(corpus.store, own[index][0], sketches, documents, lines)
                    for at, share in zip(copies, shares, strict=True):
                        found[at]["measured"] = {"similarity": share}
            return [found.get(at, {}) for at in range(len(drops))]

        return find


def _all_chunks(context: StepContext) -> list[IndexedChunk]:
    """Return the chunks of all sources in order. Later sources change no answer, but so one search serves them all."""
    signed, settings = context.input_of_all_sources(Signatures), context.corpus.settings
    return [
        IndexedChunk(**chunk, source=source, number=number, is_valid=source in settings[Split].valid)
        for source in sorted(signed, key=lambda source: rank(settings, source))
        for number, chunk in enumerate(signed[source].parts)
    ]


def _search(context: StepContext, index: str, keys: int) -> list[Copies]:
    ranges, dedup = key_ranges(keys, context.workers), context.settings[Dedup]
    weight = _BYTES_PER_KEY * keys // len(ranges)
    return context.compute(
        Task("search", bind(tasks.search_range, index, span, dedup), [index, span], weight) for span in ranges
    )


def _index_held_out(context: StepContext, chunks: list[IndexedChunk], is_loose: bool) -> HeldOut | None:
    """Index the text of the valid sources, unless this source has no use for that."""
    valid = [chunk for chunk in chunks if chunk["is_valid"]]
    has_lines = any(chunk["has_lines"] for chunk in (*drop.text_input(context).parts, *valid))
    if context.settings[Split].valid or not (valid and (has_lines or is_loose)):
        return None
    (index,) = context.compute([Task("index", bind(held_out_tasks.index_held_out, valid, is_loose), [valid, is_loose])])
    return HeldOut(index["key"], is_loose)
