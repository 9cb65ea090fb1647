"""Carrying out a plan. `build`, the sensor, the schedule, a backfill and a click in the UI all end up here."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.attempts import Attempts, PartitionsError
from corpus_assets.engine.context import Progress
from corpus_assets.engine.plan import Plan, with_followers
from corpus_assets.engine.runner import Outcomes, Runner
from corpus_assets.engine.workers import extra_process
from corpus_assets.errors import CorpusError
from corpus_assets.inspection.report import finish_build
from corpus_assets.publish.datasets import Publisher
from corpus_assets.publish.steps import DatasetStep
from corpus_assets.publish.take_out import take_out
from corpus_assets.steps.clean.census import conversation_sources, count_again
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.read.step import RawText
from corpus_assets.steps.split.step import require_records
from corpus_assets.steps.tokenize.reference import load_reference
from corpus_assets.steps.tokenize.step import Tokenized
from corpus_assets.steps.write.step import BlockShards

if TYPE_CHECKING:
    from corpus_resources.cluster import Cluster
    from corpus_resources.pool import Pool


def carry_out(
    corpus: Corpus,
    plan: Plan,
    open_pool: Callable[[], "Pool | Cluster"],
    progress: Progress,
    expect: Callable[[Collection[Partition]], None] = lambda partitions: None,
) -> Generator[Outcomes, None, None]:
    """Build what is stale, yielding partitions as they end. Then remove what is unwanted, and write the report.

    The caller holds the lock. If some partitions fail, the others are built first, and a `PartitionsError` follows.
    `expect` is told of the partitions that turn stale on the way.
    """
    corpus.store.sweep()
    prepare_checks(corpus, plan)
    try:
        with (
            Attempts(corpus).building(plan.subjects),
            Runner(corpus, open_pool(), Publisher(corpus), progress, require_records) as runner,
        ):
            yield from _build(corpus, plan, runner, expect)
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


def prepare_checks(corpus: Corpus, plan: Plan) -> None:
    """Have the extra process load the first tokenizer whose ids will be compared, which takes seconds."""
    names = [partition.branch for partition in plan.stale if isinstance(partition.step, Tokenized | BlockShards)]
    if names:
        extra_process().submit(load_reference, corpus.store, corpus.settings.tokenizers[names[0]])


def _build(
    corpus: Corpus, plan: Plan, runner: Runner, expect: Callable[[Collection[Partition]], None]
) -> Iterator[Outcomes]:
    """Clean first, since one conversation in any source changes the columns of all.

    As edges, that would be one for each pair of sources, and any new file would list all datasets as about to change.
    """
    cleaning = {partition for partition in plan.stale if isinstance(partition.step, RawText | CleanCorpus)}
    before = conversation_sources(corpus)
    yield from runner.run([partition for partition in plan.stale if partition in cleaning])
    outdated = _outdated_datasets(corpus, plan) if count_again(corpus) != before else []
    expect(outdated)
    yield from runner.run([*(partition for partition in plan.stale if partition not in cleaning), *outdated])


def _outdated_datasets(corpus: Corpus, plan: Plan) -> list[Partition]:
    """Return the datasets that have turned stale though their inputs are not, with all that follows from them."""
    stale = corpus.stale(plan.wanted, thorough=False)
    behind = stale.keys() - plan.stale.keys()
    datasets = (partition for partition in behind if isinstance(partition.step, DatasetStep))
    outdated = {partition: stale[partition] for partition in datasets if behind.isdisjoint(corpus.upstream(partition))}
    more = with_followers(corpus, replace(plan, stale=plan.stale | outdated), behind - outdated.keys())
    return [partition for partition in plan.wanted if partition in more.stale and partition not in plan.stale]
