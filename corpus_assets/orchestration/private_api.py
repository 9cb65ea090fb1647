"""Every call to Dagster that it does not mark as public. They are the reason for the upper bound on its version."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg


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
def quick_event_log(instance: dg.DagsterInstance) -> Iterator[None]:
    """Keep the connections to a SQLite event log open meanwhile.

    Dagster makes a new engine for each statement, compiles the statement again, and syncs the disk as it closes. That
    is nine tenths of what an event costs.
    """
    from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage
    from sqlalchemy import create_engine

    storage: Any = instance.event_log_storage
    if type(storage) is not SqliteEventLogStorage or "_connect" in vars(storage):
        yield
        return
    plain, connections = storage._connect, {}

    @contextmanager
    def connect(shard: str) -> Iterator[Any]:
        if shard not in connections:
            with plain(shard):  # it creates the tables
                pass
            engine = create_engine(storage.conn_string_for_shard(shard), connect_args={"timeout": 30})
            connections[shard] = engine.connect()
            with connections[shard].begin():  # the log is in WAL mode, where a power cut then loses only its end
                connections[shard].exec_driver_sql("PRAGMA synchronous = NORMAL")
        with storage._db_lock, connections[shard].begin():
            yield connections[shard]

    storage._connect = connect  # type: ignore[method-assign]
    try:
        yield
    finally:
        del storage._connect
        for connection in connections.values():
            connection.close()
            connection.engine.dispose()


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


def delete_ticks(instance: dg.DagsterInstance, instigators: Collection[str]) -> None:
    for state in instance.all_instigator_state():
        if state.instigator_name in instigators:
            instance.purge_ticks(state.instigator_origin_id, state.selector_id, before=time.time())
