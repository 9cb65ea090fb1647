"""Bringing the published folders in step with the manifests. It can be cut short at any point, and run again."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby

from corpus_assets.errors import SettingsError
from corpus_assets.store.boxes import BOXES, EXPORTS, Partition
from corpus_assets.store.cards import CARD, ID_MAP, holds_only_notes, named_files, read_card, write_card
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.manifests import Manifest, is_intact, is_published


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


def begin_record(corpus: Corpus) -> None:
    """Make the record of written files if there is none, from what the manifests and our cards name."""
    store = corpus.store
    if store.written.by_folder() is not None:
        return
    paths = [f"{m.folder}/{name}" for m in corpus.manifests.of() if m.folder for name in m.shards]
    for dataset, names in groupby(store.names("datasets"), lambda name: name.partition("/")[0]):
        found = [name.partition("/")[2] for name in names]
        ours = named_files(read_card(corpus, dataset), found) if CARD in found else []
        # Where there are manifests, they know better: a card of version 0.1 fits any shard's number.
        is_known = any(path.startswith(f"datasets/{dataset}/") for path in paths)
        paths += [f"datasets/{dataset}/{name}" for name in ours if "/" not in name or not is_known]
    folders = defaultdict(list)
    for folder, name in map(posixpath.split, {*paths}):
        folders[folder].append(name)
    store.written.begin(folders)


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
