"""What every run does: it carries out a plan, and tells Dagster of each partition and check as it ends."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import dagster as dg

from corpus_assets.building import carry_out
from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import Attempts, Failure
from corpus_assets.engine.context import Progress
from corpus_assets.engine.corpus import FILES_CHANGED
from corpus_assets.engine.history import note_build
from corpus_assets.engine.plan import ASKED_FOR, Plan
from corpus_assets.errors import explain, some_of
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.events import Event, Events, RunContext
from corpus_assets.orchestration.forgetting import forget_samples
from corpus_assets.orchestration.names import Names
from corpus_assets.orchestration.resources import Resources
from corpus_assets.storage.names import partition_key
from corpus_resources.cluster import Cluster
from corpus_resources.compute import ComputeResource
from corpus_resources.pool import Pool

_LOG_SECONDS = 10


@dataclass(frozen=True)
class Audience:
    """Whoever follows a run: the terminal of `build`, or the run's log."""

    tell: Callable[[str], None]
    progress: Progress
    look_up: Callable[[], None] = lambda: None  # it is called at least once a second, and may end the run


def run_plan(events: Events, plan: Plan, compute: ComputeResource, audience: Audience) -> Iterator[Event]:
    """Carry out a plan inside a Dagster run, and yield its events. The caller holds the lock."""
    corpus, instance = events.corpus, events.context.instance

    def open_pool() -> Pool | Cluster:
        pool = compute.pool(corpus.useful_workers)
        if not pool.size:
            audience.tell("The Dask cluster has no workers. The build waits for one.")
        return pool

    private_api.add_run_tags(instance, events.context.run.run_id, plan_tags(plan))
    forget_samples(corpus, events.names, instance)
    _set_partition_keys(events.names, instance, corpus, plan)
    events.expect(plan.stale)
    failed: set[str] = set()
    try:
        with (
            private_api.quick_event_log(instance) as store_overdue,
            closing(carry_out(corpus, plan, open_pool, audience.progress, events.expect)) as work,
        ):
            for outcomes in work:
                yield from events.of(outcomes)
                now_failed = {key.subject for key, outcome in outcomes.items() if isinstance(outcome, Failure)} - failed
                failed |= now_failed
                if now_failed and events.subjects_under_way - failed:
                    names = ", ".join(sorted(now_failed))
                    audience.tell(f"{names} failed, and the cause follows at the end. Going on with the rest.")
                store_overdue()
                audience.look_up()
    except Exception as error:
        if explain(error):
            yield from events.last_checks()
        raise
    yield from events.last_checks()


def plan_tags(plan: Plan) -> dict[str, str]:
    """Return the tags that say what a run is for, and why. The first reason of a subject is its cause."""
    causes: dict[str, str] = {}
    for partition, why in (plan.stale | plan.unwanted).items():
        is_consequence = why.startswith("if ") or (why.endswith(" is stale") and bool(causes))
        if why != ASKED_FOR and not is_consequence:
            cause = "files changed" if why == FILES_CHANGED else f"{why} ({partition.asset})"
            causes.setdefault(partition.subject, f"{partition.subject}: {cause}")
    tags = {"sources": some_of(sorted(causes) or plan.subjects), "reason": some_of([*causes.values()])}
    return {name: text for name, text in tags.items() if text}


@contextmanager
def locked_corpus(context: RunContext, shared: GraphContext, resources: Resources) -> Iterator[Corpus]:
    """Yield the corpus of a run that Dagster launched, under its lock. A failure that users can mend is one message."""
    if context.run.parent_run_id:  # its config has the segmenter of the first run, which corpus.toml may have replaced
        resources = {**resources, "segmenter": shared.defined_resources["segmenter"]}
    with as_failure():
        store = shared.corpus(resources).store
        if store.is_busy():
            context.log.info(f"Waiting for another build of {store.out}.")
        with store.lock():
            corpus = shared.adopt(resources)
            note_build(corpus)
            try:
                yield corpus
            except dg.DagsterExecutionInterruptedError:
                if is_terminated(context):  # by a user, and not by a restart
                    Attempts(corpus).stop()
                raise


@contextmanager
def as_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = explain(error)
        if not message:
            raise
        raise dg.Failure(message, allow_retries=False) from None


def is_terminated(context: RunContext) -> bool:
    run = context.instance.get_run_by_id(context.run.run_id)
    return run is not None and run.status == dg.DagsterRunStatus.CANCELING


def log_of(context: RunContext) -> Audience:
    """Return the audience of a run that Dagster launched. Every few seconds, it logs how far each asset is."""
    totals, finished = Counter[str](), Counter[str]()
    lock, last = threading.Lock(), time.monotonic()

    def progress(asset: str, to_do: int, done: int) -> None:
        with lock:
            totals[asset] += to_do
            finished[asset] += done

    def look_up() -> None:
        nonlocal last
        with lock:
            shares = [
                f"{name} {finished[name] / 1e6:,.0f} of {totals[name] / 1e6:,.0f} MB" for name in totals - finished
            ]
        if shares and time.monotonic() > last + _LOG_SECONDS:
            last = time.monotonic()
            context.log.info(f"Progress: {', '.join(shares)}.")

    return Audience(context.log.warning, progress, look_up)


def _set_partition_keys(names: Names, instance: dg.DagsterInstance, corpus: Corpus, plan: Plan) -> None:
    wanted = names.wanted_keys(corpus, plan.stale)
    for name, keys in wanted.items():
        instance.add_dynamic_partitions(name, keys)
    going = {(names.sources, partition_key(partition.source)) for partition in plan.unwanted if partition.source}
    going |= {(names.sizes(partition.branch), str(partition.size)) for partition in plan.unwanted if partition.size}
    for name, key in going:
        if key not in wanted.get(name, ()):
            instance.delete_dynamic_partition(name, key)
