"""What conversations add to datasets: settings on the card, counts, a sample and warnings."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.conversations import TOO_LONG
from corpus_assets.conversations.chat_format import chat_format, chat_format_if_any
from corpus_assets.engine import Corpus, Partition, Row, StepContext, Task, bind
from corpus_assets.lazy import lazy
from corpus_assets.publish.steps import DatasetManifest
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.clean.census import conversation_sources
from corpus_assets.steps.pack.step import BlockSpec, PackedBlocks
from corpus_assets.steps.tokenize.step import Tokenized

if TYPE_CHECKING:
    from corpus_assets.steps.write import previews
else:
    previews = lazy("corpus_assets.steps.write.previews")

MASK_SUMMARY = " Conversations are placed whole, by best fit. `loss_mask` is 1 where a token is to be predicted."
MESSAGES_SUMMARY = " A conversation has its `messages` and `tools`, and no `text`."


def chat_settings(corpus: Corpus, branch: str) -> dict[str, object]:
    """Return what a card of blocks adds to its settings if the corpus has conversations."""
    sources, chosen = conversation_sources(corpus), corpus.settings.tokenizers[branch]
    if not sources:
        return {}
    chat = chat_format_if_any(corpus, branch)
    packing: dict[str, object] = {"packing": "best-fit"} if len(sources) == len(corpus.listing.sources) else {}
    if packing and all(sources.values()):
        packing["end_token"] = None
    template = Path(chosen.chat_template).name if chosen.chat_template else "the tokenizer's"
    return {**packing, "chat_template": template, "chat_format": chat and chat.identity, "train_on": chosen.train_on}


def add_sample(context: StepContext, manifest: DatasetManifest, spec: BlockSpec) -> None:
    """Decode a conversation of some blocks, from a shard that has tokens without a loss if any has."""
    if manifest.parts:
        shard = min(manifest.parts, key=lambda shard: shard["learned"] == shard["tokens"])
        original = chat_format(context.corpus, context.partition.branch).tokenizer
        previewing = bind(previews.preview_conversation, shard, spec, original)
        (manifest.about["conversation"],) = context.compute([Task("sample_conversation", previewing, shard["digest"])])


def marked_rows(manifest: DatasetManifest) -> list[Row]:
    """Return the sampled conversation of some blocks as a table, with a row for each part."""
    parts = manifest.about["conversation"]["parts"] if "conversation" in manifest.about else []
    return [{"loss": "LEARNED" if is_learned else "", "text": text.replace("\n", "↵")} for is_learned, text in parts]


def dropped_conversations(corpus: Corpus, blocks: Partition) -> dict[str, int]:
    """Return how many of a source's conversations its blocks lack, by reason. That may change while the blocks stay."""
    tokenized = corpus.stored(Tokenized, blocks.source, blocks.branch)
    planned = corpus.stored(PackedBlocks, blocks.source, blocks.branch, blocks.size)
    return add_counts(manifest.counts.get("dropped", {}) for manifest in (tokenized, planned) if manifest)


def too_long_warnings(corpus: Corpus, branch: str) -> Iterator[str]:
    for size, source in product(corpus.sizes.coverage(branch), conversation_sources(corpus)):
        planned = corpus.stored(PackedBlocks, source, branch, size)
        if planned and "dropped" in planned.counts:
            yield (
                f"{branch}-{size} lacks {planned.counts['dropped'][TOO_LONG]:,} of the conversations of {source} as "
                f"{TOO_LONG}. The longest has {planned.counts['longest_conversation']:,} tokens: see `block_sizes`."
            )
