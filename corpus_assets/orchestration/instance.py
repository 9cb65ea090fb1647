"""The Dagster instance that `build` and `ui` share."""

import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, TextIO

import dagster as dg
import psutil
import yaml

from corpus_assets.engine import Corpus
from corpus_assets.errors import MAKE_ROOM, CorpusError, SettingsError, explain
from corpus_assets.orchestration import private_api
from corpus_assets.storage import Disk, digest
from corpus_assets.storage.disk import state_folder
from corpus_resources.extras import require_extra

_SETTINGS = """\
telemetry:
  enabled: false
nux:  # the dialog that asks for an e-mail address
  enabled: false
# Capturing a step's standard output would start two processes for each step.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
run_queue:
  dequeue_interval_seconds: 1
retention:  # the sensors look every few seconds
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
concurrency:  # one build at a time has the lock, so the others wait in the queue
  pools:
    granularity: run
    default_limit: 1
"""
_NETWORK = re.compile(r"nfs\d?|cifs|smb\w*|lustre|gpfs|beegfs|ceph|wekafs|afs|fuse\.(sshfs|glusterfs|ceph\S*|juicefs)")
_UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


def dagster_home(corpus: Corpus) -> Path:
    return Path(corpus.settings.dagster.home or _local_disk(corpus).out / "dagster_home")


def _local_disk(corpus: Corpus) -> Disk:
    """Return a disk of this machine for Dagster's SQLite files. A network file system can corrupt them in WAL mode."""
    home = corpus.store.home.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if home.is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    if not _NETWORK.fullmatch(kind) or not isinstance(corpus.store, Disk):
        return Disk(corpus.store.home)
    (local := Disk(state_folder(f"{home.name}-{digest(str(home))[:12]}"))).create()
    return local


def open_instance(corpus: Corpus) -> dg.DagsterInstance:
    home = dagster_home(corpus)
    if not corpus.settings.dagster.home and not home.exists():
        with explaining_faults(corpus):
            _set_up(home, _local_disk(corpus).scratch())
    try:
        settings = yaml.safe_load((home / "dagster.yaml").read_bytes()) or {}
        if "postgres" in settings.get("storage", {}):
            require_extra("postgres", "dagster_postgres", "dagster-postgres 'sqlalchemy<2.1'")
        return private_api.open_instance(home)
    except FileNotFoundError:
        raise SettingsError(f"There is no dagster.yaml in {home}. Write one, or drop `home` under [dagster].") from None
    except Exception as error:  # Dagster and its databases raise all kinds
        if fault := _database_fault(corpus, error):
            raise fault from None
        if explain(error):
            raise
        cause = " ".join(re.sub(r"://\S*@", "://", str(error.__cause__ or error)).split())
        raise CorpusError(f"Cannot open Dagster's instance in {home}: {cause}") from None


class _WithoutLogFaults:
    """A stream that drops the SQL error that Dagster prints for each event that it cannot store, and then raises."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return 0 if text.startswith("Exception while writing logger call") else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def explaining_faults(corpus: Corpus) -> Iterator[None]:
    """Turn a failure of Dagster's SQLite files, which comes wrapped in SQL and tracebacks, into one message."""
    try:
        with redirect_stderr(_WithoutLogFaults(sys.stderr)):
            yield
    except Exception as error:
        if fault := _database_fault(corpus, error):
            raise fault from None
        raise


def _database_fault(corpus: Corpus, error: BaseException | None) -> CorpusError | None:
    chain: list[BaseException] = []
    while error and error not in chain:  # Dagster raises a step's error again inside its wrapper, which makes a ring
        chain.append(error)
        error = error.__cause__ or error.__context__
    home, said = dagster_home(corpus), next((str(one) for one in chain if isinstance(one, sqlite3.DatabaseError)), "")
    if any(words in said for words in ("disk is full", "disk I/O error", "unable to open")):
        return CorpusError(f"Cannot write to {home}: the disk is full, or limits the size of files. {MAKE_ROOM}")
    if any(words in said for words in ("malformed", "not a database", "no such table")):
        return CorpusError(f"Dagster's run history is damaged ({said}). Delete {home}; it holds no data.")
    return None


def _set_up(home: Path, staged: Path) -> None:
    """Make an instance aside and move it in, since Dagster cannot open databases that it was killed while making."""
    staged.mkdir()
    (staged / "dagster.yaml").write_text(_SETTINGS)
    with private_api.open_instance(staged) as instance:
        private_api.create_tables(instance)
    staged.rename(home)


def close_orphans(instance: dg.DagsterInstance, tags: dict[str, str] | None = None) -> None:
    """Fail the runs with these tags, which the caller knows were killed. Dagster would show them running for ever."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNDER_WAY, tags=tags)):
        private_api.mark_failed(instance, record.dagster_run, "The process of this run was killed.")
