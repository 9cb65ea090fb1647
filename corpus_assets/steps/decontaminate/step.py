"""contaminated: the documents that share a run of words with an evaluation file."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.config import Section, Settings
from corpus_assets.config.dedup import Dedup
from corpus_assets.config.split import Split
from corpus_assets.engine import Corpus, Listing, RawFile, Row, StepContext, Task, TaskResult, bind
from corpus_assets.errors import CorpusError, some_of
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, FilterStep, Given, drop
from corpus_assets.steps.base.answers import StoredTable
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.read.files.listing import UNKNOWN_ENDING, list_files, parsing_key
from corpus_assets.steps.read.formats import formats_by_name
from corpus_assets.steps.read.settings import Read
from corpus_assets.storage import content_digest, version_of

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.base import tasks as base_tasks
    from corpus_assets.steps.decontaminate import tasks
    from corpus_assets.steps.decontaminate.tasks import EvaluationRecords
else:
    tasks = lazy("corpus_assets.steps.decontaminate.tasks")
    base_tasks = lazy("corpus_assets.steps.base.tasks")


class EvaluationIndex(TaskResult):
    """A table of the sorted hashes of all n-grams in the evaluation files."""

    records: int
    too_short: int


class Contaminated(FilterStep):
    name = "contaminated"
    description = "The documents that share a run of words with an evaluation file."

    def enabled(self, settings: Settings) -> bool:
        return bool(settings[Dedup].against)

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Dedup].only("against_words"), settings[Clean], settings[Split].only("valid")]

    def cache_key(self, settings: Settings) -> object:
        formats = formats_by_name().items()
        readers = {name: [name, parsing_key(kind) if kind.parser else kind.revision] for name, kind in formats}
        files = sorted((readers[file.format], _content_hash(file)) for file in _evaluation_files(settings))
        return [files, CleanCorpus.revision, version_of("ftfy")]

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`against`": [] if settings[Split].valid else map(_content_hash, _evaluation_files(settings))}

    def run(self, context: StepContext) -> drop.DropManifest:
        settings, words = context.settings, context.settings[Dedup].against_words
        files = _evaluation_files(context.corpus.settings)  # the cache key has their content
        indexing = bind(tasks.index_files, files, formats_by_name(), settings[Clean], words)
        (index,) = context.compute([Task("index", indexing, None)])
        is_spared = bool(settings[Split].valid)
        manifest = self.apply(context, None if is_spared else Given((StoredTable(context.store, index["key"]), words)))
        manifest.counts["tally"].update(
            evaluation_records=index["records"], evaluation_records_too_short=index["too_short"]
        )
        manifest.about["ngrams"] = index["key"]
        return manifest

    def judge(self, records: "pa.Table", settings: tuple[StoredTable, int]) -> Answer:
        return tasks.find_contaminated(records, *settings)

    def explain(self, reason: str, settings: Settings) -> str:
        dedup = settings[Dedup]
        return (
            f"The document shares a run of {dedup.against_words} words (against_words) with an evaluation record in "
            f"{some_of([Path(location).name for location in dedup.against])}. Case and punctuation are ignored."
        )

    def evidence(self, corpus: Corpus, manifest: drop.DropManifest, tell: drop.Tell | None) -> drop.Evidence:
        settings = corpus.settings_of(manifest.partition)
        words = settings[Dedup].against_words

        @cache
        def records(tell: drop.Tell) -> "EvaluationRecords | None":
            try:
                if manifest.cache_key != corpus.cache_key(manifest.partition):
                    tell("The evaluation files or their settings have changed. Records are named as they are now.")
                cleaning = settings[Clean].model_dump_json()
                return _evaluation_records(tuple(_evaluation_files(settings)), cleaning, words)
            except (CorpusError, OSError) as error:
                tell(f"The evaluation files cannot be read, so their records are not named. {error}")
                return None

        def find(index: int, drops: list[Row], texts: "pa.Array") -> list[Row]:
            known = records(tell) if tell else None
            found = known.matches(texts, words) if known else [{}] * len(drops)
            if all(found):
                return found
            stored = base_tasks.shared_words(corpus.store, manifest.about["ngrams"], texts, words)
            return [now or then for now, then in zip(found, stored, strict=True)]

        return find

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        listings, words = _evaluation_listings(corpus.settings), corpus.settings[Dedup].against_words
        if unread := [name for one in listings for name, why in one.passed_over.items() if why == UNKNOWN_ENDING]:
            yield (
                f"These evaluation files have unknown endings and were not read: {some_of(unread)}. "
                "Name each in `against`."
            )
        counts = next((manifest.counts["tally"] for manifest in corpus.built(Contaminated).values()), None)
        if counts and (too_short := counts["evaluation_records_too_short"]):
            yield (
                f"{too_short:,} of {counts['evaluation_records']:,} evaluation records have no text of "
                f"{words} words, so they may not be found. Lower `against_words` under [dedup]."
            )


@lru_cache(1)  # most sources share them
def _evaluation_records(files: tuple[RawFile, ...], cleaning: str, words: int) -> "EvaluationRecords":
    return tasks.index_records([*files], formats_by_name(), Clean.model_validate_json(cleaning), words)


def _evaluation_listings(settings: Settings) -> list[Listing]:
    advice = "Check `against` under [dedup]."
    return [list_files(location, Read(), None, settings.out, advice) for location in settings[Dedup].against]


def _evaluation_files(settings: Settings) -> list[RawFile]:
    return [file for listing in _evaluation_listings(settings) for files in listing.sources.values() for file in files]


@cache
def _content_hash(file: RawFile) -> str:
    if "://" in file.path:  # its server has hashed the content already
        return str(file.signature)
    with Path(file.path).open("rb") as stream:
        return content_digest(stream)
