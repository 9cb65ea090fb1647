"""Loads users' own functions, which settings name as `module:function` or `file.py:function`."""

import pkgutil
import runpy
import socket
import sys
from collections.abc import Callable
from functools import cache
from importlib import util
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, cast

import xxhash

from corpus_assets.errors import CorpusError, SettingsError

FILTER, SCORER, SEGMENTER = "`function` under [filter]", "`score` under [filter]", "`name` under [segmenter]"
_imported: dict[str, str | None] = {}  # the version in which each module was imported


def load_function(name: str, setting: str) -> Callable[[Any], Any]:
    return _load(name, setting, function_version(name, setting))


def function_version(name: str, setting: str) -> str | None:
    """Return a hash of the file or module in which the function is named, without running it."""
    location = name.rpartition(":")[0]
    path = Path(location) if location.endswith(".py") else _module_file(location)
    if path is None or (location.endswith(".py") and not path.is_file()):
        raise SettingsError(f"Cannot load {name!r}: {location} was not found. Check {setting}.")
    return xxhash.xxh3_128_hexdigest(path.read_bytes()) if path.is_file() else None


def require_version(name: str, setting: str, version: str | None) -> None:
    """Fail if a worker's file is not the `version` that the coordinator saw, under which its results are stored."""
    if function_version(name, setting) != version:
        raise CorpusError(
            f"The file of {name!r} on {socket.gethostname()} is not the one that this build began with. "
            "Give every worker the same file, and build again."
        )


def _module_file(module: str) -> Path | None:
    top, *inner = module.split(".")
    spec = util.find_spec(top)
    for name in inner:  # follow the name as far as there are files; a package may make the rest as it runs
        spec = spec and (PathFinder.find_spec(name, [*(spec.submodule_search_locations or ())]) or spec)
    return Path(spec.origin or "") if spec else None


@cache
def _load(name: str, setting: str, version: str | None) -> Callable[[Any], Any]:
    location, _, function = name.rpartition(":")
    if location.endswith(".py"):
        sys.path.append(str(Path(location).parent))  # last, so that no file of the user's hides a library
    elif _imported.setdefault(location, version) != version:  # a worker outlives edits, so it imports again
        _imported[location] = version
        sys.modules.pop(location, None)
    try:
        found = runpy.run_path(location)[function] if location.endswith(".py") else pkgutil.resolve_name(name)
    except Exception as error:  # the user's own code runs here
        raise SettingsError(f"Cannot load {name!r}: {error!r}. Check {setting}.") from None
    return cast(Callable[[Any], Any], found)
