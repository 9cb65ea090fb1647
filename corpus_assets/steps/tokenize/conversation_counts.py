"""What a chat template could not write of a source's conversations, and what the user is told of it."""

from collections.abc import Iterator
from typing import TypedDict

from corpus_assets.conversations import GUIDE, UNFIT
from corpus_assets.conversations.chat_format import chat_format
from corpus_assets.engine import AnyManifest, Corpus, StepContext
from corpus_assets.errors import SettingsError
from corpus_assets.steps.base.text import conversations_among


class ConversationCounts(TypedDict):
    unfit: int  # the template cannot write them
    first_problem: str  # of those
    incomplete: int  # it writes them without a part, such as their tools


def _of_conversations(manifest: AnyManifest) -> ConversationCounts:
    counts = [chunk["of_conversations"] for chunk in manifest.parts if "of_conversations" in chunk]
    return ConversationCounts(
        unfit=sum(count["unfit"] for count in counts),
        first_problem=next((count["first_problem"] for count in counts if count["unfit"]), ""),
        incomplete=sum(count["incomplete"] for count in counts),
    )


def count_unfit(context: StepContext, manifest: AnyManifest) -> None:
    """Add the dropped conversations to a manifest's counts. If they are all, the template is the wrong one."""
    counts, partition = _of_conversations(manifest), context.partition
    if counts["unfit"]:
        manifest.counts["dropped"] = {UNFIT: counts["unfit"]}
    if 0 < conversations_among(manifest.parts) == counts["unfit"]:
        raise SettingsError(
            f"The chat template {chat_format(context.corpus, partition.branch).name} fits no conversation of "
            f"{partition.source}: it {counts['first_problem']}. Set `chat_template`, or choose another tokenizer."
        )


def chat_warnings(corpus: Corpus, manifest: AnyManifest) -> Iterator[str]:
    source, branch, counts = manifest.partition.source, manifest.partition.branch, _of_conversations(manifest)
    if counts["unfit"]:
        yield corpus.shown(
            f"The chat template of {branch} cannot write {counts['unfit']:,} of the conversations of {source}. For the "
            f"first, it {counts['first_problem']}. `corpus-assets dropped --reason {UNFIT}` lists them."
        )
    if counts["incomplete"]:
        yield (
            f"The chat template of {branch} leaves a part out of {counts['incomplete']:,} of the "
            f"conversations of {source}, such as tools or reasoning. To train on that, set another `chat_template`."
        )
    if token := next((chunk["spells"] for chunk in manifest.parts if "spells" in chunk), None):
        yield (
            f"Plain text of {source} spells out {token}, as if a chat template had written it. It gets no loss mask, "
            f"and may be cut in mid-turn. Give the conversations as rows of `messages`: see {GUIDE}."
        )
