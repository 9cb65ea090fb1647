"""The lock of a store in S3: an object that is written on a condition, and lapses unless it is written again."""

import threading
import time
import uuid
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Self

from corpus_assets.errors import CorpusError
from corpus_assets.store.disk import Disk
from corpus_resources.s3 import OUTAGE_SECONDS, s3

LAPSE_SECONDS = OUTAGE_SECONDS + 60  # a holder that is cut off gives up before another takes over
RENEW_SECONDS = 10  # also the holder's margin, so more than the second to which the server rounds its times


class Lease:
    """The caller has the lock of `home`. So a lease that bears the name of that folder is that of a dead build."""

    def __init__(self, url: str, home: Path) -> None:
        self._url, local = url, Disk(home)
        if not local.read_json("store/holder.json"):
            local.write_json("store/holder.json", uuid.uuid4().hex)
        self._holder: str = local.read_json("store/holder.json")
        self._ended, self._good_until = threading.Event(), 0.0
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        while not self._write(is_renewal=False):
            time.sleep(1)
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._keeper.join()
        with suppress(OSError):  # then it lapses
            if self._look()[0] == self._holder:
                s3().call("delete_object", self._url)

    def is_held_elsewhere(self) -> bool:
        return self._look()[0] not in (None, self._holder)

    def check(self) -> None:
        if time.time() > self._good_until:
            raise CorpusError(f"This build lost its lock, {self._url}, so another may have begun. Build again.")

    def _keep(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with suppress(OSError):
                self._write(is_renewal=True)

    def _look(self) -> tuple[str | None, dict[str, str]]:
        """Who holds it, by the server's own clock, and the condition under which it is still as it was seen."""
        try:
            head = s3().call("head_object", self._url)
        except FileNotFoundError:
            return None, {"IfNoneMatch": "*"}
        age = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"]) - head["LastModified"]
        holder = {key.lower(): value for key, value in head["Metadata"].items()}.get("holder", "")
        return holder if age.total_seconds() < LAPSE_SECONDS else None, {"IfMatch": head["ETag"]}

    def _write(self, is_renewal: bool) -> bool:
        began, (holder, condition) = time.time(), self._look()
        if holder != self._holder and (holder is not None or is_renewal):
            self._good_until = 0
            return False
        try:  # a new body gives a new ETag
            s3().call("put_object", self._url, Body=uuid.uuid4().bytes, Metadata={"holder": self._holder}, **condition)
        except (FileExistsError, FileNotFoundError):
            return False
        self._good_until = began + LAPSE_SECONDS - RENEW_SECONDS
        return True
