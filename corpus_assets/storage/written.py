"""The record of the files that builds wrote outside `store/`. No other file there is overwritten or deleted.

The record lies beside the store, so it survives the store's deletion. A name is entered before its file appears, and
removed after the file has gone.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from corpus_assets.errors import PassingError

if TYPE_CHECKING:
    from corpus_assets.storage.store import Store

WRITTEN = "written.json"
_KEY = "written by corpus-assets"


class Written:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._parsed: tuple[bytes | None, dict[str, list[str]] | None] = (None, None)
        self._unsaved: dict[str, list[str]] | None = None  # for a dry run

    def by_folder(self) -> dict[str, list[str]] | None:
        """Return the names of our files by folder, or None if the record is missing or damaged."""
        data, parsed = self._store.read(WRITTEN), self._parsed
        if data != parsed[0]:
            try:
                parsed = data, json.loads(data or b"")[_KEY]
            except (ValueError, KeyError, TypeError):
                parsed = data, None
            self._parsed = parsed
        return self._unsaved if parsed[1] is None else parsed[1]

    def names(self, folder: str) -> set[str]:
        return {*(self.by_folder() or {}).get(folder, ())}

    def begin(self, folders: dict[str, list[str]], save: bool) -> None:
        """Create the record. It replaces a damaged record, but never a user's file of the same name."""
        data = self._store.read(WRITTEN) or b""
        if data.strip(b"\0") and not _text({}).startswith(data[: len(_KEY)].decode(errors="replace")):
            raise self._in_the_way(WRITTEN)
        if save:
            self._store.write_text(WRITTEN, _text(folders))
        else:
            self._unsaved = folders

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
        if (names := {*names}) != self.names(folder):
            self._store.write_text(WRITTEN, _text((self.by_folder() or {}) | {folder: [*names]}))

    def _in_the_way(self, path: str, more: int = 0) -> PassingError:
        return PassingError(
            f"{self._store.out}/{path} is in the way, and there is no record that corpus-assets wrote it. "
            f"Move it{f' and the {more} beside it' if more else ''}, or choose another folder with -o."
        )


def _text(folders: dict[str, list[str]]) -> str:
    return json.dumps({_KEY: {folder: sorted(names) for folder, names in sorted(folders.items()) if names}}) + "\n"
