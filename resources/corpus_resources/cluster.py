"""Runs tasks on the workers of a Dask cluster, in place of the local pool."""

import logging
import socket
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, InvalidStateError
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from typing import Any, ParamSpec, TypeVar

from corpus_resources.extras import require_extra

P = ParamSpec("P")
T = TypeVar("T")

# These libraries decide the output's bytes, so a worker must have the versions that went into the chunks' names.
_LIBRARIES = (
    "backports.zstd corpus-assets cutword-lite ftfy gigatoken isal mammoth mathml-to-latex nanotoken polars pyarrow "
    "pycld2 pypdfium2 rjieba tokenizers"
).split()
_CONNECT_SECONDS = 10


class Cluster(Executor):
    def __init__(self, scheduler: str) -> None:
        require_extra("dask", "distributed")
        from distributed import Client

        # Dask also logs the errors that are raised here. It takes a filter, since Dagster re-enables a disabled logger.
        self._log, self._silence = logging.getLogger("distributed.client"), lambda _: False
        self._log.addFilter(self._silence)
        try:
            self._client = Client(scheduler, set_as_default=False, timeout=_CONNECT_SECONDS)
        except (OSError, TypeError, ValueError) as error:
            self._log.removeFilter(self._silence)
            raise ConnectionError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from None
        self._scheduler, self._waiting = scheduler, dict[Future[Any], Any]()
        self.size: int = sum(self._client.nthreads().values())

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Submit a task, which is rerun if its worker dies. In a `partial`, no argument is taken for a Dask key."""
        future = Future[T]()
        try:
            task = self._client.submit(partial(_run, _versions(), partial(function, *args, **kwargs)), pure=False)
        except Exception as error:  # its errors for a closed client are private
            raise ConnectionError(self._lost(error)) from None
        self._waiting[future] = task
        future.add_done_callback(self._waiting.pop)  # Dask forgets a task once nothing refers to it
        task.add_done_callback(partial(self._settle, future))
        return future

    def release(self) -> None:
        self._client.close()
        for future in [*self._waiting]:
            future.cancel()
        self._log.removeFilter(self._silence)

    stop = release

    def _settle(self, future: Future[Any], task: Any) -> None:
        from distributed import KilledWorker

        with suppress(InvalidStateError):  # it was cancelled here
            try:
                if task.cancelled():
                    raise ConnectionError(self._lost("it cancelled a task"))
                result = task.result()
            except KilledWorker:
                future.set_exception(BrokenExecutor())
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)

    def _lost(self, cause: object) -> str:
        return f"Lost the Dask scheduler at {self._scheduler} ({cause}). The next build resumes from here."


@cache
def _versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _run(versions: dict[str, str], task: Callable[[], T]) -> T:
    worker = f"The Dask worker on {socket.gethostname()}"
    for library, version in _versions().items():
        if versions.get(library, version) != version:
            raise OSError(f"{worker} has {library} {version}, and this machine {versions[library]}. Make them equal.")
    try:
        return task()
    except FileNotFoundError as error:
        advice = "Workers must see RAW and OUT as this machine does."
        raise OSError(f"{worker} cannot find {error.filename}. {advice}") from None
    except OSError as error:  # name the worker, since its keys, disk or network failed and not this machine's
        raise OSError(f"{worker} failed: {error}") from None
