"""tokenized: the tokens of each chunk, from the fastest engine that agrees with transformers on a sample of it."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.engine import BY_TOKENIZER, Check, CheckResult, Column, Corpus, Dep, Empty, Manifest, SoftCheck, Step
from corpus_assets.engine.context import StepContext, StoredFile, Task, TaskResult, bind
from corpus_assets.engine.traits import EngineName, TokenizerTraits
from corpus_assets.engine.workers import extra_process
from corpus_assets.errors import SettingsError
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.checks import sampled
from corpus_assets.steps.split.step import SplitChunk, SplitCorpus
from corpus_assets.steps.tokenize.reference import compare_samples
from corpus_assets.storage import version_of

if TYPE_CHECKING:
    from corpus_assets.steps.tokenize import tasks
else:
    tasks = lazy("corpus_assets.steps.tokenize.tasks")

MOST_UNKNOWN = 0.01
Link = tuple[str, str, int] | None  # the tables of text that a document passes between, and the line feeds there


class Tokens(TaskResult):
    engine: EngineName
    outline: str  # a table of the rows' lengths alone, for planning
    stream: int  # the tokens of its rows end to end
    document_stream: int  # and those of its documents, with their template and end tokens
    documents: int
    tokens: int  # of its rows, each on its own
    longest: int  # row
    unknown_tokens: int


class TokenizedChunk(SplitChunk, Tokens):
    pass


class TokenCounts(TypedDict):
    tokens: int
    unknown_tokens: int
    records: int
    engines: list[str]


TokenizedManifest = Manifest[TokenizedChunk, TokenCounts, Empty]


def matches_transformers(samplers: Callable[[StepContext, Any], list[Task[StoredFile]]]) -> Check[Any]:
    """Return the check that compares ids with those of transformers, given the tasks that can sample them."""

    def compare(context: StepContext, manifest: Any) -> list[CheckResult]:
        files = [one["file"] for one in context.compute(sampled(context, samplers(context, manifest)))]
        corpus = context.corpus
        original = corpus.tokenizers.original(corpus.settings.tokenizers[context.partition.branch])
        comparing = bind(compare_samples, files, original, context.settings.branch, context.traits)
        return context.compute([Task("compare", comparing, [files, original])] if files else [], extra_process())

    description = "Sampled rows have the ids that transformers gives for their text."
    return Check("matches_transformers", description, compare, blames=Tokenized)


def _samplers(context: StepContext, manifest: TokenizedManifest) -> list[Task[StoredFile]]:
    how = context.settings.branch.joiner, context.traits, context.is_suspect
    return [
        Task("of_documents", bind(tasks.sample_documents, chunk, *how), [chunk["key"], context.is_suspect])
        for chunk in manifest.parts
    ]


def _unknown_rate(*manifests: TokenizedManifest) -> str | None:
    tokens = sum(manifest.counts["tokens"] for manifest in manifests)
    unknown = sum(manifest.counts["unknown_tokens"] for manifest in manifests)
    if unknown <= MOST_UNKNOWN * tokens:
        return None
    return (
        f"{unknown / tokens:.1%} of the tokens of {manifests[0].partition.branch} are unknown (UNK). Change its "
        "`name`. If its vocabulary lacks only curly quotes, set `uncurl_quotes = true` under [clean]."
    )


def require_end_token(settings: Settings, traits: TokenizerTraits) -> None:
    if settings.branch.needs_end_token and traits.end is None:
        raise SettingsError(
            f"{settings.branch.name} has no end token to close documents with. "
            'Name one with `end_token = "…"`, or use compact packing and no exports.'
        )


class Tokenized(Step[TokenizedManifest]):
    name = "tokenized"
    description = "The tokens of every record, or line of plain text, in a form that serves all block sizes."
    scope = BY_TOKENIZER
    deps = (Dep(SplitCorpus),)
    revision = 3

    def __init__(self) -> None:  # the first check names this class
        sane = SoftCheck(
            "unknown_rate_is_sane", f"At most {MOST_UNKNOWN:.0%} of the tokens are unknown.", _unknown_rate
        )
        self.checks = (matches_transformers(_samplers), sane)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings.branch.only("joiner", "parse_special_tokens")]

    def cache_key(self, settings: Settings) -> object:
        return version_of("tokenizers")

    def run(self, context: StepContext) -> TokenizedManifest:
        chunks, joiner, traits = context.input(SplitCorpus).parts, context.settings.branch.joiner, context.traits
        # Only a tokenizer that looks across line feeds has to see the neighbouring chunks.
        links: list[Link] = [None] * (len(chunks) + 1)
        for at, chunk in enumerate(chunks):
            if chunk["gap"] and not traits.splits_between(has_lines=True):
                links[at] = chunks[at - 1]["clean"], chunk["clean"], chunk["gap"]
        results = context.compute(
            Task(
                "_tokenize", bind(tasks.tokenize_chunk, chunk, joiner, traits, *around), [chunk, around], chunk["bytes"]
            )
            for chunk, around in zip(chunks, pairwise(links), strict=True)
        )
        parts: list[TokenizedChunk] = [{**chunk, **tokens} for chunk, tokens in zip(chunks, results, strict=True)]
        counts: TokenCounts = {
            "tokens": sum(part["tokens"] for part in parts),
            "unknown_tokens": sum(part["unknown_tokens"] for part in parts),
            "records": sum(part["rows"] for part in parts),
            "engines": sorted({part["engine"] for part in parts}),
        }
        return context.manifest(parts, counts, Empty())

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("ids", "list<int>", origin="text"), Column("opens", "bool")]

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        if problem := _unknown_rate(*corpus.built(Tokenized, branch).values()):
            yield problem
