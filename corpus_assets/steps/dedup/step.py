"""signatures and duplicates: each source signs its documents, and then the signatures of all sources are searched.

Sources that are named as valid come first and lose nothing. With dedup off, a copy goes only if it repeats a valid
source's document, or would be in another split than the first copy. Two documents that were equal before a step rewrote
them are still copies.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.engine import Corpus, Dep, Empty, Manifest, Row, Step, StepContext, Task, TaskResult, bind
from corpus_assets.engine.context import StoredFile
from corpus_assets.engine.lineage import Lineage
from corpus_assets.errors import CorpusError
from corpus_assets.steps.base import TextStep, drop
from corpus_assets.steps.base.text import Slices, origins_of
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.dedup.settings import (
    HELD_OUT_WORDS,
    Dedup,
    copies_may_differ,
    finds_duplicates,
    rank,
    sources_before,
)
from corpus_assets.steps.split.settings import Split
from corpus_assets.storage import digest

if TYPE_CHECKING:
    import pyarrow as pa

KEYS_IN_MEMORY = 1_000_000
_MOST_RANGES = 32
_BYTES_PER_KEY = 12


class KeyRange(NamedTuple):
    """The keys from `low` up to `high`, which one task searches in so many `parts`."""

    low: int
    high: int
    parts: int


def key_ranges(keys: int, workers: int) -> list[KeyRange]:
    """Divide all keys among tasks. Each task reads from every chunk, so their number must not grow with the corpus."""
    parts = keys // KEYS_IN_MEMORY + 1
    count = min(parts, workers, _MOST_RANGES)
    return [KeyRange(*span, -(-parts // count)) for span in pairwise((at << 64) // count for at in range(count + 1))]


class SignatureCounts(TypedDict):
    documents: int
    keys: int


class SignedChunk(SignatureCounts, TaskResult):
    """Its table has a sketch of each document that is left."""

    run: str  # the table of its sorted keys
    clean: str  # the table of its text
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


class DuplicatesAbout(drop.DropAbout):
    signatures: dict[str, str]  # the version of each source's that it was compared with


SignaturesManifest = Manifest[SignedChunk, SignatureCounts, Empty]
DuplicatesManifest = Manifest[drop.DropList, drop.DropCounts, DuplicatesAbout]


class Signatures(Step[SignaturesManifest]):
    name = "signatures"
    description = "A hash or a MinHash sketch of each document that is left, with sorted keys to find its like."
    deps = drop.REMAINING_TEXT
    section = Dedup
    revision = 2
    column_types = {
        "document": "int32",
        "line": "int32",
        "sketch": "list<uint8>",
        "cleaned_hash": "uint64",
        "valid": "bool",
    }
    derived_columns = {"sketch": "text"}

    def enabled(self, settings: Settings) -> bool:
        return finds_duplicates(settings)

    def reads(self, settings: Settings) -> list[Section]:
        dedup, split = settings[Dedup], settings[Split]
        # Dedup drops a copy whatever its split, so there a new seed signs nothing again.
        splitting = split if dedup.method == "none" else Split(valid_fraction=0)
        return [dedup.for_signing(), splitting.only("valid_fraction", "seed")]

    def run(self, context: StepContext) -> SignaturesManifest:
        from corpus_assets.steps.dedup.tasks import sign_chunk

        how = context.settings[Dedup], context.settings[Split]
        chunks = context.compute(
            Task("_sign", bind(sign_chunk, chunk, *how), chunk.identity, chunk.bytes)
            for chunk in drop.remaining_chunks(context)
        )
        documents, keys = sum(chunk["documents"] for chunk in chunks), sum(chunk["keys"] for chunk in chunks)
        return context.manifest(chunks, SignatureCounts(documents=documents, keys=keys), Empty())

    def row_count(self, manifest: SignaturesManifest) -> int:
        return manifest.counts["documents"]


class Duplicates(drop.DropStep[DuplicatesManifest]):
    name = "duplicates"
    description = "The documents that repeat one of a valid source or, under [dedup], any earlier one."
    deps = (Dep(TextStep), Dep(Signatures, all_sources=True))
    column_types = {**drop.DropStep.column_types, "of_source": "string", "of_chunk": "int32", "of_line": "int32"}

    def enabled(self, settings: Settings) -> bool:
        return finds_duplicates(settings)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Dedup].only("method", "threshold"), settings[Split].only("valid")]

    def other_sources(self, settings: Settings, source: str, sources: Iterable[str]) -> dict[str, object]:
        valid, is_loose = settings[Split].valid, copies_may_differ(settings)
        return {other: other in valid and [is_loose] for other in sources_before(settings, source, sources)}

    def awaited_sources(self, settings: Settings, source: str) -> list[str]:
        return [] if source in settings[Split].valid else settings[Split].valid

    def run(self, context: StepContext) -> DuplicatesManifest:
        from corpus_assets.steps.dedup import tasks

        source, settings, dedup = context.partition.source, context.corpus.settings, context.settings[Dedup]
        signed, split = context.input_of_all_sources(Signatures), settings[Split]
        # Later sources change no answer, but with them in the list, one search serves every source.
        chunks = [
            IndexedChunk(**one, source=name, number=number, is_valid=name in split.valid)
            for name in sorted(signed, key=lambda name: rank(settings, name))
            for number, one in enumerate(signed[name].parts)
        ]
        hashes = list(accumulate(chunks, digest, initial=""))  # of the corpus up to each chunk
        index = context.compute_once([Task("_list", bind(tasks.write_index, chunks), hashes[-1])])[0]["key"]
        keys = sum(chunk["keys"] for chunk in chunks)
        ranges = key_ranges(keys, context.workers)
        weight = _BYTES_PER_KEY * keys // len(ranges)
        searches = context.compute_once(
            Task("_search", bind(tasks.search_range, index, span, dedup), [hashes[-1], span], weight) for span in ranges
        )
        context.keys.clear()  # these tasks serve only this build

        def found_in(at: int) -> list[tuple[str, int, int]]:
            spans = ((search["file"], search["edges"][at], search["edges"][at + 1]) for search in searches)
            return [(file, start, end) for file, start, end in spans if start < end]

        held_out = _index_held_out(context, chunks, is_loose=copies_may_differ(settings))
        how = index, held_out, dedup
        lists = context.compute(
            Task("_gather", bind(tasks.list_duplicates, chunk, found_in(at), *how), [hashes[at + 1], held_out])
            for at, chunk in enumerate(chunks)
            if chunk["source"] == source
        )
        parts, counts, about = drop.summarize_drops(context, lists)
        versions = {name: signed[name].version for name in [*sources_before(settings, source, signed), source]}
        return context.manifest(parts, counts, {**about, "signatures": versions})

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

    def evidence(self, corpus: Corpus, manifest: DuplicatesManifest, tell: drop.Tell | None) -> drop.Evidence:
        @cache
        def compared(source: str) -> list[tuple[str, Slices]]:
            """Return each chunk's table of sketches and its slices, unless the source has been built anew since."""
            signed = corpus.stored(Signatures, source)
            if signed and signed.version == manifest.about["signatures"][source]:
                with suppress(CorpusError):
                    origins = Lineage(corpus, signed).last(CleanCorpus).about["origins"]
                    return [*zip((chunk["key"] for chunk in signed.parts), origins, strict=True)]
            return []

        def find(index: int, drops: list[Row], texts: "pa.Array") -> list[Row]:
            from corpus_assets.steps.base.tasks import shared_words
            from corpus_assets.steps.dedup.tasks import similarities

            found, by_original = dict[int, Row](), defaultdict(list)
            if quoting := [at for at, row in enumerate(drops) if row["reason"] == "held_out"]:
                # The first task that is kept made the index.
                shared = shared_words(corpus.store, manifest.keys[0], texts.take(quoting), HELD_OUT_WORDS)
                found.update(zip(quoting, shared, strict=True))
            for at, row in enumerate(drops):
                if row["of_source"] and compared(row["of_source"]):
                    by_original[row["of_source"], row["of_chunk"]].append(at)
            for (source, chunk), copies in by_original.items():
                (sketches, slices), lines = compared(source)[chunk], [drops[at]["of_line"] for at in copies]
                found |= {at: {"duplicate_of": one} for at, one in zip(copies, origins_of(lines, slices), strict=True)}
                if drops[copies[0]]["reason"] == "near_duplicate" and (own := compared(manifest.partition.source)):
                    documents = [drops[at]["document"] for at in copies]
                    shares = similarities(corpus.store, own[index][0], sketches, documents, lines)
                    for at, share in zip(copies, shares, strict=True):
                        found[at]["measured"] = {"similarity": share}
            return [found.get(at, {}) for at in range(len(drops))]

        return find


def _index_held_out(context: StepContext, chunks: list[IndexedChunk], is_loose: bool) -> HeldOut | None:
    """Index the text of the valid sources, unless this source has no use for that."""
    from corpus_assets.steps.dedup.held_out import index_held_out

    valid = [chunk for chunk in chunks if chunk["is_valid"]]
    has_lines = any(chunk["has_lines"] for chunk in (*drop.text_input(context).parts, *valid))
    if context.settings[Split].valid or not (valid and (has_lines or is_loose)):
        return None
    (index,) = context.compute_once([Task("_index", bind(index_held_out, valid, is_loose), [valid, is_loose])])
    return HeldOut(index["key"], is_loose)
