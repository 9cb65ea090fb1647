"""`[mix.NAME]`. A *mix* is one dataset, shuffled, that takes a set share of its tokens from each source."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from corpus_assets.config.branch import Branch, identifier
from corpus_assets.config.section import Section
from corpus_assets.errors import SettingsError, some_of


class Mix(Section):
    table = "mix.NAME"

    blocks: str = ""  # `with_blocks` fills it in; "gpt2-" stands for the size that the tokenizer will decide
    weights: dict[str, Annotated[float, Field(ge=0)]] | None = None
    temperature: float | None = Field(default=None, gt=0)
    tokens: int | None = Field(default=None, ge=1)
    max_epochs: float = Field(default=1, gt=0)
    seed: int = Field(default=0, ge=0)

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
        if unknown := sorted({*(self.weights or ())}.difference(sources)):
            raise SettingsError(
                f"mix.{name}.weights: there is no source {unknown[0]!r} in RAW. "
                f"The sources are: {some_of(sorted(sources), 20)}."
            )

    @field_validator("tokens", mode="before")
    @classmethod
    def _also_as_5e9(cls, tokens: object) -> object:
        return int(tokens) if isinstance(tokens, float) and tokens.is_integer() else tokens

    @model_validator(mode="after")
    def _shares_are_clear(self) -> Self:
        if self.weights is not None and self.temperature:
            raise ValueError("give `weights` or `temperature`, not both")
        if self.weights is not None and not any(self.weights.values()):
            raise ValueError("at least one of the `weights` must be above zero")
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
