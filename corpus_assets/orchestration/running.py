"""What surrounds the work of a run: the lock, the runner, the record of the attempt, and how a failure is shown."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import Attempts, PartitionsError
from corpus_assets.engine.context import Progress
from corpus_assets.engine.history import note_build
from corpus_assets.engine.runner import Runner
from corpus_assets.errors import CorpusError, explain
from corpus_assets.inspection.report import finish_build
from corpus_assets.migrations import migrate
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.context import GraphContext, Resources
from corpus_assets.publish.datasets import Publisher

RunContext = dg.OpExecutionContext | dg.AssetExecutionContext
_LOG_SECONDS = 10


@contextmanager
def own_run(context: RunContext, shared: GraphContext, resources: Resources) -> Iterator[Corpus]:
    """Yield the locked corpus of a run that Dagster launched. A failure that users can mend shows as its message."""
    if context.run.parent_run_id:  # its config has the segmenter of the first run, which corpus.toml may have replaced
        resources = {**resources, "segmenter": shared.defined_resources["segmenter"]}
    try:
        if (corpus := shared.corpus(resources)).store.is_busy():
            context.log.info(f"Waiting for another build of {corpus.store.out}.")
        with corpus.store.lock():
            try:
                corpus = shared.adopt(resources)
                migrate(corpus)
                note_build(corpus)
                yield corpus
            except dg.DagsterExecutionInterruptedError:
                run = context.instance.get_run_by_id(context.run.run_id)
                if run and run.status == dg.DagsterRunStatus.CANCELING:  # by a user, and not by a restart
                    Attempts(corpus).stop()
                raise
    except Exception as error:
        if not (message := explain(error)):
            raise
        raise dg.Failure(message, allow_retries=False) from None


@contextmanager
def inside_update(context: RunContext) -> Iterator[None]:
    """End a run that an update started as Dagster would end its own: as failed with the message, or as canceled."""
    try:
        yield
    except PartitionsError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except dg.DagsterExecutionInterruptedError:
        private_api.mark_canceling(context.instance, context.run.run_id)
        raise


@contextmanager
def running(
    corpus: Corpus, sources: list[str], resources: Resources, progress: Progress, finish: bool = True
) -> Iterator[Runner]:
    """Yield a runner on the compute resource, and record the attempt at these sources. Then clean up, if asked to."""
    try:
        with (
            Attempts(corpus).building(sources),
            Runner(corpus, resources["compute"].pool(corpus.useful_workers), Publisher(corpus), progress) as runner,
        ):
            yield runner
    except CorpusError:
        finish_build(corpus)
        raise
    if finish:
        finish_build(corpus)


def log_progress(context: RunContext) -> Progress:
    """Return a function that logs, every few seconds, how far each unfinished asset is."""
    totals, finished, lock, last = Counter[str](), Counter[str](), threading.Lock(), time.monotonic()

    def report(asset: str, to_do: int, done: int) -> None:
        nonlocal last
        with lock:
            totals[asset] += to_do
            finished[asset] += done
            if time.monotonic() > last + _LOG_SECONDS and (unfinished := totals - finished):
                last = time.monotonic()
                shares = (f"{name} {finished[name] / 1e6:,.0f} of {totals[name] / 1e6:,.0f} MB" for name in unfinished)
                context.log.info(f"Progress: {', '.join(shares)}.")

    return report
