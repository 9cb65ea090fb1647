"""The files to search: those that each dataset.json lists, and all others that builds wrote."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from posixpath import basename, dirname

from corpus_assets.conversations import LOSS_MASK
from corpus_assets.description import DESCRIPTION, Description
from corpus_assets.engine import Corpus, SplitName
from corpus_assets.publish.cards import ID_MAP, SPLIT_NAMES
from corpus_assets.publish.datasets import begin_record
from corpus_assets.publish.notes import describe, read_description
from corpus_assets.publish.steps import DatasetStep, ExportManifest, ExportStep
from corpus_assets.search.spelling import Vocabulary
from corpus_assets.snapshots.snapshot import TOKENIZER, Snapshot
from corpus_assets.storage import chunk_path

_DATA = (".parquet", ".json.gz", ".bin")
_MARKS = ("segment_info", "chinese_ref", LOSS_MASK)


@dataclass(frozen=True)
class Split:
    """One split of a dataset or of an export, with all that it takes to read it."""

    dataset: str  # the name of a dataset, or else a folder in OUT
    name: SplitName
    paths: list[str]
    first_rows: list[int]  # of each file
    vocabulary: Vocabulary | None = None
    columns: dict[str, str] = field(default_factory=dict)
    packing: str = ""
    block_size: int = 0
    is_mix: bool = False
    dtype: str = ""  # of an export

    @property
    def is_export(self) -> bool:
        return bool(self.dtype)

    @property
    def title(self) -> str:
        """The name of the split as users know it. Megatron's export of a mix has a train file for each stage."""
        return self.stem if self.is_export and self.name == "train" else SPLIT_NAMES[self.name]

    @property
    def stem(self) -> str:
        """The name of an export's file, without its ending."""
        return basename(self.paths[0]).removesuffix(".bin")

    @property
    def is_in_order(self) -> bool:
        """Whether each row goes on from the one before."""
        return not self.is_mix and self.packing != "best-fit"


@dataclass
class Published:
    splits: list[Split] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # files and folders, each with the reason


def in_snapshot(snapshot: Snapshot) -> Published:
    description = snapshot.description
    id_map = ID_MAP if ID_MAP in description["notes"] else None
    vocabulary = Vocabulary(f"{TOKENIZER}/tokenizer.json", id_map) if "tokenizer" in description else None
    return Published([*_splits_of(description["dataset"], "", description, vocabulary)])


def in_out(corpus: Corpus) -> Published:
    begin_record(corpus, save=False)
    found, tokenizers = Published(), corpus.tokenizers.original_files()
    written = corpus.store.written.by_folder() or {}
    left = {f"{folder}/{name}" for folder, names in written.items() for name in names if name.endswith(_DATA)}
    for name, top, description, id_map in _described(corpus):
        paths = {top + shard["path"] for shard in description["shards"]}
        if "/" in name and not paths & left:
            continue
        left -= paths
        digest = description["tokenizer"]["xxh3_128"] if "tokenizer" in description else None
        if digest and digest not in tokenizers:
            found.unreadable[top.rstrip("/")] = "its tokenizer is no longer in the store"
        else:
            found.splits += _splits_of(
                name, top, description, Vocabulary(tokenizers[digest], id_map) if digest else None
            )
    for manifest in corpus.manifests.of(ExportStep):
        splits = [*_splits_of_export(manifest, tokenizers)]
        found.splits += splits
        left -= {split.paths[0] for split in splits}
    for path in sorted(filter(corpus.store.stat, left)):
        found.unreadable[dirname(path)] = "the store no longer tells how it was made"
    return found


def _described(corpus: Corpus) -> Iterator[tuple[str, str, Description, str | None]]:
    """Yield the name, the folder, the description and the map of ids of each dataset, and then of each source in one.

    A source that has older settings than the others is in no dataset.json, but its files are still there.
    """
    for path in corpus.store.names("datasets"):
        name, _, file = path.partition("/")
        description, top = read_description(corpus.store, name) if file == DESCRIPTION else None, f"datasets/{name}/"
        if description:
            yield name, top, description, top + ID_MAP if ID_MAP in description["notes"] else None
    for manifest in corpus.manifests.of(DatasetStep):
        description = describe(corpus, manifest.partition.dataset, [manifest])
        id_map = chunk_path(manifest.about["id_map"]) if "id_map" in manifest.about else None
        if description:
            yield manifest.folder, f"datasets/{manifest.partition.dataset}/", description, id_map


def _splits_of(name: str, top: str, description: Description, vocabulary: Vocabulary | None) -> Iterator[Split]:
    tokenizer, columns = description.get("tokenizer", {}), description["columns"]
    for split, long_name in SPLIT_NAMES.items():
        shards = [shard for shard in description["shards"] if shard["split"] == long_name]
        if shards:
            yield Split(
                name,
                split,
                paths=[top + shard["path"] for shard in shards],
                first_rows=[*accumulate((shard["rows"] for shard in shards[:-1]), initial=0)],
                vocabulary=vocabulary,
                columns={name: kind for name, kind in columns.items() if not (vocabulary and name in _MARKS)},
                # Beside conversations, which are placed by best fit, each fragment is searched as if it were.
                packing="best-fit" if vocabulary and LOSS_MASK in columns else tokenizer.get("packing") or "",
                block_size=tokenizer.get("block_size") or 0,
                is_mix=not description["sources"],
            )


def _splits_of_export(manifest: ExportManifest, tokenizers: Mapping[str, str]) -> Iterator[Split]:
    definition = tokenizers.get(manifest.about.get("tokenizer", ""))
    for name in manifest.files:
        if definition and name.endswith(".bin"):
            split: SplitName = "train" if name.startswith("train") else "valid"
            path, dtype = f"{manifest.folder}/{name}", manifest.counts["dtype"]
            yield Split(manifest.folder, split, [path], [0], Vocabulary(definition), dtype=dtype)
