"""`[segmenter]`: how Chinese text is cut into words."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator

from corpus_assets.config import Section
from corpus_assets.config.locations import PLUG_IN, absolute_path, absolute_plug_in
from corpus_assets.config.plug_ins import SEGMENTER, function_version
from corpus_assets.errors import SettingsError
from corpus_assets.storage import version_of
from corpus_resources.extras import require_extra

_LIBRARIES = {"rjieba": "rjieba", "cutword": "cutword-lite"}


class Segmenter(Section):
    table = "segmenter"

    name: str = "rjieba"
    words: list[str] = []
    words_file: str | None = None

    def version(self) -> str | None:
        """Return the version of a built-in segmenter's library, or a hash of the file that a plug-in starts from."""
        if library := _LIBRARIES.get(self.name):
            require_extra(self.name, self.name, library)
            return version_of(library)
        return function_version(self.name, SEGMENTER)

    def own_words(self) -> list[str]:
        """Return the words to keep whole. A line of the file may go on after its word, as in jieba's dictionaries."""
        try:
            lines = Path(self.words_file).read_text("utf-8-sig").splitlines() if self.words_file else []
        except (OSError, ValueError) as error:
            raise SettingsError(f"Cannot read `words_file` {self.words_file} as UTF-8: {error}") from None
        return sorted({word for line in [*self.words, *lines] for word in line.split()[:1]})

    def cache_key(self) -> dict[str, Any]:
        """What the files hold counts, and not where they lie."""
        return {"name": Path(self.name).name, "version": self.version(), "words": self.own_words()}

    def files(self) -> list[str]:
        return [self.name, self.words_file] if self.words_file else [self.name]

    def with_absolute_paths(self, folder: Path) -> Self:
        words_file = self.words_file and str(absolute_path(folder, self.words_file))
        return self.model_copy(update={"name": absolute_plug_in(folder, self.name), "words_file": words_file})

    @field_validator("name")
    @classmethod
    def _known_or_plugged_in(cls, name: str) -> str:
        if not re.fullmatch(f"rjieba|cutword|{PLUG_IN}", name):
            raise ValueError(f"should be 'rjieba', 'cutword', 'module:function' or 'file.py:function', not {name!r}")
        return name
