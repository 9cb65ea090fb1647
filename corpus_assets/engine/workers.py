"""Care for worker processes: their share of tasks, their memory, and an extra process for the largest libraries."""

import atexit
import ctypes
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_BATCHES_A_WORKER, _MOST_TASKS, _MOST_BYTES = 4, 64, 256_000_000
_LONG_SECONDS = 1
_extra: list[Any] = []
_starting = threading.Lock()


def batches(weights: Mapping[str, int], workers: int) -> Iterator[list[str]]:
    """Group tasks, since each call of a worker costs time here. Batches shrink, so that the workers end together.

    >>> [*map(len, batches({str(number): 1 for number in range(20)}, 1))]
    [5, 3, 3, 2, 1, 1, 1, 1, 1, 1, 1]
    """
    tasks_left, bytes_left, shares = len(weights), sum(weights.values()), _BATCHES_A_WORKER * workers
    batch, held = list[str](), 0
    for key, weight in weights.items():
        most_tasks, most_bytes = min(tasks_left // shares, _MOST_TASKS), min(bytes_left // shares, _MOST_BYTES)
        if batch and (len(batch) >= most_tasks or held + weight > most_bytes):
            yield batch
            tasks_left, bytes_left, batch, held = tasks_left - len(batch), bytes_left - held, [], 0
        batch.append(key)
        held += weight
    if batch:
        yield batch


@contextmanager
def working_on(*kind_of_task: str) -> Iterator[None]:
    """Give freed memory back around a task, except between short tasks of one kind, which would soon need it again."""
    _turn_to(kind_of_task)
    start = time.monotonic()
    yield
    if time.monotonic() > start + _LONG_SECONDS:
        _release_memory()


@lru_cache(1)
def _turn_to(kind_of_task: object) -> None:
    _release_memory()


def _release_memory() -> None:
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def extra_process() -> Executor:
    """Return the extra process, which starts on first use."""
    from corpus_resources.pool import new_workers

    with _starting:
        if not _extra:
            _extra.append(new_workers(1))
        process: Executor = _extra[0]
        return process


@atexit.register
def end_extra_process() -> None:
    while _extra:
        _extra.pop().shutdown(kill_workers=True)
