"""Building partitions. Their tasks share the workers, and a partition that fails holds up no other."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Protocol, Self

from corpus_assets.engine import AnyManifest, Corpus, Partition, StepContext
from corpus_assets.engine.attempts import PartitionFailure, PartitionsError
from corpus_assets.engine.context import Progress
from corpus_assets.engine.holdings import Holdings
from corpus_assets.engine.workers import end_extra_process
from corpus_assets.errors import CheckError, CorpusError, some_of
from corpus_resources.cluster import Cluster
from corpus_resources.pool import Pool


class Publisher(Protocol):
    def require_room(self, manifest: AnyManifest) -> None: ...

    def publish(self) -> None: ...


@dataclass(frozen=True)
class PartitionResult:
    manifest: AnyManifest
    computed: int = 0  # tasks
    reused: int = 0


class Runner:
    """Starts each partition as soon as its inputs are there. The caller holds the store's lock."""

    def __init__(self, corpus: Corpus, pool: Pool | Cluster, publisher: Publisher, progress: Progress) -> None:
        self._corpus, self._pool, self._publisher = corpus, pool, publisher
        self._progress = progress
        corpus.failed_checks.create()
        self._noting = threading.Lock()
        self._threads = ThreadPoolExecutor(min(max(4 * pool.size, 8), 256))
        self._futures: dict[Partition, Future[PartitionResult | PartitionFailure]] = {}
        self._blamed: dict[Partition, PartitionFailure] = {}  # partitions that a later step's check found wrong
        self.failures: dict[Partition, PartitionFailure] = {}
        self.has_workers = bool(pool.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        is_cut_short = error is not None and not isinstance(error, PartitionsError)
        self._threads.shutdown(wait=not is_cut_short, cancel_futures=True)
        if is_cut_short:
            self._pool.stop()
            end_extra_process()
        else:
            self._pool.release()

    def build_aside(self, corpus: Corpus, partitions: list[Partition]) -> None:
        """Build partitions for another view of this OUT, on the same workers and whatever has failed here."""
        other = Runner(corpus, self._pool, self._publisher, self._progress)
        with other._threads:
            for partition in partitions:
                other.collect([partition])

    def start(self, partitions: Iterable[Partition]) -> None:
        """Start partitions in the order of their steps, so that a thread only ever waits for work that has begun."""
        for partition in sorted(partitions, key=lambda partition: self._corpus.graph.steps.index(partition.step)):
            if partition not in self._futures:
                partition.step.warm_up()
                self._futures[partition] = self._threads.submit(self._build, partition)

    def collect(self, partitions: list[Partition]) -> dict[Partition, PartitionResult]:
        """Wait for these partitions, publish the good ones together, and return those. `failures` gets the rest."""
        self.start(partitions)
        outcomes = {partition: self._outcome(partition) for partition in partitions}
        results = {partition: one for partition, one in outcomes.items() if isinstance(one, PartitionResult)}
        self.failures |= {partition: one for partition, one in outcomes.items() if isinstance(one, PartitionFailure)}
        if published := [result.manifest for result in results.values() if result.manifest.folder]:
            for manifest in published:
                self._corpus.manifests.put(manifest)
            self._publisher.publish()
        self._corpus.sizes.record(results)
        return results

    def _outcome(self, partition: Partition) -> PartitionResult | PartitionFailure:
        """Wait for a partition. One that is to be published also waits for the checks of the rest of its branch."""
        outcome = self._futures[partition].result()
        if isinstance(outcome, PartitionResult) and partition.branch and partition.folder:
            branch = partition.source, partition.branch
            wait([future for other, future in [*self._futures.items()] if (other.source, other.branch) == branch])
            for blamed, failure in [*self._blamed.items()]:
                if blamed == partition.at(blamed.step):
                    return failure
        return outcome

    def _build(self, partition: Partition) -> PartitionResult | PartitionFailure:
        corpus, keys = self._corpus, list[str]()
        for above in corpus.upstream(partition):
            if above in self._futures and isinstance(outcome := self._futures[above].result(), PartitionFailure):
                return outcome
        try:
            self._check_inputs(partition)
            if not corpus.why_stale(partition):
                manifest = corpus.manifest(partition)
                return PartitionResult(manifest, reused=len(manifest.keys))
            context = StepContext(corpus, partition, self._pool, self._progress)
            keys = context.keys
            manifest = partition.step.run(context)
            manifest = replace(manifest, holdings=Holdings(corpus).of(manifest))
            result = PartitionResult(manifest, context.computed, context.reused)  # without the tasks of the checks
            self._run_checks(context, manifest)
            self._publisher.require_room(manifest)
            if not manifest.folder:
                corpus.manifests.put(manifest)
        except (CorpusError, OSError) as error:
            error.args = corpus.shown(error.args)
            return PartitionFailure(error, keys)
        return result

    def _check_inputs(self, partition: Partition) -> None:
        if partition.size:
            self._corpus.sizes.check(partition.branch, partition.size)
        for above in self._corpus.awaited(partition):
            sources = [*self._corpus.listing.sources]
            if above.source not in sources:
                raise CorpusError(
                    f"The valid source {above.source!r} is not in RAW, so its texts could not be kept out of train. "
                    f"Add it, or change `valid` under [split]. The sources are: {some_of(sources)}."
                )
            wait([self._futures[above]] if above in self._futures else [])
            if self._corpus.stale([above], thorough=False):
                raise CorpusError(f"The other sources wait for {above.source!r}, whose texts must stay out of train.")
        for above in self._corpus.upstream(partition):
            if above.step.refuse_empty_corpus and not self._corpus.manifest(above).parts:
                wait([future for other, future in [*self._futures.items()] if other.step == above.step])
                above.step.refuse_empty_corpus(self._corpus)

    def _run_checks(self, context: StepContext, manifest: AnyManifest) -> None:
        """Raise a `CheckError`, or note in the manifest how much each check compared."""
        corpus, partition = self._corpus, context.partition
        for check in partition.step.checks:
            results = [*check.run(context, manifest)]
            if problem := next((result["problem"] for result in results if "problem" in result), None):
                error = CheckError(check.name, f"{partition}: {corpus.shown(problem)}")
                blamed = [partition.at(corpus.graph.step(check.blames))] if check.blames else []
                with self._noting:
                    self._blamed |= dict.fromkeys(blamed, PartitionFailure(CorpusError(str(error)), []))
                    for suspect in {partition, *blamed}:
                        corpus.failed_checks.note(suspect, error)
                raise error
            manifest.compared[check.name] = sum(result["compared"] for result in results)
        with self._noting:
            corpus.failed_checks.note(partition, None)
