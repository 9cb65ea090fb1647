"""tokenized: the tokens of each chunk, from the fastest engine that agrees with transformers on a sample of it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, pairwise
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from corpus_assets.config import Section, Settings
from corpus_assets.conversations.chat_format import chat_format, chat_format_if_any, turn_tokens
from corpus_assets.engine import (
    BY_TOKENIZER,
    Check,
    CheckResult,
    Column,
    Corpus,
    Dep,
    Empty,
    Manifest,
    Partition,
    Preview,
    SoftCheck,
    Step,
)
from corpus_assets.engine.context import Call, StepContext, StoredFile, Task, TaskResult, bind
from corpus_assets.engine.traits import EngineName, TokenizerTraits
from corpus_assets.engine.workers import extra_process
from corpus_assets.errors import SettingsError
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.checks import sampled
from corpus_assets.steps.base.text import conversations_among
from corpus_assets.steps.split.step import SplitChunk, SplitCorpus
from corpus_assets.steps.tokenize.conversation_counts import ConversationCounts, chat_warnings, count_unfit
from corpus_assets.steps.tokenize.reference import compare_samples
from corpus_assets.storage import Store, version_of

if TYPE_CHECKING:
    from corpus_assets.steps.tokenize import conversation_tasks, row_tasks, tasks
else:
    conversation_tasks = lazy("corpus_assets.steps.tokenize.conversation_tasks")
    row_tasks = lazy("corpus_assets.steps.tokenize.row_tasks")
    tasks = lazy("corpus_assets.steps.tokenize.tasks")

MOST_UNKNOWN = 0.01
Form = Literal["documents", "rows"]
Link = tuple[str, str, int] | None  # the tables of text that a document passes between, and the line feeds there


class Tokens(TaskResult):
    """Its table has the `ids` of each document (see `document_tokens`), or for `compact` of each row (`row_tokens`)."""

    form: Form
    engine: EngineName
    outline: str  # a table without the ids, for planning
    stream: int  # its ids end to end
    documents: int  # that begin in it
    tokens: int  # of its text, without special ones but for those of a chunk with conversations
    longest: int  # document or row
    unknown_tokens: int
    of_conversations: NotRequired[ConversationCounts]
    spells: NotRequired[str]  # a token of a chat template that much of its plain text spells out


class TokenizedChunk(SplitChunk, Tokens):
    pass


class TokenCounts(TypedDict):
    tokens: int
    unknown_tokens: int
    records: int
    engines: list[str]
    dropped: NotRequired[dict[str, int]]  # conversations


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


def chunks_of(manifest: TokenizedManifest, form: Form) -> list[TokenizedChunk]:
    return [chunk for chunk in manifest.parts if chunk["form"] == form]


def _samplers(context: StepContext, manifest: TokenizedManifest) -> list[Task[StoredFile]]:
    how = context.settings.branch.joiner, context.traits, context.is_suspect

    def sampler(chunk: TokenizedChunk) -> Call[StoredFile]:
        if chunk["form"] == "rows":
            return bind(row_tasks.sample_rows, chunk, *how)
        chat = chat_format(context.corpus, context.partition.branch) if "conversations" in chunk else None
        return bind(tasks.sample_documents, chunk, *how, chat)

    return [Task("sample", sampler(chunk), [chunk["key"], context.is_suspect]) for chunk in manifest.parts]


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


def _document_tasks(context: StepContext, chunks: Sequence[SplitChunk]) -> Iterator[Task[Tokens]]:
    joiner, traits = context.settings.branch.joiner, context.traits
    # Only a tokenizer that looks across line feeds has to see the neighbouring chunks.
    links: list[Link] = [None] * (len(chunks) + 1)
    for number, chunk in enumerate(chunks):
        if chunk["gap"] and not traits.splits_between(has_lines=True):
            links[number] = chunks[number - 1]["text"], chunk["text"], chunk["gap"]
    of_turns = turn_tokens(context.corpus, context.partition.branch)
    for chunk, around in zip(chunks, pairwise(links), strict=True):
        if "conversations" in chunk:
            chat = chat_format(context.corpus, context.partition.branch)
            call = bind(conversation_tasks.tokenize_conversations, chunk, joiner, traits, chat, *around)
            yield Task("conversations", call, [chunk, around, chat.identity], chunk["bytes"], holds=chunk["bytes"])
        else:
            call = bind(tasks.tokenize_documents, chunk, joiner, traits, of_turns, *around)
            yield Task("documents", call, [chunk, around], chunk["bytes"], holds=chunk["bytes"])


def _row_tasks(context: StepContext, chunks: Sequence[SplitChunk]) -> Iterator[Task[Tokens]]:
    if conversations_among(chunks):
        raise SettingsError(
            f"{context.partition.source} has conversations, which `compact` blocks cannot hold. Give the branch "
            f'{context.partition.branch} the tokenizer of a chat model, and `packing = "auto"` without `wwm`.'
        )
    for chunk in chunks:
        call = bind(row_tasks.tokenize_rows, chunk, context.settings.branch.joiner, context.traits)
        yield Task("rows", call, chunk, chunk["bytes"], holds=chunk["bytes"])


_TASKS = {"documents": _document_tasks, "rows": _row_tasks}


def _forms(corpus: Corpus, partition: Partition) -> list[Form]:
    """Return the forms of tokens that a branch needs."""
    branch = corpus.settings_of(partition).branch
    if branch.packing != "compact":
        return ["documents"]
    return ["rows", "documents"] if branch.exports else ["rows"]


class Tokenized(Step[TokenizedManifest]):
    name = "tokenized"
    description = "The tokens of every document, or for compact blocks of every record. They serve all block sizes."
    scope = BY_TOKENIZER
    deps = (Dep(SplitCorpus),)
    revision = 4

    def __init__(self) -> None:  # the first check names this class
        sane = SoftCheck(
            "unknown_rate_is_sane", f"At most {MOST_UNKNOWN:.0%} of the tokens are unknown.", _unknown_rate
        )
        self.checks = (matches_transformers(_samplers), sane)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings.branch.only("joiner", "parse_special_tokens")]

    def cache_key(self, settings: Settings) -> object:
        return version_of("tokenizers")

    def variant(self, corpus: Corpus, partition: Partition) -> object:
        split = corpus.stored(SplitCorpus, partition.source)
        if not (split and conversations_among(split.parts)):
            return _forms(corpus, partition)
        chat = chat_format_if_any(corpus, partition.branch)
        return [_forms(corpus, partition), chat and chat.identity]

    def run(self, context: StepContext) -> TokenizedManifest:
        chunks, forms = context.input(SplitCorpus).parts, _forms(context.corpus, context.partition)
        results = context.compute(task for form in forms for task in _TASKS[form](context, chunks))
        parts: list[TokenizedChunk] = [{**chunk, **tokens} for chunk, tokens in zip(cycle(chunks), results)]
        counted = parts[: len(chunks)]
        counts: TokenCounts = {
            "tokens": sum(part["tokens"] for part in counted),
            "unknown_tokens": sum(part["unknown_tokens"] for part in counted),
            "records": sum(part["rows"] for part in counted),
            "engines": sorted({part["engine"] for part in parts}),
        }
        manifest = context.manifest(parts, counts, Empty(), rows=counts["records"])
        count_unfit(context, manifest)
        return manifest

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("ids", "list<int>", origin="text")]

    def preview(self, store: Store, manifest: TokenizedManifest) -> Preview:
        return {"sample": [{"ids": row["ids"]} for row in super().preview(store, manifest)["sample"]]}

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        built = corpus.built(Tokenized, branch).values()
        if problem := _unknown_rate(*built):
            yield problem
        for manifest in built:
            yield from chat_warnings(corpus, manifest)
