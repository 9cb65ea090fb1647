"""Clearing this corpus from Dagster's history, whose samples and error messages quote text that may be gone."""

import sqlite3
from contextlib import closing
from pathlib import Path

import dagster as dg

from corpus_assets.engine import AnyStep, Corpus, Partition
from corpus_assets.inspection.concealed import hiding_steps
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.instance import close_orphans, dagster_home, explaining_faults, open_instance
from corpus_assets.orchestration.names import Names


def clear_history(corpus: Corpus, names: Names) -> None:
    """Delete our finished runs, the events of our assets, and our ticks. A team's own stay. Hold the lock."""
    is_shared = bool(corpus.settings.dagster.home)
    with explaining_faults(corpus), open_instance(corpus) as instance:
        close_orphans(instance, names.of_build)
        assets = _our_assets(corpus, names, instance)
        private_api.delete_asset_events(instance, assets)
        instance.wipe_assets([*assets])
        finished = [record.dagster_run for record in instance.get_run_records() if record.dagster_run.is_finished]
        runs = [run.run_id for run in finished if not is_shared or _is_ours(run, names, assets)]
        for run_id in runs:
            instance.delete_run(run_id)
        private_api.delete_ticks(instance, {names.of(name) for name in ("raw_files", "partitions", "cron")})
    if not is_shared:
        _rewrite_databases(dagster_home(corpus), runs)


def forget_samples(corpus: Corpus, names: Names, instance: dg.DagsterInstance) -> None:
    """Before new lists of `deny` are first applied, take the samples out of earlier runs. All else of them stays."""

    def has_run(step: AnyStep) -> bool:
        return any(corpus.as_built(Partition(step, source)) for source in corpus.listing.sources)

    if all(map(has_run, hiding_steps(corpus))):
        return
    had_samples = private_api.delete_tables(instance, _our_assets(corpus, names, instance))
    if had_samples and not corpus.settings.dagster.home:
        _rewrite_databases(dagster_home(corpus), [])


def _our_assets(corpus: Corpus, names: Names, instance: dg.DagsterInstance) -> set[dg.AssetKey]:
    """Return the assets of the graph, and those that it once had: they say that they are stored in OUT."""
    assets = {names.asset(asset.asset) for asset in corpus.graph.assets()}
    for key in instance.get_asset_keys():
        event = instance.get_latest_materialization_event(key)
        metadata = event.asset_materialization.metadata if event and event.asset_materialization else {}
        if "chunks_computed" in metadata and str(metadata["dagster/uri"].value).startswith(f"{corpus.store.out}/"):
            assets.add(key)
    return assets


def _is_ours(run: dg.DagsterRun, names: Names, assets: set[dg.AssetKey]) -> bool:
    if run.asset_selection:
        return run.asset_selection <= assets
    is_of_a_branch = run.job_name.startswith(f"{names.prefix}_") and run.job_name.endswith("_by_size")
    return is_of_a_branch or run.job_name in map(names.of, ("update", "by_source", "mixes"))


def _rewrite_databases(home: Path, deleted_runs: list[str]) -> None:
    """Remove deleted rows from the files. SQLite leaves them in free pages, and Dagster keeps each run's file."""
    for run_id in deleted_runs:
        for file in home.glob(f"history/runs/{run_id}.db*"):
            file.unlink()
    for database in home.rglob("*.db"):
        with closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as connection:
            connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
