"""Lists the files at a path or an S3 URL, before it is decided which of them are data."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.storage.store import STAMP
from corpus_assets.storage.written import WRITTEN
from corpus_resources.s3 import s3

OUTPUT = "an output folder"
OUT_NAMES = ("datasets", "megatron", "bin", "store", "dagster_home", "report.html", WRITTEN)  # all that OUT holds


@dataclass(frozen=True)
class Entry:
    name: str  # relative to the listed location; empty if that is this file itself
    path: str
    size: int = 0
    signature: tuple[int | str, ...] = ()  # changes with any edit, even one that puts the modification time back
    problem: str | None = None  # the reason to skip it


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.split("/") if part != "..")


def on_disk(location: Path, out: Path | None) -> list[Entry]:
    return [*_Walk(out).below(location, "", frozenset())] if location.is_dir() else [_file("", location)]


def in_bucket(url: str, out: str | None) -> list[Entry]:
    s3().reach(url)
    stats = s3().stats(url)
    outputs = {name.removesuffix(STAMP) for name in stats if name.endswith(f"/{STAMP}")}
    if out and out.startswith(f"{url}/") and (inner := f"{out[len(url) + 1 :]}/") not in outputs:
        _refuse_to_hide(out, (name.removeprefix(inner) for name in stats if name.startswith(inner)))
        outputs |= {inner for name in stats if name.startswith(inner)}
    entries = [Entry(folder[:-1], f"{url}/{folder}", problem=OUTPUT) for folder in sorted(outputs)]
    for name, (size, etag) in stats.items():
        if not name.startswith(tuple(outputs)):
            problem = "a nameless folder" if "//" in f"/{name}" else None
            entries.append(Entry(name, f"{url}/{name}" if name else url, size, (size, etag), problem))
    return entries


def _refuse_to_hide(out: object, names: Iterable[str]) -> None:
    """Fail if an OUT inside RAW holds files of the user's, since a build skips that folder."""
    if name := next((name for name in names if not is_hidden(name) and name.split("/")[0] not in OUT_NAMES), None):
        raise SettingsError(
            f"{out} lies in RAW and holds {name}, which a build would then pass over. Choose another -o."
        )


class _Walk:
    def __init__(self, out: Path | None) -> None:
        self._out = out and out.resolve()
        self._written = [(out / name).resolve() for name in OUT_NAMES] if out else []

    def below(self, folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[Entry]:
        ancestors |= {folder.resolve()}
        for item in sorted(os.scandir(folder), key=lambda item: item.name):
            name = prefix + item.name
            if is_hidden(item.name):
                yield Entry(name, item.path)
                continue
            real = Path(item).resolve() if item.is_symlink() or item.is_dir() else None
            if real and any(map(real.is_relative_to, self._written)):
                raise SettingsError(
                    f"{item.path} is {real}, which a build would write over. Copy it into RAW, or choose another -o."
                )
            if not (real and item.is_dir()):
                yield _file(name, item)
            elif (is_output := (real / STAMP).is_file()) or real == self._out:
                is_output = is_output or (real / WRITTEN).is_file()
                _refuse_to_hide(item.path, () if is_output else (path.name for path in real.iterdir()))
                yield Entry(name, item.path, problem=OUTPUT)
            elif real in ancestors:
                yield Entry(name, item.path, problem="a link to a folder above")
            else:
                yield from self.below(Path(item), f"{name}/", ancestors)


def _file(name: str, file: Path | os.DirEntry[str]) -> Entry:
    path = os.fspath(file)
    if file.is_symlink() and not Path(path).exists():  # it may be a whole source, on a disk that is not mounted
        raise CorpusError(f"{path} links to something that is not there. Mend the link or remove it.")
    status = file.stat()
    signature = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return Entry(name, path, status.st_size, signature, None if file.is_file() else "not a regular file")
