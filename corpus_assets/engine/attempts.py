"""The sources whose last build did not finish, and when a trigger may try each again.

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
class PartitionFailure:
    error: CorpusError | OSError
    keys: list[str]  # the tasks to resume from

    def __str__(self) -> str:
        return explain(self.error) or ""


class PartitionsError(CorpusError):
    """These partitions failed. The others that were asked for are done."""

    def __init__(self, failures: dict[Partition, PartitionFailure]) -> None:
        # A full disk fails every partition at a file of its own, and is told only once.
        causes = {getattr(f.error, "errno", None) in OUT_OF_ROOM or str(f): str(f) for f in failures.values()}
        super().__init__("\n".join(causes.values()))
        self.failures = failures
        self.exit_code = max(getattr(failure.error, "exit_code", 1) for failure in failures.values())


class Attempt(TypedDict):
    state: str  # of the source when the attempt began
    problem: str | None  # None while it runs, or if it was stopped
    keys: list[str] | None  # the tasks to resume from, if they are known
    tries: int  # in a row
    retry_at: float | None  # None if no trigger is to try again


class Attempts:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus, irrelevant = corpus, {"schedule", "out", "publish", "dagster", "mix"}
        self._settings = digest(corpus.settings.model_dump(mode="json", exclude=irrelevant))

    def state(self, source: str) -> str:
        """Hash a source's files and the settings. The cache keys add the files that settings name, such as plug-ins."""
        corpus = self._corpus
        if mix := corpus.settings.of(source).mix:
            return digest(
                source, [one.model_dump() for one in mix.values()], [*map(self.state, corpus.listing.sources)]
            )
        if source not in corpus.listing.sources:  # its output may go once another source has records
            return digest(self._settings, source, corpus.has_records())
        keys = [corpus.cache_key(replace(asset, source=source)) for asset in corpus.graph.assets() if not asset.branch]
        files = [corpus.listing.signatures[name] for name in [source, *sorted(corpus.awaited_sources(source))]]
        return digest(self._settings, keys, source, files)

    def unfinished(self) -> dict[str, Attempt]:
        """Return the attempts that did not succeed, for the sources that have not changed since."""
        return {source: attempt for source, attempt in self._read().items() if attempt["state"] == self.state(source)}

    def failures(self) -> dict[str, str]:
        return {source: attempt["problem"] for source, attempt in self.unfinished().items() if attempt["problem"]}

    def stop(self) -> None:
        """Note that a user stopped the build that is ending, so that no trigger starts it again."""
        self._write(
            {source: one if one["problem"] else one | {"retry_at": None} for source, one in self._read().items()}
        )

    def forget_outdated(self) -> None:
        """Forget the attempts at sources that have changed since. Their problems may quote a file that is gone."""
        self._write(self.unfinished())

    def forget_stopped(self) -> None:
        self._write({source: attempt for source, attempt in self._read().items() if attempt["problem"]})

    @contextmanager
    def building(self, sources: Iterable[str]) -> Iterator[None]:
        """Record an attempt at these sources, before it begins so that even a kill leaves a trace. Hold the lock."""
        others, mine = self.unfinished(), {}
        for source in sources:
            tries = others.pop(source)["tries"] + 1 if source in others else 1
            mine[source] = Attempt(
                state=self.state(source), problem=None, keys=None, tries=tries, retry_at=_after(tries)
            )
        self._write(others | mine)

        def failed(source: str, error: Exception, keys: list[str] | None) -> None:
            attempt = others.setdefault(source, mine[source])
            attempt["problem"] = explain(error) or repr(error)
            attempt["retry_at"] = _after(attempt["tries"]) if is_passing(error) else None
            attempt["keys"] = None if keys is None else [*{*(attempt["keys"] or ()), *keys}]

        try:
            yield
        except Exception as error:
            if isinstance(error, PartitionsError):
                for partition, failure in error.failures.items():
                    failed(partition.source, failure.error, failure.keys)
            else:
                for source in mine:
                    failed(source, error, None)
            self._write(others)
            raise
        self._write(others)

    def _read(self) -> dict[str, Attempt]:
        saved = self._corpus.store.read_json(_FILE) or {}
        return {source: {"tries": 1, "retry_at": None} | one for source, one in saved.items()}  # 0.2 stored neither

    def _write(self, attempts: dict[str, Attempt]) -> None:
        self._corpus.store.write_json(_FILE, attempts)


def _after(tries: int) -> float:
    return time.time() + min(FIRST_PAUSE_SECONDS << min(tries - 1, 20), _LONGEST_PAUSE_SECONDS)
