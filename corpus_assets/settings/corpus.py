"""The whole of corpus.toml, and the tables that say what is made of the records."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, JsonValue, field_validator, model_validator

from corpus_assets.settings.places import Dagster, Hub, Place, Publish, refuse_password
from corpus_assets.settings.records import Clean, Dedup, Filter, Read, Split
from corpus_assets.settings.table import PLUG_IN, Table

DEFAULT_BLOCK_SIZE = 1024
MAX_BLOCK_SIZE = 1 << 24


class Shards(Table):
    size_mb: float = Field(default=100.0, ge=1e-6)

    @property
    def size_bytes(self) -> int:
        return round(self.size_mb * 1e6)


class Compute(Table):
    """Settings that change the time of a build, never its output."""

    workers: int | None = Field(default=None, ge=1, le=1024)
    scheduler: str | None = None
    chunk_mb: float = Field(default=16.0, ge=1e-6, le=256)

    @field_validator("scheduler")
    @classmethod
    def _no_secret(cls, address: str | None) -> str | None:
        refuse_password(address or "")
        return address

    @property
    def chunk_bytes(self) -> int:
        return round(self.chunk_mb * 1e6)


class Schedule(Table):
    """When `corpus-assets ui` builds by itself."""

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
        try:
            return zone if zone == "UTC" else ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {zone!r}; use a name such as 'Europe/Bucharest'") from None


class Segmenter(Table):
    name: str = "rjieba"
    words: list[str] = []
    words_file: str | None = None

    @field_validator("name")
    @classmethod
    def _known_or_plugged_in(cls, name: str) -> str:
        if not re.fullmatch(f"rjieba|cutword|{PLUG_IN}", name):
            raise ValueError(f"should be 'rjieba', 'cutword', 'module:function' or 'file.py:function', not {name!r}")
        return name


class Branch(Table):
    name: str = Field(default="openai-community/gpt2", min_length=1)
    revision: str | None = None
    options: dict[str, JsonValue] = {}
    block_sizes: list[Annotated[int, Field(ge=1, le=MAX_BLOCK_SIZE)]] | None = None
    packing: Literal["auto", "compact", "concat", "best-fit"] = "auto"
    end_token: str | int | None = None
    joiner: str = " "
    reserve_tokens: int = Field(default=0, ge=0)
    within_document: bool = False
    parse_special_tokens: bool = False
    shard_format: Literal["parquet", "jsonl"] = "parquet"
    exports: list[Literal["megatron", "bin"]] = []
    wwm: Literal["none", "sidecar", "vocab", "chinese_ref"] = "none"
    engine: Literal["auto", "transformers"] = "auto"

    @field_validator("options")
    @classmethod
    def _no_secret(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if options.keys() & {"token", "use_auth_token"}:
            raise ValueError("settings are stored and shown, so set the token as HF_TOKEN in the environment")
        return options

    @model_validator(mode="after")
    def _wwm_needs_text(self) -> Self:
        if self.wwm != "none" and self.packing not in ("auto", "compact"):
            raise ValueError(f"wwm = {self.wwm!r} needs packing = 'compact', not {self.packing!r}")
        return self

    @property
    def stated_packing(self) -> str:
        """The packing, as far as the settings tell it without the tokenizer."""
        return "compact" if self.packing == "auto" and (self.wwm != "none" or self.within_document) else self.packing

    def for_model(self, is_encoder: bool) -> Self:
        """Return these settings with the packing decided: `compact` for an encoder, and `concat` for any other."""
        packing = self.stated_packing.replace("auto", "compact" if is_encoder else "concat")
        return self.model_copy(update={"packing": packing})

    @property
    def takes_documents(self) -> bool:
        """Whether it needs each document's tokens, closed by an end token."""
        return self.packing != "compact" or bool(self.exports)


class Settings(Table):
    raw: Place = Path("raw")
    out: Place = Path("out")
    hub: Hub = Hub()
    read: Read = Read()
    clean: Clean = Clean()
    filter: Filter = Filter()
    dedup: Dedup = Dedup()
    split: Split = Split()
    shards: Shards = Shards()
    segmenter: Segmenter = Segmenter()
    compute: Compute = Compute()
    schedule: Schedule = Schedule()
    dagster: Dagster = Dagster()
    tokenizers: dict[str, Branch] = {"gpt2": Branch()}
    publish: dict[str, Publish] = {}

    @field_validator("out")
    @classmethod
    def _writable(cls, out: Place) -> Place:
        if str(out).startswith("hf://"):
            raise ValueError("should be a folder or s3://bucket/folder; `corpus-assets publish` uploads to the Hub")
        return out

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

    def of(self, source: str) -> Self:
        """As they hold for one source. One that is named as valid stays whole, so only its own filters apply."""
        tables = {name: getattr(self, name).of(source) for name in ("read", "clean", "filter", "split")}
        if source in self.split.valid:
            tables["filter"] = Filter.check(self.filter.by_source.get(source, {}))
        return self.model_copy(update=tables)

    @property
    def finds_duplicates(self) -> bool:
        """Even with dedup off, a source that [split] names shares no text with the other side."""
        return self.dedup.method != "none" or bool(self.split.valid or (self.split.train and self.split.fraction))

    def dedup_rank(self, source: str) -> tuple[bool, bool, str]:
        """Of two copies, the one in the source of lower rank stays."""
        return source not in self.split.valid, self.dedup.method == "none" and source not in self.split.train, source

    def yields(self, source: str, other: str) -> bool:
        """Whether a source may lose documents that another one has too."""
        ours, theirs = self.dedup_rank(source), self.dedup_rank(other)
        is_compared = theirs[:2] < ours[:2] if self.dedup.method == "none" else theirs < ours
        return is_compared and source not in self.split.valid


def identifier(branch: str) -> str:
    """A branch's name as Dagster allows it in the names of jobs, groups and resources."""
    return re.sub(r"\W", "_", branch)
