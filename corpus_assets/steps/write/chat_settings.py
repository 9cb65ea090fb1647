"""What conversations in a corpus change in the datasets of all its sources."""

from pathlib import Path

from corpus_assets.conversations.chat_format import chat_format_if_any
from corpus_assets.engine import Corpus
from corpus_assets.steps.clean.census import conversation_sources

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
