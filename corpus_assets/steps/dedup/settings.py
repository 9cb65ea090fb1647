"""`[dedup]`, and which copy of a repeated document stays."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from corpus_assets.config import Location, Section, Settings
from corpus_assets.config.locations import absolute_location
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.split.settings import Split

HELD_OUT_WORDS = 50  # in a row; so many are not shared by chance
_BANDS = {0.5: 64, 0.6: 32, 0.8: 16}  # by the lowest threshold that they serve


class Dedup(Section):
    table = "dedup"

    method: Literal["none", "exact", "minhash"] = "none"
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


def finds_duplicates(settings: Settings) -> bool:
    """Return whether copies are sought. Even with dedup off, they are wherever they could land in both splits."""
    split = settings[Split]
    is_any_named = bool(split.valid or (split.train and split.fraction))
    return settings[Dedup].method != "none" or is_any_named or _hashes_may_differ(settings)


def is_rewritten_unevenly(settings: Settings) -> bool:
    return any(section.rewrites_unevenly() for section in settings.sections)


def copies_may_differ(settings: Settings) -> bool:
    """Return whether a text that two sources have may come out in two forms."""
    return bool(settings[Clean].by_source) or is_rewritten_unevenly(settings)


def rank(settings: Settings, source: str) -> tuple[bool, bool, str]:
    """Return a source's position in the order of sources. Of two copies, the one in the earlier source stays."""
    split = settings[Split]
    return source not in split.valid, settings[Dedup].method == "none" and source not in split.train, source


def sources_before(settings: Settings, source: str, sources: Iterable[str]) -> list[str]:
    """Return, in order, those of `sources` whose texts this source may not repeat."""
    own = rank(settings, source)
    compares_own_kind = settings[Dedup].method != "none" or _hashes_may_differ(settings)
    limit = own if compares_own_kind else own[:2]
    earlier = sorted(other for one in sources if (other := rank(settings, one)) < limit)
    return [] if source in settings[Split].valid else [name for _, _, name in earlier]


def _hashes_may_differ(settings: Settings) -> bool:
    """Return whether the hash may send two copies of a text to different splits."""
    return bool(settings[Split].fraction) and is_rewritten_unevenly(settings)
