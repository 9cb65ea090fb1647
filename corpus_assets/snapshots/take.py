"""Taking a snapshot of a dataset."""

import json
import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.arrays import Array
from corpus_assets.description import MADE_WITH, SNAPSHOT
from corpus_assets.engine import SPLITS, Corpus, Partition, RawFile, SplitName
from corpus_assets.errors import CorpusError, PassingError, some_of
from corpus_assets.inspection.origins import StoredOrigins
from corpus_assets.publish.cards import SPLIT_NAMES
from corpus_assets.publish.current import current_files
from corpus_assets.publish.datasets import dataset_named
from corpus_assets.snapshots.placing import placing
from corpus_assets.snapshots.settings import FrozenSettings
from corpus_assets.snapshots.snapshot import SETTINGS, TOKENIZER, VERSION, Record
from corpus_assets.snapshots.tokenizer import tokenizer_files
from corpus_assets.steps.clean.census import conversation_sources
from corpus_assets.steps.read.files.listing import list_raw
from corpus_assets.steps.read.pinned import PinnedFile, sha256_of
from corpus_assets.storage import Store, version_of

_LIBRARIES = (
    "corpus-assets ftfy tokenizers transformers turbohtml trafilatura pypdfium2 mammoth mathml-to-latex "
    "rjieba pycld2 pyarrow polars isal backports.zstd"
)
_TAKEN = "store/snapshots.json"
_ENTRIES_A_GROUP = 1 << 16


def take_snapshot(corpus: Corpus, dataset: str, target: Store) -> Record:
    """Freeze a dataset that is up to date. The caller holds the lock."""
    files = current_files(corpus, dataset)
    partitions = [manifest.partition for manifest in dataset_named(corpus, dataset)]
    raw_files = [
        file for source in _deciding_sources(corpus, dataset, partitions) for file in corpus.listing.sources[source]
    ]
    settings = FrozenSettings(corpus, partitions[0], str(target.out).rpartition("/")[2])
    texts = {SETTINGS: settings.text}
    if partitions[0].branch:
        texts |= {f"{TOKENIZER}/{name}": text for name, text in tokenizer_files(corpus, partitions[0].branch).items()}

    with placing(target, corpus.store, {name: file.stored for name, file in files.shards.items()}) as folder:
        with ThreadPoolExecutor(corpus.settings.compute.workers or os.cpu_count()) as threads:
            hashes = threads.map(sha256_of, raw_files)
            origins = _write_origins(StoredOrigins(corpus, dataset), folder, threads)
            record = _record(zip(raw_files, hashes, strict=True), origins)
        if list_raw(corpus.settings).signatures != corpus.listing.signatures:
            raise PassingError("RAW changed while its files were being hashed. Run `build`, and try again.")
        texts[SNAPSHOT] = json.dumps(record, indent=1) + "\n"
        for name, data in (files.notes | {name: text.encode() for name, text in texts.items()}).items():
            _new(folder / name).write_bytes(data)
        for name, path in settings.copies.items():
            shutil.copyfile(path, _new(folder / name))
    corpus.store.write_json(_TAKEN, sorted({*taken_of(corpus), str(target.out)}))
    return record


def taken_of(corpus: Corpus) -> list[str]:
    """Return the folders of the snapshots that were taken of an OUT, but for those on a disk that have gone since."""
    folders: list[str] = corpus.store.read_json(_TAKEN) or []
    return [folder for folder in folders if folder.startswith("s3://") or Path(folder, SNAPSHOT).is_file()]


def _deciding_sources(corpus: Corpus, dataset: str, partitions: list[Partition]) -> list[str]:
    """Return the sources that have a say in a dataset, if only by the copies that it loses or the mask that it gets."""
    found, waiting = {*partitions}, [*partitions]
    while waiting:
        new = {edge.partition for edge in corpus.inputs(waiting.pop()) if edge.decides} - found
        found |= new
        waiting += new
    if behind := sorted({partition.subject for partition in corpus.stale(found, thorough=False)}):
        raise CorpusError(f"{dataset} is not up to date for {some_of(behind)}. Run `build` first.")
    sources, with_conversations = {partition.source for partition in found} - {""}, [*conversation_sources(corpus)]
    return sorted(sources.union(with_conversations[:1] if sources.isdisjoint(with_conversations) else []))


def _write_origins(origins: StoredOrigins, folder: Path, threads: ThreadPoolExecutor) -> dict[str, list[str]]:
    def write(split: SplitName, number: int, rows: Array) -> str:
        name, table = f"origins/{SPLIT_NAMES[split]}-{number:03}.parquet", origins.of(split, rows)
        pq.write_table(
            table.append_column("split", pa.repeat(SPLIT_NAMES[split], len(table))),
            _new(folder / name),
            row_group_size=_ENTRIES_A_GROUP,
            compression="zstd",
            use_dictionary=["file", "split", "page", "chapter"],
            column_encoding=dict.fromkeys(["row", "line", "position"], "DELTA_BINARY_PACKED"),
        )
        return name

    parts = {
        SPLIT_NAMES[split]: [threads.submit(write, split, *group) for group in enumerate(origins.neighbours(split))]
        for split in SPLITS
    }
    return {split: [part.result() for part in futures] for split, futures in parts.items()}


def _record(hashed: Iterable[tuple[RawFile, str]], origins: dict[str, list[str]]) -> Record:
    versions = {name: version_of(name) for name in _LIBRARIES.split()}
    return Record(
        made_with=MADE_WITH,
        snapshot_version=VERSION,
        taken=datetime.now(UTC).isoformat(timespec="seconds"),
        libraries={name: version for name, version in versions.items() if version},
        raw_files=[PinnedFile(name=file.name, bytes=file.size, sha256=value) for file, value in hashed],
        origins=origins,
    )


def _new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
