"""The base of every table in corpus.toml: strict validation, plain messages, and settings that differ by source."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from corpus_assets.errors import SettingsError

if TYPE_CHECKING:
    from corpus_assets.config.settings import Settings


class Section(BaseModel):
    """One table of corpus.toml. Its fields are the keys of the table."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    table: ClassVar[str] = ""  # its name in corpus.toml

    @classmethod
    def check(cls, values: dict[str, Any]) -> Self:
        """Validate a table. The error has one plain line for each key that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError("\n".join(map(_explain, error.errors()))) from None

    @property
    def is_on(self) -> bool:
        """Whether corpus.toml changes any of these settings. A step that has no table is always on."""
        return not self.table or any(variant.changed() for variant in self.variants())

    @classmethod
    def free_text(cls) -> list[str]:
        """Return the keys that may hold any text, and not only numbers, switches or set choices."""
        fields = cls.model_fields.items()
        return [name for name, field in fields if name != "by_source" and _has_text(field.annotation)]

    def changed(self) -> dict[str, Any]:
        """Return the settings that are not at their defaults."""
        return self.model_dump(exclude_defaults=True, exclude={"by_source"})

    def cache_key(self) -> dict[str, Any]:
        """Return these settings for a cache key. Defaults are left out, so that a new setting discards no cache."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def only(self, *names: str) -> Self:
        """Return a copy that has only these settings. Reading any other is an error."""
        return self.without(*vars(self).keys() - {*names})

    def without(self, *names: str) -> Self:
        """Return a copy that lacks these settings. Reading one of them is an error."""
        copy = self.model_copy()
        for name in names:
            del vars(copy)[name]
        return copy

    if not TYPE_CHECKING:  # or mypy would accept any name

        def __getattr__(self, name: str) -> Any:
            if name in type(self).model_fields:
                raise LookupError(f"The setting {name!r} is not in this step's cache key. Name it in its `reads`.")
            return super().__getattr__(name)

    def variants(self) -> list[Self]:
        """Return each form that these settings take for some source."""
        return [self]

    def named_sources(self) -> list[str]:
        return []

    def for_source(self, source: str, settings: "Settings") -> Self:
        """Return these settings as they hold for one source."""
        return self

    def fields_read(self, source: str, settings: "Settings") -> Collection[str]:
        """Return the fields of a source's records that these settings need besides the text."""
        return ()

    def columns_added(self) -> dict[str, str]:
        """Return the types of the columns that these settings add to the dataset `text`."""
        return {}

    def rewrites_unevenly(self) -> bool:
        """Return whether, under these settings, a step after cleaning may make two copies of a text differ."""
        return False

    def files(self) -> list[str]:
        """Return the values that name files, folders or code of the user's. A snapshot keeps a copy of each."""
        return []

    def with_absolute_paths(self, folder: Path) -> Self:
        """Return these settings with their paths resolved from `folder`, where corpus.toml is."""
        return self

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and (unknown := [key for key in values if key not in cls.model_fields]):
            raise ValueError(f"unknown key {unknown[0]!r}; {_suggestion(unknown[0], cls)}")
        return values


class PerSourceSection(Section):
    """A table whose settings one source can override, under `[TABLE.by_source.SOURCE]`."""

    by_source: dict[str, dict[str, Any]] = {}

    def of(self, source: str) -> Self:
        """Return these settings with the overrides of one source applied."""
        if not self.by_source:
            return self
        return self.check(self.model_dump(exclude={"by_source"}) | self.by_source.get(source, {}))

    def for_source(self, source: str, settings: "Settings") -> Self:
        return self.of(source)

    def variants(self) -> list[Self]:
        return [self, *map(self.of, sorted(self.by_source))]

    def named_sources(self) -> list[str]:
        return [*self.by_source]

    def rewrites_unevenly(self) -> bool:
        return bool(self.by_source)

    @model_validator(mode="after")
    def _check_each_source(self) -> Self:
        for source, changes in self.by_source.items():
            if shared := changes.keys() & {"by_source", "sources"}:
                raise ValueError(f"{min(shared)!r} cannot differ by source")
            try:
                self.of(source)
            except SettingsError as error:
                raise ValueError(f"for the source {source!r}: {error}") from None
        return self


def _has_text(kind: object) -> bool:
    if get_origin(kind) is Literal or kind in (bool, int, float, NoneType):
        return False
    return any(map(_has_text, get_args(kind))) if get_args(kind) else True


def _suggestion(key: str, section: type[Section]) -> str:
    if re.search("secret|password|access_key|^token$|endpoint", key, re.IGNORECASE):
        return "keys, tokens and endpoints come from the environment"
    homes = {f"[{one.table}]" if one.table else "the top" for one in _subclasses(Section) if key in one.model_fields}
    if homes:
        return f"it belongs under {' or '.join(sorted(homes, reverse=True))}"
    import difflib  # not at the top, so that `status` starts sooner

    nearest = difflib.get_close_matches(key.lower(), section.model_fields, n=1, cutoff=0)
    return f"did you mean {nearest[0]!r}?"


def _subclasses(base: type[Section]) -> Iterator[type[Section]]:
    for subclass in base.__subclasses__():
        yield from [*_subclasses(subclass), subclass]


def _explain(error: Any) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and "[" not in part)
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"should be a table, not {error['input']!r}"
    else:
        problem = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}"
    return f"{key}: {problem}" if key else problem
