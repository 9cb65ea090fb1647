"""Parses each book in a process of its own, so that one which hangs, crashes or fills the memory harms nothing else.

A worker has threads, so it cannot fork, and a new interpreter for each file would be slow. It therefore starts this
module once, as a server that imports the parsers and forks for each book. Both end when the worker's socket closes.
"""

import gc
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from queue import Empty, SimpleQueue
from typing import NamedTuple

import psutil

from corpus_assets.errors import BadRecordError, CorpusError, PassingError, cut
from corpus_assets.steps.read.formats.books.book import Book, damaged
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES

_SECONDS, _SECONDS_A_MB, _MOST_SECONDS = 30, 30, 600
_MEMORY_BYTES = 2_000_000_000
_WAITING = 10  # times the limit on processor time, for a parser that hangs without using any
_OBJECTS_A_COLLECTION = 1_000_000  # parsers build large trees, which frequent collections would search in vain
_CURE = "Break it up, or name it in `exclude`."


class Limits(NamedTuple):
    seconds: int  # of processor time, so that a busy machine reads the same books
    memory_bytes: int = _MEMORY_BYTES


def limits_for(size: int) -> Limits:
    return Limits(min(_SECONDS + _SECONDS_A_MB * size // 10**6, _MOST_SECONDS))


class _Server:
    def __init__(self) -> None:
        self.connection, other_end = multiprocessing.Pipe()
        with other_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(other_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[other_end.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                process_group=0,  # out of the reach of Ctrl-C
            )


_idle_servers = SimpleQueue[_Server]()  # a Dask worker may parse in several threads


def parse(module: str, data: bytes, limits: Limits) -> Book:
    """Return what a module's `read_book` makes of a file. Whatever is the file's fault raises a `BadRecordError`."""
    try:
        server = _idle_servers.get_nowait()
    except Empty:
        server = _Server()
    try:
        server.connection.send((module, limits))
        server.connection.send_bytes(data)
        answer: Book | CorpusError = server.connection.recv()
    except (EOFError, OSError):
        raise PassingError(f"The process that parses books ended with code {server.process.wait()}.") from None
    _idle_servers.put(server)
    if isinstance(answer, CorpusError):
        raise answer
    return answer


def _serve(worker: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            module, limits = worker.recv()
            worker.send(_parse_in_a_child(import_module(module).read_book, worker.recv_bytes(), limits, worker))


def _parse_in_a_child(
    read_book: Callable[[bytes], Book], data: bytes, limits: Limits, worker: Connection
) -> Book | CorpusError:
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run() -> None:
        worker.close()
        receiver.close()
        gc.set_threshold(_OBJECTS_A_COLLECTION)
        _confine(limits)
        sender.send(_book_or_error(read_book, data, limits))

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    sender.close()
    try:
        # The worker sends nothing meanwhile, so its socket stirs only if it has died.
        if receiver not in wait([receiver, worker], _WAITING * limits.seconds):
            return _too_slow(limits)
        answer: Book | CorpusError = receiver.recv()
        return answer
    except (EOFError, OSError):
        child.join()
        return _cause_of_death(child.exitcode, limits)
    finally:
        child.kill()
        child.join()


def _confine(limits: Limits) -> None:
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # which leads nowhere; the bad record says what went wrong
    most_memory = psutil.Process().memory_info().vms + limits.memory_bytes
    wanted = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: limits.seconds, resource.RLIMIT_AS: most_memory}
    for kind, most in wanted.items():
        with suppress(ValueError):  # the user's own limit is lower
            resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def _book_or_error(read_book: Callable[[bytes], Book], data: bytes, limits: Limits) -> Book | BadRecordError:
    try:
        book = read_book(data)
    except BadRecordError as error:
        return error
    except MemoryError:
        return BadRecordError(0, f"parsing it takes over {limits.memory_bytes // 10**6:,} MB of memory. {_CURE}")
    except Exception as error:  # given a damaged file, a parser may raise anything
        return damaged(cut(str(error), 200) or type(error).__name__)
    if len(book.text) > MAX_RECORD_BYTES:
        return BadRecordError(0, f"its text is over the limit of {MAX_RECORD_BYTES // 10**6} MB. {_CURE}")
    return book


def _cause_of_death(exit_code: int | None, limits: Limits) -> CorpusError:
    if exit_code == -signal.SIGXCPU:
        return _too_slow(limits)
    if exit_code == -signal.SIGKILL:  # that comes from outside, and must not be stored as the file's fault
        return PassingError("The parser of a book was killed, perhaps for lack of memory. Try fewer --workers.")
    memory = f"{limits.memory_bytes // 10**6:,} MB of memory"
    return BadRecordError(0, f"its parser crashed. It is damaged, or takes over {memory}. {_CURE}")


def _too_slow(limits: Limits) -> BadRecordError:
    return BadRecordError(0, f"parsing it takes over {limits.seconds} s. {_CURE}")


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
