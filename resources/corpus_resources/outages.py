"""How builds and the loader wait for an S3 server, whichever client they reach it with."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Outage:
    """The time for which a server has been failing. All of a client's requests wait it out together."""

    def __init__(self, is_transient: Callable[[Exception], bool]) -> None:
        self._is_transient = is_transient
        self._since: float | None = None

    def wait_out(self, request: Callable[[], T], patience: float) -> T:
        """Repeat a request while its error is transient. After `patience` seconds of outage, raise that error."""
        pause = 0.2
        while True:
            try:
                answer = request()
            except Exception as error:
                if not self._is_transient(error):
                    self._since = None
                    raise
                since = self._since or time.monotonic()
                self._since = since
                if time.monotonic() - since > patience:
                    raise
                time.sleep(pause)
                pause = min(2 * pause, 2)
            else:
                self._since = None
                return answer
