"""A branch's `exports` for each of its mixes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from corpus_assets.config import Section, Settings
from corpus_assets.engine import SPLITS, Column, Corpus, Dep, Partition, StepContext
from corpus_assets.engine.context import Task, TaskResult, bind
from corpus_assets.lazy import lazy
from corpus_assets.publish.steps import ExportManifest, Shard
from corpus_assets.steps.export.step import Bin, Megatron, Sequences, TokenExport, refuse_conversations
from corpus_assets.steps.mix.scope import ByMix, MixedSources
from corpus_assets.steps.mix.step import MixShards, taken_by_stage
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
    due: int  # tokens


@dataclass(frozen=True)
class _ChosenDocuments(Sequences):
    sources: list[_Chosen]

    def ids(self, store: Store) -> Iterator["Array"]:
        for chosen in self.sources:
            yield from documents.chosen_ids(store, chosen.choice["key"], chosen.chunks)

    def lengths(self, store: Store) -> Iterator["Array"]:
        for chosen in self.sources:
            yield from documents.chosen_lengths(store, chosen.choice["key"])


class _MixExport(TokenExport):
    def folder(self, partition: Partition) -> str:
        return f"{self.format}/{partition.name}"

    def refuse_conversations(self, context: StepContext) -> None:
        sources = (share["source"] for share in context.input(MixShards).about["shares"])
        tokenized = (context.corpus.stored(Tokenized, source, context.partition.branch) for source in sources)
        refuse_conversations(self.format, filter(None, tokenized))


class MixMegatron(_MixExport, Megatron):
    """Megatron shuffles documents and cuts across them. Given blocks, it would join texts with no end token between."""

    name = "mix_megatron"
    description = "Whole documents of each source, for its share of the mix, as Megatron's .bin and .idx files."
    scope = ByMix("megatron")
    deps = (Dep(MixShards), MixedSources(Tokenized))
    revision = 4

    def reads(self, settings: Settings) -> list[Section]:
        return [settings.own_mix.only("seed")]

    def sequences(self, context: StepContext) -> dict[str, Sequences]:
        self.refuse_conversations(context)
        files: dict[str, Sequences] = {}
        for name, sources in _choose(context).items():
            choices = [chosen.choice for chosen in sources]
            count, tokens = sum(one["documents"] for one in choices), sum(one["tokens"] for one in choices)
            files[name] = _ChosenDocuments(choices, count, tokens, tokens * BYTES_PER_TOKEN, sources)
        return files

    def run(self, context: StepContext) -> ExportManifest:
        manifest, files = super().run(context), _choose(context)
        manifest.about["uneven"] = {
            chosen.source if name == "train" else f"{chosen.source} for {name}": part
            for name, sources in files.items()
            for chosen in sources
            if abs((part := chosen.choice["tokens"] / chosen.due) - 1) > _MOST_OFF
        }
        manifest.about["choices"] = {
            name: {chosen.source: chosen.choice["key"] for chosen in sources} for name, sources in files.items()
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


def _choose(context: StepContext) -> dict[str, list[_Chosen]]:
    """Choose each file's documents, for as many tokens as the mix takes of each source. Valid takes them all.

    Megatron would shuffle stages together, so each has a file of its own.
    """
    stages = taken_by_stage(context.input(MixShards))
    names = [f"train-stage-{number + 1}" for number in range(len(stages))] if len(stages) > 1 else ["train"]
    files: dict[str, list[_Chosen]] = {name: [] for name in [*names, "valid"]}
    for tokenized in context.inputs(Tokenized):
        source, chunks = tokenized.partition.source, chunks_of(tokenized, "documents")
        train, valid = ([chunk for chunk in chunks if chunk["split"] == split] for split in SPLITS)
        for number, name in enumerate(names, 1):
            files[name] += _choose_of(context, source, train, [taken.get(source, 0) for taken in stages[:number]])
        files["valid"] += _choose_of(context, source, valid, [sum(chunk["stream"] for chunk in valid)])
    return {name: sources for name, sources in files.items() if sources}


def _choose_of(context: StepContext, source: str, chunks: list[TokenizedChunk], stages: list[int]) -> list[_Chosen]:
    """Choose a source's documents for the last of these stages, given the tokens of each, if it takes any."""
    if not stages[-1]:
        return []
    choosing = bind(documents.choose_documents, chunks, stages, [context.settings.own_mix.seed, source])
    (choice,) = context.compute([Task("choose", choosing, [chunks, stages, source])])
    return [_Chosen(source, choice, chunks, stages[-1])]


class MixBin(_MixExport, Bin):
    name = "mix_bin"
    description = "The tokens of the mix, in its order, with no header."
    scope = ByMix("bin")
    deps = (Dep(MixShards),)

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("tokens", "list<int>", origin="input_ids")]

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings, "wwm")

    def sequences(self, context: StepContext) -> dict[str, Sequences]:
        self.refuse_conversations(context)
        splits: dict[str, Sequences] = {}
        for split in SPLITS:
            if shards := [shard for shard in context.input(MixShards).parts if shard["split"] == split]:
                rows, tokens = sum(shard["rows"] for shard in shards), sum(shard["tokens"] for shard in shards)
                identity = [shard["digest"] for shard in shards]
                splits[split] = _MixedBlocks(
                    identity, rows, tokens, tokens * BYTES_PER_TOKEN, shards, BlockSpec.of(context)
                )
        return splits
