"""What a step is given: one partition, and a way to have tasks run once and in parallel."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO

from corpus_assets.errors import CorpusError
from corpus_assets.settings import Branch
from corpus_assets.stages.profile import Profile
from corpus_assets.steps.allocators import make_room_for
from corpus_assets.store.boxes import Partition
from corpus_assets.store.chunks import Facts, Store, chunk
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest

# Told of bytes of text: the asset, how many more there are to do, and how many more are done.
Progress = Callable[[str, int, int], None]

_SHARED = threading.Lock()


@dataclass(frozen=True)
class Task:
    function: Callable[..., Facts]  # called in a worker, with an Output and the arguments
    arguments: tuple[Any, ...]
    inputs: Any  # names the data that it reads; with the recipe, this names the task
    weight: int  # in bytes of text


@dataclass
class Output:
    """Where a task writes."""

    store: Store
    key: str
    files: list[str] = field(default_factory=list)

    @contextmanager
    def file(self, name: str) -> Iterator[BinaryIO]:
        with self.store.writing(chunk(name)) as file:
            yield file
        self.files.append(name)


class Job:
    def __init__(self, corpus: Corpus, partition: Partition, workers: Executor, progress: Progress) -> None:
        self.corpus, self.partition = corpus, partition
        self.settings, self.store = corpus.settings.of(partition.source), corpus.store
        self.recipe = corpus.recipe(partition)
        self.is_suspect = corpus.failed_checks.is_suspect(partition)
        self._name = corpus.task_prefix(partition)
        self.computed = self.reused = 0
        self._workers, self._progress = workers, progress
        self.keys: list[str] = []

    @cached_property
    def branch(self) -> Branch:
        return self.corpus.branch(self.partition.branch)

    @cached_property
    def profile(self) -> Profile:
        profile = self.corpus.tokenizers.profile(self.branch)
        assert profile, "a tokenizer is frozen before its jobs"
        return profile

    def input(self, box: str) -> Manifest:
        return self.corpus.manifest(self.partition.at(box))

    def compute(self, tasks: Iterable[Task], workers: Executor | None = None) -> list[Facts]:
        """The facts of each task, with its `key`. A task that has run before is not run again."""
        named = [(digest(self._name, task.function.__name__, task.inputs), task) for task in tasks]
        keys = [key for key, _ in named]
        facts = dict(zip(keys, self.store.each(self.store.facts, keys), strict=True))
        new = {key: task for key, task in named if facts[key] is None}
        self.keys += facts
        self._report(sum(task.weight for task in new.values()), 0)
        futures = {
            key: (workers or self._workers).submit(_run, Output(self.store, key), task) for key, task in new.items()
        }
        try:
            for key, future in futures.items():
                facts[key] = future.result()
                self._report(0, new[key].weight)
        except (CorpusError, OSError):
            wait([future for future in futures.values() if not future.cancel()])
            raise
        self.computed += len(new)
        self.reused += len(facts) - len(new)
        return [{**(facts[key] or {}), "key": key} for key in keys]

    def compute_once(self, tasks: Iterable[Task]) -> list[Facts]:
        """For tasks that the jobs of all sources ask for: one job runs them while the others wait."""
        with _SHARED:
            return self.compute(tasks)

    def finish(self, parts: list[Facts], counts: dict[str, Any], **more: Any) -> Manifest:
        fingerprint, inputs = self.corpus.fingerprint(self.partition), self.corpus.inputs(self.partition)
        return Manifest(
            self.partition, fingerprint, self.keys, parts, counts, self.recipe, inputs, time.time_ns(), **more
        )

    def _report(self, to_do: int, done: int) -> None:
        self._progress(self.partition.asset, to_do, done)


def total(parts: Sequence[Facts], name: str) -> int:
    return sum(part[name] for part in parts)


def _run(output: Output, task: Task) -> Facts:
    make_room_for(task.function)
    facts = task.function(output, *task.arguments)
    output.store.write_receipt(output.key, facts, output.files)
    return facts
