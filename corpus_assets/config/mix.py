"""`[mix.NAME]`. A *mix* is one dataset, shuffled, that takes a set share of its tokens from each source.

It may have *stages*, which follow each other in that dataset with shares of their own.
"""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from corpus_assets.config.branch import Branch, identifier
from corpus_assets.config.section import Section
from corpus_assets.errors import SettingsError, some_of


class Blend(Section):
    """How many tokens to take, and which part of them from each source."""

    table = "mix.NAME"

    weights: dict[str, Annotated[float, Field(ge=0)]] | None = None
    temperature: float | None = Field(default=None, gt=0)
    sources: list[str] | None = Field(default=None, min_length=1)
    tokens: int | None = Field(default=None, ge=1)

    def named_sources(self) -> list[str]:
        return [*(self.weights or self.sources or ())]

    def includes(self, source: str) -> bool:
        return source in (self.named_sources() or [source])

    @field_validator("tokens", mode="before")
    @classmethod
    def _also_as_5e9(cls, tokens: object) -> object:
        return int(tokens) if isinstance(tokens, float) and tokens.is_integer() else tokens

    @model_validator(mode="after")
    def _shares_are_clear(self) -> Self:
        if self.weights is not None and self.temperature:
            raise ValueError("give `weights` or `temperature`, not both")
        if self.weights is not None and self.sources:
            raise ValueError("`weights` names its sources, so leave `sources` out")
        if self.weights is not None and not any(self.weights.values()):
            raise ValueError("at least one of the `weights` must be above zero")
        return self


class PlainMix(Blend):
    """The keys that decide the size and the shares of a mix without stages."""

    max_epochs: float = Field(default=1, gt=0)


class Stage(Blend):
    table = "[mix.NAME.stages]"

    start_of: PlainMix | None = None  # for a run that began on a mix without stages

    @property
    def blend(self) -> Blend:
        """The stage's own `tokens`, with the weights or the temperature that hold in it."""
        if not self.start_of:
            return self
        return self.start_of.model_copy(update={"tokens": self.tokens or self.start_of.tokens})

    @model_validator(mode="after")
    def _has_one_kind_of_shares(self) -> Self:
        if self.start_of and (self.weights or self.temperature or self.sources):
            raise ValueError("a stage with `start_of` has its `weights`, `temperature` or `sources` inside that")
        return self


class Mix(PlainMix):
    blocks: str = ""  # `with_blocks` fills it in; "gpt2-" stands for the size that the tokenizer will decide
    seed: int = Field(default=0, ge=0)
    stages: list[Stage] | None = Field(default=None, min_length=1)

    @property
    def blends(self) -> list[Blend]:
        """Those of each stage. A mix without stages counts as one."""
        return [stage.blend for stage in self.stages] if self.stages else [self]

    def draws_on(self, source: str) -> bool:
        return any(stage.includes(source) for stage in self.blends)

    @property
    def branch(self) -> str:
        return self.blocks.rpartition("-")[0]

    @property
    def size(self) -> int:
        return int(self.blocks.rpartition("-")[2] or 0)

    def with_blocks(self, name: str, branches: Mapping[str, Branch]) -> Self:
        """Return this mix with its dataset of blocks named. It may be left out where the settings name only one."""
        known = [
            f"{branch}-{size}"
            for branch, settings in branches.items()
            for size in dict.fromkeys([""] if settings.block_sizes is None else map(str, settings.block_sizes))
        ]
        if not self.blocks and len(known) == 1:
            return self.model_copy(update={"blocks": known[0]})
        if self.branch in branches and re.fullmatch(r".*-[1-9][0-9]{0,9}", self.blocks):
            return self
        choices = ", ".join(f"{one}<size>" if one.endswith("-") else one for one in known) or "none"
        problem = f"there is no dataset of blocks {self.blocks!r}" if self.blocks else "say which blocks to mix"
        raise SettingsError(f"mix.{name}.blocks: {problem}. The settings name: {choices}.")

    def require_sources(self, name: str, sources: Collection[str]) -> None:
        for number, stage in enumerate(self.blends, 1):
            if unknown := sorted({*stage.named_sources()}.difference(sources)):
                key = "weights" if stage.weights else "sources"
                where = f"mix.{name}.stages, stage {number}" if self.stages else f"mix.{name}.{key}"
                raise SettingsError(
                    f"{where}: there is no source {unknown[0]!r} in RAW. "
                    f"The sources are: {some_of(sorted(sources), 20)}."
                )

    @model_validator(mode="after")
    def _stages_are_clear(self) -> Self:
        if not self.stages:
            return self
        first, *others = self.stages
        if self.weights or self.temperature or self.sources or self.tokens:
            raise ValueError(
                "with `stages`, each stage has its own `tokens`, `weights`, `temperature` and `sources`. To keep the "
                "rows that a run has seen without stages, move these keys into `start_of = { … }` in the first stage"
            )
        if any(stage.start_of for stage in others):
            raise ValueError("only the first stage can have `start_of`")
        if first.start_of and first.start_of.max_epochs > self.max_epochs:
            raise ValueError("`max_epochs` counts over all stages, so it must be at least that in `start_of`")
        return self


def require_free_names(mixes: Collection[str], branches: Collection[str], assets: Collection[str]) -> None:
    """Refuse a mix whose asset or folders could be taken for others."""
    taken = {identifier(name).lower(): name for name in ["text", "published", *branches, *assets]}
    for name in mixes:
        if not re.fullmatch(r"\w([\w.-]{0,118}[\w-])?", name, re.ASCII):
            raise SettingsError(f"mix: {name!r} cannot name a mix; use ASCII letters, digits, '_', '-' and '.'")
        if "__" in identifier(name):  # Dagster joins the parts of an export's key so
            raise SettingsError(f"mix: {name!r} cannot name a mix; put only one of '_', '-' and '.' between words")
        branch, _, size = name.lower().rpartition("-")
        if size.isdecimal() and branch in map(str.lower, branches):
            raise SettingsError(f"mix: {name!r} is what a dataset of blocks is called; rename the mix")
        if twin := taken.get(key := identifier(name).lower()):
            raise SettingsError(
                f"mix: the name {name!r} is too like that of the step, tokenizer or dataset {twin!r}; rename the mix"
            )
        taken[key] = name
