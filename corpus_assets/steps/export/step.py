"""megatron and bin: a file of each split's documents, end to end."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from corpus_assets.config import Settings
from corpus_assets.engine import (
    BY_TOKENIZER,
    Column,
    Dep,
    Partition,
    Preview,
    Scope,
    StepContext,
    Task,
    bind,
)
from corpus_assets.errors import SettingsError
from corpus_assets.lazy import lazy
from corpus_assets.publish.steps import (
    ExportAbout,
    ExportCounts,
    ExportManifest,
    ExportStep,
    HashedFile,
    PublishedFile,
)
from corpus_assets.steps.base.text import conversations_among
from corpus_assets.steps.split.step import by_split
from corpus_assets.steps.tokenize.step import Tokenized, TokenizedChunk, TokenizedManifest, chunks_of
from corpus_assets.storage import Store
from corpus_assets.storage.names import config_name

if TYPE_CHECKING:
    from corpus_assets.arrays import Array
    from corpus_assets.steps.export import tasks
    from corpus_assets.steps.tokenize import stored
else:
    tasks = lazy("corpus_assets.steps.export.tasks")
    stored = lazy("corpus_assets.steps.tokenize.stored")


@dataclass(frozen=True)
class Sequences:
    """The sequences of tokens that one split of an export holds. A worker reads them in batches."""

    identity: object  # JSON that changes with any of them
    count: int
    tokens: int
    bytes: int  # of text

    def ids(self, store: Store) -> Iterable["Array"]:
        raise NotImplementedError

    def lengths(self, store: Store) -> Iterable["Array"]:
        raise NotImplementedError


@dataclass(frozen=True)
class _Documents(Sequences):
    identity: list[TokenizedChunk]

    def ids(self, store: Store) -> Iterable["Array"]:
        return (stored.stored_ids(store, chunk).values for chunk in self.identity)

    def lengths(self, store: Store) -> Iterable["Array"]:
        return stored.document_lengths(store, self.identity)


def refuse_conversations(export: str, sources: Iterable[TokenizedManifest]) -> None:
    for manifest in sources:
        if conversations_among(manifest.parts):
            raise SettingsError(
                f"The export {export!r} cannot carry the loss mask of the conversations in {manifest.partition.source}"
                f". Take it out of `exports` under [tokenizers.{manifest.partition.branch}], and train on the blocks."
            )


class TokenExport(ExportStep):
    format: ClassVar[str]  # as `exports` names it
    scope: ClassVar[Scope] = BY_TOKENIZER
    deps: ClassVar[tuple[Dep, ...]] = (Dep(Tokenized),)
    revision = 3

    def enabled(self, settings: Settings) -> bool:
        return self.format in settings.branch.exports

    def folder(self, partition: Partition) -> str:
        return f"{self.format}/{partition.branch}/{config_name(partition.source)}"

    def sequences(self, context: StepContext) -> dict[str, Sequences]:
        """Return what each file holds, by the name of its split."""
        refuse_conversations(self.format, [context.input(Tokenized)])
        return {
            chunks[0]["split"]: _Documents(
                chunks,
                count=sum(chunk["documents"] for chunk in chunks),
                tokens=sum(chunk["stream"] for chunk in chunks),
                bytes=sum(chunk["bytes"] for chunk in chunks),
            )
            for chunks in by_split(chunks_of(context.input(Tokenized), "documents"))
        }

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("tokens", "list<int>", origin="ids")]

    def preview(self, store: Store, manifest: ExportManifest) -> Preview:
        return {"sample": [{"tokens": tasks.first_tokens(store, manifest.parts[0]["file"], manifest.counts["dtype"])}]}

    def _export(
        self, context: StepContext, splits: Collection[Sequences], files: dict[str, Task[HashedFile]], dtype: str
    ) -> ExportManifest:
        """Run the task for each of the named files, and return the manifest."""
        written = context.compute(files.values())
        parts = [PublishedFile(**file, name=name) for name, file in zip(files, written, strict=True)]
        documents, tokens = sum(one.count for one in splits), sum(one.tokens for one in splits)
        counts = ExportCounts(documents=documents, tokens=tokens, dtype=dtype)
        return context.manifest(parts, counts, ExportAbout(tokenizer=context.traits.digest), rows=documents)


class Megatron(TokenExport):
    name = format = "megatron"
    description = "Unpacked documents as Megatron's .bin and .idx files."

    def run(self, context: StepContext) -> ExportManifest:
        splits, dtype = self.sequences(context), megatron_type(context.traits.vocabulary_size)
        files: dict[str, Task[HashedFile]] = {}
        for split, sequences in splits.items():
            index = Task("write_index", bind(tasks.write_megatron_index, sequences, dtype), sequences.identity)
            files |= {f"{split}.bin": _tokens(sequences, dtype), f"{split}.idx": index}
        return self._export(context, splits.values(), files, dtype)


class Bin(TokenExport):
    name = format = "bin"
    description = "The tokens of all documents, end to end, with no header."

    def run(self, context: StepContext) -> ExportManifest:
        traits, names = context.traits, {"train": "train.bin", "valid": "val.bin"}  # as nanoGPT names them
        splits, dtype = self.sequences(context), bin_type(traits.vocabulary_size)
        files = {names[split]: _tokens(sequences, dtype) for split, sequences in splits.items()}
        if files:  # not meta.pkl, in which nanoGPT's sample.py would expect a table of characters
            meta = {"dtype": dtype, "vocab_size": traits.vocabulary_size, "end_token_id": traits.closing[-1]}
            files["meta.json"] = Task("write_meta", bind(tasks.write_json, meta), meta)
        return self._export(context, splits.values(), files, dtype)


def megatron_type(vocabulary_size: int) -> str:
    return "uint16" if vocabulary_size < 65_500 else "int32"


def bin_type(vocabulary_size: int) -> str:
    return "uint16" if vocabulary_size <= 1 << 16 else "uint32"


def _tokens(sequences: Sequences, dtype: str) -> Task[HashedFile]:
    return Task("write_bin", bind(tasks.write_tokens, sequences, dtype), sequences.identity, sequences.bytes)
