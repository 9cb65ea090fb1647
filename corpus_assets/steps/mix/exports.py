"""A branch's `exports` for each of its mixes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from corpus_assets.config import Section, Settings
from corpus_assets.engine import SPLITS, Column, Corpus, Dep, Partition, SplitName, StepContext
from corpus_assets.engine.context import Task, TaskResult, bind
from corpus_assets.lazy import lazy
from corpus_assets.publish.steps import ExportManifest, Shard
from corpus_assets.steps.export.step import Bin, Megatron, Sequences, TokenExport
from corpus_assets.steps.mix.scope import ByMix, MixedSources
from corpus_assets.steps.mix.step import MixShards
from corpus_assets.steps.pack.step import BYTES_PER_TOKEN, BlockSpec, block_settings
from corpus_assets.steps.tokenize.step import Tokenized, TokenizedChunk, chunks_of
from corpus_assets.storage import Store

if TYPE_CHECKING:
    from corpus_assets.arrays import Array
    from corpus_assets.steps.mix import documents, tasks
else:
    documents = lazy("corpus_assets.steps.mix.documents")
    tasks = lazy("corpus_assets.steps.mix.tasks")

_MOST_OFF = 0.05  # of a source's tokens in a mix, before a warning says that its documents miss them


@dataclass(frozen=True)
class _MixedBlocks(Sequences):
    shards: list[Shard]
    spec: BlockSpec

    def ids(self, store: Store) -> Iterator["Array"]:
        return tasks.plain_ids(store, self.shards, self.spec)


class Choice(TaskResult):
    """Its table has the length of each document of a source's split, and how often the mix takes it."""

    documents: int
    tokens: int


class _Chosen(NamedTuple):
    source: str
    choice: Choice
    chunks: list[TokenizedChunk]


@dataclass(frozen=True)
class _ChosenDocuments(Sequences):
    sources: list[_Chosen]

    def ids(self, store: Store) -> Iterator["Array"]:
        for _, choice, chunks in self.sources:
            yield from documents.chosen_ids(store, choice["key"], chunks)

    def lengths(self, store: Store) -> Iterator["Array"]:
        for _, choice, _ in self.sources:
            yield from documents.chosen_lengths(store, choice["key"])


class _MixExport(TokenExport):
    def folder(self, partition: Partition) -> str:
        return f"{self.format}/{partition.name}"


class MixMegatron(_MixExport, Megatron):
    """Megatron shuffles documents and cuts across them. Given blocks, it would join texts with no end token between."""

    name = "mix_megatron"
    description = "Whole documents of each source, for its share of the mix, as Megatron's .bin and .idx files."
    scope = ByMix("megatron")
    deps = (Dep(MixShards), MixedSources(Tokenized))
    revision = 4

    def reads(self, settings: Settings) -> list[Section]:
        return [settings.own_mix.only("seed")]

    def sequences(self, context: StepContext) -> dict[SplitName, Sequences]:
        splits: dict[SplitName, Sequences] = {}
        for split in SPLITS:
            if sources := _choose(context, split):
                choices = [chosen.choice for chosen in sources]
                count, tokens = sum(one["documents"] for one in choices), sum(one["tokens"] for one in choices)
                splits[split] = _ChosenDocuments(choices, count, tokens, tokens * BYTES_PER_TOKEN, sources)
        return splits

    def run(self, context: StepContext) -> ExportManifest:
        manifest, taken = super().run(context), _tokens_taken(context)
        chosen = {split: _choose(context, split) for split in SPLITS}
        parts = {source: choice["tokens"] / taken[source] for source, choice, _ in chosen["train"]}
        manifest.about["uneven"] = {source: part for source, part in parts.items() if abs(part - 1) > _MOST_OFF}
        manifest.about["choices"] = {
            split: {source: choice["key"] for source, choice, _ in sources} for split, sources in chosen.items()
        }
        return manifest

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        for manifest in corpus.manifests.of(MixMegatron):
            if manifest.partition.branch == branch and manifest.partition.name in corpus.settings.mix:
                for source, part in manifest.about.get("uneven", {}).items():
                    yield (
                        f"{manifest.folder} has {part:.0%} of the tokens that the mix takes of {source}, whose "
                        "documents are too long to come nearer. Raise `tokens` or the weight."
                    )


def _tokens_taken(context: StepContext) -> dict[str, int]:
    return {share["source"]: share["taken"] for share in context.input(MixShards).about["shares"]}


def _choose(context: StepContext, split: SplitName) -> list[_Chosen]:
    """Choose documents for as many tokens as the mix takes of each source. Its valid split takes them all."""
    taken, seed = _tokens_taken(context), context.settings.own_mix.seed
    chosen = []
    for tokenized in context.inputs(Tokenized):
        source = tokenized.partition.source
        chunks = [chunk for chunk in chunks_of(tokenized, "documents") if chunk["split"] == split]
        tokens = taken[source] if split == "train" else sum(chunk["stream"] for chunk in chunks)
        if tokens:
            choosing = bind(documents.choose_documents, chunks, tokens, [seed, source])
            (choice,) = context.compute([Task("choose", choosing, [chunks, tokens, source])])
            chosen.append(_Chosen(source, choice, chunks))
    return chosen


class MixBin(_MixExport, Bin):
    name = "mix_bin"
    description = "The tokens of the mix, in its order, with no header."
    scope = ByMix("bin")
    deps = (Dep(MixShards),)

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("tokens", "list<int>", origin="input_ids")]

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings, "wwm")

    def sequences(self, context: StepContext) -> dict[SplitName, Sequences]:
        splits: dict[SplitName, Sequences] = {}
        for split in SPLITS:
            if shards := [shard for shard in context.input(MixShards).parts if shard["split"] == split]:
                rows, tokens = sum(shard["rows"] for shard in shards), sum(shard["tokens"] for shard in shards)
                identity = [shard["digest"] for shard in shards]
                splits[split] = _MixedBlocks(
                    identity, rows, tokens, tokens * BYTES_PER_TOKEN, shards, BlockSpec.of(context)
                )
        return splits
