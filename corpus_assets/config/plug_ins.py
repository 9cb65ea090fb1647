"""Loads users' own functions and steps, which settings name as `module:name` or `file.py:name`."""

import pickle
import re
import socket
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module, util
from importlib.machinery import PathFinder, SourceFileLoader
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import xxhash

from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.storage import digest

T = TypeVar("T")
FILTER, SCORER, SEGMENTER = "`function` under [filter]", "`score` under [filter]", "`name` under [segmenter]"
STEPS = "`steps`"
_imported: dict[str, str | None] = {}  # the version in which each module was imported
_classes: dict[type, tuple[str, str | None]] = {}  # the name and the version under which each was loaded


def load_function(name: str, setting: str) -> Callable[[Any], Any]:
    return cast(Callable[[Any], Any], _load(name, setting, function_version(name, setting)))


def load_class(name: str, base: type[T]) -> type[T]:
    version = function_version(name, STEPS)
    found = _load(name, STEPS, version)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise SettingsError(f"{name!r} is no step. Subclass FilterStep or RewriteStep, and check {STEPS}.")
    _classes[found] = name, version
    return found


def class_version(kind: type) -> str | None:
    """Return a hash of the file of a class that `load_class` gave, and None for any other."""
    return _classes[kind][1] if kind in _classes else None


def with_code_of(kind: type, call: Callable[[], T]) -> Callable[[], T]:
    """Return a call for a worker, which first has to load the file of a user's class to unpickle anything from it."""
    return partial(_load_and_call, *_classes[kind], pickle.dumps(call)) if kind in _classes else call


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


def _load_and_call(name: str, version: str | None, pickled: bytes) -> Any:
    require_version(name, STEPS, version)
    _load(name, STEPS, version)
    return pickle.loads(pickled)()


def _module_file(module: str) -> Path | None:
    top, *inner = module.split(".")
    spec = util.find_spec(top)
    for name in inner:  # follow the name as far as there are files; a package may make the rest as it runs
        spec = spec and (PathFinder.find_spec(name, [*(spec.submodule_search_locations or ())]) or spec)
    return Path(spec.origin or "") if spec else None


@cache
def _load(name: str, setting: str, version: str | None) -> Any:
    location, _, attribute = name.rpartition(":")
    try:
        module = _run_file(Path(location), version) if location.endswith(".py") else _import(location, version)
        return attrgetter(attribute)(module)
    except Exception as error:  # the user's own code runs here
        cause = re.sub(r"plug_in_[0-9a-f]+", lambda _: Path(location).stem, repr(error))
        raise SettingsError(f"Cannot load {name!r}: {cause}. Check {setting}.") from None


def _import(module: str, version: str | None) -> ModuleType:
    if _imported.setdefault(module, version) != version:  # a worker outlives edits, so it imports again
        _imported[module] = version
        sys.modules.pop(module, None)
    return import_module(module)


def _run_file(file: Path, version: str | None) -> ModuleType:
    """Run a file as a module. Its name holds a hash, so it hides no library, and an edit makes it another module."""
    packages = [*takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents)]
    name = ".".join([*(folder.name for folder in reversed(packages)), f"plug_in_{digest(str(file), version)}"])
    if name in sys.modules:
        return sys.modules[name]
    # Last, so that the file finds its neighbours, and none of them hides a library.
    sys.path += {str(file.parent), str(file.parents[len(packages)])} - {*sys.path}
    loader = SourceFileLoader(name, str(file))
    spec = util.spec_from_file_location(name, file, loader=loader, submodule_search_locations=None)
    assert spec
    module = sys.modules[name] = util.module_from_spec(spec)
    try:
        exec(loader.source_to_code(file.read_bytes(), str(file)), vars(module))  # cached bytecode may miss an edit
    except BaseException:
        del sys.modules[name]
        raise
    return module
