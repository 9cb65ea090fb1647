"""OUT as files, on a disk or in S3, with the lock that lets one build write at a time."""

from pathlib import Path

from corpus_assets.storage.disk import Disk
from corpus_assets.storage.hashing import content_digest, digest, version_of
from corpus_assets.storage.store import Store, TaskOutput, chunk_path

__all__ = ["Disk", "Store", "TaskOutput", "chunk_path", "content_digest", "digest", "open_store", "version_of"]


def open_store(out: Path | str) -> Store:
    if isinstance(out, Path):
        store: Store = Disk(out)
    else:
        from corpus_assets.storage.bucket import open_bucket

        store = open_bucket(out)
    store.check_format()
    return store
