"""Failures that a user can mend. Each message gives the cause and the fix."""

import errno
from concurrent.futures import BrokenExecutor

from corpus_resources.extras import MissingExtraError

MAKE_ROOM = "Make room and build again, which resumes where this build ended."
OUT_OF_ROOM = {  # by errno
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT], f"the disk is full. {MAKE_ROOM}"),
    errno.EFBIG: "it is over the limit on the size of a file. Raise that limit (`ulimit -f`), or lower `size_mb` "
    "under [shards] and `chunk_mb` under [compute].",
}


class CorpusError(Exception):
    """The data, the disk or a service failed."""

    exit_code = 1


class SettingsError(CorpusError):
    """A flag or a setting is wrong."""

    exit_code = 2


class PassingError(CorpusError):
    """A fault that may go with no change to the raw files or the settings, so it is worth trying again."""


class TokenizerError(SettingsError, PassingError):
    """A tokenizer cannot be loaded. Its name may be wrong, or the Hub out of reach."""


class EmptyRawError(CorpusError):
    """RAW holds no data file."""


class NoRecordsError(CorpusError):
    """No source has a record left."""


class CheckError(CorpusError):
    """Output failed a check, so it was not kept."""

    def __init__(self, check: str, problem: str) -> None:
        super().__init__(check, problem)
        self.check = check

    def __str__(self) -> str:
        return "The check {} failed: {}".format(*self.args)


class BadRecordError(CorpusError):
    """A line that cannot be read. `line` counts from 0 in the bytes that were given to the reader."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line = line
        self.problem = problem


def is_passing(error: Exception) -> bool:
    """Return whether trying again may help. Only bad data and wrong settings are known to fail again."""
    return isinstance(error, PassingError) or not isinstance(error, CorpusError)


def cut(text: str, length: int) -> str:
    """Return the start of a user's text. The ellipsis tells `Corpus.shown` that the last word may be half a value."""
    return f"{text[:length]}…" if len(text) > length else text


def some_of(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (" and others" if len(names) > most else "")


def explain(error: BaseException) -> str | None:
    """Return what to tell the user, or None if the fault is this program's."""
    if isinstance(error, BrokenExecutor):
        return "A worker was killed, perhaps for lack of memory. Build again, with fewer --workers."
    if isinstance(error, CorpusError | MissingExtraError):
        return str(error)
    if isinstance(error, OSError) and error.errno in OUT_OF_ROOM:
        return f"Cannot write {error.filename or 'a temporary file'}: {OUT_OF_ROOM[error.errno]}"
    return str(error) if isinstance(error, OSError) else None
