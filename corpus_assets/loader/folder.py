"""A dataset's folder, on a disk or in S3. It is read with pyarrow's client, so that training needs no other."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from corpus_assets.errors import CorpusError
from corpus_resources.outages import Outage
from corpus_resources.s3 import FIRST_CONTACT_SECONDS, OUTAGE_SECONDS, TRANSIENT_STATUSES

T = TypeVar("T")

# pyarrow tells what S3 answered only in the text of its error.
_REGION = re.compile(r"the bucket is located in '([\w-]+)'")
_TRANSIENT = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING)"
    rf"|HTTP status ({'|'.join(map(str, TRANSIENT_STATUSES))})"
)


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path.rstrip("/") if path.startswith("s3://") else str(Path(path).expanduser().absolute())
        self.root = self.path.removeprefix("s3://")
        self._region: str | None = None
        self._outage = Outage(_is_transient)

    def connect(self) -> fs.FileSystem:
        """Return a new client, since one for S3 does not survive a fork."""
        if not self.path.startswith("s3://"):
            return fs.LocalFileSystem()
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        one_try = fs.AwsStandardS3RetryStrategy(max_attempts=1)  # its retries end before a server has restarted
        return fs.S3FileSystem(endpoint_override=endpoint, region=self._region, retry_strategy=one_try)

    def content(self, name: str) -> bytes | None:
        """Return a small file of the folder, if it is there."""
        path = f"{self.root}/{name}"

        def read() -> bytes:
            with self.connect().open_input_stream(path) as file:
                return bytes(file.read())

        return self.read(path, read) if self._has_file(path) else None

    def data_files(self) -> dict[str, fs.FileInfo]:
        """Return all that lies under data/, by its path from the folder."""
        data = fs.FileSelector(f"{self.root}/data", allow_not_found=True, recursive=True)
        files = self.read(data.base_dir, lambda: self.connect().get_file_info(data))
        return {Path(file.path).relative_to(self.root).as_posix(): file for file in files}

    def _has_file(self, path: str) -> bool:
        """Return whether a file is there. The first request learns the bucket's region."""

        def look() -> bool:
            return bool(self.connect().get_file_info(path).is_file)

        try:
            return self.read(path, look, FIRST_CONTACT_SECONDS)
        except CorpusError as error:
            region = _REGION.search(str(error))
            if not region:
                raise
            self._region = region[1]
        return self.read(path, look, FIRST_CONTACT_SECONDS)

    def read(self, path: str, request: Callable[[], T], patience: float = OUTAGE_SECONDS) -> T:
        """Return what a request for a path gives. It waits out an outage as a build does."""
        try:
            return self._outage.wait_out(request, patience)
        except (OSError, pa.ArrowInvalid) as error:
            raise CorpusError(f"Cannot read {path}: {error}") from error


def _is_transient(error: Exception) -> bool:
    return bool(_TRANSIENT.search(str(error)))
