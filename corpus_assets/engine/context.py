"""What a step is given: one partition, its inputs, and a way to have tasks run once and in parallel."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NotRequired, ParamSpec, TypedDict, TypeVar

from corpus_assets.config import Section
from corpus_assets.config.plug_ins import with_code_of
from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.manifests import Manifest
from corpus_assets.engine.partitions import Partition
from corpus_assets.engine.step import M, Step
from corpus_assets.engine.traits import TokenizerTraits
from corpus_assets.engine.workers import batches, working_on
from corpus_assets.errors import CorpusError
from corpus_assets.storage import Store, TaskOutput, digest

if TYPE_CHECKING:
    from corpus_resources.cluster import Cluster
    from corpus_resources.pool import Pool

P = ParamSpec("P")
R = TypeVar("R", bound=Mapping[str, Any], covariant=True)
C = TypeVar("C", bound=Mapping[str, Any])
A = TypeVar("A", bound=Mapping[str, Any])
_LARGE_BYTES = 24_000_000
Progress = Callable[[str, int, int], None]  # takes an asset, and the bytes of text newly to do and newly done


class TaskResult(TypedDict):
    """The base of what a task returns. It is stored as JSON."""

    key: NotRequired[str]  # added by `StepContext.compute`; it also names the table that the task wrote


class StoredFile(TaskResult):
    file: str  # its name in store/chunks


@dataclass(frozen=True)
class Call(Generic[R]):
    """A function with all its arguments but the first, which the worker supplies."""

    function: Callable[..., R]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self, output: TaskOutput) -> R:
        return self.function(output, *self.args, **self.kwargs)

    def settings_key(self) -> list[object]:
        arguments = [*self.args, *self.kwargs.values()]
        return [argument.cache_key() for argument in arguments if isinstance(argument, Section)]


@dataclass(frozen=True)
class Task(Generic[R]):
    """One call in a worker. Its key is a hash of its `name`, its `inputs` and the step's cache key."""

    name: str  # tells a step's kinds of task apart; users' stores hold it, so it stays if the function is renamed
    call: Call[R]  # from `bind`
    inputs: object  # JSON that identifies the data that it reads
    weight: int = 0  # bytes of text, for the progress bar
    stands_alone: bool = False  # its key has the settings that its call is given, in place of the step's cache key
    holds: int = 0  # bytes of the chunk that it has in memory whole


def bind(function: Callable[Concatenate[TaskOutput, P], R], *args: P.args, **kwargs: P.kwargs) -> Call[R]:
    return Call(function, args, kwargs)


class Claims:
    """The tasks that are being computed. Several partitions may ask for one, such as an index of all sources."""

    def __init__(self, workers: int) -> None:
        # A task with a huge document takes the memory of two workers, so it waits for one of these threads.
        self.turns = ThreadPoolExecutor(max(workers // 2, 1))
        self._keys: set[str] = set()
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, keys: Collection[str]) -> Iterator[None]:
        """Wait until no other partition has any of these tasks, and keep them from the others meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: self._keys.isdisjoint(keys))
            self._keys.update(keys)
        try:
            yield
        finally:
            with self._changed:
                self._keys.difference_update(keys)
                self._changed.notify_all()


class StepContext:
    def __init__(
        self, corpus: Corpus, partition: Partition, pool: "Pool | Cluster", claims: Claims, progress: Progress
    ) -> None:
        self.corpus, self.partition, self.store = corpus, partition, corpus.store
        self.settings = corpus.keyed_settings(partition)
        self.is_suspect = corpus.failed_checks.is_suspect(partition)
        self.keys: list[str] = []
        self.computed = self.reused = 0
        self._cache_key, self._prefix = corpus.cache_key(partition), corpus.task_prefix(partition)
        self.workers = max(pool.size, 1)
        self._pool, self._claims = pool, claims
        self._report = partial(progress, partition.asset)

    @cached_property
    def traits(self) -> TokenizerTraits:
        traits = self.corpus.traits(self.partition.branch)
        assert traits, "a tokenizer is loaded before its steps run"
        return traits

    def input(self, kind: type[Step[M]]) -> M:
        """Return this source's manifest of the last input of this class."""
        own = [manifest for manifest in self.inputs(kind) if manifest.partition.source == self.partition.source]
        if not own:
            raise self._undeclared(kind)
        return own[-1]

    def inputs(self, kind: type[Step[M]]) -> list[M]:
        """Return the manifests of all inputs of this class. There are none if no such step is on."""
        if not any(issubclass(kind, dep.kind) or issubclass(dep.kind, kind) for dep in self.partition.step.deps):
            raise self._undeclared(kind)
        edges = [edge for edge in self.corpus.inputs(self.partition) if isinstance(edge.partition.step, kind)]
        manifests: list[Any] = [*filter(None, map(self.corpus.manifest_of, edges))]
        return manifests

    def input_of_all_sources(self, kind: type[Step[M]]) -> dict[str, M]:
        """Return the manifests, by source, of a dependency that has `all_sources`."""
        if not any(dep.all_sources and issubclass(kind, dep.kind) for dep in self.partition.step.deps):
            raise self._undeclared(kind)
        by_source = {manifest.partition.source: manifest for manifest in self.inputs(kind)}
        return dict(sorted(by_source.items()))

    def compute(self, tasks: Iterable[Task[R]], executor: Executor | None = None) -> list[R]:
        """Run the tasks that have not run before, and return the results of all, each with its `key`."""
        keyed = [(self._key(task), task) for task in tasks]
        by_key = dict(keyed)
        self.keys += by_key
        with self._claims.holding(by_key):
            stored = self.store.each(self.store.task_result, by_key)
            results = {key: result for key, result in zip(by_key, stored, strict=True) if result is not None}
            new = {key: task for key, task in by_key.items() if key not in results}
            results |= self._run_in_workers(new, executor or self._pool)
        self.computed += len(new)
        self.reused += len(results) - len(new)
        return [results[key] | {"key": key} for key, _ in keyed]

    def _run_in_workers(self, tasks: dict[str, Task[R]], executor: Executor) -> dict[str, R]:
        weights = {key: task.weight for key, task in tasks.items()}
        self._report(sum(weights.values()), 0)

        def submit(keys: list[str]) -> Future[dict[str, R]]:
            step, calls = self.partition.step, {key: (tasks[key].name, tasks[key].call) for key in keys}
            return executor.submit(with_code_of(type(step), partial(_run, step.name, self.store, calls)))

        def run_alone(key: str) -> dict[str, R]:
            return submit([key]).result()

        usual = {key: weight for key, weight in weights.items() if not self._is_large(tasks[key])}
        futures = [*map(submit, batches(usual, self.workers))]
        futures += (self._claims.turns.submit(run_alone, key) for key in tasks if key not in usual)
        results: dict[str, R] = {}
        try:
            for future in futures:
                done = future.result()
                results |= done
                self._report(0, sum(weights[key] for key in done))
        except (CorpusError, OSError):
            wait([future for future in futures if not future.cancel()])
            raise
        return results

    @contextmanager
    def scratch(self, needed_by: Iterable[Task[Any]]) -> Iterator[Callable[[Iterable[Task[R]]], list[R]]]:
        """Give a `compute` for tasks whose files only feed others. It runs none if those are done, and keeps none."""
        is_needed = None in self.store.each(self.store.task_result, map(self._key, needed_by))
        spent: set[str] = set()

        def compute(tasks: Iterable[Task[R]]) -> list[R]:
            results = self.compute(tasks if is_needed else [])
            spent.update(result["key"] for result in results)
            return results

        yield compute
        self.keys[:] = [key for key in self.keys if key not in spent]

    def manifest(self, parts: Sequence[R], counts: C, about: A, rows: int | None = None) -> Manifest[R, C, A]:
        """Return the partition's manifest, with all the tasks computed here. By default its `rows` are the parts'."""
        return Manifest(
            self.partition,
            parts,
            counts,
            about,
            rows=sum(part.get("rows", 0) for part in parts) if rows is None else rows,
            fingerprint=self.corpus.fingerprint(self.partition),
            cache_key=self._cache_key,
            inputs=self.corpus.input_versions(self.partition),
            keys=self.keys,
            made_ns=time.time_ns(),
        )

    def _is_large(self, task: Task[Any]) -> bool:
        return task.holds > max(_LARGE_BYTES, self.corpus.settings.compute.chunk_bytes)

    def _key(self, task: Task[Any]) -> str:
        return digest(task.call.settings_key() if task.stands_alone else self._prefix, task.name, task.inputs)

    def _undeclared(self, kind: type[Step[M]]) -> LookupError:
        return LookupError(f"The step {self.partition.step.name} reads {kind.__name__}. Name that in its `deps`.")


def _run(step: str, store: Store, tasks: dict[str, tuple[str, Call[R]]]) -> dict[str, R]:
    """Run a batch of tasks, each given by its name and its call, and return their results by key."""
    results = {}
    for key, (name, call) in tasks.items():
        output = TaskOutput(store, key)
        with working_on(step, name):
            results[key] = call(output)
        output.write_receipt(results[key])
    return results
