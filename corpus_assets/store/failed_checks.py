"""Which partitions have failed a check.

The number of its failures is part of the name of each task of a partition, so nothing that it made is used again.
Until it passes, its checks read every row, since a sample might miss the fault the next time.
"""

from corpus_assets.store.boxes import Partition
from corpus_assets.store.chunks import Store

_FILE = "store/failed_checks.json"


class FailedChecks:
    def __init__(self, store: Store) -> None:
        self._store = store

    def count(self, partition: Partition) -> int:
        return self._read().get(str(partition), [0, False])[0]

    def is_suspect(self, partition: Partition) -> bool:
        return bool(self._read().get(str(partition), [0, False])[1])

    def note(self, partition: Partition, passed: bool) -> None:
        if not passed or self.is_suspect(partition):
            entry = [self.count(partition) + (not passed), not passed]
            self._store.write_json(_FILE, self._read() | {str(partition): entry})

    def create(self) -> None:
        """A bucket is asked anew each time for a file that is not there."""
        self._store.write_json(_FILE, self._read())

    def _read(self) -> dict[str, list[int]]:
        return self._store.read_json(_FILE) or {}
