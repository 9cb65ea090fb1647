"""`[redact]`."""

from typing import Any, get_args

from pydantic import field_validator, model_validator

from corpus_assets.config import Section
from corpus_assets.steps.sensitive import Kind


class Redact(Section):
    table = "redact"

    kinds: list[Kind] = []

    @model_validator(mode="before")
    @classmethod
    def _a_bare_table_means_all(cls, table: Any) -> Any:
        return {"kinds": [*get_args(Kind)]} if table == {} else table

    @field_validator("kinds")
    @classmethod
    def _in_one_order(cls, kinds: list[Kind]) -> list[Kind]:
        return sorted({*kinds})
