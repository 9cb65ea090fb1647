"""Bringing the published folders in step with the manifests. That can be cut short at any point, and run again."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from corpus_assets.engine import SPLITS, AnyManifest, Corpus, Partition
from corpus_assets.engine.step import M
from corpus_assets.errors import SettingsError
from corpus_assets.publish import cards
from corpus_assets.publish.steps import DatasetManifest, DatasetStep, ExportStep, published_manifests
from corpus_assets.storage import Store, content_digest, digest


def datasets(corpus: Corpus, without: Collection[Partition] = ()) -> dict[str, list[DatasetManifest]]:
    """Return the manifests of each dataset, in the order of their sources.

    After a change of settings, a source is left out until it has been built like the latest one.
    """
    groups: dict[str, list[DatasetManifest]] = defaultdict(list)
    for manifest in sorted(corpus.manifests.of(DatasetStep), key=_in_order):
        groups[manifest.partition.dataset] += [] if manifest.partition in without else [manifest]
    kinds = {name: max(group, key=lambda m: m.made_ns).about["kind"] for name, group in groups.items() if group}
    return {name: [m for m in group if m.about["kind"] == kinds[name]] for name, group in groups.items()}


def _in_order(manifest: DatasetManifest) -> tuple[str, str, int, str]:
    partition = manifest.partition
    return partition.name, partition.branch, partition.size, partition.source


def dataset_named(corpus: Corpus, name: str) -> list[DatasetManifest]:
    if name not in (known := datasets(corpus)):
        raise SettingsError(f"There is no dataset {name!r}. The datasets are: {', '.join(known) or 'none yet'}.")
    return known[name]


class Publisher:
    """Publishes the partitions of a corpus, and never writes over a file of the user's."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._store = corpus, corpus.store
        begin_record(corpus)

    def require_room(self, manifest: AnyManifest) -> None:
        """Refuse a partition whose files would take the place of the user's."""
        dataset = manifest.partition.dataset
        if manifest.folder:
            self._store.written.require_free(manifest.folder, manifest.files)
        if manifest.parts and isinstance(manifest.partition.step, DatasetStep):
            names = [] if cards.holds_only_notes(cards.read_card(self._corpus, dataset)) else [cards.CARD]
            names += [cards.ID_MAP] if "id_map" in manifest.about else []
            self._store.written.require_free(f"datasets/{dataset}", names)

    def publish(self, without: Collection[Partition] = ()) -> None:
        for name, manifests in datasets(self._corpus, without).items():
            self._publish_dataset(name, manifests)
        for manifest in self._pending(self._corpus.manifests.of(ExportStep)):
            self._store.publish(manifest.folder, manifest.files)

    def _publish_dataset(self, name: str, manifests: list[DatasetManifest]) -> None:
        pending, card = self._pending(manifests), cards.read_card(self._corpus, name)
        folders = [folder for folder in self._store.written.by_folder() or () if folder.startswith(f"datasets/{name}/")]
        if pending and len(folders) > 1 and cards.settings_note(pending[0]) not in card:
            # Folders are swapped one by one, and no card may name old and new kinds together.
            cards.write_card(self._corpus, name, [manifest for manifest in pending if manifest.parts][:1])
        for manifest in pending:
            self._store.publish(manifest.folder, manifest.files)
        cards.write_card(self._corpus, name, manifests)

    def _pending(self, manifests: Iterable[M]) -> list[M]:
        return [m for m in manifests if not m.is_published(self._store) and m.is_intact(self._store)]


def begin_record(corpus: Corpus, save: bool = True) -> None:
    """Make the record of written files if there is none, from the manifests or else from what our cards vouch for."""
    store = corpus.store
    if store.written.by_folder() is not None:
        return
    folders = {manifest.folder: [*manifest.files] for manifest in published_manifests(corpus)}
    paths = (name.partition("/") for name in store.names("datasets"))
    for dataset in [dataset for dataset, _, name in paths if name == cards.CARD]:
        if cards.is_card_of(card := cards.read_card(corpus, dataset), dataset):
            folders[f"datasets/{dataset}"] = cards.notes_beside(card)
            for source, (_, content) in cards.described_configs(card).items():
                if (folder := f"datasets/{dataset}/data/{source}".rstrip("/")) not in folders and "/" not in source:
                    folders[folder] = _shards_with(store, folder, content)
    store.written.begin(folders, save)


def _shards_with(store: Store, folder: str, content: str) -> list[str]:
    """Return the first shards of each split whose digests give the one on the card, or none."""

    def hashed(split: str) -> list[tuple[str, str]]:
        names = [name for name in store.names(folder) if re.fullmatch(rf"{split}-\d+\.(parquet|json\.gz)", name)]
        found = []
        for name in sorted(names, key=lambda name: (len(name), name)):
            with store.open(f"{folder}/{name}") as file:
                found.append((name, content_digest(file)))
        return found

    train, valid = map(hashed, SPLITS)
    guesses = (train[:a] + valid[:b] for a in range(len(train), -1, -1) for b in range(len(valid), -1, -1))
    return next(([name for name, _ in shards] for shards in guesses if digest([d for _, d in shards]) == content), [])
