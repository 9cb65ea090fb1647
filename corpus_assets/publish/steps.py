"""The two kinds of step whose files are published, datasets and exports, and what their manifests hold."""

from collections.abc import Collection
from typing import Any, NotRequired, Protocol, TypedDict, runtime_checkable
from urllib.parse import unquote

from corpus_assets.config import Settings
from corpus_assets.engine import Corpus, Manifest, Partition, SplitName, TokenizerTraits
from corpus_assets.engine.context import StoredFile, TaskResult
from corpus_assets.engine.step import PublishedStep
from corpus_assets.publish.shares import MixShares
from corpus_assets.storage import digest
from corpus_assets.storage.names import config_name

NOT_SHOWN = "(not shown)"


class HashedFile(StoredFile):
    digest: str  # of its content


class PublishedFile(HashedFile):
    name: str  # in its folder


class ShardFile(HashedFile):
    ending: str
    bytes: int
    rows: int
    tokens: NotRequired[int]  # these three are of blocks only
    longest: NotRequired[int]
    fill: NotRequired[list[int]]  # a histogram
    has_pages: NotRequired[bool]  # that can be read alone
    learned: NotRequired[int]  # the tokens that carry a loss, if it has a mask


class Shard(ShardFile, PublishedFile):
    split: SplitName


class DatasetCounts(TypedDict):
    train: int  # rows
    valid: int
    shards: int
    bytes: int
    tokens: NotRequired[int]
    tokens_with_loss: NotRequired[int]
    largest_drift: NotRequired[float]  # of a source's share of a mix, in any stretch of its rows


class BlockPreview(TypedDict):
    units: list[str]  # its first tokens or words
    tokens: int
    cut: bool


class BlockPreviews(TaskResult):
    blocks: list[BlockPreview]


class ConversationPreview(TaskResult):
    parts: list[tuple[bool, str]]  # whether each is learned, and its text
    tokens: int
    learned: int
    cut: bool


class DatasetAbout(MixShares):
    summary: str
    kind: str  # see `DatasetStep.variant`
    settings: dict[str, Any]  # as the card lists them
    columns: dict[str, str]
    dates: list[str]  # the columns that hold mostly dates
    like_json: list[str]  # and those that hold a string that is valid JSON
    shard_format: NotRequired[str]  # of blocks
    traits: NotRequired[dict[str, Any]]  # of the tokenizer
    samples: NotRequired[list[BlockPreviews]]
    conversation: NotRequired[ConversationPreview]
    id_map: NotRequired[str]  # the stored file for wwm_vocab.json
    order_names: NotRequired[list[str]]  # of the stages of a mix


class ExportCounts(TypedDict):
    documents: int
    tokens: int
    dtype: str


class ExportAbout(TypedDict):
    tokenizer: NotRequired[str]  # the `digest` in its traits
    choices: NotRequired[dict[str, dict[str, str]]]  # of a mix, by file and source: the table of its chosen documents
    uneven: NotRequired[dict[str, float]]  # by source and stage, the part given where a mix's tokens are missed


DatasetManifest = Manifest[Shard, DatasetCounts, DatasetAbout]
ExportManifest = Manifest[PublishedFile, ExportCounts, ExportAbout]


@runtime_checkable
class _Private(Protocol):
    def private_settings(self) -> Collection[str]: ...


class DatasetStep(PublishedStep[DatasetManifest]):
    """A step whose shards are published under OUT/datasets, with a card."""

    def card_settings(self, settings: Settings, partition: Partition, traits: TokenizerTraits | None) -> dict[str, Any]:
        """Return the settings that all the sources of the dataset share."""
        raise NotImplementedError

    def listed_settings(self, corpus: Corpus, partition: Partition) -> dict[str, Any]:
        """Return those settings as the card lists them. It is passed on, so it never says what a rule matches."""
        private = {key for step in corpus.graph.steps if isinstance(step, _Private) for key in step.private_settings()}
        return _without_values(self.card_settings(corpus.settings, partition, corpus.traits(partition.branch)), private)

    def folder(self, partition: Partition) -> str:
        return f"datasets/{partition.dataset}/data/{config_name(partition.source)}"

    def variant(self, corpus: Corpus, partition: Partition) -> str:
        """Hash what all the sources of one dataset must share."""
        traits, branches = corpus.traits(partition.branch), corpus.settings.tokenizers
        tokens = traits and [traits.digest, traits.prefix, traits.closing, branches[partition.branch].shard_format]
        return digest(self.card_settings(corpus.settings, partition, traits), tokens)


def _without_values(settings: dict[str, Any], private: set[str]) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for key, value in settings.items():
        if key in private and value:
            shown[key] = NOT_SHOWN
        else:
            shown[key] = _without_values(value, private) if isinstance(value, dict) else value
    return shown


class ExportStep(PublishedStep[ExportManifest]):
    """A step whose files are published beside OUT/datasets, with no card."""


def top_and_source(folder: str) -> tuple[str, str]:
    """Return the dataset or export that a published folder is part of, and its source if it has one.

    >>> top_and_source("datasets/text/data/web"), top_and_source("bin/gpt2/web"), top_and_source("bin/pretrain")
    (('datasets/text', 'web'), ('bin/gpt2', 'web'), ('bin/pretrain', ''))
    """
    kind, name, *below = folder.split("/")
    return f"{kind}/{name}", unquote("".join(below[1:] if kind == "datasets" else below))


def published_manifests(corpus: Corpus) -> list[DatasetManifest | ExportManifest]:
    return [*corpus.manifests.of(DatasetStep), *corpus.manifests.of(ExportStep)]
