"""The record of written files, which outlives the store."""

import re
from itertools import product

from corpus_assets.description import DESCRIPTION
from corpus_assets.migrations.cards import description_in_card
from corpus_assets.migrations.manifests import Json, hash_of
from corpus_assets.storage import Store, digest
from corpus_assets.storage.written import WRITTEN, record_of


def written_record(store: Store, manifests: list[Json]) -> dict[str, str]:
    """Release 0.1 kept no such record, and 0.2 noted in the report where RAW was."""
    if store.written.raw() or store.written.is_a_users_file():
        return {}
    noted = re.search(rb'<meta name="raw" content="(\w+)">', store.read("report.html") or b"")
    folders = store.written.by_folder()
    if folders is None:
        folders = _vouched_for(store, manifests)
    elif not noted:
        return {}
    return {WRITTEN: record_of(folders, noted[1].decode() if noted else None).decode()} if folders else {}


def _vouched_for(store: Store, manifests: list[Json]) -> dict[str, list[str]]:
    """Return the files that the manifests name, or else that a card of ours does."""
    names = store.names("datasets")
    if not manifests and any(name.partition("/")[2] == DESCRIPTION for name in names):
        return {}
    folders = {old["folder"]: [part["name"] for part in old["parts"]] for old in manifests if old["folder"]}
    for dataset in [name.removesuffix("/README.md") for name in names if re.fullmatch(r"[^/]+/README\.md", name)]:
        top = f"datasets/{dataset}"
        description = description_in_card(
            (store.read(f"{top}/README.md") or b"").decode(errors="replace"), store.names(top)
        )
        if not description or description["dataset"] != dataset:  # a copy under another name is the user's
            continue
        folders[top] = description["notes"]
        contents = description["sources"] or {"": description["content"]}
        places = {shard["source"] or "": shard["path"].rpartition("/")[0] for shard in description["shards"]}
        for source, content in contents.items():
            folder = f"{top}/{places.get(source, '')}"
            if folder not in folders and re.fullmatch(r"data(/(?!\.\.$)[^/]+)?", places.get(source, "")):
                folders[folder] = _shards_with(store, folder, content)
    return folders


def _shards_with(store: Store, folder: str, content: str) -> list[str]:
    """Return the first shards of each split whose hashes give the one on the card, or none."""

    def of_split(split: str) -> list[str]:
        names = [name for name in store.names(folder) if re.fullmatch(rf"{split}-\d+\.(parquet|json\.gz)", name)]
        return sorted(names, key=lambda name: (len(name), name))

    train, valid = of_split("train"), of_split("valid")
    hashes = {name: hash_of(store, f"{folder}/{name}") for name in train + valid}
    for train_count, valid_count in product(range(len(train), -1, -1), range(len(valid), -1, -1)):
        shards = train[:train_count] + valid[:valid_count]
        if digest([hashes[name] for name in shards]) == content:
            return shards
    return []
