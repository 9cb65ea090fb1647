"""The lock of a store in S3: an object that is taken by a conditional write, and lapses unless it is renewed."""

import threading
import time
import uuid
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Self

from corpus_assets.errors import PassingError
from corpus_assets.storage.disk import Disk
from corpus_resources.s3 import OUTAGE_SECONDS, s3

LAPSE_SECONDS = OUTAGE_SECONDS + 60  # a holder that is cut off gives up before another takes over
RENEW_SECONDS = 10  # also the holder's safety margin, so it must exceed the server's rounding to seconds


class Lease:
    """A lease in the name of `home`. The caller has locked that folder, so an older one of that name is stale."""

    def __init__(self, url: str, home: Path) -> None:
        self._url, local = url, Disk(home)
        if not local.read_json("store/holder.json"):
            local.write_json("store/holder.json", uuid.uuid4().hex)
        self._holder: str = local.read_json("store/holder.json")
        self._ended, self._good_until = threading.Event(), 0.0
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        while not self._write(is_renewal=False):
            time.sleep(1)
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._renewer.join()
        with suppress(OSError):  # then it lapses
            if self._read_holder()[0] == self._holder:
                s3().call("delete_object", self._url)

    def is_held_elsewhere(self) -> bool:
        return self._read_holder()[0] not in (None, self._holder)

    def check(self) -> None:
        if time.time() > self._good_until:
            raise PassingError(f"This build lost its lock, {self._url}, so another may have begun. Build again.")

    def _renew(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with suppress(OSError):
                self._write(is_renewal=True)

    def _read_holder(self) -> tuple[str | None, dict[str, str]]:
        """Return the holder, by the server's clock, and the condition for a write that fails if the lease changes."""
        try:
            head = s3().call("head_object", self._url)
        except FileNotFoundError:
            return None, {"IfNoneMatch": "*"}
        age = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"]) - head["LastModified"]
        holder = {key.lower(): value for key, value in head["Metadata"].items()}.get("holder", "")
        return holder if age.total_seconds() < LAPSE_SECONDS else None, {"IfMatch": head["ETag"]}

    def _write(self, is_renewal: bool) -> bool:
        began, (holder, condition) = time.time(), self._read_holder()
        if holder != self._holder and (holder is not None or is_renewal):
            self._good_until = 0
            return False
        try:  # a new body gives a new ETag
            s3().call("put_object", self._url, Body=uuid.uuid4().bytes, Metadata={"holder": self._holder}, **condition)
        except (FileExistsError, FileNotFoundError):
            return False
        self._good_until = began + LAPSE_SECONDS - RENEW_SECONDS
        return True
