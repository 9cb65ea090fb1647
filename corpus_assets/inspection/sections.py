"""Adds the page or the chapter to a file and a line, where the file is a book."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from corpus_assets.engine import Corpus, Row
from corpus_assets.steps.base.sections import Section, section_at
from corpus_assets.steps.clean.step import CleanManifest


class Books:
    """The sections of the books in some sources."""

    def __init__(self, corpus: Corpus, cleaned: Iterable[CleanManifest]) -> None:
        books = (book for manifest in cleaned for book in manifest.about.get("books", {}).items())
        self._sections = {_printable(file): sections for file, sections in books}
        self._shown = cache(corpus.shown)  # a title is text, and may hold what was taken out

    def __bool__(self) -> bool:
        return bool(self._sections)

    def section(self, file: str, line: int) -> Section:
        section = section_at(line, self._sections.get(_printable(file)))
        return {"chapter": self._shown(section["chapter"])} if "chapter" in section else section

    def placed(self, row: Mapping[str, Any]) -> Row:
        """Return a row with the section after its line, and after that of the record which it is a copy of."""
        placed: Row = {}
        for name, value in row.items():
            placed[name] = self.placed(value) if name == "duplicate_of" else value
            if name == "line":
                placed.update(self.section(row["file"], value))
        return placed


def _printable(file: str) -> str:
    """Return a name as tables have it, which hold only Unicode."""
    return file.encode(errors="backslashreplace").decode()
