"""Sources whose last build failed or was stopped. Nothing retries one by itself until its files or settings change."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from corpus_assets.errors import OUT_OF_ROOM, CorpusError, explain
from corpus_assets.store.boxes import Partition, boxes_of
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.identity import digest

_FILE = "store/attempts.json"


@dataclass(frozen=True)
class Failure:
    error: CorpusError | OSError
    keys: list[str]  # the tasks to resume from

    def __str__(self) -> str:
        return explain(self.error) or ""


def _is_out_of_room(error: Exception) -> bool:
    return getattr(error, "errno", None) in OUT_OF_ROOM


class PartitionsError(CorpusError):
    """These partitions failed. The others that were asked for are done."""

    def __init__(self, failures: dict[Partition, Failure]) -> None:
        # A full disk fails every partition at a file of its own.
        causes = {_is_out_of_room(f.error) or str(f): str(f) for f in failures.values()}
        super().__init__("\n".join(causes.values()))
        self.failures = failures
        self.exit_code = max(getattr(failure.error, "exit_code", 1) for failure in failures.values())


class Attempts:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._settings = digest(
            corpus.settings.model_dump(mode="json", exclude={"schedule", "out", "publish", "dagster"})
        )

    def state(self, source: str) -> str:
        """The recipes are in it for the files that settings name, such as a plug-in."""
        if source not in self._corpus.listing.sources:  # its output may go once another source has records
            return digest(self._settings, source, self._corpus.has_records())
        recipes = [self._corpus.recipe(Partition(box, source)) for box in boxes_of(self._corpus.settings, "source")]
        return digest(self._settings, recipes, source, self._corpus.listing.signature(source))

    def unfinished(self) -> dict[str, dict[str, Any]]:
        """By source. An attempt with no `problem` is still running, or was stopped."""
        return {source: attempt for source, attempt in self._read().items() if attempt["state"] == self.state(source)}

    def forget_stopped(self) -> None:
        self._write({source: attempt for source, attempt in self._read().items() if attempt["problem"]})

    @contextmanager
    def making(self, sources: Iterable[str]) -> Iterator[None]:
        """The caller holds the lock. The attempt is noted first, so that even a kill leaves a trace."""
        mine: dict[str, dict[str, Any]] = {
            source: {"state": self.state(source), "problem": None, "keys": None} for source in sources
        }
        others = {source: attempt for source, attempt in self.unfinished().items() if source not in mine}
        self._write(others | mine)
        try:
            yield
        except PartitionsError as error:
            for partition, failure in error.failures.items():
                attempt = others.setdefault(partition.source, mine[partition.source] | {"keys": []})
                attempt |= {"problem": str(failure), "keys": attempt["keys"] + failure.keys}
            self._write(others)
            raise
        except Exception as error:
            problem = explain(error) or repr(error)
            self._write(others | {source: attempt | {"problem": problem} for source, attempt in mine.items()})
            raise
        self._write(others)

    def _read(self) -> dict[str, dict[str, Any]]:
        return self._corpus.store.read_json(_FILE) or {}

    def _write(self, attempts: dict[str, dict[str, Any]]) -> None:
        self._corpus.store.write_json(_FILE, attempts)
