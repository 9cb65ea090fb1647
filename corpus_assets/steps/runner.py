"""Materializing partitions: their tasks share the workers, and one that fails holds up no other."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib import import_module
from typing import Self

from corpus_assets.errors import CheckError, CorpusError
from corpus_assets.steps.checks import verify
from corpus_assets.steps.job import Job, Progress
from corpus_assets.steps.reference import end_reference_process, import_transformers, reference_process
from corpus_assets.store.attempts import Failure, PartitionsError
from corpus_assets.store.boxes import BOXES, Partition
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.datasets import begin_record, publish_all, require_room
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.tidy import require_records
from corpus_resources.cluster import Cluster
from corpus_resources.pool import Pool


@dataclass(frozen=True)
class Result:
    manifest: Manifest
    computed: int = 0  # tasks
    reused: int = 0


def require_inputs(corpus: Corpus, partitions: list[Partition]) -> None:
    for partition in partitions:
        if partition.source not in corpus.listing.sources:
            raise CorpusError(f"There is no source {partition.source!r} in {corpus.settings.raw}.")
    require_current(corpus, [above for partition in partitions for above in partition.upstream(corpus.settings)])


def require_current(corpus: Corpus, needed: list[Partition]) -> None:
    while stale := corpus.stale(needed):
        partition, reason = next(iter(stale.items()))
        if not corpus.stale(needed := partition.upstream(corpus.settings)):
            raise CorpusError(
                f"{partition} is not up to date: {reason}. Materialize it first, and what follows it, "
                "or launch the job `update`."
            )


def _has_wrong_ids(error: Exception) -> bool:
    return isinstance(error, CheckError) and error.check == "matches_transformers"


class Runner:
    """Each partition starts as soon as its inputs are there. The caller holds the lock."""

    def __init__(self, corpus: Corpus, pool: Pool | Cluster, progress: Progress | None = None) -> None:
        self._corpus, self._pool, self._progress = corpus, pool, progress or (lambda asset, to_do, done: None)
        begin_record(corpus)
        corpus.failed_checks.create()
        self._noting = threading.Lock()
        self._threads = ThreadPoolExecutor(min(max(4 * pool.size, 8), 256))
        self._futures: dict[Partition, Future[Result | Failure]] = {}
        self.collected: set[Partition] = set()
        self.has_workers = bool(pool.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        is_cut_short = error is not None and not isinstance(error, PartitionsError)
        self._threads.shutdown(wait=not is_cut_short, cancel_futures=True)
        self._pool.stop() if is_cut_short else self._pool.release()
        if is_cut_short:
            end_reference_process()

    def start(self, partitions: Iterable[Partition]) -> None:
        """Upstream first, so that a thread only ever waits for work that has begun."""
        for partition in sorted(partitions, key=lambda partition: [*BOXES].index(partition.box)):
            if partition not in self._futures:
                if partition.box == "tokenized":
                    reference_process().submit(import_transformers)  # meanwhile
                self._futures[partition] = self._threads.submit(self._make, partition)

    def collect(self, partitions: list[Partition]) -> list[Result]:
        """Wait for these, and publish them together."""
        self.start(partitions)
        outcomes = {partition: self._outcome(partition) for partition in partitions}
        results = [outcome for outcome in outcomes.values() if isinstance(outcome, Result)]
        if published := [result.manifest for result in results if result.manifest.folder]:
            for manifest in published:
                self._corpus.manifests.put(manifest)
            publish_all(self._corpus)
        self._corpus.sizes.record(result.manifest.partition for result in results)
        if failures := {partition: outcome for partition, outcome in outcomes.items() if isinstance(outcome, Failure)}:
            raise PartitionsError(failures)
        self.collected.update(partitions)
        return results

    def _outcome(self, partition: Partition) -> Result | Failure:
        """Nothing is published from tokens that a check finds wrong, even if it is a check of other blocks."""
        outcome = self._futures[partition].result()
        for other, future in [*self._futures.items()] if partition.branch and partition.folder else ():
            if (other.source, other.branch) == (partition.source, partition.branch):
                found = future.result()
                if isinstance(outcome, Result) and isinstance(found, Failure) and _has_wrong_ids(found.error):
                    return Failure(CorpusError(str(found)), [])
        return outcome

    def _make(self, partition: Partition) -> Result | Failure:
        corpus, keys = self._corpus, list[str]()
        for above in partition.upstream(corpus.settings):
            if above in self._futures and isinstance(outcome := self._futures[above].result(), Failure):
                return outcome
        try:
            self._check_before(partition)
            if not corpus.reason(partition):
                manifest = corpus.manifest(partition)
                return Result(manifest, reused=len(manifest.keys))
            job = Job(corpus, partition, self._pool, self._progress)
            keys = job.keys
            manifest = import_module(f"corpus_assets.steps.{partition.box}").run(job)
            self._verify(job, manifest)
            require_room(corpus, manifest)
            if not manifest.folder:
                corpus.manifests.put(manifest)
        except (CorpusError, OSError) as error:
            return Failure(error, keys)
        return Result(manifest, job.computed, job.reused)

    def _verify(self, job: Job, manifest: Manifest) -> None:
        try:
            verify(job, manifest)
        except CheckError as error:
            with self._noting:
                self._corpus.failed_checks.note(job.partition, passed=False)
                if _has_wrong_ids(error) and job.partition.box != "tokenized":
                    self._corpus.failed_checks.note(job.partition.at("tokenized"), passed=False)
            raise
        with self._noting:
            self._corpus.failed_checks.note(job.partition, passed=True)

    def _check_before(self, partition: Partition) -> None:
        corpus = self._corpus
        if partition.size:
            corpus.sizes.check(partition.branch, partition.size)
        if "split_corpus" in BOXES[partition.box].upstream and not corpus.manifest(partition.at("split_corpus")).parts:
            wait([future for other, future in [*self._futures.items()] if other.box == "split_corpus"])
            require_records(corpus)
