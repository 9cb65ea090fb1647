"""The store: files named by their inputs, each vouched for by a receipt that is written after it.

Files are named from OUT, with slashes. `disk` and `bucket` say how they are kept.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeVar

from corpus_assets.errors import SettingsError
from corpus_assets.settings import Place
from corpus_assets.store.written import Written

FORMAT_VERSION = 1
STAMP, CHUNKS = "store/format.json", "store/chunks"
STORED_FILE = re.compile(r"[0-9a-f]{32}\.[a-z.]+")

Facts = dict[str, Any]  # what a task reports about its output, as JSON
Mark = list[Any]  # tells that a file was cut, edited or replaced
T = TypeVar("T")
R = TypeVar("R")


def chunk(name: str) -> str:
    return f"{CHUNKS}/{name}"


class Store(ABC):
    out: Place
    home: Path  # on this machine: for the lock, and for Dagster's state

    @cached_property
    def written(self) -> Written:
        return Written(self)

    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def local_copy(self, name: str) -> AbstractContextManager[Path]: ...

    @abstractmethod
    def writing(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A file that appears whole, or not at all. It can be read back meanwhile."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def mark(self, name: str) -> Mark | None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Of the files at any depth below it, sorted."""

    @abstractmethod
    def show(self, folder: str, shards: Mapping[str, str]) -> None:
        """Publish: these chunks, by these names, become the folder's shards. A user's own files in it stay."""

    @abstractmethod
    def shows(self, folder: str, shards: Mapping[str, str]) -> bool: ...

    @abstractmethod
    def lock(self) -> AbstractContextManager[object]:
        """One writer at a time. A thread that holds the lock may take it again."""

    @abstractmethod
    def is_busy(self) -> bool: ...

    @abstractmethod
    def sweep(self) -> None:
        """Delete what interrupted builds left half written."""

    @abstractmethod
    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """For calls that wait on the store, which may overlap them."""

    def check_format(self) -> None:
        stamp = self.read_json(STAMP)
        if stamp is not None and stamp["format_version"] != FORMAT_VERSION:
            raise SettingsError(
                f"{self.out} has format version {stamp['format_version']}, and this release reads version "
                f"{FORMAT_VERSION}. Upgrade corpus-assets, or choose another output folder."
            )

    def create(self) -> None:
        self.write_json(STAMP, {"format_version": FORMAT_VERSION})

    def write(self, name: str, data: bytes) -> None:
        """Leaves a file alone if it already says this."""
        if self.read(name) != data:
            with self.writing(name) as file:
                file.write(data)

    def write_text(self, name: str, text: str) -> None:
        self.write(name, text.encode(errors="backslashreplace"))

    def write_json(self, name: str, value: Any) -> None:
        self.write_text(name, json.dumps(value))

    def read_json(self, name: str) -> Any:
        """None if the file is missing or, as after a power cut, unreadable."""
        try:
            return json.loads(self.read(name) or b"")
        except ValueError:
            return None

    def write_receipt(self, key: str, facts: Facts, files: list[str]) -> None:
        marks = dict(zip(files, self.each(self.mark, map(chunk, files)), strict=True))
        self.write_json(chunk(f"{key}.json"), {"facts": facts, "files": marks})

    def facts(self, key: str) -> Facts | None:
        """What the task `key` reported, if it finished and its files are as it left them."""
        receipt = self.read_json(chunk(f"{key}.json"))
        if receipt is None or any(self.mark(chunk(name)) != mark for name, mark in receipt["files"].items()):
            return None
        facts: Facts = receipt["facts"]
        return facts

    def collect(self, live_keys: Iterable[str]) -> None:
        """Delete the chunks of all other tasks."""
        live = {f"{key}.json" for key in live_keys}
        live.update(*self.each(lambda name: [*(self.read_json(chunk(name)) or {}).get("files", ())], live))
        self.each(self.delete, map(chunk, filter(STORED_FILE.fullmatch, {*self.names(CHUNKS)} - live)))
