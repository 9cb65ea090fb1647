"""What a step is given: one partition, its inputs, and a way to have tasks run once and in parallel."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NotRequired, ParamSpec, TypedDict, TypeVar

from corpus_assets.config import Section
from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.manifests import Manifest
from corpus_assets.engine.step import Dep, M, Partition, Step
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
Progress = Callable[[str, int, int], None]  # takes an asset, and the bytes of text newly to do and newly done

_SHARED_TASKS = threading.Lock()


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

    name: str  # tells a step's kinds of task apart; users' stores hold it, so it stays when the function is renamed
    call: Call[R]  # from `bind`
    inputs: object  # JSON that identifies the data that it reads
    weight: int = 0  # bytes of text, for the progress bar
    stands_alone: bool = False  # its key has the settings that its call is given, in place of the step's cache key


def bind(function: Callable[Concatenate[TaskOutput, P], R], *args: P.args, **kwargs: P.kwargs) -> Call[R]:
    return Call(function, args, kwargs)


class StepContext:
    def __init__(self, corpus: Corpus, partition: Partition, pool: "Pool | Cluster", progress: Progress) -> None:
        self.corpus, self.partition, self.store = corpus, partition, corpus.store
        self.settings = corpus.keyed_settings(partition)
        self.is_suspect = corpus.failed_checks.is_suspect(partition)
        self.keys: list[str] = []
        self.computed = self.reused = 0
        self._cache_key, self._prefix = corpus.cache_key(partition), corpus.task_prefix(partition)
        self.workers = max(pool.size, 1)
        self._pool, self._report = pool, partial(progress, partition.asset)

    @cached_property
    def traits(self) -> TokenizerTraits:
        traits = self.corpus.traits(self.partition.branch)
        assert traits, "a tokenizer is loaded before its steps run"
        return traits

    def input(self, kind: type[Step[M]]) -> M:
        """Return the manifest of the last enabled step of this class that comes before this one."""
        manifest: Any = self.corpus.manifest(self._earlier(kind))
        return manifest  # type: ignore[no-any-return]

    def inputs(self, kind: type[Step[M]]) -> list[M]:
        """Return the manifests of this step's dependencies of this class."""
        partitions = self.corpus.upstream(self.partition)
        manifests: list[Any] = [self.corpus.manifest(one) for one in partitions if isinstance(one.step, kind)]
        return manifests

    def input_of_all_sources(self, kind: type[Step[M]]) -> dict[str, M]:
        """Return the manifests, by source, of a dependency that has `all_sources`."""
        manifests: dict[str, Any] = self.corpus.in_all_sources(self._earlier(kind))
        return manifests

    def compute(self, tasks: Iterable[Task[R]], executor: Executor | None = None) -> list[R]:
        """Run the tasks that have not run before, and return the results of all, each with its `key`."""
        keyed = [(self._key(task), task) for task in tasks]
        keys = [key for key, _ in keyed]
        results: dict[str, Any] = dict(zip(keys, self.store.each(self.store.task_result, keys), strict=True))
        new = {key: task for key, task in keyed if results[key] is None}
        self.keys += results
        self._report(sum(task.weight for task in new.values()), 0)
        submit, step = (executor or self._pool).submit, self.partition.step.name
        calls = [
            (batch, submit(_run, step, self.store, {key: (new[key].name, new[key].call) for key in batch}))
            for batch in batches({key: task.weight for key, task in new.items()}, self.workers)
        ]
        try:
            for batch, future in calls:
                results |= future.result()
                self._report(0, sum(new[key].weight for key in batch))
        except (CorpusError, OSError):
            wait([future for _, future in calls if not future.cancel()])
            raise
        self.computed += len(new)
        self.reused += len(results) - len(new)
        return [results[key] | {"key": key} for key in keys]

    def compute_once(self, tasks: Iterable[Task[R]]) -> list[R]:
        """Compute tasks that all sources ask for. One source runs them while the others wait."""
        with _SHARED_TASKS:
            return self.compute(tasks)

    @contextmanager
    def scratch(self, needed_by: Iterable[Task[Any]]) -> Iterator[Callable[[Iterable[Task[R]]], list[R]]]:
        """Give a `compute` for tasks whose files only feed others. It runs none if those are done, and keeps none."""
        is_needed, spent = None in self.store.each(self.store.task_result, map(self._key, needed_by)), set[str]()

        def compute(tasks: Iterable[Task[R]]) -> list[R]:
            results = self.compute(tasks if is_needed else [])
            spent.update(result["key"] for result in results)
            return results

        yield compute
        self.keys[:] = [key for key in self.keys if key not in spent]

    def manifest(self, parts: Sequence[R], counts: C, about: A) -> Manifest[R, C, A]:
        """Return the partition's manifest, with all the tasks that this context has computed."""
        fingerprint, inputs = self.corpus.fingerprint(self.partition), self.corpus.inputs(self.partition)
        return Manifest(
            self.partition, parts, counts, about, fingerprint, self._cache_key, inputs, self.keys, time.time_ns()
        )

    def _key(self, task: Task[Any]) -> str:
        return digest(task.call.settings_key() if task.stands_alone else self._prefix, task.name, task.inputs)

    def _earlier(self, kind: type[Step[M]]) -> Partition:
        (step,) = self.corpus.graph.resolve(Dep(kind), self.partition.step, self.partition.branch)
        return self.partition.at(step)


def _run(step: str, store: Store, tasks: dict[str, tuple[str, Call[R]]]) -> dict[str, R]:
    """Run a batch of tasks, each given by its name and its call, and return their results by key."""
    results = {}
    for key, (name, call) in tasks.items():
        with working_on(step, name):
            results[key] = call(output := TaskOutput(store, key))
        output.write_receipt(results[key])
    return results
