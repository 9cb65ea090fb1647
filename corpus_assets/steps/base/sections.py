"""The pages or the chapters of books. A book's lines are those of its extracted text, so these tell people more."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

SECTION_KEYS = ("page", "chapter")


class Sections(TypedDict):
    lines: list[int]  # on which each begins
    titles: NotRequired[list[str]]  # of chapters; without them, the sections are pages


class Section(TypedDict, total=False):
    page: int
    chapter: str


def section_at(line: int, sections: Sections | None) -> Section:
    """Return the page or the chapter of a line, if its file has any.

    >>> section_at(7, {"lines": [1, 5, 5, 9]}), section_at(7, {"lines": [1, 5], "titles": ["", "Storms"]})
    ({'page': 3}, {'chapter': 'Storms'})
    """
    if not sections:
        return {}
    number = bisect_right(sections["lines"], line)
    if "titles" not in sections:
        return {"page": number}
    title = sections["titles"][number - 1]
    return {"chapter": title} if title else {}


def section_in_words(origin: Mapping[str, object]) -> str:
    """Return what follows a file and a line in a book, and nothing for another file.

    >>> section_in_words({"page": 3}), section_in_words({"chapter": "Storms"}), section_in_words({"page": None})
    (' (page 3)', ' (chapter "Storms")', '')
    """
    if origin.get("page"):
        return f" (page {origin['page']})"
    return f' (chapter "{origin["chapter"]}")' if origin.get("chapter") else ""


def without_empty_sections(origin: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row of a table, which has the columns `SECTION_KEYS` whatever its file is, as JSON shows it."""
    return {name: value for name, value in origin.items() if value is not None or name not in SECTION_KEYS}
