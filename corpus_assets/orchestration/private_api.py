"""Every call to Dagster that it does not mark as public. They are the reason for the upper bound on its version."""

import json
import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg

_TABLE = "TableMetadataEntryData"  # the stored name of a table in metadata


def open_instance(home: Path) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(home))


def create_tables(instance: dg.DagsterInstance) -> None:
    """Touch each of the instance's databases, which creates it."""
    instance.get_asset_keys(), instance.get_run_records(limit=1), instance.all_instigator_state()


def resources_of(context: Any) -> dict[str, Any]:
    return dict(context.resources.original_resource_dict)


def add_run_tags(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def last_event_time(instance: dg.DagsterInstance, run: dg.DagsterRun) -> float | None:
    records = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return records[0].timestamp if records else None


def mark_failed(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


def mark_canceling(instance: dg.DagsterInstance, run_id: str) -> None:
    """Have Dagster end an interrupted run as canceled, and not as crashed."""
    if (run := instance.get_run_by_id(run_id)) and run.status == dg.DagsterRunStatus.STARTED:
        instance.report_run_canceling(run)


def mark_partition_failed(context: Any, asset: dg.AssetKey, partition: str | None) -> None:
    """Note that a run meant to build a partition. Dagster shows it as failed if the run fails without it."""
    from dagster._core.events import AssetMaterializationPlannedData

    step = getattr(context, "op_execution_context", context).op_handle.name
    planned = AssetMaterializationPlannedData(asset, partition)
    event = dg.DagsterEvent.build_asset_materialization_planned_event(context.run.job_name, step, planned)
    context.instance.report_dagster_event(event, context.run.run_id, logging.DEBUG)


def has_backfill_under_way(instance: dg.DagsterInstance) -> bool:
    from dagster._core.execution.backfill import BULK_ACTION_TERMINAL_STATUSES, BulkActionsFilter, BulkActionStatus

    under_way = [status for status in BulkActionStatus if status not in BULK_ACTION_TERMINAL_STATUSES]
    return bool(instance.get_backfills(BulkActionsFilter(statuses=under_way), limit=1))


class LastCheck(NamedTuple):
    evaluation: dg.AssetCheckEvaluation | None  # None if a run has planned the check, and not got to it
    run_id: str
    time: float


def last_checks(instance: dg.DagsterInstance, keys: list[dg.AssetCheckKey]) -> dict[dg.AssetCheckKey, LastCheck]:
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {
        key: LastCheck(
            None if record.status.value == "PLANNED" else record.evaluation, record.run_id, record.create_timestamp
        )
        for key, record in records.items()
    }


@contextmanager
def quick_event_log(instance: dg.DagsterInstance) -> Iterator[Callable[[], None]]:
    """Make a SQLite event log quick meanwhile. Yields a function to call often, which stores the events that wait."""
    from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage

    if type(instance.event_log_storage) is not SqliteEventLogStorage:
        yield lambda: None
        return
    with closing(_QuickLog(instance.event_log_storage)) as log:
        yield log.store_overdue


class _QuickLog:
    """Stands in for three methods of the storage, to keep connections open and to store materializations in batches.

    Dagster makes a new engine for each statement, and syncs the disk and rewrites the asset's row for each event. For
    hundreds of sources, that would take longer than the build.
    """

    def __init__(self, storage: Any) -> None:
        self._storage, self._plain_connect, self._plain_store = storage, storage._connect, storage.store_event
        self._connections: dict[str, Any] = {}
        self._waiting: list[dg.EventLogEntry] = []
        self._methods = {"_connect": self._connect, "store_event": self._store, "has_table": cache(storage.has_table)}
        vars(storage).update(self._methods)

    def store_overdue(self) -> None:
        if self._waiting and time.time() > self._waiting[0].timestamp + 1:
            self._store_waiting()

    def close(self) -> None:
        try:
            self._store_waiting()
        finally:
            for name in self._methods:
                delattr(self._storage, name)
            for connection in self._connections.values():
                connection.close()
                connection.engine.dispose()

    def _store(self, event: dg.EventLogEntry) -> None:
        if event.asset_materialization:
            self._waiting.append(event)
        else:
            self._plain_store(event)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Any]:
        from sqlalchemy import create_engine

        self._store_waiting()  # so that the order stays, and every query sees them
        if shard not in self._connections:
            with self._plain_connect(shard):  # it creates the tables
                engine = create_engine(self._storage.conn_string_for_shard(shard), connect_args={"timeout": 30})
                connection = self._connections[shard] = engine.connect()
                with connection.begin():  # the log is in WAL mode, where a power cut then loses only its end
                    connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
        with self._storage._db_lock, self._connections[shard].begin():
            yield self._connections[shard]

    def _store_waiting(self) -> None:
        storage, events, self._waiting = self._storage, self._waiting, []
        if not events:
            return
        inserts = [*map(storage.prepare_insert_event, events)]
        with storage.run_connection(events[0].run_id) as log:
            for insert in inserts:
                log.execute(insert)
        with storage.index_connection() as index:
            ids = [index.execute(insert).inserted_primary_key[0] for insert in inserts]
        storage.store_asset_event_tags(events, ids)
        latest = {event.get_dagster_event().asset_key: (event, id_) for event, id_ in zip(events, ids, strict=True)}
        for event, id_ in latest.values():
            storage.store_asset_event(event, id_)


def delete_asset_events(instance: dg.DagsterInstance, assets: Collection[dg.AssetKey]) -> None:
    """Delete all events of these assets, in the index and in each run's own log. `wipe_assets` only hides them."""
    from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as events

    storage: Any = instance.event_log_storage
    is_theirs = events.c.asset_key.in_([asset.to_string() for asset in assets])
    with storage.index_connection() as index:
        runs = index.execute(events.select().with_only_columns(events.c.run_id).where(is_theirs).distinct()).fetchall()
    for (run_id,) in runs:
        with storage.run_connection(run_id) as log:
            log.execute(events.delete().where(is_theirs, events.c.run_id == run_id))
    with storage.index_connection() as index:
        index.execute(events.delete().where(is_theirs))


def delete_tables(instance: dg.DagsterInstance, assets: Collection[dg.AssetKey]) -> bool:
    """Take the tables out of the metadata of these assets' events, and return whether there were any."""
    from dagster._core.storage.event_log.schema import AssetKeyTable, SqlEventLogStorageTable

    storage: Any = instance.event_log_storage
    events, keys = SqlEventLogStorageTable.c, [asset.to_string() for asset in assets]
    is_theirs = events.asset_key.in_(keys)

    def without_tables(record: dict[str, Any]) -> dict[str, Any]:
        if "metadata_entries" in record:
            entries = record["metadata_entries"]
            record["metadata_entries"] = [entry for entry in entries if entry["entry_data"]["__class__"] != _TABLE]
        return record

    def edit(connection: Any, column: Any, is_wanted: Any) -> None:
        table = column.table
        query = table.select().with_only_columns(table.c.id).where(is_wanted, column.contains(_TABLE))
        for (number,) in connection.execute(query).fetchall():
            old = connection.execute(table.select().with_only_columns(column).where(table.c.id == number)).scalar()
            new = json.dumps(json.loads(old, object_hook=without_tables))
            connection.execute(table.update().where(table.c.id == number).values({column: new}))

    with storage.index_connection() as index:
        query = SqlEventLogStorageTable.select().with_only_columns(events.run_id, events.step_key).distinct()
        steps = index.execute(query.where(is_theirs, events.event.contains(_TABLE))).fetchall()
    for run_id, step_key in steps:
        with storage.run_connection(run_id) as log:  # a step's outputs repeat the metadata of its assets
            edit(log, events.event, (events.run_id == run_id) & (events.step_key == step_key))
    with storage.index_connection() as index:
        edit(index, events.event, is_theirs)
        edit(index, AssetKeyTable.c.last_materialization, AssetKeyTable.c.asset_key.in_(keys))
    return bool(steps)


def delete_ticks(instance: dg.DagsterInstance, instigators: Collection[str]) -> None:
    for state in instance.all_instigator_state():
        if state.instigator_name in instigators:
            instance.purge_ticks(state.instigator_origin_id, state.selector_id, before=time.time())
