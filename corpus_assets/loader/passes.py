"""Where a loader's next pass starts. It is in shared memory, since a DataLoader's workers have copies of the loader."""

from multiprocessing import RawArray
from multiprocessing.context import get_spawning_popen
from typing import Any

_MOST_WORKERS = 1024
_START, _WORKERS, _FIRST_FLAG = range(3)  # places in the shared array; a worker's flag says that it has finished


class Passes:
    def __init__(self, start: int = 0) -> None:
        self._shared = RawArray("q", _FIRST_FLAG + _MOST_WORKERS)
        self.start_at(start)

    @property
    def start(self) -> int:
        """The row at which the latest pass began, or was told to begin."""
        return int(self._shared[_START])

    @property
    def next_start(self) -> int:
        return 0 if self.workers_have_finished else self.start

    @property
    def workers_have_finished(self) -> bool:
        flags = self._shared[_FIRST_FLAG : _FIRST_FLAG + self._shared[_WORKERS]]
        return bool(flags) and all(flags)

    @property
    def has_workers(self) -> bool:
        return bool(self._shared[_WORKERS])

    def start_at(self, row: int) -> None:
        for worker in range(self._shared[_WORKERS]):
            self._shared[_FIRST_FLAG + worker] = False
        self._shared[_START], self._shared[_WORKERS] = row, 0

    def begin(self, worker: int, workers: int) -> int:
        """Note that a worker begins a pass, and return its first row."""
        if self.workers_have_finished:
            self._shared[_START] = 0
        self._shared[_WORKERS], self._shared[_FIRST_FLAG + worker] = workers, False
        return self.start

    def finish(self, worker: int) -> None:
        self._shared[_FIRST_FLAG + worker] = True

    def __reduce__(self) -> tuple[Any, ...]:
        shared = vars(self) if get_spawning_popen() else None  # only a child process can share memory
        return Passes, (self.next_start,), shared
