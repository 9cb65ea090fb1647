"""Bringing the published folders in step with the manifests. It can be cut short at any point, and run again."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from corpus_assets.errors import SettingsError
from corpus_assets.store.boxes import BOXES, EXPORTS, PUBLISHED, Partition
from corpus_assets.store.cards import (
    CARD,
    ID_MAP,
    described_configs,
    holds_only_notes,
    is_card_of,
    notes_beside,
    read_card,
    write_card,
)
from corpus_assets.store.chunks import Store
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import SPLITS, Manifest, is_intact, is_published
from corpus_assets.store.verify import content_digest


def datasets(corpus: Corpus, without: Collection[Partition] = ()) -> dict[str, list[Manifest]]:
    """The partitions of each dataset, in the order of their sources.

    After a change of settings, a source is left out until it has been built like the latest one.
    """
    groups: dict[str, list[Manifest]] = defaultdict(list)
    manifests = corpus.manifests.of("text_shards", "block_shards")
    for manifest in sorted(manifests, key=lambda m: (m.partition.branch, m.partition.size, m.partition.source)):
        groups[manifest.partition.dataset] += [] if manifest.partition in without else [manifest]
    return {name: _like_the_latest(group) for name, group in groups.items()}


def dataset_named(corpus: Corpus, name: str) -> list[Manifest]:
    if name not in (known := datasets(corpus)):
        raise SettingsError(f"There is no dataset {name!r}. The datasets are: {', '.join(known) or 'none yet'}.")
    return known[name]


def begin_record(corpus: Corpus, save: bool = True) -> None:
    """Make the record of written files if there is none, from the manifests or else from what our cards vouch for."""
    store = corpus.store
    if store.written.by_folder() is not None:
        return
    folders = {m.folder: [*m.shards] for m in corpus.manifests.of(*PUBLISHED)}
    cards = (name.partition("/") for name in store.names("datasets"))
    for dataset in [dataset for dataset, _, name in cards if name == CARD]:
        if is_card_of(card := read_card(corpus, dataset), dataset):
            folders[f"datasets/{dataset}"] = notes_beside(card)
            for source, (_, content) in described_configs(card).items():
                if (folder := f"datasets/{dataset}/data/{source}") not in folders and "/" not in source:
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


def require_room(corpus: Corpus, manifest: Manifest) -> None:
    """Refuse a partition whose files would take the place of the user's."""
    written, dataset = corpus.store.written, manifest.partition.dataset
    if manifest.folder:
        written.require_free(manifest.folder, manifest.shards)
    if manifest.parts and BOXES[manifest.partition.box].is_dataset:
        names = [CARD] * (not holds_only_notes(read_card(corpus, dataset))) + [ID_MAP] * ("id_map" in manifest.about)
        written.require_free(f"datasets/{dataset}", names)


def remove_orphans(corpus: Corpus, folders: Collection[str]) -> None:
    """Remove our files from folders that no manifest knows, and the card of a dataset that has no others."""
    for dataset in {folder.split("/")[1] for folder in folders if folder.startswith("datasets/")}:
        write_card(corpus, dataset, datasets(corpus).get(dataset, []))
    for folder in folders:
        corpus.store.show(folder, {})


def publish_all(corpus: Corpus, without: Collection[Partition] = ()) -> None:
    begin_record(corpus)
    for name, manifests in datasets(corpus, without).items():
        _publish_dataset(corpus, name, manifests)
    exports = corpus.manifests.of(*EXPORTS)
    for manifest in _pending(corpus, exports):
        corpus.store.show(manifest.folder, manifest.shards)


def _like_the_latest(manifests: list[Manifest]) -> list[Manifest]:
    kind = manifests and max(manifests, key=lambda manifest: manifest.made_ns).about["kind"]
    return [manifest for manifest in manifests if manifest.about["kind"] == kind]


def _pending(corpus: Corpus, manifests: Iterable[Manifest]) -> list[Manifest]:
    return [m for m in manifests if not is_published(corpus.store, m) and is_intact(corpus.store, m)]


def _publish_dataset(corpus: Corpus, name: str, manifests: list[Manifest]) -> None:
    pending, card = _pending(corpus, manifests), read_card(corpus, name)
    folders = [folder for folder in corpus.store.written.by_folder() or () if folder.startswith(f"datasets/{name}/")]
    if pending and len(folders) > 1 and pending[0].about["kind"] not in card:
        # Folders are swapped one by one, and no card may name old and new kinds together.
        write_card(corpus, name, [manifest for manifest in pending if manifest.parts][:1])
    for manifest in pending:
        corpus.store.show(manifest.folder, manifest.shards)
    write_card(corpus, name, manifests)
