"""Reads a file wherever it is: on a disk, at s3://… or at hf://…."""

from pathlib import Path
from typing import IO

from corpus_resources import repos
from corpus_resources.s3 import s3


def open_file(path: str, size: int) -> IO[bytes]:
    if path.startswith("s3://"):
        return s3().open(path, size)
    return Path(path).open("rb") if has_ranges(path) else repos.open_file(path)


def has_ranges(path: str) -> bool:
    """Return whether parts of the file are cheap to read. On the Hub they are not, since it limits requests."""
    return not path.startswith("hf://")


def read_range(path: str, start: int, size: int) -> bytes:
    if path.startswith("s3://"):
        return s3().read(path, start, start + size)
    with Path(path).open("rb") as file:
        file.seek(start)
        return file.read(size)
