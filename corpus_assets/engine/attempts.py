"""The subjects whose last build did not finish, and when a trigger may try each again. Most subjects are sources.

A passing fault, such as a killed worker or a full disk, is tried again after a pause that doubles each time. Bad data
waits until the source's files or the settings change. A build that a user stopped waits for the user.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypedDict

from corpus_assets.engine import Corpus, Partition
from corpus_assets.errors import OUT_OF_ROOM, CorpusError, explain, is_passing
from corpus_assets.storage import digest

_FILE = "store/attempts.json"
FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 30, 3600


@dataclass(frozen=True)
class Failure:
    error: CorpusError | OSError
    keys: list[str] | None  # the tasks to resume from; with None, any task may be one

    def __str__(self) -> str:
        return explain(self.error) or ""


class PartitionsError(CorpusError):
    """These partitions failed. The others that were asked for are done."""

    def __init__(self, failures: dict[Partition, Failure]) -> None:
        causes = {}
        for failure in failures.values():
            # A full disk fails every partition at a file of its own, and is told only once.
            is_out_of_room = getattr(failure.error, "errno", None) in OUT_OF_ROOM
            causes["no room" if is_out_of_room else str(failure)] = str(failure)
        super().__init__("\n".join(causes.values()))
        self.failures = failures
        self.exit_code = max(getattr(failure.error, "exit_code", 1) for failure in failures.values())


class Attempt(TypedDict):
    state: str  # of the subject when the attempt began
    is_latest: bool  # whether it is part of the build that began last, which may still be running
    problem: str | None  # None while it runs, or if it was stopped
    keys: list[str] | None  # the tasks to resume from, if they are known
    tries: int  # in a row
    retry_at: float | None  # None if no trigger is to try again


class Attempts:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        tables = {section.table for section in corpus.settings.sections} - {"schedule", "dagster"}
        self._settings = digest(corpus.settings.model_dump(mode="json", include={"raw", "tokenizers", *tables}))

    def state(self, subject: str) -> str:
        """Hash a subject's files and the settings. The cache keys add files that settings name, such as plug-ins."""
        corpus, assets = self._corpus, self._corpus.graph.assets()
        if subject in corpus.listing.sources:
            keys = [corpus.cache_key(replace(asset, source=subject)) for asset in assets if not asset.branch]
            sources = [subject, *sorted({above.source for above in corpus.awaited(subject)})]
            return digest(self._settings, keys, subject, [corpus.listing.signatures[name] for name in sources])
        keys = [corpus.cache_key(asset) for asset in assets if asset.subject == subject]
        if keys:  # it draws on the sources
            return digest(subject, keys, [*map(self.state, corpus.listing.sources)])
        return digest(self._settings, subject, corpus.has_records())  # its output may go once a source has records

    def unfinished(self) -> dict[str, Attempt]:
        """Return the attempts that did not succeed, for the subjects that have not changed since."""
        attempts = self._read().items()
        return {subject: attempt for subject, attempt in attempts if attempt["state"] == self.state(subject)}

    def failures(self) -> dict[str, str]:
        return {subject: attempt["problem"] for subject, attempt in self.unfinished().items() if attempt["problem"]}

    def stop(self) -> None:
        """Note that a user stopped the build that is ending, so that no trigger starts it again."""
        attempts = self._read()
        for attempt in attempts.values():
            if attempt["is_latest"] and not attempt["problem"]:
                attempt.update({"is_latest": False, "retry_at": None})
        self._write(attempts)

    def forget_outdated(self) -> None:
        """Forget the attempts at subjects that have changed since. Their problems may quote a file that is gone."""
        self._write(self.unfinished())

    def forget_stopped(self) -> None:
        self._write({subject: attempt for subject, attempt in self._read().items() if attempt["problem"]})

    @contextmanager
    def building(self, subjects: Iterable[str]) -> Iterator[None]:
        """Record an attempt at these subjects, before it begins so that even a kill leaves a trace. Hold the lock."""
        earlier = self.unfinished()
        for attempt in earlier.values():
            attempt["is_latest"] = False
        begun = {subject: self._begin(subject, earlier.pop(subject, None)) for subject in subjects}
        self._write(earlier | begun)
        try:
            yield
        except Exception as error:
            self._write(earlier | _failed(begun, error))
            raise
        self._write(earlier)

    def _begin(self, subject: str, last: Attempt | None) -> Attempt:
        tries = last["tries"] + 1 if last else 1
        state = self.state(subject)
        return Attempt(state=state, is_latest=True, problem=None, keys=None, tries=tries, retry_at=_after(tries))

    def _read(self) -> dict[str, Attempt]:
        return self._corpus.store.read_json(_FILE) or {}

    def _write(self, attempts: dict[str, Attempt]) -> None:
        self._corpus.store.write_json(_FILE, attempts)


def _failed(begun: dict[str, Attempt], error: Exception) -> dict[str, Attempt]:
    """Return those of the attempts that an error has ended, each with its problem."""
    causes: list[tuple[str, Exception, list[str] | None]] = [(subject, error, None) for subject in begun]
    if isinstance(error, PartitionsError):
        causes = [(partition.subject, failure.error, failure.keys) for partition, failure in error.failures.items()]
    failed: dict[str, Attempt] = {}
    for subject, cause, keys in causes:
        attempt = failed.setdefault(subject, begun[subject] | {"keys": []})
        attempt["problem"] = explain(cause) or repr(cause)
        attempt["retry_at"] = _after(attempt["tries"]) if is_passing(cause) else None
        attempt["keys"] = None if keys is None or attempt["keys"] is None else [*{*attempt["keys"], *keys}]
    return failed


def _after(tries: int) -> float:
    return time.time() + min(FIRST_PAUSE_SECONDS << min(tries - 1, 20), _LONGEST_PAUSE_SECONDS)
