"""The record of the files that builds wrote outside `store/`. No other file there is overwritten or deleted.

It lies beside the store, so that it outlasts one that is deleted. A name is entered before its file appears, and struck
out after the file has gone.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from corpus_assets.errors import CorpusError

if TYPE_CHECKING:
    from corpus_assets.store.chunks import Store

WRITTEN = "written.json"
_KEY = "written by corpus-assets"


class Written:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._parsed: tuple[bytes | None, dict[str, list[str]] | None] = (None, None)
        self._unsaved: dict[str, list[str]] | None = None  # for a dry run

    def by_folder(self) -> dict[str, list[str]] | None:
        """None if there is no record, or it is damaged."""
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
        """Make the record. A damaged one is replaced, but not a file of the user's that has its name."""
        data = self._store.read(WRITTEN) or b""
        if data.strip(b"\0") and not _text({}).startswith(data[: len(_KEY)].decode(errors="replace")):
            raise self._in_the_way(WRITTEN)
        if save:
            self._store.write_text(WRITTEN, _text(folders))
        else:
            self._unsaved = folders

    def require_free(self, folder: str, names: Iterable[str]) -> None:
        new = sorted({*names} - self.names(folder))
        marks = self._store.each(self._store.mark, [f"{folder}/{name}" for name in new])
        # The record is read again, since another thread may have entered and written a file meanwhile.
        if taken := [name for name, mark in zip(new, marks, strict=True) if mark and name not in self.names(folder)]:
            raise self._in_the_way(f"{folder}/{taken[0]}", len(taken) - 1)

    @contextmanager
    def changing(self, folder: str, names: Iterable[str]) -> Iterator[set[str]]:
        """Yield our files in a folder. Inside, the caller makes `names` our files there."""
        before, after = self.names(folder), {*names}
        self.require_free(folder, after)
        self.enter(folder, before | after)
        yield before
        self.enter(folder, after)

    def enter(self, folder: str, names: Iterable[str]) -> None:
        if (names := {*names}) != self.names(folder):
            self._store.write_text(WRITTEN, _text((self.by_folder() or {}) | {folder: [*names]}))

    def _in_the_way(self, path: str, more: int = 0) -> CorpusError:
        return CorpusError(
            f"{self._store.out}/{path} is in the way, and there is no record that corpus-assets wrote it. "
            f"Move it{f' and the {more} beside it' if more else ''}, or choose another folder with -o."
        )


def _text(folders: dict[str, list[str]]) -> str:
    return json.dumps({_KEY: {folder: sorted(names) for folder, names in sorted(folders.items()) if names}}) + "\n"
