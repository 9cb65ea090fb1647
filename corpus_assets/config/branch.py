"""`[tokenizers.NAME]`. Each such table is a *branch* of the graph: one tokenizer, and all that is made with it."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from corpus_assets.config.section import Section

DEFAULT_BLOCK_SIZE = 1024
MAX_BLOCK_SIZE = 1 << 24


class Branch(Section):
    table = "tokenizers.NAME"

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
    chat_template: str | None = Field(default=None, min_length=1)  # a file
    train_on: Literal["assistant", "last", "all"] = "assistant"
    shard_format: Literal["parquet", "jsonl"] = "parquet"
    exports: list[Literal["megatron", "bin"]] = []
    wwm: Literal["none", "sidecar", "vocab", "chinese_ref"] = "none"
    engine: Literal["auto", "transformers"] = "auto"
    loader: str | None = Field(default=None, exclude=True)  # set only for a resource that has its own `load`

    @property
    def stated_packing(self) -> str:
        """The packing, as far as the settings tell it without the tokenizer."""
        return "compact" if self.packing == "auto" and (self.wwm != "none" or self.within_document) else self.packing

    @property
    def needs_end_token(self) -> bool:
        return self.packing != "compact" or bool(self.exports)

    def for_model(self, is_encoder: bool) -> Self:
        """Return these settings with the packing decided: `compact` for an encoder, and `concat` for any other."""
        packing = self.stated_packing.replace("auto", "compact" if is_encoder else "concat")
        return self.model_copy(update={"packing": packing})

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


def branch_name(tokenizer: str) -> str:
    """Return the name of a branch for a tokenizer, which is the last part of its Hub id or path."""
    return re.sub(r"[^\w.-]|^\W", "_", Path(tokenizer).name, flags=re.ASCII)


def identifier(name: str) -> str:
    """Return a name as Dagster allows it for jobs, groups and resources."""
    return re.sub(r"\W", "_", name)
