"""An update: all that is stale is run in order, and what is unwanted goes. It is what `build` does.

As a job it serves the sensor and the schedule, since neither can chain runs, and it starts one process only.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import dagster as dg

from corpus_assets.errors import CorpusError
from corpus_assets.graph.instance import close_orphans
from corpus_assets.graph.jobs import asset_definitions
from corpus_assets.graph.names import Names
from corpus_assets.graph.partitions import wanted_keys
from corpus_assets.graph.resources import Plan, load_tokenizer
from corpus_assets.graph.runs import run_partitions
from corpus_assets.steps.job import Progress
from corpus_assets.store.attempts import Attempts, PartitionsError
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.names import partition_key
from corpus_assets.store.tidy import remove, tidy
from corpus_assets.store.work import Work, find_work, phase, with_followers

JOB, _OP = "update", "run_what_is_stale"


class UpdateConfig(dg.Config):
    """By default, every source at once."""

    # The state in which a trigger saw each source. One that has changed again is left for later.
    sources: dict[str, str] = {}
    wait_seconds: float = 0


def run_config(plan: Plan, config: UpdateConfig) -> dg.RunConfig:
    return dg.RunConfig(ops={plan.names.of(_OP): config}, loggers={"console": {"config": {"log_level": "INFO"}}})


def update_job(plan: Plan) -> dg.JobDefinition:
    @dg.op(name=plan.names.of(_OP), required_resource_keys=plan.resource_keys)
    def run(context: dg.OpExecutionContext, config: UpdateConfig) -> None:
        time.sleep(config.wait_seconds)
        resources = plan.resources(context)
        corpus = plan.corpus(resources)
        with corpus.store.lock():
            plan.remember(corpus)
            attempts = Attempts(corpus)
            settled = {source for source, state in config.sources.items() if attempts.state(source) == state}
            with attempts.making(settled):
                for branch in plan.settings.tokenizers:
                    load_tokenizer(corpus, branch, resources)
            work = find_work(corpus)
            work = with_followers(corpus, replace(work.only(settled), orphans=work.orphans) if config.sources else work)
            context.log.info(f"Sources to bring up to date: {work.sources}. Their assets have runs of their own.")
            try:
                update(plan, corpus, work, context.instance, resources, context.log.warning)
            except CorpusError as error:
                raise dg.Failure(str(error)) from None

    @dg.job(
        name=plan.names.of(JOB),
        description="Runs all that is stale, through to the shards, and tries failed sources again.",
        config=run_config(plan, UpdateConfig()),
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        run()

    return job


def update(
    plan: Plan,
    corpus: Corpus,
    work: Work,
    instance: dg.DagsterInstance,
    resources: Mapping[str, Any],
    tell: Callable[[str], None],
    progress: Progress | None = None,
) -> None:
    """The caller holds the lock. `tell` hears at once of a source that fails while other work goes on."""
    from corpus_assets.steps.runner import Runner  # not at the top, so that the definitions load without Arrow

    corpus.store.sweep()
    try:
        with (
            Attempts(corpus).making(work.sources),
            Runner(corpus, resources["compute"].pool(corpus.useful_workers), progress) as runner,
        ):
            if not runner.has_workers:
                tell("The Dask cluster has no workers. The build waits for one.")
            # Dagster takes a second to start a run, and does one step at a time, so the work goes ahead of its steps.
            runner.start(partition for partition in work.stale if not phase(corpus, partition))
            close_orphans(instance, plan.names.part_of_update)
            _set_keys(plan.names, instance, corpus, work)
            definitions = asset_definitions(replace(plan, listing=corpus.listing, runner=runner), resources)
            failures = run_partitions(plan.names, definitions, instance, corpus, runner, work.stale, tell)
            if failures := failures | remove(corpus, work):
                raise PartitionsError(failures)
    except CorpusError:
        tidy(corpus)
        raise
    tidy(corpus)


def _set_keys(names: Names, instance: dg.DagsterInstance, corpus: Corpus, work: Work) -> None:
    wanted = wanted_keys(names, corpus, work.stale)
    for name, keys in wanted.items():
        instance.add_dynamic_partitions(name, keys)
    going = {(names.sources, partition_key(p.source)) for p in work.unwanted}
    for name, key in going | {(names.sizes(p.branch), str(p.size)) for p in work.unwanted if p.size}:
        if key not in wanted.get(name, ()):
            instance.delete_dynamic_partition(name, key)
