"""The tables that say what the records are, and which of them stay."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator
from pydantic_core import SchemaError

from corpus_assets.settings.places import Place
from corpus_assets.settings.table import PLUG_IN, BySource, Table

ColumnType = Literal["string", "int64", "float64", "bool"]


class Read(BySource):
    text_column: str | list[str] = "text"
    record: Literal["auto", "passage", "line", "paragraph", "file"] = "auto"
    document: str = "auto"
    sources: Literal["folders", "files"] = "folders"
    skip_lines: int = Field(default=0, ge=0)
    encoding: str = "utf-8"
    on_bad_record: Literal["fail", "skip"] = "fail"
    format: Literal["auto", "text", "jsonl", "json", "csv", "tsv", "parquet", "arrow"] = "auto"
    quotes: bool = True
    include: list[str] = []
    exclude: list[str] = []
    keep_columns: dict[str, ColumnType] = {}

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
        """Those of the text come first."""
        return [name for name in dict.fromkeys([*self.text_paths, self.label, *self.keep_columns]) if name]

    @property
    def shard_columns(self) -> dict[str, ColumnType]:
        """What any source keeps, by name."""
        columns = (column for variant in self.variants() for column in variant.keep_columns.items())
        return dict(sorted((shard_name(name), kind) for name, kind in columns))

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

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; use a name such as 'gb18030'") from None
        return encoding


class Clean(BySource):
    """The options of `ftfy.TextFixerConfig`."""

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

    @field_validator("normalization", mode="before")
    @classmethod
    def _toml_has_no_null(cls, form: Any) -> Any:
        return None if form in ("none", False) else form


def shard_name(column: str) -> str:
    """The shards have an `id` and a `text` of their own."""
    return f"raw_{column}" if column in ("id", "text") else column


class Filter(BySource):
    min_chars: int = Field(default=0, ge=0)
    max_chars: int | None = Field(default=None, ge=1)
    drop_matching: str = ""
    keep_matching: str = ""
    languages: list[str] = []
    preset: Literal["", "gopher", "gopher-quality", "gopher-repetition"] = ""
    function: str = ""

    @property
    def is_on(self) -> bool:
        return any(variant.model_dump(exclude_defaults=True, exclude={"by_source"}) for variant in self.variants())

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

    @field_validator("function")
    @classmethod
    def _plugged_in(cls, name: str) -> str:
        if name and not re.fullmatch(PLUG_IN, name):
            raise ValueError(f"should be 'module:function' or 'file.py:function', not {name!r}")
        return name

    @model_validator(mode="after")
    def _some_length_is_left(self) -> Self:
        if self.max_chars and self.min_chars > self.max_chars:
            raise ValueError("`min_chars` is above `max_chars`")
        return self


class Dedup(Table):
    method: Literal["none", "exact", "minhash"] = "none"
    threshold: float = Field(default=0.8, ge=0.5, le=1)
    shingle_chars: int = Field(default=5, ge=1, le=64)
    against: list[Place] = []
    against_words: int = Field(default=12, ge=1, le=100)

    @property
    def bands(self) -> int:
        """More and narrower bands find less similar pairs."""
        return 16 if self.threshold >= 0.8 else 32 if self.threshold >= 0.6 else 64

    @property
    def least_similarity(self) -> float:
        return self.threshold if self.method == "minhash" else 1


class Split(Table):
    valid_fraction: float | None = Field(default=None, ge=0, le=1)
    seed: int = Field(default=0, ge=0, lt=1 << 64)
    train: list[str] = []
    valid: list[str] = []

    @property
    def fraction(self) -> float:
        """By default 1%, or nothing where sources are named as valid."""
        if self.valid_fraction is None:
            return 0.0 if self.valid else 0.01
        return self.valid_fraction

    def of(self, source: str) -> "Split":
        fraction = 0.0 if source in self.train else 1.0 if source in self.valid else self.fraction
        return Split(valid_fraction=fraction, seed=self.seed, valid=[source] if source in self.valid else [])

    @model_validator(mode="after")
    def _one_side_each(self) -> Self:
        for source in set(self.train) & set(self.valid):
            raise ValueError(f"the source {source!r} is in both `train` and `valid`")
        return self
