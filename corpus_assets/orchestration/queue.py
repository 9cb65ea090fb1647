"""The runs of this graph that Dagster has as unfinished: which sources they are for, and whether they are alive."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import dagster as dg

from corpus_assets.engine import Corpus, Partition
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.names import Names
from corpus_assets.orchestration.update import JOB, OP

_Status = dg.DagsterRunStatus
_TERMINATED, _FORGOTTEN = (_Status.CANCELING, _Status.CANCELED), ".corpus-assets/forgotten"
_RECENT_RUNS = 50
# A live run soon takes the lock. One that has not, and has logged nothing for this many seconds, was killed.
SILENT_SECONDS = {_Status.STARTED: 60, _Status.CANCELING: 60, _Status.STARTING: 600, _Status.NOT_STARTED: 600}


def queued_sources(shared: GraphContext, instance: dg.DagsterInstance, corpus: Corpus) -> set[str]:
    """Return the sources that an unfinished run is for."""
    found, keys = set[str](), [*instance.get_dynamic_partitions(shared.names.sources)]
    for run in _unfinished(shared, instance):
        if run.job_name == shared.names.of(JOB):
            found.update(_update_config(shared, run).get("sources") or corpus.listing.sources)
            continue
        found.update(asset.subject for asset in shared.graph.assets() if asset.name and _selects(shared, run, asset))
        tags = (run.tags.get(f"dagster/asset_partition_range_{end}") for end in ("start", "end"))
        first, last = ((tag or run.tags.get("dagster/partition", "")).rpartition("|")[2] for tag in tags)
        if first in keys and last in keys:
            found.update(map(unquote, keys[keys.index(first) : keys.index(last) + 1]))
    return found


def terminated_states(shared: GraphContext, instance: dg.DagsterInstance) -> dict[str, str]:
    """Return the state of each source whose last update a user terminated. That may be before it took the lock."""
    states: dict[str, str] = {}
    for run in _recent_updates(shared.names, instance):
        config = _update_config(shared, run)
        if run.status in _TERMINATED and _FORGOTTEN not in run.tags:
            states |= config.get("states", {})
        else:
            again = config.get("sources") or states
            states = {source: state for source, state in states.items() if source not in again}
    return states


def forget_terminated(names: Names, instance: dg.DagsterInstance) -> None:
    """Let the triggers take up again what earlier updates were stopped in."""
    for run in _recent_updates(names, instance):
        if run.status in _TERMINATED:
            private_api.add_run_tags(instance, run.run_id, {_FORGOTTEN: "true"})


def is_idle(shared: GraphContext, instance: dg.DagsterInstance, corpus: Corpus) -> bool:
    is_under_way = any(_unfinished(shared, instance)) or private_api.has_backfill_under_way(instance)
    return not (is_under_way or corpus.store.is_busy())


def fail_killed_runs(shared: GraphContext, instance: dg.DagsterInstance, corpus: Corpus) -> None:
    """End the runs whose process is gone. Each would keep its sources queued, and its place in the pool, for ever."""
    for run in _unfinished(shared, instance):
        if run.status in SILENT_SECONDS and not corpus.store.is_busy():
            last = private_api.last_event_time(instance, run)
            allowed = SILENT_SECONDS[run.status] + _update_config(shared, run).get("wait_seconds", 0)
            if last and last + allowed < time.time():
                private_api.mark_failed(instance, run, "The process of this run was killed.")


def _recent_updates(names: Names, instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """Return the last runs of `update`, oldest first."""
    records = instance.get_run_records(dg.RunsFilter(job_name=names.of(JOB)), limit=_RECENT_RUNS)
    return [record.dagster_run for record in reversed(records)]


def _unfinished(shared: GraphContext, instance: dg.DagsterInstance) -> Iterator[dg.DagsterRun]:
    """Yield the runs that hold nothing but this graph's work. One with a team's asset may live long with no lock."""
    assets = shared.graph.assets()
    jobs = {shared.names.of(JOB), *map(shared.names.job, assets)}
    keys = {shared.names.asset(asset.asset) for asset in assets}
    for record in instance.get_run_records(dg.RunsFilter(statuses=[_Status.QUEUED, *SILENT_SECONDS])):
        if (run := record.dagster_run).job_name in jobs or (run.asset_selection and run.asset_selection <= keys):
            yield run


def _selects(shared: GraphContext, run: dg.DagsterRun, asset: Partition) -> bool:
    if run.asset_selection:
        return shared.names.asset(asset.asset) in run.asset_selection
    return run.job_name == shared.names.job(asset)


def _update_config(shared: GraphContext, run: dg.DagsterRun) -> dict[str, Any]:
    config: Any = run.run_config
    return dict(config.get("ops", {}).get(shared.names.of(OP), {}).get("config", {}))
