"""word_starts: the segmenter's marks on the text of each chunk. They depend on no tokenizer and no block size."""

from typing import TYPE_CHECKING, TypedDict

from corpus_assets.config import Settings
from corpus_assets.engine import (
    Column,
    Dep,
    Empty,
    Manifest,
    Step,
    StepContext,
    Task,
    TaskResult,
    TokenizerTraits,
    bind,
)
from corpus_assets.errors import SettingsError
from corpus_assets.lazy import lazy
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.steps.words.settings import Segmenter

if TYPE_CHECKING:
    from corpus_assets.steps.words import tasks
else:
    tasks = lazy("corpus_assets.steps.words.tasks")


class Marks(TaskResult):
    continuing: int  # the characters that continue a word


class WordCounts(TypedDict):
    records: int
    continuing_characters: int


WordsManifest = Manifest[Marks, WordCounts, Empty]


class WordStarts(Step[WordsManifest]):
    name = "word_starts"
    description = "For each byte of a record, whether it starts a character that continues a word."
    revision = 2
    deps = (Dep(SplitCorpus),)
    section = Segmenter

    def enabled(self, settings: Settings) -> bool:
        return any(branch.wwm != "none" for branch in settings.tokenizers.values())

    def columns(self, settings: Settings) -> list[Column]:
        return [Column("continues", "list<bool>", origin="text")]

    def run(self, context: StepContext) -> WordsManifest:
        chunks, segmenter = context.input(SplitCorpus).parts, context.settings[Segmenter]
        how = segmenter.name, segmenter.version(), segmenter.own_words()
        marked = context.compute(
            Task("segment", bind(tasks.segment_chunk, chunk, *how), chunk, chunk["bytes"], holds=chunk["bytes"])
            for chunk in chunks
        )
        records = sum(chunk["rows"] for chunk in chunks)
        counts = WordCounts(records=records, continuing_characters=sum(marks["continuing"] for marks in marked))
        return context.manifest(marked, counts, Empty(), rows=records)


def require_wordpiece(settings: Settings, traits: TokenizerTraits) -> None:
    """Refuse a branch that asks for whole-word masking and cannot have it."""
    if settings.branch.wwm == "none":
        return
    if not (traits.is_wordpiece and traits.split_points == "han"):
        raise SettingsError(
            f"Whole-word masking makes no sense for {settings.branch.name}: it needs a WordPiece tokenizer that "
            "gives each Chinese character one token, such as google-bert/bert-base-chinese, and no added token "
            "that holds one. Choose such a tokenizer, or drop `wwm`."
        )
    settings[Segmenter].cache_key()  # fails if the segmenter's library or a file of it is missing
