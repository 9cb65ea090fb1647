"""What a snapshot's folder holds, and reading it. The folder is a dataset as in OUT, with these files beside it."""

import tomllib
from pathlib import Path
from typing import TypedDict, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.arrays import Array
from corpus_assets.config.locations import absolute_location, as_location
from corpus_assets.description import DESCRIPTION, MADE_WITH, SNAPSHOT, Description, parse_description
from corpus_assets.engine import SplitName
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.inspection.source_origins import ORIGINS
from corpus_assets.publish.cards import SPLIT_NAMES
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.read.pinned import PinnedFile
from corpus_assets.storage import Store, open_store

SETTINGS, TOKENIZER = "corpus.toml", "tokenizer"
VERSION = 1


class Record(TypedDict):
    """The content of snapshot.json."""

    made_with: str
    snapshot_version: int
    taken: str  # the time, in UTC
    libraries: dict[str, str]  # the versions of those that may decide a row
    raw_files: list[PinnedFile]
    origins: dict[str, list[str]]  # the files of that table, by split


class Snapshot:
    def __init__(self, store: Store, record: Record, description: Description) -> None:
        self.name, self.store, self.record, self.description = str(store.out), store, record, description

    def rows(self, split: SplitName) -> int:
        return sum(shard["rows"] for shard in self.description["shards"] if shard["split"] == SPLIT_NAMES[split])

    def of(self, split: SplitName, rows: Array) -> pa.Table:
        """Return the origins of these rows. Each file of the table is in the order of its rows."""
        parts = self.store.each(lambda name: self._read(name, rows), self.record["origins"][SPLIT_NAMES[split]])
        table = pa.concat_tables(parts)
        return table.take(np.argsort(table["row"].to_numpy(), kind="stable"))

    def cleanings(self) -> list[Clean]:
        """Return the settings that its sources were cleaned with."""
        try:
            return Clean.check(tomllib.loads((self.store.read(SETTINGS) or b"").decode())["clean"]).variants()
        except (ValueError, KeyError):
            raise self._damaged(SETTINGS) from None

    def _damaged(self, name: str) -> CorpusError:
        return CorpusError(f"{self.name}/{name} is missing or damaged. Copy the whole snapshot again.")

    def _read(self, name: str, rows: Array) -> pa.Table:
        try:
            with self.store.open(name) as stream:
                file = pq.ParquetFile(stream, pre_buffer=False)
                groups = [n for n in range(file.num_row_groups) if _may_hold(file.metadata.row_group(n), rows)]
                columns = [name for name in ORIGINS.names if name in file.schema_arrow.names]
                table = file.read_row_groups(groups, columns, use_threads=False)
        except (FileNotFoundError, pa.ArrowInvalid):
            raise self._damaged(name) from None
        wanted = table.filter(np.isin(table["row"].to_numpy(), rows))
        # A column that the file lacks is null, as `page` and `chapter` are where there is no book.
        return pa.concat_tables([ORIGINS.empty_table(), wanted], promote_options="default").cast(ORIGINS)


def open_folder(folder: str) -> Store:
    try:
        location = absolute_location(Path(), as_location(folder))
    except ValueError as error:
        raise SettingsError(f"The folder of a snapshot: {error}") from None
    if str(location).startswith("hf://"):
        raise SettingsError(
            "A snapshot lies in a folder, or at s3://…. `corpus-assets publish` uploads one to the Hub."
        )
    return open_store(location)


def snapshot_in(folder: str) -> Snapshot | None:
    """Return the snapshot in a folder, or None if it holds none."""
    store = open_folder(folder)
    record, description = store.read_json(SNAPSHOT), parse_description(store.read(DESCRIPTION))
    if not (description and isinstance(record, dict) and record.get("made_with") == MADE_WITH):
        return None
    if record.get("snapshot_version") != VERSION:
        raise SettingsError(f"{folder}/{SNAPSHOT} is damaged, or of a later release. If so, upgrade corpus-assets.")
    return Snapshot(store, cast(Record, record), description)


def _may_hold(group: pq.RowGroupMetaData, rows: Array) -> bool:
    span = group.column(0).statistics
    return bool(np.searchsorted(rows, span.min) < np.searchsorted(rows, span.max, "right"))
