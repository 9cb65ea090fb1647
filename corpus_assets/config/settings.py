"""The whole of corpus.toml, and the tables that belong to no step."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, create_model, field_validator

from corpus_assets.config.branch import Branch, identifier
from corpus_assets.config.locations import PLUG_IN, Location, absolute_path, refuse_password
from corpus_assets.config.mix import Mix
from corpus_assets.config.section import Section
from corpus_resources.repos import REPO_ID

S = TypeVar("S", bound=Section)


class Hub(Section):
    """Which files of `raw = "hf://…"` are read."""

    table = "hub"

    revision: str | None = None
    config: str | None = None
    split: str | list[str] | None = Field(default=None, min_length=1)


class Compute(Section):
    """Settings that change the time of a build, never its output."""

    table = "compute"

    workers: int | None = Field(default=None, ge=1, le=1024)
    scheduler: str | None = None
    chunk_mb: float = Field(default=16.0, ge=1e-6, le=256)

    @property
    def chunk_bytes(self) -> int:
        return round(self.chunk_mb * 1e6)

    @field_validator("scheduler")
    @classmethod
    def _no_secret(cls, address: str | None) -> str | None:
        refuse_password(address or "")
        return address


class Schedule(Section):
    """When `corpus-assets ui` builds by itself."""

    table = "schedule"

    watch: bool | None = None
    cron: str | None = None
    timezone: str = "UTC"
    settle_seconds: float = Field(default=10.0, ge=0, le=86_400)

    @property
    def watches(self) -> bool:
        return self.cron is None if self.watch is None else self.watch

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone == "UTC":
            return zone
        from zoneinfo import ZoneInfo  # not at the top, so that `status` starts sooner

        try:
            return ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {zone!r}; use a name such as 'Europe/Bucharest'") from None


class Dagster(Section):
    """A Dagster instance that is shared with other work."""

    table = "dagster"

    home: str | None = None
    prefix: str = Field(default="corpus", pattern=r"^[A-Za-z][A-Za-z0-9_]*$")

    def with_absolute_paths(self, folder: Path) -> Self:
        return self.model_copy(update={"home": self.home and str(absolute_path(folder, self.home))})


class Publish(Section):
    """The repository on the Hub that a dataset is uploaded to."""

    table = "publish.DATASET"

    repo: str
    public: bool = False

    @field_validator("repo")
    @classmethod
    def _owner_and_name(cls, repo: str) -> str:
        if not re.fullmatch(REPO_ID, repo, re.ASCII):
            raise ValueError(f"should be like 'owner/name', not {repo!r}")
        return repo


class Settings(Section):
    """All of corpus.toml. `with_sections` adds the tables of the steps, which are read as `settings[Clean]`."""

    raw: Location = Path("raw")
    out: Location = Path("out")
    raw_files: str | None = None  # a snapshot's record; RAW is then just the files that it lists
    steps: list[str] = []  # the user's own, as `file.py:Class` or `module:Class`
    hub: Hub = Hub()
    compute: Compute = Compute()
    schedule: Schedule = Schedule()
    dagster: Dagster = Dagster()
    tokenizers: dict[str, Branch] = {"gpt2": Branch()}
    mix: dict[str, Mix] = {}
    publish: dict[str, Publish] = {}

    @staticmethod
    @cache
    def with_sections(*sections: type[Section]) -> "type[Settings]":
        fields: dict[str, Any] = {section.table: (section, section.model_construct()) for section in sections}
        return create_model("Settings", __base__=Settings, **fields)

    def __getitem__(self, section: type[S]) -> S:
        found: S = getattr(self, section.table) if section.table else section()
        return found

    @property
    def sections(self) -> list[Section]:
        return [value for _, value in self if isinstance(value, Section)]

    @property
    def branch(self) -> Branch:
        """The branch that `with_branch` chose."""
        (branch,) = self.tokenizers.values()
        return branch

    @property
    def own_mix(self) -> Mix:
        """The mix that `with_mix` chose."""
        (mix,) = self.mix.values()
        return mix

    def of(self, source: str) -> Self:
        """Return the settings as they hold for one source."""
        return self.model_copy(update={section.table: section.for_source(source, self) for section in self.sections})

    def with_mix(self, name: str) -> Self:
        return self.model_copy(update={"mix": {name: self.mix[name]}})

    def with_branch(self, name: str, branch: Branch | None = None) -> Self:
        """Return the settings with only this branch, or with all if the name is empty."""
        return self.model_copy(update={"tokenizers": {name: branch or self.tokenizers[name]}}) if name else self

    def narrowed(self, sections: Iterable[Section]) -> Self:
        """Return settings that hold nothing but these tables. A `Branch` or a `Mix` stands for the chosen one."""
        tables: dict[str, object] = {}
        for section in sections:
            table, is_named, _ = section.table.partition(".NAME")
            tables[table] = dict.fromkeys(getattr(self, table), section) if is_named else section
        return self.only().model_copy(update=tables)

    @field_validator("out")
    @classmethod
    def _writable(cls, out: Location) -> Location:
        if str(out).startswith("hf://"):
            raise ValueError("should be a folder or s3://bucket/folder; `corpus-assets publish` uploads to the Hub")
        return out

    @field_validator("steps")
    @classmethod
    def _plugged_in(cls, names: list[str]) -> list[str]:
        for name in names:
            if not re.fullmatch(PLUG_IN, name):
                raise ValueError(f"should be 'file.py:Class' or 'module:Class', not {name!r}")
        return names

    @field_validator("publish")
    @classmethod
    def _one_dataset_each(cls, targets: dict[str, Publish]) -> dict[str, Publish]:
        if len({target.repo.lower() for target in targets.values()}) < len(targets):
            raise ValueError("each dataset needs a `repo` of its own")
        return targets

    @field_validator("tokenizers")
    @classmethod
    def _usable_branch_names(cls, branches: dict[str, Branch]) -> dict[str, Branch]:
        seen: dict[str, str] = {}
        for name in branches:
            if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
                raise ValueError(f"{name!r} cannot name a branch; use ASCII letters, digits, '_', '-' and '.'")
            if (twin := seen.setdefault(identifier(name).lower(), name)) != name:
                raise ValueError(f"the branch names {twin!r} and {name!r} are too alike; rename one")
        return branches
