"""The pool of worker processes on this machine. Everything that a process runs shares them."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from multiprocessing.util import Finalize
from typing import ParamSpec, TypeVar

import loky

P = ParamSpec("P")
T = TypeVar("T")

_WORKER_ENVIRONMENT = {
    # One core each: the workers are the parallelism.
    "POLARS_MAX_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # Keep freed buffers for the next chunk. Fresh pages from the kernel cost more than most steps.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # tokenizers' tables are read at random, which huge pages make quicker
    "POLARS_THP": "1",  # polars gives large buffers back at once, and huge pages are quicker to get again
    "MIMALLOC_PURGE_DELAY": "2000",  # Arrow's allocator; in glibc's, its aligned buffers leave holes that only grow
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take a loaded tokenizer for a leak, and restart the worker
}
_running: dict[int, loky.ProcessPoolExecutor] = {}  # by size


def new_workers(size: int) -> loky.ProcessPoolExecutor:
    """Start workers that end when this process does, if they are not shut down before."""
    workers = loky.ProcessPoolExecutor(size, initializer=_init_worker, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT)
    # Dagster runs each run in a child of `multiprocessing`, which waits for its own children before any exit handler.
    if multiprocessing.parent_process():
        Finalize(None, workers.shutdown, kwargs={"kill_workers": True}, exitpriority=100)
    return workers


class Pool(Executor):
    def __init__(self, size: int | None = None, most_useful: int = sys.maxsize) -> None:
        """Start or reuse `size` workers. By default there is one for each core, up to `most_useful`."""
        self.size: int = size or min(loky.cpu_count(), most_useful)
        if self.size not in _running:
            _running[self.size] = new_workers(self.size)
        self._executor = _running[self.size]

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = self._executor.submit(function, *args, **kwargs)
        return future

    def warm_up(self, function: Callable[[], None]) -> None:
        """Start the workers and have them call a function that imports, while this process does something else."""
        for _ in range(self.size):
            self.submit(function)

    def release(self) -> None:
        """Leave the workers running for the next pool, with the tokenizers that they have loaded."""

    def stop(self) -> None:
        """End the workers now. This pool takes no more work; a new one starts new workers."""
        _running.pop(self.size, None)
        self._executor.shutdown(kill_workers=True)


def _init_worker(parent: int) -> None:
    """Make a worker leave Ctrl-C to its parent, and end when the parent does."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    gc.set_threshold(200_000)  # fewer collections make imports quicker
    atexit.register(os._exit, 0)  # runs after all later handlers, so the parent need not wait for objects to be freed
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
