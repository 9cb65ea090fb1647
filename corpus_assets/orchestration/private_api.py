"""Every call to Dagster that it does not mark as public. They are the reason for the upper bound on its version."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import dagster as dg


def open_instance(home: Path) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(home))


def create_tables(instance: dg.DagsterInstance) -> None:
    """Touch each of the instance's databases, which creates it."""
    instance.get_asset_keys(), instance.get_run_records(limit=1), instance.all_instigator_state()


def home_of(instance: dg.DagsterInstance) -> Path:
    return Path(instance.root_directory)


def resolve_job(definitions: dg.Definitions, name: str) -> dg.JobDefinition:
    return definitions.resolve_job_def(name)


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
