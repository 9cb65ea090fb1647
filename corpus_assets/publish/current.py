"""The files of a dataset that is up to date. Only such a one is uploaded or frozen."""

from dataclasses import dataclass

from corpus_assets.description import DESCRIPTION
from corpus_assets.engine import Corpus
from corpus_assets.errors import CorpusError, EmptyRawError, SettingsError, some_of
from corpus_assets.publish.cards import CARD
from corpus_assets.publish.datasets import dataset_named
from corpus_assets.publish.notes import describe, read_description
from corpus_assets.publish.steps import DatasetStep
from corpus_assets.storage import chunk_path


@dataclass(frozen=True)
class File:
    stored: str  # its name in the store
    size: int
    content: str  # a hash


@dataclass(frozen=True)
class DatasetFiles:
    """By their paths in the dataset. The user's own files are not among them."""

    top: str  # the dataset's folder in its store, with a slash after it
    shards: dict[str, File]
    notes: dict[str, bytes]


def current_files(corpus: Corpus, dataset: str) -> DatasetFiles:
    _require_up_to_date(corpus, dataset)
    store, manifests, top = corpus.store, dataset_named(corpus, dataset), f"datasets/{dataset}/"
    description = describe(corpus, dataset, manifests)
    is_described = description == read_description(store, dataset) and store.stat(top + CARD)
    if not (description and is_described and all(manifest.is_published(store) for manifest in manifests)):
        raise CorpusError(f"{dataset} is empty, or its files are not as its last build left them. Run `build` first.")
    shards = {
        f"{manifest.folder.removeprefix(top)}/{part['name']}": File(
            chunk_path(part["file"]), part["bytes"], part["digest"]
        )
        for manifest in manifests
        for part in manifest.parts
    }
    notes = {name: store.read(top + name) for name in (*description["notes"], DESCRIPTION)}
    return DatasetFiles(top, shards, {name: data for name, data in notes.items() if data})


def _require_up_to_date(corpus: Corpus, dataset: str) -> None:
    """Refuse a dataset that a build would change, or that builds pass over. It may hold text that was taken out."""
    built = {manifest.partition for manifest in dataset_named(corpus, dataset)}
    try:
        wanted = {p for p in corpus.partitions() if isinstance(p.step, DatasetStep) and p.dataset == dataset}
    except (SettingsError, EmptyRawError) as error:
        raise CorpusError(f"Cannot tell whether {dataset} is up to date. {error}") from None
    if not wanted:
        raise CorpusError(
            f"{dataset} is not up to date: the settings no longer name it. Name it again, and run `build`."
        )
    behind = {partition.subject for partition in [*corpus.stale(wanted, thorough=False), *built - wanted]}
    if behind:
        raise CorpusError(f"{dataset} is not up to date for {some_of(sorted(behind))}. Run `build` first.")
