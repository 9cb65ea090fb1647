"""The store on a disk. A file is written aside and renamed, and a folder of shards is swapped in whole."""

import ctypes
import errno
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO

from corpus_assets.errors import SettingsError
from corpus_assets.storage.store import CHUNKS, STORED_FILE, FileStat, R, Store, T, chunk_path

if TYPE_CHECKING:
    from filelock import BaseFileLock

_SCRATCH = "store/scratch"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@dataclass(unsafe_hash=True)
class Disk(Store):
    out: Path

    def __post_init__(self) -> None:
        self.home = self.out

    def create(self) -> None:
        if self.out.exists() and not self.out.is_dir():
            raise SettingsError(f"{self.out} is a file. The output must be a folder.")
        for folder in (CHUNKS, _SCRATCH):
            (self.out / folder).mkdir(parents=True, exist_ok=True)
        super().create()

    def open(self, name: str) -> IO[bytes]:
        return (self.out / name).open("rb")

    def _read(self, name: str) -> bytes | None:
        try:
            return (self.out / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read_range(self, name: str, start: int, end: int) -> bytes:
        with self.open(name) as file:
            file.seek(start)
            return file.read(end - start)

    def local_copy(self, name: str) -> AbstractContextManager[Path]:
        return nullcontext(self.out / name)

    def scratch(self) -> Path:
        """Return an unused path on the store's disk."""
        return self.out / _SCRATCH / f"{uuid.uuid4().hex}.tmp"

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        temporary, path = self.scratch(), self.out / name
        try:
            with temporary.open("w+b") as file:
                yield file
            self._move_in(temporary, path, Path.replace)
        except OSError as error:
            error.filename = error.filename or str(path)
            raise
        finally:
            temporary.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        (self.out / name).unlink(missing_ok=True)
        if not name.startswith(CHUNKS):
            self._remove_empty((self.out / name).parent)

    def stat(self, name: str) -> FileStat | None:
        return file_stat(self.out / name)

    def names(self, folder: str) -> list[str]:
        top = self.out / folder
        below = ((Path(parent).relative_to(top), files) for parent, _, files in os.walk(top))
        return sorted("/".join([*parent.parts, name]) for parent, files in below for name in files)

    def publish(self, folder: str, shards: Mapping[str, str]) -> None:
        with self.written.changing(folder, shards) as ours:
            staged = self.scratch()
            staged.mkdir()
            for name, file in shards.items():
                link(self.out / chunk_path(file), staged / name)
            self._move_in(staged, (self.out / folder).resolve(), partial(_swap_in, ours))
            self._remove_empty(self.out / folder)

    def is_published(self, folder: str, shards: Mapping[str, str]) -> bool:
        stats = ((self.stat(f"{folder}/{name}"), self.stat(chunk_path(file))) for name, file in shards.items())
        return self.written.names(folder) <= shards.keys() and all(published == stored for published, stored in stats)

    def lock(self) -> "BaseFileLock":
        from filelock import FileLock

        self.create()
        return FileLock(self.out / "store" / "lock", is_singleton=True)

    def is_busy(self) -> bool:
        try:
            with self.lock().acquire(blocking=False):
                return False
        except TimeoutError:
            return True

    def sweep(self) -> None:
        for path in (self.out / _SCRATCH).iterdir():
            with suppress(FileNotFoundError):  # the workers of a stopped build may still be ending
                if STORED_FILE.fullmatch(path.name):
                    _remove_scratch(path)

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return [*map(function, items)]

    def _move_in(self, staged: Path, target: Path, move: Callable[[Path, Path], object]) -> None:
        """Move a staged path to its target. Across file systems it is staged again there, with a link for `sweep`."""
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            move(staged, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            (note := self.scratch()).symlink_to(near := target.parent.resolve() / f".{note.name}")
            try:
                shutil.move(staged, near)
                move(near, target)
            finally:
                _remove_scratch(note)

    def _remove_empty(self, folder: Path) -> None:
        with suppress(OSError):
            while folder != self.out:
                folder.rmdir()
                folder = folder.parent


def state_folder(name: str) -> Path:
    """Return a folder on this machine for what cannot be kept in an OUT that is elsewhere."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "corpus-assets" / name


def file_stat(path: Path) -> FileStat | None:
    """Return a file's size and modification time, which survive a move, or a copy that keeps times."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_size, status.st_mtime_ns]


def _swap_in(ours: Collection[str], staged: Path, target: Path) -> None:
    """Replace the target with the staged folder, and carry over every file in it that is not `ours`."""
    if not target.is_dir():
        staged.rename(target)
        return

    def replaced(folder: str, _: object) -> list[str]:
        return [*ours, *os.listdir(staged)] if folder == str(target) else []  # noqa: PTH208

    shutil.copytree(target, staged, symlinks=True, ignore=replaced, copy_function=link, dirs_exist_ok=True)
    _exchange(staged, target, staged.with_suffix(".old"))
    shutil.rmtree(staged)


def _remove_scratch(path: Path) -> None:
    if path.is_symlink() and (near := path.readlink()).name == f".{path.name}":
        for left in (near, near.with_suffix(".old")):
            shutil.rmtree(left) if left.is_dir() else left.unlink(missing_ok=True)
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def link(source: str | Path, target: str | Path) -> None:
    """Make a hard link, so that a shard takes its space once, or a copy where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _exchange(one: Path, other: Path, spare: Path) -> None:
    """Swap two folders, atomically on Linux. Elsewhere `other` is missing for a moment, but is never a mix."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if rename is None or rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE):
        other.rename(spare)
        one.rename(other)
        spare.rename(one)
