"""Checks for the optional libraries that only some settings need."""

from importlib import util


class MissingExtraError(ImportError):
    exit_code = 2


def require_extra(extra: str, module: str, library: str | None = None) -> None:
    if not util.find_spec(module):
        raise MissingExtraError(f"These settings need the extra `{extra}`: pip install {library or module}")
