"""`[filter]`: the rules that a document must pass."""

import re
from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator
from pydantic_core import SchemaError

from corpus_assets.config import Settings
from corpus_assets.config.locations import PLUG_IN, absolute_path, absolute_plug_in
from corpus_assets.config.plug_ins import FILTER, SCORER, function_version
from corpus_assets.errors import SettingsError
from corpus_assets.steps.base import FilterSection
from corpus_assets.steps.filter.languages import LANGUAGES
from corpus_assets.steps.filter.limits import C4, PRESETS, Limit
from corpus_assets.storage import content_digest

URL = "url"  # the field that `block_domains` reads
SCORE = "filter_score"  # the column of the dataset `text`, under `keep_score`
_LISTS = {"deny": "phrases", "block_domains": "domains"}  # the keys that name lists, and what those hold
_NEEDS = {  # these keys have no effect without one of those
    "thresholds": ["preset"],
    "batch_size": ["function", "score"],
    **{key: ["score"] for key in ("min_score", "max_score", "keep_score")},
}


class Filter(FilterSection):
    table = "filter"

    deny: list[str] = []
    block_domains: list[str] = []
    min_chars: int = Field(default=0, ge=0)
    max_chars: int | None = Field(default=None, ge=1)
    drop_matching: str = ""
    keep_matching: str = ""
    languages: list[str] = []
    preset: Literal["", "gopher", "gopher-quality", "gopher-repetition", "c4", "fineweb"] = ""
    thresholds: dict[str, Annotated[float, Field(ge=0)]] = {}
    function: str = ""
    score: str = ""
    min_score: float | None = None
    max_score: float | None = None
    keep_score: bool = False
    batch_size: int | None = Field(default=None, ge=1)

    def rules(self) -> dict[str, Any]:
        """Return the rules that are on. The folders of files are left out, since they would describe the machine."""
        changed = self.changed()
        idle = {key for key, needs in _NEEDS.items() if changed.keys().isdisjoint(needs)}
        active = {key: value for key, value in changed.items() if key not in idle}
        return _with_paths(active, lambda path: Path(path).name, lambda name: Path(name).name)

    def cache_key(self) -> dict[str, Any]:
        """Return the settings with each file known by its content, so that it may move."""
        key = self.changed()
        if "deny" in key:
            key["deny"] = self.list_versions("deny")
        if "block_domains" in key:
            key["block_domains"] = sorted(self.list_versions("block_domains"))
        for name, setting in (("function", FILTER), ("score", SCORER)):
            if name in key:
                key[name] = [Path(key[name]).name, function_version(key[name], setting)]
        return key

    def list_versions(self, key: str) -> list[str]:
        """Return a hash of each file that `deny` or `block_domains` names."""
        return [_list_version(file, key) for file in getattr(self, key)]

    def for_source(self, source: str, settings: Settings) -> Self:
        """A takedown holds for every source, even one that is named as valid."""
        return super().for_source(source, settings).model_copy(update={"deny": self.deny})

    def files(self) -> list[str]:
        variants = self.variants()
        lists = [file for rules in variants for key in _LISTS for file in getattr(rules, key)]
        return [*lists, *(name for rules in variants for name in (rules.function, rules.score) if name)]

    def removes_lines(self, language: str) -> bool:
        """Return whether C4's rules apply. FineWeb-2 has none, so `fineweb` has them for English only."""
        return self.preset == "c4" or (self.preset == "fineweb" and language == "en")

    def limits(self, language: str) -> dict[str, list[Limit]]:
        """Return the preset's limits for a language, by measure."""
        thresholds, found = {**LANGUAGES[language].thresholds, **self.thresholds}, dict[str, list[Limit]]()
        for limit in PRESETS[self.preset]:
            threshold = thresholds.get(limit.name, limit.threshold)
            if threshold is not None and (limit not in C4 or self.removes_lines(language)):
                found.setdefault(limit.measure, []).append(limit._replace(threshold=threshold))
        return found

    def fields_read(self, source: str, settings: Settings) -> Collection[str]:
        return [URL] if self.for_source(source, settings).block_domains else []

    def columns_added(self) -> dict[str, str]:
        return {SCORE: "float64"} if any(rules.keep_score and rules.score for rules in self.variants()) else {}

    def rewrites_unevenly(self) -> bool:
        """C4's rules spare a valid source, and follow the languages of each other one."""
        return any(rules.removes_lines("en") for rules in self.variants())

    def with_absolute_paths(self, folder: Path) -> Self:
        def absolute(values: dict[str, Any]) -> dict[str, Any]:
            return _with_paths(values, lambda path: str(absolute_path(folder, path)), partial(absolute_plug_in, folder))

        by_source = {source: absolute(own) for source, own in self.by_source.items()}
        return self.model_copy(update=absolute(self.changed()) | {"by_source": by_source})

    @field_validator("drop_matching", "keep_matching")
    @classmethod
    def _rust_pattern(cls, pattern: str) -> str:
        try:
            TypeAdapter(Annotated[str, Field(pattern=pattern)])  # pydantic has the regex engine that polars has
        except SchemaError as error:
            raise ValueError(
                f"{pattern!r} is not a regex in Rust's syntax: {str(error).rpartition('error: ')[2]}"
            ) from None
        return pattern

    @field_validator("thresholds")
    @classmethod
    def _known_limits(cls, thresholds: dict[str, float]) -> dict[str, float]:
        known = {limit.name for limits in PRESETS.values() for limit in limits}
        if unknown := [name for name in thresholds if name not in known]:
            import difflib  # not at the top, so that `status` starts sooner

            nearest = difflib.get_close_matches(unknown[0].lower(), known, n=1, cutoff=0)
            raise ValueError(f"no preset has a limit {unknown[0]!r}; did you mean {nearest[0]!r}?")
        return thresholds

    @field_validator("function", "score")
    @classmethod
    def _plugged_in(cls, name: str) -> str:
        if name and not re.fullmatch(PLUG_IN, name):
            raise ValueError(f"should be 'module:function' or 'file.py:function', not {name!r}")
        return name

    @model_validator(mode="after")
    def _no_source_is_spared(self) -> Self:
        if any("deny" in own for own in self.by_source.values()):
            raise ValueError("`deny` holds for every source, so it belongs under [filter] itself")
        return self

    @model_validator(mode="after")
    def _some_length_is_left(self) -> Self:
        if self.max_chars and self.min_chars > self.max_chars:
            raise ValueError("`min_chars` is above `max_chars`")
        return self

    @model_validator(mode="after")
    def _scores_have_a_function(self) -> Self:
        if self.min_score is not None and self.max_score is not None and self.min_score > self.max_score:
            raise ValueError("`min_score` is above `max_score`")
        has_score = "score" in self.model_fields_set or any("score" in own for own in self.by_source.values())
        if not has_score and (needless := {"min_score", "max_score", "keep_score"} & self.changed().keys()):
            raise ValueError(f"`{min(needless)}` needs `score`, which names your function as 'file.py:function'")
        return self


def _with_paths(values: dict[str, Any], file: Callable[[str], str], plug_in: Callable[[str], str]) -> dict[str, Any]:
    """Return settings with each path of a list, and each name of a function, passed through these functions."""
    lists = {key: [*map(file, values[key])] for key in _LISTS if key in values}
    return values | lists | {key: plug_in(values[key]) for key in ("function", "score") if key in values}


def _list_version(file: str, key: str) -> str:
    if not (path := Path(file)).is_file():
        raise SettingsError(f"There is no file {file}. `{key}` under [filter] names files that list {_LISTS[key]}.")
    found = path.stat()
    return _content_hash(path, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


@cache
def _content_hash(path: Path, *signature: int) -> str:
    with path.open("rb") as stream:
        return content_digest(stream)
