"""A store in S3. An object appears whole, but there is no rename, so a folder's shards change one by one."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from corpus_assets.store.chunks import CHUNKS, Mark, R, Store, T, chunk
from corpus_assets.store.disk import Disk, state_folder
from corpus_assets.store.identity import digest
from corpus_assets.store.lease import Lease
from corpus_resources.s3 import CONNECTIONS, s3

_locked: dict[str, "Bucket"] = {}  # by URL


def open_bucket(url: str) -> "Bucket":
    """While this process has the lock, all its parts share what the holder has seen and written."""
    s3().reach(url)
    return _locked.get(url) or Bucket(url)


class Bucket(Store):
    """What it has read stays in memory until it takes the lock. Chunks do not, since workers write them."""

    out: str

    def __init__(self, out: str) -> None:
        self.out = out
        self._seen: dict[tuple[str, str], Any] = {}
        self._writes, self._guard = 0, threading.Lock()
        self._lease: Lease | None = None

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Bucket, (self.out,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bucket) and other.out == self.out

    def __hash__(self) -> int:
        return hash(self.out)

    @cached_property
    def home(self) -> Path:  # type: ignore[override]
        name = digest(self.out, os.environ.get("AWS_ENDPOINT_URL"))[:12]
        return state_folder(f"{self.out.split('/')[2]}-{name}")

    def open(self, name: str) -> IO[bytes]:
        return s3().open(self._url(name))

    def read(self, name: str) -> bytes | None:
        return self._recall("content", name, s3().read)

    @contextmanager
    def local_copy(self, name: str) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(prefix="corpus-assets-") as copy, self.open(name) as file:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield Path(copy.name)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """It goes to a disk first, so that an upload can be started again."""
        with tempfile.NamedTemporaryFile(prefix="corpus-assets-", suffix=Path(name).suffix) as file:
            yield cast(BinaryIO, file.file)
            file.flush()
            with self._changing(name) as url:
                s3().upload(Path(file.name), url)

    def delete(self, name: str) -> None:
        with self._changing(name) as url:
            s3().call("delete_object", url)

    def mark(self, name: str) -> Mark | None:
        return self._recall("mark", name, s3().mark)

    def names(self, folder: str) -> list[str]:
        return sorted(self._marks(folder))

    def show(self, folder: str, shards: Mapping[str, str]) -> None:
        """A copy's ETag need not be its chunk's, so a note says which chunk each shard is. It is written last."""
        shown = self._shown(folder)

        def copy(name: str) -> None:
            with self._changing(f"{folder}/{name}") as url:
                s3().copy(self._url(chunk(shards[name])), url)

        with self.written.changing(folder, shards) as ours:
            self.each(copy, [name for name, file in shards.items() if shown.get(name) != file])
            self.each(self.delete, [f"{folder}/{name}" for name in ours - shards.keys()])
        if shards:
            marks = self._marks(folder)
            self.write_json(_note(folder), {name: [file, marks[name]] for name, file in shards.items()})
        else:
            self.delete(_note(folder))

    def shows(self, folder: str, shards: Mapping[str, str]) -> bool:
        return self.written.names(folder) <= shards.keys() and shards.items() <= self._shown(folder).items()

    @contextmanager
    def lock(self) -> Iterator[None]:
        with Disk(self.home).lock():
            if self.out in _locked:
                yield
                return
            with Lease(self._url("store/lock"), self.home) as self._lease:
                self._seen.clear()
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

    def _marks(self, folder: str) -> dict[str, Mark]:
        return self._recall("listing", folder, s3().marks) or {}

    def _shown(self, folder: str) -> dict[str, str]:
        """The chunk that each shard is a copy of, if that is known."""
        note = self.read_json(_note(folder)) or {}
        marks = self._marks(folder)
        return {name: file for name, (file, mark) in note.items() if marks.get(name) == mark}

    def _recall(self, kind: str, name: str, fetch: Callable[[str], T]) -> T | None:
        writes, found = self._writes, self._seen.get((kind, name))
        if found is None:
            with suppress(FileNotFoundError):
                found = fetch(self._url(name))
            with self._guard:
                if writes == self._writes and not name.startswith(CHUNKS):
                    self._seen[kind, name] = found
        return found

    @contextmanager
    def _changing(self, name: str) -> Iterator[str]:
        if self._lease:
            self._lease.check()
        try:
            yield self._url(name)
        finally:
            folders = [("listing", name[:end]) for end, character in enumerate(name) if character == "/"]
            with self._guard:
                self._writes += 1
                for key in [("content", name), ("mark", name), *folders]:
                    self._seen.pop(key, None)


def _note(folder: str) -> str:
    return f"store/published/{digest(folder)}.json"
