"""`[dedup]`. Its keys serve three steps: evaluation files, repeated lines, and copies of documents."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from corpus_assets.config.locations import Location, absolute_location
from corpus_assets.config.section import Section

_BANDS = {0.5: 64, 0.6: 32, 0.8: 16}  # by the lowest threshold that they serve


class Dedup(Section):
    table = "dedup"

    method: Literal["none", "exact", "minhash"] = "none"
    prefer: list[str] = []  # the sources whose copy stays, the first most of all
    threshold: float = Field(default=0.8, ge=0.5, le=1)
    shingle_chars: int = Field(default=5, ge=1, le=64)
    max_line_repeats: int | None = Field(default=None, ge=1)
    against: list[Location] = []
    against_words: int = Field(default=12, ge=1, le=100)

    @property
    def bands(self) -> int:
        """The number of MinHash bands. More and narrower bands find less similar pairs."""
        return _BANDS[self._band_threshold()]

    @property
    def least_similarity(self) -> float:
        return self.threshold if self.method == "minhash" else 1

    def named_sources(self) -> list[str]:
        return self.prefer

    def files(self) -> list[str]:
        return [*map(str, self.against)]

    def rewrites_unevenly(self) -> bool:
        return self.max_line_repeats is not None

    def for_signing(self) -> "Dedup":
        """Return the settings that decide signatures, in one form for all that give the same ones."""
        if self.method != "minhash":
            return Dedup().only("method")
        signing = self.only("method", "shingle_chars")
        return signing.model_copy(update={"threshold": self._band_threshold()})

    def with_absolute_paths(self, folder: Path) -> Self:
        return self.model_copy(update={"against": [absolute_location(folder, one) for one in self.against]})

    def _band_threshold(self) -> float:
        return max(least for least in _BANDS if least <= self.threshold)
