"""Detects code repositories in RAW. Code is read only on request, so their few other files would be the corpus."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from posixpath import basename, split

from corpus_assets.config import Location
from corpus_assets.errors import SettingsError
from corpus_assets.steps.read.files.endings import BUILD_FILES, MARKUPS, endings_of
from corpus_assets.steps.read.settings import Read

_MOST_NAMED = 10


def include_line(names: Collection[str]) -> str:
    """Return the `include` that reads these files. It names a few data files, since `*.txt` would take a licence."""
    data = {basename(name) for name in names if endings_of(name)[1] not in ("", *MARKUPS)}
    named = data if len(data) <= _MOST_NAMED else set()
    endings = (endings_of(name)[1:] for name in names if basename(name) not in named)
    patterns = {f"*{ending}{'.*' if compression else ''}" for ending, compression in endings if ending}
    return f"include = {json.dumps(sorted(patterns | named), ensure_ascii=False)}"


def refuse_a_repository(
    location: Location,
    code: dict[str, int],
    data: dict[str, int],
    passed_over: Iterable[str],
    settings_of: Callable[[str], Read],
) -> None:
    """Fail if a folder with a build file holds mostly code. `code` and `data` give the size of each file by name."""
    markers = (split(name) for name in passed_over)
    roots = {folder for folder, file in markers if file in (".git", "setup.py") or BUILD_FILES.fullmatch(file)}
    code_in, data_in = (_by_root(files, roots if data else {""}) for files in (code, data))
    for root, own_code in sorted(code_in.items()):
        own_data = data_in.get(root, {})
        has_many_modules = len(own_code) >= max(len(own_data), 3)
        is_mostly_code = sum(own_code.values()) * (10 if has_many_modules else 1) > sum(own_data.values())
        if is_mostly_code and (own_data or "/" not in root) and not settings_of(f"{root}/".lstrip("/")).include:
            source = root.partition("/")[0]
            table = f"read.by_source.{json.dumps(source, ensure_ascii=False)}" if source else "read"
            names = [name for name in [*code, *data] if name.startswith(f"{source}/".lstrip("/"))]
            raise SettingsError(
                f"{location}/{root} holds mostly code, which is read only when asked for. To read it, put this in "
                f"corpus.toml:\n\n[{table}]\n{include_line(names)}\n\nTo leave it out, name it in `exclude`."
            )


def _by_root(files: dict[str, int], roots: set[str]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for name, size in files.items() if roots else ():
        parts = name.split("/")
        for root in roots.intersection("/".join(parts[:depth]) for depth in range(len(parts))):
            found[root][name] = size
    return found
