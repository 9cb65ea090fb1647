"""Carrying out a plan. `build`, the sensor, the schedule, a backfill and a click in the UI all end up here."""

from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING

from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import Attempts, PartitionsError
from corpus_assets.engine.context import Progress
from corpus_assets.engine.plan import Plan
from corpus_assets.engine.runner import Outcomes, Runner
from corpus_assets.engine.workers import extra_process
from corpus_assets.errors import CorpusError
from corpus_assets.inspection.report import finish_build
from corpus_assets.publish.datasets import Publisher
from corpus_assets.publish.take_out import take_out
from corpus_assets.steps.split.step import require_records
from corpus_assets.steps.tokenize.reference import import_transformers
from corpus_assets.steps.tokenize.step import Tokenized
from corpus_assets.steps.write.step import BlockShards

if TYPE_CHECKING:
    from corpus_resources.cluster import Cluster
    from corpus_resources.pool import Pool


def carry_out(
    corpus: Corpus, plan: Plan, open_pool: Callable[[], "Pool | Cluster"], progress: Progress
) -> Generator[Outcomes, None, None]:
    """Build what is stale, yielding partitions as they end. Then remove what is unwanted, and write the report.

    The caller holds the lock. If some partitions fail, the others are built first, and a `PartitionsError` follows.
    """
    corpus.store.sweep()
    if any(isinstance(partition.step, Tokenized | BlockShards) for partition in plan.stale):
        extra_process().submit(import_transformers)  # their checks will need it, and it takes seconds
    try:
        with (
            Attempts(corpus).building(plan.subjects),
            Runner(corpus, open_pool(), Publisher(corpus), progress, require_records) as runner,
        ):
            yield from runner.run(plan.stale)
            errors = [failure.error for failure in runner.failures.values()]
            failures = runner.failures | take_out(corpus, plan, errors, runner)
            if failures:
                raise PartitionsError(failures)
    except PartitionsError:
        finish_build(corpus)
        raise
    except Exception as error:  # such as a killed worker, which fails all sources at once
        with suppress(CorpusError, OSError):
            take_out(corpus, plan, [error])
            finish_build(corpus)
        raise
    finish_build(corpus)
