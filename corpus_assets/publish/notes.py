"""The files that stand beside a dataset's shards: its description, its card, and the map of ids for `wwm = "vocab"`."""

import json
from collections.abc import Iterator
from typing import Any

from corpus_assets.description import DESCRIPTION, MADE_WITH, Description, ShardEntry, StageEntry, parse_description
from corpus_assets.engine import Corpus
from corpus_assets.publish.cards import (
    CARD,
    ID_MAP,
    SPLIT_NAMES,
    card_text,
    content_of,
    holds_only_notes,
    read_card,
    settings_of,
)
from corpus_assets.publish.steps import DatasetManifest
from corpus_assets.storage import Store, chunk_path


def read_description(store: Store, dataset: str) -> Description | None:
    return parse_description(store.read(f"datasets/{dataset}/{DESCRIPTION}"))


def describe(corpus: Corpus, dataset: str, manifests: list[DatasetManifest]) -> Description | None:
    """Return the description of a dataset that has rows. It is passed on, so it shows no more than the card."""
    filled = [manifest for manifest in manifests if manifest.parts]
    if not filled:
        return None
    description = Description(
        made_with=MADE_WITH,
        dataset=dataset,
        columns=filled[0].about["columns"],
        settings=settings_of(filled[0]),
        content=content_of(filled),
        sources={manifest.partition.source: content_of([manifest]) for manifest in filled if manifest.partition.source},
        notes=[CARD, ID_MAP] if "id_map" in filled[0].about else [CARD],
        shards=[shard for manifest in filled for shard in _shards(manifest)],
    )
    if "traits" in filled[0].about:
        description["tokenizer"] = corpus.shown(_tokenizer(filled[0]))
    if "stages" in filled[0].about:
        description["stages"] = _stages(filled[0])
    return description


def write_notes(corpus: Corpus, dataset: str, manifests: list[DatasetManifest]) -> None:
    """Write the files, or remove them if the dataset has no rows. What the user added to the card stays."""
    store, top, old_card = corpus.store, f"datasets/{dataset}", read_card(corpus, dataset)
    if holds_only_notes(old_card):
        store.written.enter(top, store.written.names(top) | {CARD})
    card = card_text(corpus, dataset, manifests, old_card if CARD in store.written.names(top) else "")
    description = describe(corpus, dataset, manifests)
    files: dict[str, bytes | None] = {}
    if description:
        id_maps = [manifest.about["id_map"] for manifest in manifests if manifest.parts and "id_map" in manifest.about]
        files = {ID_MAP: store.read(chunk_path(id_maps[0]))} if id_maps else {}
        files |= {DESCRIPTION: json.dumps(description, indent=1).encode() + b"\n", CARD: card}  # the card is last
    with store.written.changing(top, files) as before:
        for name in before - files.keys():
            if name == CARD and card:
                store.write(f"{top}/{name}", card)
            else:
                store.delete(f"{top}/{name}")
        for name, content in files.items():
            if content:
                store.write(f"{top}/{name}", content)


def _shards(manifest: DatasetManifest) -> Iterator[ShardEntry]:
    folder = manifest.folder.split("/", 2)[2]
    for shard in manifest.parts:
        entry = ShardEntry(
            path=f"{folder}/{shard['name']}",
            source=manifest.partition.source or None,
            split=SPLIT_NAMES[shard["split"]],
            rows=shard["rows"],
            bytes=shard["bytes"],
            xxh3_128=shard["digest"],
        )
        if "stages" in manifest.about:
            entry["tokens"] = shard["tokens"]
        yield entry


def _stages(mix: DatasetManifest) -> list[StageEntry]:
    return [
        StageEntry(first_row=stage["first_row"], tokens=sum(share["taken"] for share in stage["shares"]), order=name)
        for stage, name in zip(mix.about["stages"], mix.about["order_names"], strict=True)
    ]


def _tokenizer(manifest: DatasetManifest) -> dict[str, Any]:
    settings, traits = manifest.about["settings"], manifest.about["traits"]
    return {
        "name": settings["tokenizer"],
        "xxh3_128": traits["digest"],
        "vocabulary_size": traits["vocabulary_size"],
        **{key: settings.get(key) for key in ("block_size", "packing", "end_token")},
    }
