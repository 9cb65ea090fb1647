"""`[clean]`: the options of `ftfy.TextFixerConfig`, and replacements of your own."""

import json
import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator

from corpus_assets.config import PerSourceSection

_OFF = {"normalization": '"none"', "replace": "{}"}  # any other option is turned off by `false`
_NO_REPAIRS = ("by_source", "explain", "max_decode_length")


class Clean(PerSourceSection):
    table = "clean"

    unescape_html: bool | Literal["auto"] = "auto"
    remove_terminal_escapes: bool = True
    fix_encoding: bool = True
    restore_byte_a0: bool = True
    replace_lossy_sequences: bool = True
    decode_inconsistent_utf8: bool = True
    fix_c1_controls: bool = True
    fix_latin_ligatures: bool = True
    fix_character_width: bool = False  # ftfy's default would turn Chinese ，？（） into ASCII
    uncurl_quotes: bool = False  # ftfy's default would keep “ ” ’ from the model
    fix_line_breaks: bool = True
    fix_surrogates: bool = True
    remove_control_chars: bool = True
    normalization: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = "NFC"
    max_decode_length: int = Field(default=1_000_000, ge=1)
    explain: bool = False
    replace: dict[Annotated[str, Field(min_length=1)], str] = {}  # ours, and applied after ftfy
    conversations: bool = False  # whether they are repaired as prose is

    def for_conversations(self) -> Self | None:
        """Return how conversations are cleaned, if at all. By default they get only what the user has switched on."""
        if self.conversations:
            return self
        changed = ((name, value) for name, value in self if value != Clean.model_fields[name].default)
        asked = {name: value for name, value in changed if value and name not in _NO_REPAIRS}
        switches = {name: False for name, value in self if isinstance(value, bool)}
        nothing = {**switches, "unescape_html": False, "normalization": None}
        return self.model_copy(update=nothing | asked) if asked else None

    def turning_off(self, options: Collection[str], sources: Collection[str]) -> str:
        """Return the TOML that turns these options off for these sources, which may set them in tables of their own.

        >>> print(Clean(by_source={"a.b": {"normalization": "NFD"}}).turning_off(["normalization"], ["a.b", "c"]))
        [clean]
        normalization = "none"
        [clean.by_source."a.b"]
        normalization = "none"
        """
        own = {source: self.by_source.get(source, {}) for source in sorted(sources)}
        tables = {"clean": [option for option in options if any(option not in table for table in own.values())]}
        for source, table in own.items():
            key = source if re.fullmatch(r"[\w-]+", source, re.ASCII) else json.dumps(source, ensure_ascii=False)
            tables[f"clean.by_source.{key}"] = [option for option in options if option in table]
        return "\n".join(
            "\n".join([f"[{name}]", *(f"{option} = {_OFF.get(option, 'false')}" for option in table)])
            for name, table in tables.items()
            if table
        )

    def rewrites_unevenly(self) -> bool:
        return False

    @field_validator("normalization", mode="before")
    @classmethod
    def _toml_has_no_null(cls, form: Any) -> Any:
        return None if form in ("none", False) else form

    @field_serializer("normalization", when_used="json")
    def _as_toml_has_it(self, form: str | None) -> str:
        return form or "none"
