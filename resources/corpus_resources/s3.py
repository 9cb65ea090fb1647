"""A client for S3 and compatible servers, through s3fs. Keys, region and endpoint come from the AWS environment.

No call here expands a pattern, so `*`, `?` and `[` may stand in a name.
"""

import errno
import io
import mimetypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar

from corpus_resources.extras import require_extra
from corpus_resources.outages import Outage

T = TypeVar("T")
Stat = list[Any]  # an object's size and ETag

OUTAGE_SECONDS = 120  # how long a server that was there may be away
FIRST_CONTACT_SECONDS = 5
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
CONNECTIONS = 32
_BLOCK_BYTES = 8 << 20
_LARGEST_COPY = 4 << 30  # S3 copies up to 5 GiB in one request
_KEYS_HELP = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL in the environment."


class _LostUploadError(OSError):
    """The server no longer has the parts that it took."""


@cache
def s3() -> "S3":
    return S3()


class S3:
    def __init__(self) -> None:
        require_extra("s3", "s3fs")
        from s3fs import S3FileSystem

        options = {
            "max_pool_connections": CONNECTIONS,
            "retries": {"total_max_attempts": 1},
            # By default botocore adds checksums that Google Cloud Storage and other servers refuse.
            "request_checksum_calculation": os.environ.get("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required"),
            "response_checksum_validation": os.environ.get("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_required"),
        }
        self._files = S3FileSystem(use_listings_cache=False, max_concurrency=1, config_kwargs=options)
        self._files.retries = 1  # its retries, and botocore's, end before a server has restarted
        self._outage = Outage(_is_transient)
        self._reached: set[str] = set()

    def reach(self, url: str) -> None:
        """Fail soon if the bucket has never answered, since a wrong address is likelier than an outage."""
        bucket, key, _ = self._files.split_path(url)
        if bucket not in self._reached:
            request = {"Bucket": bucket, "Prefix": key, "MaxKeys": 1}
            try:
                self._retry(url, lambda: self._files.call_s3("list_objects_v2", **request), FIRST_CONTACT_SECONDS)
            except FileNotFoundError:
                raise FileNotFoundError(f"There is no bucket {bucket!r}. Create it, or check {url}.") from None
            self._reached.add(bucket)

    def stats(self, url: str) -> dict[str, Stat]:
        """Return the stat of every object below `url`, by relative name. An object at `url` itself is named ""."""
        found = self._retry(url, lambda: self._files.find(url, detail=True))
        start = len(url.removeprefix("s3://")) + 1
        files = ((name, info) for name, info in found.items() if info["type"] == "file" and not name.endswith("/"))
        return {name[start:]: [info["size"], info["ETag"]] for name, info in files}

    def stat(self, url: str) -> Stat:
        head = self.call("head_object", url)
        return [head["ContentLength"], head["ETag"]]

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        data: bytes = self._retry(url, lambda: self._files.cat_file(url, start=start, end=end))
        return data

    def open(self, url: str, size: int | None = None) -> IO[bytes]:
        return io.BufferedReader(_ObjectReader(url, self.stat(url)[0] if size is None else size), _BLOCK_BYTES)

    def upload(self, path: Path, url: str) -> None:
        with path.open("rb") as file:

            def send(part: dict[str, Any], start: int, end: int) -> str:
                file.seek(start)
                return str(self.call("upload_part", url, Body=file.read(end - start), **part)["ETag"])

            if (size := path.stat().st_size) <= 2 * _part_bytes(size):
                self.call("put_object", url, Body=file.read(), **_content_type(url))
            else:
                self._in_parts(url, size, _part_bytes(size), send)

    def copy(self, source: str, url: str) -> None:
        bucket, key, _ = self._files.split_path(source)
        origin = {"Bucket": bucket, "Key": key}

        def send(part: dict[str, Any], start: int, end: int) -> str:
            span = f"bytes={start}-{end - 1}"
            answer = self.call("upload_part_copy", url, CopySource=origin, CopySourceRange=span, **part)
            return str(answer["CopyPartResult"]["ETag"])

        if (size := self.stat(source)[0]) <= _LARGEST_COPY:
            self.call("copy_object", url, CopySource=origin)
        else:
            self._in_parts(url, size, max(_part_bytes(size), _LARGEST_COPY // 8), send)

    def _in_parts(self, url: str, size: int, step: int, send: Callable[[dict[str, Any], int, int], str]) -> None:
        """Upload or copy in parts, so that a part that fails is sent again alone. s3fs would start over."""
        for tries_left in (2, 1, 0):
            upload = {"UploadId": self.call("create_multipart_upload", url, **_content_type(url))["UploadId"]}
            try:
                parts = [
                    {"PartNumber": n, "ETag": send(upload | {"PartNumber": n}, start, min(start + step, size))}
                    for n, start in enumerate(range(0, size, step), 1)
                ]
                self.call("complete_multipart_upload", url, MultipartUpload={"Parts": parts}, **upload)
                return
            except _LostUploadError:  # as after the server restarted
                if not tries_left:
                    raise
            except OSError:
                with suppress(OSError):
                    self.call("abort_multipart_upload", url, **upload)
                raise

    def call(self, method: str, url: str, **parameters: Any) -> Any:
        bucket, key, _ = self._files.split_path(url)
        return self._retry(url, lambda: self._files.call_s3(method, Bucket=bucket, Key=key, **parameters))

    def _retry(self, url: str, request: Callable[[], T], patience: float = OUTAGE_SECONDS) -> T:
        """Retry a request through an outage. Any failure is an `OSError`."""
        try:
            return self._outage.wait_out(request, patience)
        except Exception as error:
            raise _explained(error, url) from None


def _part_bytes(size: int) -> int:
    return max(2 * _BLOCK_BYTES, size // 9000)  # an upload may have 10,000 parts


def _content_type(url: str) -> dict[str, str]:
    kind, compression = mimetypes.guess_type(url.rpartition("/")[2])
    return {"ContentType": kind} if kind and not compression else {}


def _status_and_code(error: BaseException) -> tuple[int, str]:
    """Return the HTTP status and S3's error code. s3fs raises an `OSError` with botocore's error as its cause."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None) or {}
    return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)), response.get("Error", {}).get("Code", "")


def _is_transient(error: Exception) -> bool:
    import aiohttp
    from botocore import exceptions
    from s3fs.core import S3_RETRYABLE_ERRORS

    if isinstance(error, exceptions.SSLError):
        return False
    if isinstance(error, (exceptions.ConnectionError, aiohttp.ClientError, *S3_RETRYABLE_ERRORS)):
        return True
    status, code = _status_and_code(error)
    return code in ("RequestTimeout", "InternalError", "SlowDown") or status in TRANSIENT_STATUSES


def _explained(error: Exception, url: str) -> OSError:
    from botocore import exceptions

    if _is_transient(error):
        return ConnectionError(f"S3 does not answer for {url}: {error}")
    status, code = _status_and_code(error)
    if code in ("NoSuchUpload", "InvalidPart"):
        return _LostUploadError(f"The server lost an upload to {url}. Build again.")
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "No such object", url)
    if status in (409, 412):  # the condition of a write did not hold
        return FileExistsError(errno.EEXIST, "Changed by another writer", url)
    problem = f"Cannot use {url}: {str(error).rstrip('.')}."
    lacks_keys = isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError)
    if lacks_keys or status in (401, 403) or code in ("ExpiredToken", "InvalidToken"):
        return OSError(f"{problem} {_KEYS_HELP}")
    return OSError(problem)


class _ObjectReader(io.RawIOBase):
    """A seekable reader of an object. Each block is a request of its own, so a read goes on after an outage."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        data = s3().read(self._url, self._position, end) if self._position < end else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        buffer = bytearray(max(self._size - self._position, 0))
        return bytes(buffer[: self.readinto(buffer)])
