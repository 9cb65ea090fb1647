"""Building partitions, each as soon as its inputs are there. One that fails holds up only those that require it."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from queue import Empty, SimpleQueue
from typing import Protocol, Self

from corpus_assets.engine import AnyManifest, Check, Corpus, Partition, StepContext
from corpus_assets.engine.attempts import Failure, PartitionsError
from corpus_assets.engine.context import Claims, Progress
from corpus_assets.engine.holdings import Holdings
from corpus_assets.engine.workers import end_extra_process
from corpus_assets.errors import CheckError, CorpusError
from corpus_resources.cluster import Cluster
from corpus_resources.pool import Pool


class Publisher(Protocol):
    def require_room(self, manifest: AnyManifest) -> None: ...

    def publish(self) -> None: ...


@dataclass(frozen=True)
class Built:
    manifest: AnyManifest
    computed: int = 0  # tasks
    reused: int = 0
    is_new: bool = True  # or it turned out to be up to date, as when its inputs came out the same
    has_changed: bool = True  # whether its version is new


Outcomes = dict[Partition, Built | Failure]


class Runner:
    """Each partition gets a thread, and their tasks share the workers. The caller holds the store's lock."""

    def __init__(
        self,
        corpus: Corpus,
        pool: Pool | Cluster,
        publisher: Publisher,
        progress: Progress,
        require_records: Callable[[Corpus], None],  # raises if no source has a record left
    ) -> None:
        self._corpus, self._pool, self._publisher = corpus, pool, publisher
        self._progress, self._require_records = progress, require_records
        corpus.failed_checks.create()
        self._threads = ThreadPoolExecutor(min(max(4 * pool.size, 8), 256))
        self._claims = Claims(pool.size)
        self._noting = threading.Lock()
        self._is_over = False
        self._ended: SimpleQueue[Future[tuple[Partition, Built | Failure]]] = SimpleQueue()
        self._running = Counter[str]()  # partitions, by branch
        self._unpublished: dict[Partition, Built] = {}
        self._blamed: dict[Partition, Failure] = {}  # partitions that a later step's check found wrong
        self.failures: dict[Partition, Failure] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        is_cut_short = error is not None and not isinstance(error, PartitionsError)
        self._threads.shutdown(wait=not is_cut_short, cancel_futures=True)
        self._claims.turns.shutdown(wait=not is_cut_short, cancel_futures=True)
        self._is_over = True
        if is_cut_short:
            self._pool.stop()
            end_extra_process()
        else:
            self._pool.release()

    def run(self, partitions: Collection[Partition]) -> Iterator[Outcomes]:
        """Build these partitions, and yield those that have ended, at least once a second. Work goes on meanwhile."""
        order = TopologicalSorter[Partition]()
        same = {partition: partition for partition in partitions}  # so that many edges share one object
        for partition in partitions:
            inputs = [edge.partition for edge in self._corpus.inputs(partition)]
            order.add(partition, *(same[above] for above in inputs if above in same))
        order.prepare()
        outcomes: Outcomes = {}
        while order.is_active():
            for partition in order.get_ready():
                self._start(partition)
            yield outcomes
            outcomes = self._publish() or self._collect()
            self._note(outcomes)
            order.done(*outcomes)
        yield outcomes

    def build_aside(self, corpus: Corpus, partitions: list[Partition]) -> None:
        """Build partitions for another view of this OUT, on the same workers and whatever has failed here."""
        other = Runner(corpus, self._pool, self._publisher, self._progress, self._require_records)
        with other._threads:
            list(other.run(partitions))

    def _start(self, partition: Partition) -> None:
        self._running[partition.branch] += 1
        future = self._threads.submit(lambda: (partition, self._build(partition)))
        future.add_done_callback(self._ended.put)

    def _collect(self) -> Outcomes:
        """Wait up to a second for partitions to end, and return them. Those that are to be published are set aside."""
        futures = []
        with suppress(Empty):
            futures.append(self._ended.get(timeout=1))
            while True:
                futures.append(self._ended.get_nowait())
        outcomes: Outcomes = {}
        for future in futures:
            partition, outcome = future.result()
            self._running[partition.branch] -= 1
            if isinstance(outcome, Built) and partition.folder:
                self._unpublished[partition] = outcome
            else:
                outcomes[partition] = outcome
        return outcomes

    def _publish(self) -> Outcomes:
        """Publish the files of each branch together, once nothing else of it or of the text is left to run.

        Only then have all its checks passed, and is it known that the corpus has not come out empty.
        """
        busy = {branch for branch, count in self._running.items() if count}
        due = [partition for partition in self._unpublished if busy.isdisjoint(["", partition.branch])]
        outcomes = {partition: self._accept(self._unpublished.pop(partition)) for partition in due}
        if due:
            self._publisher.publish()
        return outcomes

    def _accept(self, built: Built) -> Built | Failure:
        """Store the manifest of a partition that is to be published, unless it must not be."""
        partition = built.manifest.partition
        for blamed, failure in [*self._blamed.items()]:
            if blamed == partition.at(blamed.step):
                return failure
        if not built.manifest.parts:
            try:
                self._require_records(self._corpus)
            except CorpusError as error:
                return Failure(error, keys=None)
        self._corpus.manifests.put(built.manifest)
        return built

    def _note(self, outcomes: Outcomes) -> None:
        failures = {partition: outcome for partition, outcome in outcomes.items() if isinstance(outcome, Failure)}
        self.failures |= failures
        self._corpus.sizes.record(outcomes.keys() - failures.keys())

    def _build(self, partition: Partition) -> Built | Failure:
        corpus, keys = self._corpus, list[str]()
        try:
            failure = self._failed_input(partition)
            if failure:
                return failure
            if not corpus.why_stale(partition):
                manifest = corpus.manifest(partition)
                return Built(manifest, reused=len(manifest.keys), is_new=False, has_changed=False)
            if partition.size:
                corpus.sizes.check(partition.branch, partition.size)
            context = StepContext(corpus, partition, self._pool, self._claims, self._progress)
            keys = context.keys
            return self._run_step(context)
        except (CorpusError, OSError) as error:
            error.args = corpus.shown(error.args)
            return Failure(error, keys)

    def _failed_input(self, partition: Partition) -> Failure | None:
        for edge in self._corpus.inputs(partition):
            if edge.refusal and self._corpus.stale([edge.partition], thorough=False):
                return Failure(CorpusError(edge.refusal), keys=[])
            if edge.is_required and edge.partition in self.failures:
                return self.failures[edge.partition]
        return None

    def _run_step(self, context: StepContext) -> Built:
        manifest = context.partition.step.run(context)
        manifest = replace(manifest, holdings=Holdings(self._corpus).of(manifest))
        before = self._corpus.manifests.get(context.partition)
        has_changed = not before or before.version != manifest.version
        built = Built(manifest, context.computed, context.reused, has_changed=has_changed)  # without the checks' tasks
        for check in context.partition.step.checks:
            if isinstance(check, Check):
                manifest.compared[check.name] = self._run_check(check, context, manifest)
        if self._is_over:  # the run was cut short, and its lock may be gone
            raise CancelledError
        with self._noting:
            self._corpus.failed_checks.note(context.partition, None)
        self._publisher.require_room(manifest)
        if not manifest.folder:
            self._corpus.manifests.put(manifest)
        return built

    def _run_check(self, check: Check[AnyManifest], context: StepContext, manifest: AnyManifest) -> int:
        """Return how much a check compared, or raise a `CheckError`."""
        corpus, partition = self._corpus, context.partition
        results = [*check.run(context, manifest)]
        problems = [result["problem"] for result in results if "problem" in result]
        if not problems:
            return sum(result["compared"] for result in results)
        error = CheckError(check.name, f"{partition}: {corpus.shown(problems[0])}")
        blamed = [partition.at(corpus.graph.step(check.blames))] if check.blames else []
        with self._noting:
            self._blamed |= dict.fromkeys(blamed, Failure(CorpusError(str(error)), keys=[]))
            for suspect in {partition, *blamed}:
                corpus.failed_checks.note(suspect, error)
        raise error
