"""The files of OUT, named from its top with slashes. `disk` and `bucket` implement this interface.

A task writes its files to store/chunks, and then a *receipt* with its result and the size and time of each file. Only
a task with a receipt that still matches counts as done.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeVar

from corpus_assets.errors import SettingsError
from corpus_assets.storage.hashing import content_digest
from corpus_assets.storage.written import Written

FORMAT_VERSION = 2
STAMP, CHUNKS = "store/format.json", "store/chunks"
STORED_FILE = re.compile(r"[0-9a-f]{32}\.[a-z.]+")

FileStat = list[Any]  # the size, and the time or the ETag; it shows that a file was cut, edited or replaced
T = TypeVar("T")
R = TypeVar("R")


def chunk_path(name: str) -> str:
    return f"{CHUNKS}/{name}"


class Store(ABC):
    out: Path | str
    home: Path  # a folder on this machine, for the lock and for Dagster's state
    # Files that are read from memory in place of those stored, for commands that must write nothing.
    shadows: Mapping[str, Callable[[], bytes | None]] = {}

    @cached_property
    def written(self) -> Written:
        return Written(self)

    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    @abstractmethod
    def _read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def read_range(self, name: str, start: int, end: int) -> bytes: ...

    @abstractmethod
    def local_copy(self, name: str) -> AbstractContextManager[Path]: ...

    @abstractmethod
    def writing(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Open a file that appears whole, or not at all. It can be read back while it is written."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def stat(self, name: str) -> FileStat | None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Return the sorted names of the files at any depth below a folder."""

    @abstractmethod
    def publish(self, folder: str, shards: Mapping[str, str]) -> None:
        """Make these stored files, by these names, the folder's shards. The user's own files in it stay."""

    @abstractmethod
    def is_published(self, folder: str, shards: Mapping[str, str]) -> bool: ...

    @abstractmethod
    def lock(self) -> AbstractContextManager[object]:
        """Hold the lock that admits one writer at a time. A thread that has it may take it again."""

    @abstractmethod
    def is_busy(self) -> bool: ...

    @abstractmethod
    def sweep(self) -> None:
        """Delete what interrupted builds left half written."""

    @abstractmethod
    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Map a function that waits on the store. A remote store overlaps the calls."""

    def read(self, name: str) -> bytes | None:
        return self.shadows[name]() if name in self.shadows else self._read(name)

    def digest_of(self, name: str) -> str | None:
        """Return the hash of a file's content, or None if it is missing."""
        try:
            with self.open(name) as file:
                return content_digest(file)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def format_version(self) -> int | None:
        stamp = self.read_json(STAMP)
        return int(stamp["format_version"]) if stamp else None

    def check_format(self) -> None:
        version = self.format_version()
        if version and version > FORMAT_VERSION:
            raise SettingsError(
                f"{self.out} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
                "Upgrade corpus-assets, or choose another output folder."
            )

    def create(self) -> None:
        if not self.format_version():
            self.write_json(STAMP, {"format_version": FORMAT_VERSION})

    def write(self, name: str, data: bytes) -> None:
        """Write a file, unless it already has this content."""
        if self.read(name) != data:
            with self.writing(name) as file:
                file.write(data)

    def write_text(self, name: str, text: str) -> None:
        self.write(name, text.encode(errors="backslashreplace"))

    def write_json(self, name: str, value: object) -> None:
        self.write_text(name, json.dumps(value))

    def read_json(self, name: str) -> Any:
        """Return a file's JSON, or None if it is missing or, as after a power cut, unreadable."""
        try:
            return json.loads(self.read(name) or b"")
        except ValueError:
            return None

    def task_result(self, key: str) -> Any:
        """Return what a task returned, or None unless it finished and its files are as it left them."""
        receipt = self.read_json(chunk_path(f"{key}.json"))
        if receipt is None or any(self.stat(chunk_path(name)) != stat for name, stat in receipt["files"].items()):
            return None
        return receipt["result"]

    def collect_garbage(self, live_keys: Iterable[str]) -> None:
        """Delete the files of all tasks but these."""
        live = {f"{key}.json" for key in live_keys}
        live.update(*self.each(lambda name: [*(self.read_json(chunk_path(name)) or {}).get("files", ())], live))
        self.each(self.delete, map(chunk_path, filter(STORED_FILE.fullmatch, {*self.names(CHUNKS)} - live)))


@dataclass
class TaskOutput:
    """Where one task writes its files."""

    store: Store
    key: str
    files: list[str] = field(default_factory=list)

    @contextmanager
    def file(self, name: str) -> Iterator[BinaryIO]:
        with self.store.writing(chunk_path(name)) as file:
            yield file
        self.files.append(name)

    def write_receipt(self, result: object) -> None:
        stats = dict(zip(self.files, self.store.each(self.store.stat, map(chunk_path, self.files)), strict=True))
        self.store.write_json(chunk_path(f"{self.key}.json"), {"result": result, "files": stats})
