"""The record of the files that builds wrote outside `store/`. No other file there is overwritten or deleted.

The record lies beside the store, so it survives the store's deletion. A name is entered before its file appears, and
removed after the file has gone. It also has what a build must know even without the store: a hash of where RAW was,
which tells whose corpus the files are, and the steps that `definitions` was given.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from corpus_assets.errors import PassingError

if TYPE_CHECKING:
    from corpus_assets.storage.store import Store

WRITTEN = "written.json"
_KEY = "written by corpus-assets"


class _Content(NamedTuple):
    folders: dict[str, list[str]] | None = None
    raw: str | None = None
    steps: Sequence[str] = ()


class Written:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._parsed: tuple[bytes | None, _Content] = (None, _Content())

    def by_folder(self) -> dict[str, list[str]] | None:
        """Return the names of our files by folder, or None if the record is missing or damaged."""
        return self._content().folders

    def names(self, folder: str) -> set[str]:
        return {*(self.by_folder() or {}).get(folder, ())}

    def raw(self) -> str | None:
        return self._content().raw

    def note_raw(self, raw: str) -> None:
        self._save(self._content()._replace(raw=raw))

    def steps(self) -> list[str]:
        return [*self._content().steps]

    def note_steps(self, steps: list[str]) -> None:
        if steps != self.steps():
            self._save(self._content()._replace(steps=steps))

    def is_a_users_file(self) -> bool:
        """Return whether a file of the record's name is there that is neither the record nor what is left of it."""
        data = self._store.read(WRITTEN) or b""
        return bool(data.strip(b"\0")) and not record_of({}).startswith(data[: len(_KEY)])

    def begin(self, folders: dict[str, list[str]], save: bool) -> None:
        """Create the record, or for a dry run only pretend to. It replaces a damaged record."""
        if self.is_a_users_file():
            raise self._in_the_way(WRITTEN)
        if save:
            self._store.write(WRITTEN, record_of(folders))
        else:
            self._store.shadows = {**self._store.shadows, WRITTEN: lambda: record_of(folders)}

    def require_free(self, folder: str, names: Iterable[str]) -> None:
        new = sorted({*names} - self.names(folder))
        stats = self._store.each(self._store.stat, [f"{folder}/{name}" for name in new])
        # The record is read again, since another thread may have entered and written a file meanwhile.
        if taken := [name for name, stat in zip(new, stats, strict=True) if stat and name not in self.names(folder)]:
            raise self._in_the_way(f"{folder}/{taken[0]}", len(taken) - 1)

    @contextmanager
    def changing(self, folder: str, names: Iterable[str]) -> Iterator[set[str]]:
        """Yield the names of our files in a folder, which the caller then replaces with `names`."""
        before, after = self.names(folder), {*names}
        self.require_free(folder, after)
        self.enter(folder, before | after)
        yield before
        self.enter(folder, after)

    def enter(self, folder: str, names: Iterable[str]) -> None:
        entered = {*names}
        if entered != self.names(folder):
            folders = (self.by_folder() or {}) | {folder: [*entered]}
            self._save(self._content()._replace(folders=folders))

    def _save(self, content: _Content) -> None:
        self._store.write(WRITTEN, record_of(content.folders or {}, content.raw, content.steps))

    def _content(self) -> _Content:
        data, parsed = self._store.read(WRITTEN), self._parsed
        if data != parsed[0]:
            try:
                stored = json.loads(data or b"")
                parsed = data, _Content(stored[_KEY], stored.get("raw"), stored.get("steps", ()))
            except (ValueError, KeyError, TypeError):
                parsed = data, _Content()
            self._parsed = parsed
        return parsed[1]

    def _in_the_way(self, path: str, more: int = 0) -> PassingError:
        return PassingError(
            f"{self._store.out}/{path} is in the way, and there is no record that corpus-assets wrote it. "
            f"Move it{f' and the {more} beside it' if more else ''}, or choose another folder with -o."
        )


def record_of(folders: Mapping[str, Iterable[str]], raw: str | None = None, steps: Sequence[str] = ()) -> bytes:
    names = {folder: sorted(names) for folder, names in sorted(folders.items()) if names}
    return json.dumps({_KEY: names, "raw": raw, "steps": steps}).encode() + b"\n"
