"""Bringing the published folders in step with the manifests. That can be cut short at any point, and run again."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable

from corpus_assets.description import DESCRIPTION
from corpus_assets.engine import AnyManifest, Corpus, Partition
from corpus_assets.engine.step import M
from corpus_assets.errors import SettingsError
from corpus_assets.publish import cards
from corpus_assets.publish.notes import read_description, write_notes
from corpus_assets.publish.steps import DatasetManifest, DatasetStep, ExportStep, published_manifests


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
            names += [DESCRIPTION, cards.ID_MAP] if "id_map" in manifest.about else [DESCRIPTION]
            self._store.written.require_free(f"datasets/{dataset}", names)

    def publish(self, without: Collection[Partition] = ()) -> None:
        for name, manifests in datasets(self._corpus, without).items():
            self._publish_dataset(name, manifests)
        for manifest in self._pending(self._corpus.manifests.of(ExportStep)):
            self._store.publish(manifest.folder, manifest.files)

    def _publish_dataset(self, name: str, manifests: list[DatasetManifest]) -> None:
        pending = self._pending(manifests)
        folders = [folder for folder in self._store.written.by_folder() or () if folder.startswith(f"datasets/{name}/")]
        if pending and len(folders) > 1 and not self._is_of_the_published_kind(name, pending):
            # Folders are swapped one by one, and no card may name old and new kinds together.
            write_notes(self._corpus, name, [manifest for manifest in pending if manifest.parts][:1])
        for manifest in pending:
            self._store.publish(manifest.folder, manifest.files)
        write_notes(self._corpus, name, manifests)

    def _is_of_the_published_kind(self, name: str, manifests: list[DatasetManifest]) -> bool:
        published = read_description(self._store, name)
        return published is not None and published.get("settings") == cards.settings_of(manifests[0])

    def _pending(self, manifests: Iterable[M]) -> list[M]:
        return [m for m in manifests if not m.is_published(self._store) and m.is_intact(self._store)]


def begin_record(corpus: Corpus, save: bool = True) -> None:
    """Make the record of written files if there is none, from the manifests and from each dataset's description."""
    store = corpus.store
    if store.written.by_folder() is not None:
        return
    folders = {manifest.folder: [*manifest.files] for manifest in published_manifests(corpus)}
    with_manifests = {*folders}
    for dataset in {name.partition("/")[0] for name in store.names("datasets")}:
        description, top = read_description(store, dataset), f"datasets/{dataset}"
        if not description or description["dataset"] != dataset:  # a copy under another name is the user's
            continue
        folders[top] = [DESCRIPTION, *{cards.CARD, cards.ID_MAP}.intersection(description["notes"])]
        for shard in description["shards"]:
            folder, name = posixpath.split(f"{top}/{shard['path']}")
            is_inside = posixpath.normpath(folder).startswith(f"{top}/data")
            if is_inside and folder not in with_manifests and store.digest_of(f"{folder}/{name}") == shard["xxh3_128"]:
                folders.setdefault(folder, []).append(name)
    store.written.begin(folders, save)
