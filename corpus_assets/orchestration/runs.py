"""Running stale partitions in this process, in as few Dagster runs as their keys allow."""

import os
import signal
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby, takewhile

import dagster as dg

from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.runner import Runner
from corpus_assets.errors import some_of
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.instance import event_log_held_open
from corpus_assets.orchestration.names import Names
from corpus_assets.storage.names import partition_key

PARENT_TAG = "corpus-assets/update"  # the id of the run of `update` that started this one
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def plan_tags(reasons: Mapping[Partition, str]) -> dict[str, str]:
    """Return the tags that say which sources a run is for, and why. The first reason of a source is its cause."""
    causes: dict[str, str] = {}
    for partition, why in reasons.items():
        causes.setdefault(partition.source, f"{partition.asset}: {why}")
    tags = {"sources": some_of(sorted(causes)), "reason": some_of([*dict.fromkeys(causes.values())])}
    return {name: text for name, text in tags.items() if text}


def run_partitions(
    names: Names,
    definitions: dg.Definitions,
    instance: dg.DagsterInstance,
    corpus: Corpus,
    runner: Runner,
    stale: Mapping[Partition, str],
    tags: dict[str, str],
    tell: Callable[[str], None],
) -> None:
    """Build partitions in Dagster runs. Nothing is run that depends on a partition that has failed."""
    phase, reached = corpus.graph.phase, 0
    waiting = sorted(stale, key=lambda partition: (phase(partition), bool(partition.size)))

    def is_blocked(partition: Partition) -> bool:
        return partition in runner.failures or any(map(is_blocked, corpus.upstream(partition)))

    while waiting:
        if (now := phase(waiting[0])) > reached:
            waiting, reached = [*corpus.stale(waiting)], now
            runner.start(partition for partition in waiting if phase(partition) == now)
            continue
        batch, own_tags = _next_run(names, instance, [p for p in waiting if phase(p) == now])
        job = private_api.resolve_job(definitions, names.job(waiting[0]))
        waiting = [partition for partition in waiting if partition not in batch]
        sources = {partition.source for partition in batch}
        own_tags |= plan_tags({partition: why for partition, why in stale.items() if partition.source in sources})
        try:
            with event_log_held_open(instance), _terminable(instance, tags.get(PARENT_TAG)) as run_id:
                assets = [*{names.asset(partition.asset) for partition in batch}]
                all_tags = names.part_of_update | tags | own_tags
                job.execute_in_process(_QUIET, instance, asset_selection=assets, tags=all_tags, run_id=run_id)
        except dg.Failure:
            if waiting := [partition for partition in waiting if not is_blocked(partition)]:
                failed = ", ".join(sorted({partition.source for partition in batch & runner.failures.keys()}))
                tell(f"{failed} failed, and the cause follows at the end. Going on with the rest.")


def build_without_runs(corpus: Corpus, runner: Runner, stale: Iterable[Partition]) -> None:
    phase = corpus.graph.phase
    for now, group in groupby(sorted(stale, key=phase), phase):
        partitions = [*group]
        runner.collect([*corpus.stale(partitions)] if now else partitions)


@contextmanager
def _terminable(instance: dg.DagsterInstance, parent: str | None) -> Iterator[str]:
    """Yield a new run's id, and interrupt this process if the UI terminates that run. No launcher knows of it."""
    run_id, ended = str(uuid.uuid4()), threading.Event()

    def watch() -> None:
        while not ended.wait(1):
            with suppress(Exception):  # the run itself will tell of a database that fails
                if (run := instance.get_run_by_id(run_id)) and run.status == dg.DagsterRunStatus.CANCELING:
                    ended.set()
                    if parent:
                        private_api.mark_canceling(instance, parent)
                    os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield run_id
    finally:
        ended.set()


def _next_run(
    names: Names, instance: dg.DagsterInstance, waiting: list[Partition]
) -> tuple[set[Partition], dict[str, str]]:
    """Return the partitions of the next run, and the tags that name them: a range that waits for the same assets."""
    if waiting[0].mix:
        return {*waiting}, {}
    cells: dict[tuple[str, str], set[Partition]] = defaultdict(set)
    for partition in waiting:
        if names.job(partition) == names.job(waiting[0]):
            cells[str(partition.size), partition_key(partition.source)].add(partition)
    sources = instance.get_dynamic_partitions(names.sources)
    sizes = instance.get_dynamic_partitions(names.sizes(waiting[0].branch)) if waiting[0].size else ["0"]
    corner = next((size, source) for size in sizes for source in sources if (size, source) in cells)

    def is_alike(size: str, source: str) -> bool:
        return {p.asset for p in cells.get((size, source), ())} == {p.asset for p in cells[corner]}

    row = list(takewhile(lambda source: is_alike(corner[0], source), sources[sources.index(corner[1]) :]))
    column = list(takewhile(lambda size: all(is_alike(size, s) for s in row), sizes[sizes.index(corner[0]) :]))
    batch = {partition for size in column for source in row for partition in cells[size, source]}
    first, last = (f"{column[at]}|{row[at]}" if waiting[0].size else row[at] for at in (0, -1))
    return batch, {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
