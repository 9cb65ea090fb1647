"""What all tables of corpus.toml share: strictness, plain messages, and settings that differ by source."""

import difflib
import re
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from corpus_assets.errors import SettingsError

PLUG_IN = r"(.+\.py|\w[\w.]*):[\w.]+"


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {_suggestion(key, cls)}")
        return values

    @classmethod
    def check(cls, values: dict[str, Any]) -> Self:
        """Validate, with one plain line for each key that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError("\n".join(map(_explain, error.errors()))) from None


class BySource(Table):
    by_source: dict[str, dict[str, Any]] = {}

    def of(self, source: str) -> Self:
        if not self.by_source:
            return self
        return self.check(self.model_dump(exclude={"by_source"}) | self.by_source.get(source, {}))

    def variants(self) -> list[Self]:
        """For the sources that are not named, then for each that is."""
        return [self, *map(self.of, sorted(self.by_source))]

    @model_validator(mode="after")
    def _check_each_source(self) -> Self:
        for source, changes in self.by_source.items():
            for key in changes.keys() & {"by_source", "sources"}:
                raise ValueError(f"{key!r} cannot differ by source")
            try:
                self.of(source)
            except SettingsError as error:
                raise ValueError(f"for the source {source!r}: {error}") from None
        return self


def _suggestion(key: str, table: type[Table]) -> str:
    if re.search("secret|password|access_key|^token$|endpoint", key, re.IGNORECASE):
        return "keys, tokens and endpoints come from the environment"
    titles = {"Settings": "the top", "Branch": "[tokenizers.NAME]", "Publish": "[publish.DATASET]"}
    for home in [*BySource.__subclasses__(), *Table.__subclasses__()]:
        if key in home.model_fields:
            return f"it belongs under {titles.get(home.__name__, f'[{home.__name__.lower()}]')}"
    nearest = difflib.get_close_matches(key.lower(), table.model_fields, n=1, cutoff=0)
    return f"did you mean {nearest[0]!r}?"


def _explain(error: Any) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and "[" not in part)
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"should be a table, not {error['input']!r}"
    else:
        problem = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}"
    return f"{key}: {problem}" if key else problem
