"""word_starts: the segmenter's marks on the text of each chunk. They depend on no tokenizer and no block size."""

from typing import TypedDict

from corpus_assets.config import Settings
from corpus_assets.engine import Dep, Empty, Manifest, Step, StepContext, Task, TaskResult, TokenizerTraits, bind
from corpus_assets.errors import SettingsError
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.steps.wwm.settings import Segmenter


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
    column_types = {"continues": "list<bool>"}
    derived_columns = {"continues": "text"}

    def enabled(self, settings: Settings) -> bool:
        return any(branch.wwm != "none" for branch in settings.tokenizers.values())

    def check_tokenizer(self, settings: Settings, traits: TokenizerTraits) -> None:
        if not (traits.is_wordpiece and traits.split_points == "han"):
            raise SettingsError(
                f"Whole-word masking makes no sense for {settings.branch.name}: it needs a WordPiece tokenizer that "
                "gives each Chinese character one token, such as google-bert/bert-base-chinese, and no added token "
                "that holds one. Choose such a tokenizer, or drop `wwm`."
            )
        settings[Segmenter].cache_key()  # fails if the segmenter's library or a file of it is missing

    def run(self, context: StepContext) -> WordsManifest:
        from corpus_assets.steps.wwm.tasks import segment_chunk

        chunks, segmenter = context.input(SplitCorpus).parts, context.settings[Segmenter]
        how = segmenter.name, segmenter.version(), segmenter.own_words()
        marks = context.compute(Task("_segment", bind(segment_chunk, one, *how), one, one["bytes"]) for one in chunks)
        records, continuing = sum(one["rows"] for one in chunks), sum(one["continuing"] for one in marks)
        return context.manifest(marks, WordCounts(records=records, continuing_characters=continuing), Empty())

    def row_count(self, manifest: WordsManifest) -> int:
        return manifest.counts["records"]
