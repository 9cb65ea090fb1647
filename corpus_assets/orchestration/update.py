"""The job `update`, which builds all that is stale and removes what is unwanted. `build` is a run of it too.

It is one op, since one run cannot hold assets of one and of two dimensions, and a sensor cannot ask for a backfill.
"""

import time
from collections.abc import Callable, Iterator

import dagster as dg

from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import Attempts
from corpus_assets.engine.context import Progress
from corpus_assets.engine.plan import Plan, plan_update
from corpus_assets.errors import SettingsError, explain
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.events import Event, Events
from corpus_assets.orchestration.instance import close_orphans, explaining_faults, open_instance
from corpus_assets.orchestration.names import Names
from corpus_assets.orchestration.resources import Resources, default_resources, load_tokenizer
from corpus_assets.orchestration.runs import Audience, is_terminated, locked_corpus, log_of, run_plan

JOB, OP = "update", "run_what_is_stale"
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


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
    @dg.op(name=shared.names.of(OP), out={}, required_resource_keys=shared.resource_keys, pool=shared.pool)
    def run(context: dg.OpExecutionContext, config: UpdateConfig) -> Iterator[Event]:
        time.sleep(config.wait_seconds)
        resources = shared.resources(context)
        with locked_corpus(context, shared, resources) as corpus:
            subjects = _settled(corpus, config, is_repeat=bool(context.run.parent_run_id))
            _load_tokenizers(corpus, resources, subjects or [])
            plan = plan_update(corpus, subjects)
            context.log.info(_in_words(plan, subjects))
            yield from run_plan(Events(context, shared.names, corpus), plan, resources["compute"], log_of(context))

    @dg.job(
        name=shared.names.of(JOB),
        description="Runs all that is stale, through to the shards, and tries failed sources again.",
        config=run_config(shared, UpdateConfig()) | shared.default_config,
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        run()

    return job


def run_build(names: Names, corpus: Corpus, plan: Plan, tell: Callable[[str], None], progress: Progress) -> None:
    """Carry out the plan of `build` as a run in this process. The caller holds the lock."""
    errors: list[Exception] = []

    @dg.op(name=names.of(OP), out={})
    def run(context: dg.OpExecutionContext) -> Iterator[Event]:
        audience = Audience(tell, progress, _heeding_terminate(context))
        compute = default_resources(corpus.settings)["compute"]
        try:
            yield from run_plan(Events(context, names, corpus), plan, compute, audience)
        except dg.DagsterExecutionInterruptedError:
            private_api.mark_canceling(context.instance, context.run.run_id)
            raise
        except Exception as error:
            errors.append(error)
            raise dg.Failure(explain(error) or repr(error), allow_retries=False) from None

    @dg.job(name=names.of(JOB), executor_def=dg.in_process_executor)
    def job() -> None:
        run()

    with explaining_faults(corpus), open_instance(corpus) as instance:
        close_orphans(instance, names.of_build)
        try:
            job.execute_in_process(_QUIET, instance, tags=names.of_build)
        except dg.Failure:
            raise errors[0] from errors[0].__cause__
        except (dg.DagsterExecutionInterruptedError, KeyboardInterrupt):
            Attempts(corpus).stop()
            raise KeyboardInterrupt from None


def _heeding_terminate(context: dg.OpExecutionContext) -> Callable[[], None]:
    """Return a function that ends a run once the UI has terminated it. No launcher knows the process of `build`."""
    last = time.monotonic()

    def look_up() -> None:
        nonlocal last
        if time.monotonic() > last + 1:
            last = time.monotonic()
            if is_terminated(context):
                raise dg.DagsterExecutionInterruptedError

    return look_up


def _settled(corpus: Corpus, config: UpdateConfig, is_repeat: bool) -> list[str] | None:
    """Return the subjects to update, or None for all. A user who repeats a run has mended them, so they all count."""
    known = [*corpus.listing.sources, *dict.fromkeys(asset.subject for asset in corpus.graph.assets() if asset.name)]
    unknown = sorted({*config.sources}.difference(config.states, known))
    if unknown:
        raise SettingsError(f"There is no source {unknown[0]!r}. The sources are: {', '.join(known)}.")
    states, attempts = {} if is_repeat else config.states, Attempts(corpus)
    settled = [subject for subject in config.sources if states.get(subject) in (None, attempts.state(subject))]
    return settled if config.sources else None


def _load_tokenizers(corpus: Corpus, resources: Resources, subjects: list[str]) -> None:
    try:
        for branch in corpus.settings.tokenizers:
            load_tokenizer(corpus, branch, resources)
    except Exception:
        with Attempts(corpus).building(subjects):  # so that a trigger backs off
            raise


def _in_words(plan: Plan, subjects: list[str] | None) -> str:
    building = ", ".join(sorted({partition.subject for partition in plan.stale}))
    going = ", ".join(sorted({partition.subject for partition in plan.unwanted}))
    sentences = [
        building and f"Building {building}.",
        going and f"Removing the output of {going}, which is gone from RAW.",
    ]
    idle = "The sources changed again, and have to settle." if subjects == [] else "There is nothing to do."
    return " ".join(filter(None, sentences)) or idle
