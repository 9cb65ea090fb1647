"""`[read]`: which files are data, and what a record of each is."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from corpus_assets.config import PerSourceSection, Settings

ColumnType = Literal["string", "int64", "float64", "bool"]


class Read(PerSourceSection):
    table = "read"

    text_column: str | list[str] = "text"
    record: Literal["auto", "passage", "line", "paragraph", "file"] = "auto"
    document: str = "auto"
    sources: Literal["folders", "files"] = "folders"
    skip_lines: int = Field(default=0, ge=0)
    encoding: str = "utf-8"
    on_bad_record: Literal["fail", "skip"] = "fail"
    format: str = "auto"
    quotes: bool = True
    include: list[str] = []
    exclude: list[str] = []
    keep_columns: dict[str, ColumnType] = {}
    extractor: Literal["fast", "trafilatura"] = "fast"
    max_expansion: int = Field(default=200, ge=1)

    @property
    def label(self) -> str:
        """The column that tells documents apart, if one does."""
        return self.document.partition("column:")[2]

    @property
    def keeps_lines(self) -> bool:
        """Whether plain text is read as the file has it. A rule for `document` groups lines, so it turns this off."""
        return self.record in ("auto", "passage") and self.document == "auto"

    @property
    def text_paths(self) -> list[str]:
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column

    @property
    def columns(self) -> list[str]:
        """The columns that are read. Those of the text come first."""
        return [name for name in dict.fromkeys([*self.text_paths, self.label, *self.keep_columns]) if name]

    @property
    def shard_columns(self) -> dict[str, ColumnType]:
        """The columns that any source keeps, by their names in the shards."""
        columns = (column for variant in self.variants() for column in variant.keep_columns.items())
        return dict(sorted((shard_name(name), kind) for name, kind in columns))

    def for_source(self, source: str, settings: Settings) -> Self:
        """Return the source's settings, which also keep the fields that later steps read. No dataset gets those."""
        own, fields = self.of(source), (name for one in settings.sections for name in one.fields_read(source, settings))
        return own.model_copy(update={"keep_columns": dict.fromkeys(fields, "string") | own.keep_columns})

    def rewrites_unevenly(self) -> bool:
        return False

    @field_validator("keep_columns", mode="before")
    @classmethod
    def _strings_by_default(cls, columns: Any) -> Any:
        return dict.fromkeys(map(str, columns), "string") if isinstance(columns, list) else columns

    @field_validator("text_column", mode="before")
    @classmethod
    def _names_a_field(cls, column: Any) -> Any:
        paths = column if isinstance(column, list) else [column]
        if not (paths and all(path and isinstance(path, str) for path in paths)):
            raise ValueError(f"should be a key, a path such as 'doc.body', or a list of those, not {column!r}")
        return column

    @model_validator(mode="after")
    def _record_and_document_agree(self) -> Self:
        if self.record == "passage" and self.document != "auto":
            raise ValueError("with record = 'passage' a document ends with its file or a separator; drop `document`")
        if (self.record, self.document) == ("paragraph", "blank-line"):
            raise ValueError("with record = 'paragraph' each paragraph is a document already; drop `document`")
        return self

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        shared = self.shard_columns
        for variant in self.variants():
            names = [*map(shard_name, variant.keep_columns)]
            if "" in names or len({*names}) < len(names):
                raise ValueError("the names in `keep_columns` must differ, and none may be empty")
            for name, kind in variant.keep_columns.items():
                if shared[shard_name(name)] != kind:
                    raise ValueError(f"`keep_columns` gives {name!r} two types; all sources share one dataset")
        return self

    @field_validator("document")
    @classmethod
    def _known_rule(cls, rule: str) -> str:
        if not re.fullmatch(r"auto|record|blank-line|file|lines:[1-9][0-9]{0,8}|column:.+", rule):
            raise ValueError(
                f"should be 'auto', 'record', 'lines:N', 'blank-line', 'file' or 'column:NAME', not {rule!r}"
            )
        return rule

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        from corpus_assets.steps.read.formats import FORMATS  # which import this module

        if name not in (names := ["auto", *(known.name for known in FORMATS)]):
            raise ValueError(f"should be {', '.join(map(repr, names[:-1]))} or {names[-1]!r}, not {name!r}")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; use a name such as 'gb18030'") from None
        return encoding


def shard_name(column: str) -> str:
    """Return the name of a kept column in the shards, which have an `id` and a `text` of their own."""
    return f"raw_{column}" if column in ("id", "text") else column
