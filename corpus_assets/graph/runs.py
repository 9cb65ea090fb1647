"""Running stale partitions in this process, in as few Dagster runs as their keys allow."""

import os
import signal
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import TYPE_CHECKING

import dagster as dg

from corpus_assets.graph.instance import event_log_held_open
from corpus_assets.graph.names import Names
from corpus_assets.store.attempts import Failure, PartitionsError
from corpus_assets.store.boxes import Partition
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.names import partition_key
from corpus_assets.store.work import phase

if TYPE_CHECKING:
    from corpus_assets.steps.runner import Runner

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_partitions(
    names: Names,
    definitions: dg.Definitions,
    instance: dg.DagsterInstance,
    corpus: Corpus,
    runner: "Runner",
    partitions: Iterable[Partition],
    tell: Callable[[str], None],
) -> dict[Partition, Failure]:
    """A failure ends its run. What did not depend on it is then run again."""
    waiting = sorted(partitions, key=lambda partition: (phase(corpus, partition), bool(partition.size)))
    failures: dict[Partition, Failure] = {}

    def is_blocked(partition: Partition) -> bool:
        return partition in failures or any(map(is_blocked, partition.upstream(corpus.settings)))

    reached = 0
    while waiting:
        if (now := phase(corpus, waiting[0])) > reached:
            waiting, reached = [*corpus.stale(waiting)], now
            runner.start(partition for partition in waiting if phase(corpus, partition) == now)
            continue
        batch, first, last = _next_run(names, instance, [p for p in waiting if phase(corpus, p) == now])
        try:
            with event_log_held_open(instance), _terminable(instance) as run_id:
                definitions.resolve_job_def(names.job(waiting[0])).execute_in_process(
                    _QUIET,
                    instance,
                    asset_selection=[*{names.asset(partition.asset) for partition in batch}],
                    tags=names.part_of_update
                    | {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last},
                    run_id=run_id,
                )
            waiting = [partition for partition in waiting if partition not in batch]
        except PartitionsError as error:
            failures |= error.failures
            # The failed step reported none of its partitions, not even the good ones.
            if waiting := [p for p in waiting if p not in runner.collected and not is_blocked(p)]:
                failed = ", ".join(sorted({partition.source for partition in error.failures}))
                tell(f"{failed} failed, and the cause follows at the end. Going on with the rest.")
    return failures


@contextmanager
def _terminable(instance: dg.DagsterInstance) -> Iterator[str]:
    """A new run's id. No launcher knows of the run, so the UI's Terminate only marks it; this acts on the mark."""
    run_id, ended = str(uuid.uuid4()), threading.Event()

    def watch() -> None:
        while not ended.wait(1):
            with suppress(Exception):  # the run itself will tell of a database that fails
                if (run := instance.get_run_by_id(run_id)) and run.status == dg.DagsterRunStatus.CANCELING:
                    ended.set()
                    os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield run_id
    finally:
        ended.set()


def _next_run(names: Names, instance: dg.DagsterInstance, waiting: list[Partition]) -> tuple[set[Partition], str, str]:
    """A range of keys that all wait for the same assets of the first job. Over two dimensions it is a rectangle."""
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
    return (batch, f"{column[0]}|{row[0]}", f"{column[-1]}|{row[-1]}") if waiting[0].size else (batch, row[0], row[-1])
