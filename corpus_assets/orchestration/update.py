"""An update: all that is stale is run in order, and what is unwanted goes. It is what `build` does.

As a job it serves the sensor and the schedule, since neither can chain runs, and it starts one process only.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import dagster as dg

from corpus_assets.config import MIX_PREFIX
from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import Attempts, PartitionsError
from corpus_assets.engine.context import Progress
from corpus_assets.engine.plan import BuildPlan, plan_build, with_dependent_sources, with_mixes
from corpus_assets.engine.runner import Runner
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.assets import asset_definitions
from corpus_assets.orchestration.context import GraphContext, Resources, load_tokenizer
from corpus_assets.orchestration.instance import close_orphans
from corpus_assets.orchestration.names import Names
from corpus_assets.orchestration.running import RunContext, log_progress, own_run, running
from corpus_assets.orchestration.runs import PARENT_TAG, build_without_runs, plan_tags, run_partitions
from corpus_assets.publish.take_out import take_out
from corpus_assets.storage.names import partition_key

JOB, OP = "update", "run_what_is_stale"
# Dagster takes some 50 ms to record a partition. Past this many, `build` leaves that to the sensor `partitions`.
_MOST_REPORTED = 200
_LAUNCHED_BY = ("dagster/sensor_name", "dagster/schedule_name")


class UpdateConfig(dg.Config):
    """Which sources to update. With none named, all are."""

    sources: list[str] = []
    # The state in which a trigger saw each source. One that has changed again after the wait is left for later.
    states: dict[str, str] = {}
    wait_seconds: float = 0


def run_config(shared: GraphContext, config: UpdateConfig) -> dict[str, object]:
    ops = {shared.names.of(OP): {"config": config.model_dump()}}
    return {"ops": ops, "loggers": {"console": {"config": {"log_level": "INFO"}}}}


def update_job(shared: GraphContext) -> dg.JobDefinition:
    @dg.op(name=shared.names.of(OP), required_resource_keys=shared.resource_keys, pool=shared.pool)
    def run(context: dg.OpExecutionContext, config: UpdateConfig) -> None:
        time.sleep(config.wait_seconds)
        with own_run(context, shared, given := shared.resources(context)) as corpus:
            attempts = Attempts(corpus)
            there = [*corpus.listing.sources, *(MIX_PREFIX + name for name in corpus.settings.mix)]
            if unknown := sorted({*config.sources}.difference(config.states, there)):
                raise SettingsError(f"There is no source {unknown[0]!r}. The sources are: {', '.join(there)}.")
            states = {} if context.run.parent_run_id else config.states  # a user runs it again, having mended them
            settled = [one for one in config.sources if states.get(one) in (None, attempts.state(one))]
            update_from_run(context, shared, corpus, given, settled if config.sources else None)

    @dg.job(
        name=shared.names.of(JOB),
        description="Runs all that is stale, through to the shards, and tries failed sources again.",
        config=run_config(shared, UpdateConfig()) | shared.default_config,
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        run()

    return job


def update(
    shared: GraphContext,
    corpus: Corpus,
    plan: BuildPlan,
    instance: dg.DagsterInstance,
    resources: Resources,
    tell: Callable[[str], None],
    progress: Progress,
    parent: dg.DagsterRun | None = None,
) -> None:
    """Carry out a plan. The caller holds the lock. `tell` hears at once of a source that fails while others go on."""
    corpus.store.sweep()
    try:
        with running(corpus, plan.sources, resources, progress) as runner:
            if not runner.has_workers:
                tell("The Dask cluster has no workers. The build waits for one.")
            _build(shared, corpus, plan, instance, runner, tell, parent)
            errors = [failure.error for failure in runner.failures.values()]
            if failures := runner.failures | take_out(corpus, plan, errors, runner):
                raise PartitionsError(failures)
    except PartitionsError:
        raise
    except Exception as error:  # such as a killed worker, which fails all sources at once
        with suppress(CorpusError, OSError):
            take_out(corpus, plan, [error])
        raise


def _build(
    shared: GraphContext,
    corpus: Corpus,
    plan: BuildPlan,
    instance: dg.DagsterInstance,
    runner: Runner,
    tell: Callable[[str], None],
    parent: dg.DagsterRun | None,
) -> None:
    # Dagster takes a second to start a run, and reports one asset at a time, so the work goes ahead of it.
    runner.start(partition for partition in plan.stale if not corpus.graph.phase(partition))
    close_orphans(instance, shared.names.part_of_update)
    _set_keys(shared.names, instance, corpus, plan)
    if not parent and len(plan.stale) > _MOST_REPORTED:
        tell(f"Dagster is told of these {len(plan.stale):,} partitions when its daemon next runs, as under `ui`.")
        build_without_runs(corpus, runner, plan.stale)
        return
    tags = {name: parent.tags[name] for name in _LAUNCHED_BY if name in parent.tags} if parent else {}
    tags |= {PARENT_TAG: parent.run_id} if parent else {}
    definitions = asset_definitions(replace(shared, locked=corpus, runner=runner))
    run_partitions(shared.names, definitions, instance, corpus, runner, plan.stale, tags, tell)


def update_from_run(
    context: RunContext, shared: GraphContext, corpus: Corpus, resources: Resources, sources: list[str] | None
) -> None:
    """Update these sources, or all, from inside a run that Dagster launched."""
    try:
        for branch in corpus.settings.tokenizers:
            load_tokenizer(corpus, branch, resources)
    except Exception:
        with Attempts(corpus).building(sources or ()):  # so that a trigger backs off
            raise
    plan = plan_build(corpus)
    if sources is not None:
        chosen = {*sources}.union(*map(corpus.awaited_sources, sources))
        plan = replace(plan.only(chosen), wanted=plan.wanted, orphans=plan.orphans)
    plan = with_mixes(corpus, with_dependent_sources(corpus, plan))
    private_api.add_run_tags(context.instance, context.run.run_id, plan_tags(plan.stale | plan.unwanted))
    if building := sorted({partition.source for partition in plan.stale}):
        context.log.info(f"Building {', '.join(building)}. Their assets have runs of their own.")
    if going := sorted({partition.source for partition in plan.unwanted}):
        context.log.info(f"Removing the output of {', '.join(going)}, which is gone from RAW.")
    if not plan.sources:
        context.log.info(
            "There is nothing to do." if sources != [] else "The sources changed again, and have to settle."
        )
    update(shared, corpus, plan, context.instance, resources, context.log.warning, log_progress(context), context.run)


def _set_keys(names: Names, instance: dg.DagsterInstance, corpus: Corpus, plan: BuildPlan) -> None:
    wanted = names.wanted_keys(corpus, plan.stale)
    for name, keys in wanted.items():
        instance.add_dynamic_partitions(name, keys)
    going = {(names.sources, partition_key(p.source)) for p in plan.unwanted}
    for name, key in going | {(names.sizes(p.branch), str(p.size)) for p in plan.unwanted if p.size}:
        if key not in wanted.get(name, ()):
            instance.delete_dynamic_partition(name, key)
