"""The boxes of the graph: what each one reads, what decides its bytes, and what it holds.

The module of the same name in `corpus_assets.steps` does the work.
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from corpus_assets.settings import Branch, Settings
from corpus_assets.store.curation import evaluation_recipe, filter_facts, filter_recipe
from corpus_assets.store.identity import version_of
from corpus_assets.store.names import config_name
from corpus_assets.store.segmenter import segmenter_recipe

SIEVES = ("filtered_out", "contaminated", "duplicates")  # these drop whole documents
EXPORTS = ("megatron", "bin")
PUBLISHED = ("text_shards", "block_shards", *EXPORTS)
_DROP_COLUMNS = {"document": "int32", "reason": "string"}


@dataclass(frozen=True, kw_only=True)
class Box:
    name: str
    description: str
    scope: Literal["source", "branch", "size"]
    upstream: tuple[str, ...]
    # The functions are given the branch, if there is one.
    columns: Callable[[Settings, Any], dict[str, str]]
    recipe: Callable[[Settings, Any], object]  # what decides a source's output, besides inputs and tokenizer
    is_needed: Callable[[Settings, list[Branch]], bool] = lambda _, __: True  # given its branch, or else all
    revision: int = 1  # raised when the code gives other bytes for the same recipe

    @property
    def is_dataset(self) -> bool:
        return self.name.endswith("_shards")


@dataclass(frozen=True)
class Partition:
    box: str
    source: str
    branch: str = ""
    size: int = 0

    def upstream(self, settings: Settings) -> list["Partition"]:
        return [self.at(name) for name in BOXES[self.box].upstream if _is_needed(BOXES[name], settings, self.branch)]

    @property
    def asset(self) -> str:
        return f"{self.branch}/{self.box}" if self.branch else self.box

    @property
    def dataset(self) -> str:
        return f"{self.branch}-{self.size}" if self.size else "text"

    @property
    def folder(self) -> str:
        """Under OUT, if it is published."""
        if BOXES[self.box].is_dataset:
            return f"datasets/{self.dataset}/data/{config_name(self.source)}"
        return f"{self.box}/{self.branch}/{config_name(self.source)}" if self.box in EXPORTS else ""

    def at(self, box: str) -> "Partition":
        """The partition of another box that this one stems from, or leads to."""
        scope = BOXES[box].scope
        return replace(
            self, box=box, branch="" if scope == "source" else self.branch, size=self.size if scope == "size" else 0
        )

    def __str__(self) -> str:
        return f"{self.asset} for {self.source!r}" + (f" at size {self.size}" if self.size else "")


def boxes_of(settings: Settings, scope: str, branch: str = "") -> list[str]:
    return [box.name for box in BOXES.values() if box.scope == scope and _is_needed(box, settings, branch)]


def card_settings(settings: Settings, partition: Partition) -> dict[str, Any]:
    """The settings that all the sources of a dataset share."""
    chosen = {f"{split}_sources": sorted(getattr(settings.split, split)) for split in ("train", "valid")} | {
        "filter": filter_facts(settings.filter),
        **{
            f"filter of {source}": filter_facts(settings.of(source).filter)
            for source in sorted(settings.filter.by_source)
        },
        **{f"cleaning of {source}": changes for source, changes in sorted(settings.clean.by_source.items())},
        "dedup": settings.dedup.model_dump(exclude_defaults=True, exclude={"against"}),
        "decontaminated_against": [Path(place).name for place in settings.dedup.against],
        "keep_columns": not partition.branch and settings.read.shard_columns,
    }
    shared: dict[str, Any] = {"valid_fraction": settings.split.fraction, "seed": settings.split.seed}
    shared |= settings.clean.model_dump(exclude_defaults=True, exclude={"by_source"})
    shared |= {name: value for name, value in chosen.items() if value}
    if not (branch := settings.tokenizers.get(partition.branch)):
        return shared
    # A folder's path would say more about the machine than about the data.
    name = Path(branch.name).name if Path(branch.name).is_absolute() else branch.name
    packing = {"packing", "joiner", "reserve_tokens", "within_document", "parse_special_tokens", "wwm"}
    return {"tokenizer": name, "block_size": partition.size} | branch.model_dump(include=packing) | shared


def _is_needed(box: Box, settings: Settings, branch: str) -> bool:
    branches = [settings.tokenizers[branch]] if branch else [*settings.tokenizers.values()]
    return box.is_needed(settings, branches)


def _marks_words(_: Settings, branches: list[Branch]) -> bool:
    return any(branch.wwm != "none" for branch in branches)


def _deduplicates(settings: Settings, _: object) -> bool:
    return settings.finds_duplicates


def _plan_columns(_: Settings, branch: Branch) -> dict[str, str]:
    if branch.stated_packing != "compact":
        return {"starts": "list<int64>", "seq_lengths": "list<int32>"}
    positions = dict.fromkeys(["start", "end", "token_start", "token_end"], "int64")
    return positions | {"head": "list<int32>", "tail": "list<int32>"}


def _block_columns(_: Settings, branch: Branch) -> dict[str, str]:
    content = {"text": "string"} if branch.stated_packing == "compact" else {"seq_lengths": "list<int32>"}
    marks = {"sidecar": {"segment_info": "list<int8>"}, "chinese_ref": {"chinese_ref": "list<int32>"}}
    return {"id": "int64", "input_ids": "list<int32>", **content, **marks.get(branch.wwm, {}), "source": "string"}


def _block_format(branch: Branch) -> list[str | None]:
    libraries = ["pyarrow"] if branch.shard_format == "parquet" else ["isal", "polars"]
    return [branch.shard_format, branch.packing, branch.wwm, *map(version_of, libraries)]


_IN_ORDER = [
    Box(
        name="raw_text",
        description="The raw files of a source, hashed and cut into chunks. The files are only ever read.",
        scope="source",
        upstream=(),
        columns=lambda _, __: {"file": "string", "first_line": "int64", "bytes": "int64", "digest": "string"},
        recipe=lambda settings, _: [
            settings.read.model_dump(exclude={"sources", "include", "exclude", "on_bad_record"}),
            settings.compute.chunk_bytes,
        ],
        revision=3,
    ),
    Box(
        name="clean_corpus",
        description="Documents, passages and other records, repaired by ftfy. Empty and skipped ones are counted.",
        scope="source",
        upstream=("raw_text",),
        columns=lambda _, __: {
            "line": "int32",
            "opens": "bool",
            "text": "string",
            "keeps_lines": "bool",
            "gap": "int32",
            "is_passage": "bool",
        },
        recipe=lambda settings, _: [
            settings.read.model_dump(include={"text_column", "document", "on_bad_record", "keep_columns"}),
            settings.clean.model_dump(),
            version_of("ftfy"),
            unicodedata.unidata_version,
        ],
        revision=2,
    ),
    Box(
        name="filtered_out",
        description="The documents that break a rule under [filter], each with the first rule that it breaks.",
        scope="source",
        upstream=("clean_corpus",),
        columns=lambda _, __: _DROP_COLUMNS,
        recipe=lambda settings, _: filter_recipe(settings.filter),
        is_needed=lambda settings, _: settings.filter.is_on,
    ),
    Box(
        name="contaminated",
        description="The documents that share a run of words with an evaluation file.",
        scope="source",
        upstream=("clean_corpus", "filtered_out"),
        columns=lambda _, __: _DROP_COLUMNS,
        recipe=lambda settings, _: [evaluation_recipe(settings), settings.split.valid],
        is_needed=lambda settings, _: bool(settings.dedup.against),
    ),
    Box(
        name="signatures",
        description="A hash or a MinHash sketch of each document that is left, with sorted keys to find its like.",
        scope="source",
        upstream=("clean_corpus", "filtered_out", "contaminated"),
        columns=lambda _, __: {"document": "int32", "line": "int32", "sketch": "list<uint8>"},
        recipe=lambda settings, _: [
            settings.dedup.method == "minhash" and [settings.dedup.shingle_chars, settings.dedup.bands],
        ],
        revision=2,
        is_needed=_deduplicates,
    ),
    Box(
        name="duplicates",
        description="The documents that repeat one of a valid source or, under [dedup], any earlier one.",
        scope="source",
        upstream=("clean_corpus", "signatures"),
        columns=lambda _, __: _DROP_COLUMNS | {"of_source": "string", "of_chunk": "int32", "of_line": "int32"},
        recipe=lambda settings, _: [
            settings.dedup.least_similarity,
            settings.dedup.method,
            settings.split.model_dump(include=None if settings.dedup.method == "none" else {"valid"}),
        ],
        is_needed=_deduplicates,
    ),
    Box(
        name="split_corpus",
        description="The side of each document that is kept, train or valid, by a seeded hash of its cleaned text.",
        scope="source",
        upstream=("clean_corpus", *SIEVES),
        columns=lambda _, __: {
            "kept": "bool",
            "valid": "bool",
            "hash": "uint64",
            "opens": "bool",
            "bytes": "int32",
            "gap": "int32",
        },
        recipe=lambda settings, _: settings.split.model_dump(),
    ),
    Box(
        name="text_shards",
        description="The dataset `text`: cleaned records as gzip JSON lines, with its card.",
        scope="source",
        upstream=("split_corpus",),
        columns=lambda settings, _: {"id": "int64", "text": "string", **settings.read.shard_columns},
        recipe=lambda settings, _: [settings.shards.size_bytes, version_of("isal"), version_of("polars")],
        revision=2,
    ),
    Box(
        name="word_starts",
        description="For each byte of a record, whether it starts a Chinese character that continues a word.",
        scope="source",
        upstream=("split_corpus",),
        columns=lambda _, __: {"continues": "list<bool>"},
        recipe=lambda settings, _: segmenter_recipe(settings.segmenter),
        is_needed=_marks_words,
    ),
    Box(
        name="tokenized",
        revision=3,
        description="The tokens of every record, or line of plain text, in a form that serves all block sizes.",
        scope="branch",
        upstream=("split_corpus",),
        columns=lambda _, __: {
            "ids": "list<int>",
            "opening": "list<int>",
            "first_word": "int32",
            "count": "int32",
            "stop_bytes": "list<int32>",
            "stop_tokens": "list<int32>",
            "gap": "int32",
            "bytes": "int32",
            "opens": "bool",
        },
        recipe=lambda _, branch: [branch.joiner, version_of("tokenizers")],
    ),
    Box(
        name="megatron",
        description="Unpacked documents as Megatron's .bin and .idx files.",
        scope="branch",
        upstream=("tokenized",),
        columns=lambda _, __: {"tokens": "list<int>"},
        recipe=lambda _, __: None,
        is_needed=lambda _, branches: "megatron" in branches[0].exports,
        revision=2,
    ),
    Box(
        name="bin",
        description="The tokens of all documents, end to end, with no header.",
        scope="branch",
        upstream=("tokenized",),
        columns=lambda _, __: {"tokens": "list<int>"},
        recipe=lambda _, __: None,
        is_needed=lambda _, branches: "bin" in branches[0].exports,
        revision=2,
    ),
    Box(
        name="packed_blocks",
        description="The plan of every block: which stretch of the text and of the tokens it holds.",
        scope="size",
        upstream=("tokenized", "word_starts"),
        columns=_plan_columns,
        recipe=lambda settings, branch: [
            branch.packing,
            branch.reserve_tokens,
            branch.within_document,
            settings.shards.size_bytes,
        ],
    ),
    Box(
        name="wwm_blocks",
        description="For each token of a block, whether it is a Chinese character that continues a word.",
        scope="size",
        upstream=("packed_blocks", "word_starts"),
        columns=lambda _, __: {"continues": "list<bool>"},
        recipe=lambda _, __: None,
        is_needed=_marks_words,
    ),
    Box(
        name="block_shards",
        description="The dataset of one block size, as Parquet or gzip JSON lines, with its card.",
        scope="size",
        upstream=("packed_blocks", "wwm_blocks"),
        columns=_block_columns,
        recipe=lambda _, branch: _block_format(branch),
        revision=2,
    ),
]
BOXES = {box.name: box for box in _IN_ORDER}
