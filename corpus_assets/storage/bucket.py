"""The store in S3. An object appears whole, but there is no rename, so a folder's shards change one by one."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from corpus_assets.storage.disk import Disk, state_folder
from corpus_assets.storage.hashing import digest
from corpus_assets.storage.lease import Lease
from corpus_assets.storage.store import CHUNKS, FileStat, R, Store, T, chunk_path
from corpus_resources.s3 import CONNECTIONS, s3

_locked: dict[str, "Bucket"] = {}  # by URL


def open_bucket(url: str) -> "Bucket":
    """Return the store at a URL. While this process holds its lock, all callers share the holder and its cache."""
    s3().reach(url)
    return _locked.get(url) or Bucket(url)


@dataclass(unsafe_hash=True)
class Bucket(Store):
    """A store that caches what it reads until it takes the lock. Chunks are not cached, since workers write them."""

    out: str

    def __post_init__(self) -> None:
        self._cache: dict[tuple[str, str], Any] = {}
        self._writes, self._cache_lock = 0, threading.Lock()
        self._lease: Lease | None = None

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Bucket, (self.out,)

    @cached_property
    def home(self) -> Path:  # type: ignore[override]
        name = digest(self.out, os.environ.get("AWS_ENDPOINT_URL"))[:12]
        return state_folder(f"{self.out.split('/')[2]}-{name}")

    def open(self, name: str) -> IO[bytes]:
        return s3().open(self._url(name))

    def _read(self, name: str) -> bytes | None:
        return self._cached("content", name, s3().read)

    def read_range(self, name: str, start: int, end: int) -> bytes:
        return s3().read(self._url(name), start, end)

    @contextmanager
    def local_copy(self, name: str) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(prefix="corpus-assets-") as copy, self.open(name) as file:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield Path(copy.name)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """Yield a temporary file and then upload it, so that a failed upload can be started again."""
        with tempfile.NamedTemporaryFile(prefix="corpus-assets-", suffix=Path(name).suffix) as file:
            yield cast(BinaryIO, file.file)
            file.flush()
            with self._changing(name) as url:
                s3().upload(Path(file.name), url)

    def delete(self, name: str) -> None:
        with self._changing(name) as url:
            s3().call("delete_object", url)

    def stat(self, name: str) -> FileStat | None:
        return self._cached("stat", name, s3().stat)

    def names(self, folder: str) -> list[str]:
        return sorted(self._stats(folder))

    def publish(self, folder: str, shards: Mapping[str, str]) -> None:
        """Copy chunks to a folder as its shards, and then note which chunk each is, since a copy's ETag may differ."""
        published = self._published_chunks(folder)

        def copy(name: str) -> None:
            with self._changing(f"{folder}/{name}") as url:
                s3().copy(self._url(chunk_path(shards[name])), url)

        with self.written.changing(folder, shards) as ours:
            self.each(copy, [name for name, file in shards.items() if published.get(name) != file])
            self.each(self.delete, [f"{folder}/{name}" for name in ours - shards.keys()])
        if shards:
            stats = self._stats(folder)
            self.write_json(_note(folder), {name: [file, stats[name]] for name, file in shards.items()})
        else:
            self.delete(_note(folder))

    def is_published(self, folder: str, shards: Mapping[str, str]) -> bool:
        return self.written.names(folder) <= shards.keys() and shards.items() <= self._published_chunks(folder).items()

    @contextmanager
    def lock(self) -> Iterator[None]:
        with Disk(self.home).lock():
            if self.out in _locked:
                yield
                return
            with Lease(self._url("store/lock"), self.home) as self._lease:
                self._cache.clear()
                _locked[self.out] = self
                try:
                    self.create()
                    yield
                finally:
                    del _locked[self.out]
                    self._lease = None

    def is_busy(self) -> bool:
        return Disk(self.home).is_busy() or Lease(self._url("store/lock"), self.home).is_held_elsewhere()

    def sweep(self) -> None:
        Disk(self.home).sweep()

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(CONNECTIONS) as threads:
            return [*threads.map(function, items)]

    def _url(self, name: str) -> str:
        return f"{self.out}/{name}"

    def _stats(self, folder: str) -> dict[str, FileStat]:
        return self._cached("listing", folder, s3().stats) or {}

    def _published_chunks(self, folder: str) -> dict[str, str]:
        """Return the chunk that each shard is a copy of, where that is known."""
        note = self.read_json(_note(folder)) or {}
        stats = self._stats(folder)
        return {name: file for name, (file, stat) in note.items() if stats.get(name) == stat}

    def _cached(self, kind: str, name: str, fetch: Callable[[str], T]) -> T | None:
        writes, found = self._writes, self._cache.get((kind, name))
        if found is None:
            with suppress(FileNotFoundError):
                found = fetch(self._url(name))
            with self._cache_lock:
                if writes == self._writes and not name.startswith(CHUNKS):
                    self._cache[kind, name] = found
        return found

    @contextmanager
    def _changing(self, name: str) -> Iterator[str]:
        if self._lease:
            self._lease.check()
        try:
            yield self._url(name)
        finally:
            folders = [("listing", name[:end]) for end, character in enumerate(name) if character == "/"]
            with self._cache_lock:
                self._writes += 1
                for key in [("content", name), ("stat", name), *folders]:
                    self._cache.pop(key, None)


def _note(folder: str) -> str:
    return f"store/published/{digest(folder)}.json"
