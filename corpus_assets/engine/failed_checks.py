"""The record of which partitions have failed a check.

A partition's number of failures is part of the key of each of its tasks, so nothing that it made is used again. It is
*suspect* until it passes, and its checks then read every row, since a sample might miss the fault the next time.
"""

from typing import Any

from corpus_assets.engine.partitions import Partition
from corpus_assets.errors import CheckError
from corpus_assets.storage import Store

_FILE = "store/failed_checks.json"


class FailedChecks:
    def __init__(self, store: Store) -> None:
        self._store = store

    def count(self, partition: Partition) -> int:
        return int(self._read().get(str(partition), [0, False])[0])

    def is_suspect(self, partition: Partition) -> bool:
        return bool(self._read().get(str(partition), [0, False])[1])

    def failure(self, partition: Partition) -> tuple[str, str] | None:
        """Return the check that a suspect partition failed, and what that found."""
        _, is_suspect, *found = self._read().get(str(partition), [0, False])
        return (found[0], found[1]) if is_suspect and found else None

    def note(self, partition: Partition, error: CheckError | None) -> None:
        """Record that a partition failed a check, or that it passed all."""
        if error or self.is_suspect(partition):
            count = self.count(partition)
            entry = [count + 1, True, error.check, str(error)] if error else [count, False]
            self._store.write_json(_FILE, self._read() | {str(partition): entry})

    def create(self) -> None:
        """Write the record even if it is empty. S3 would be asked again and again for a file that is missing."""
        self._store.write_json(_FILE, self._read())

    def _read(self) -> dict[str, list[Any]]:
        return self._store.read_json(_FILE) or {}
