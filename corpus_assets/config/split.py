"""`[split]`: how much goes to valid, and which sources go to one split whole. Filters and dedup heed it too."""

from typing import Self

from pydantic import Field, model_validator

from corpus_assets.config import Section, Settings


class Split(Section):
    table = "split"

    valid_fraction: float | None = Field(default=None, ge=0, le=1)
    seed: int = Field(default=0, ge=0, lt=1 << 64)
    train: list[str] = []
    valid: list[str] = []

    @property
    def fraction(self) -> float:
        """The share that goes to valid: by default 1%, or nothing where sources are named as valid."""
        if self.valid_fraction is None:
            return 0.0 if self.valid else 0.01
        return self.valid_fraction

    def for_source(self, source: str, settings: Settings) -> Self:
        """Return the settings for one source. `valid` then holds that source alone, if it was named there."""
        fraction = 0.0 if source in self.train else 1.0 if source in self.valid else self.fraction
        valid = [source] if source in self.valid else []
        return self.model_copy(update={"valid_fraction": fraction, "train": [], "valid": valid})

    def named_sources(self) -> list[str]:
        return [*self.train, *self.valid]

    @model_validator(mode="after")
    def _one_split_each(self) -> Self:
        if both := {*self.train} & {*self.valid}:
            raise ValueError(f"the source {min(both)!r} is in both `train` and `valid`")
        return self
