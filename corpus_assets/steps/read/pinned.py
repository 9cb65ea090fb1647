"""`raw_files`: a snapshot's list of the raw files that its dataset was made from, each with its hash."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypedDict

from corpus_assets.engine import Listing, RawFile, StepContext, Task, TaskResult, bind
from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.storage import TaskOutput
from corpus_resources.files import open_file

_FILES_A_TASK, _NAMED = 64, 20


class PinnedFile(TypedDict):
    name: str  # its path in RAW
    bytes: int
    sha256: str


class Hashes(TaskResult):
    sha256: list[str]


def sha256_of(file: RawFile) -> str:
    with open_file(file.path, file.size) as stream:
        return str(hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]


def only_pinned(listing: Listing, record: Path) -> Listing:
    """Return a listing with just the files of a snapshot. Their hashes join their signatures."""
    pinned = _pinned(record)
    names = {file.name for files in listing.sources.values() for file in files}
    if missing := sorted(pinned.keys() - names):
        raise CorpusError(f"RAW lacks files that {record} lists: {some_of(missing, _NAMED)}.")
    sources = {
        source: [replace(file, signature=(*file.signature, pinned[file.name])) for file in files if file.name in pinned]
        for source, files in listing.sources.items()
    }
    others = dict.fromkeys(sorted(names - pinned.keys()), "the snapshot does not list it")
    return Listing(
        {name: files for name, files in sources.items() if files}, listing.passed_over | others, listing.revision
    )


def require_pinned_content(context: StepContext, files: Sequence[RawFile], record: Path) -> None:
    batches = [files[start : start + _FILES_A_TASK] for start in range(0, len(files), _FILES_A_TASK)]
    results = context.compute(
        Task("hash", bind(hash_files, batch), [(file.name, file.signature) for file in batch]) for batch in batches
    )
    hashes, pinned = [value for result in results for value in result["sha256"]], _pinned(record)
    if differing := [file.name for file, value in zip(files, hashes, strict=True) if value != pinned[file.name]]:
        raise CorpusError(
            f"These raw files are not as {record} lists them: {some_of(differing, _NAMED)}. Put them back, or take "
            "`raw_files` out of the settings to build from the files as they are."
        )


def hash_files(_: TaskOutput, files: Sequence[RawFile]) -> Hashes:
    return {"sha256": [*map(sha256_of, files)]}


def _pinned(record: Path) -> dict[str, str]:
    try:
        return _read(record, record.stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, TypeError):
        raise SettingsError(f"`raw_files` should name the snapshot.json of a snapshot, and {record} is none.") from None


@lru_cache(1)  # each source asks
def _read(record: Path, changed_ns: int) -> dict[str, str]:
    return {file["name"]: file["sha256"] for file in json.loads(record.read_bytes())["raw_files"]}
