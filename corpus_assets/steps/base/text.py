"""Steps that hold text: one table of records for each chunk. Later steps read the last such step that is on.

In a table, a record's `line` counts from 0 through all the file slices of its chunk. A record `opens` a document or a
passage, which filters and the split take whole, or else belongs to the one before. Plain text that `keeps_lines` has a
`gap`: the line feeds between a passage and the one that it follows. A chunk with web pages has `blocks_of_code` too.
A rewritten record has the number of its document in the cleaned table, as `cleaned_document`.
A chunk with conversations has the columns that `conversations.records` describes.
"""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, NotRequired, TypedDict, TypeVar

from corpus_assets.config import Settings
from corpus_assets.engine import AnyStep, Column, Manifest, Step, TaskResult
from corpus_assets.storage import digest

KEPT = "kept."  # stands before the names of `keep_columns` in a table
CLEANED_DOCUMENT = "cleaned_document"
Slices = list[tuple[str, int, int]]  # what a chunk was read from: a file, a first line and a number of lines for each


class Origin(TypedDict):
    file: str
    line: int


class TextChunk(TaskResult):
    read: int  # records that came in
    rows: int  # records in its table
    dropped: dict[str, int]  # records that this step dropped, by reason; they are listed under `dropped_key`
    dropped_before: NotRequired[dict[str, int]]  # by earlier steps, so that another reason there is a change here too
    tally: NotRequired[dict[str, int]]  # what a step that rewrites text has changed, by names of its own
    cleaned: NotRequired[str]  # if it was rewritten, the key of its table as cleaning left it
    documents: int
    conversations: NotRequired[int]  # among its rows, if there are any
    bytes: int
    has_lines: bool  # whether any record is plain text that keeps its lines
    ends_whole: bool  # whether its last record was kept, so that the next chunk's first passage may follow it


class TextCounts(TypedDict):
    records_read: int  # from the raw files
    records_kept: int
    documents: int
    conversations: NotRequired[int]
    text_bytes: int
    dropped: dict[str, int]  # by this step and all before it
    tally: NotRequired[dict[str, int]]


TextManifest = Manifest[TextChunk, TextCounts, Mapping[str, object]]
T = TypeVar("T", bound=TextManifest)


class TextStep(Step[T]):
    def columns(self, settings: Settings) -> list[Column]:
        return [
            Column("line", "int32"),
            Column("opens", "bool"),
            Column("text", "string", origin="text"),
            Column("keeps_lines", "bool"),
            Column("gap", "int32"),
            Column("is_passage", "bool"),
        ]

    def explain(self, reason: str, settings: Settings) -> str:
        """Return, for the report, why this step drops a record for a reason. The settings are those of its source."""
        return f"No text was left of the record after the step {self.name}. {described(self, settings)}"

    def lines_left(self, text: str, chunk: TextChunk) -> list[int] | None:
        """Return the numbers of the lines that this step leaves of a text. With None, `trace` compares the texts."""
        return None


def described(step: AnyStep, settings: Settings) -> str:
    """Return a step's description, followed by its settings."""
    values = settings[step.section].model_dump(mode="json", exclude={"by_source"}, exclude_none=True)
    listed = ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
    return f"{step.description} Under [{step.section.table}]: {listed}." if listed else step.description


def text_counts(records_read: int, chunks: list[TextChunk]) -> TextCounts:
    counts: TextCounts = {
        "records_read": records_read,
        "records_kept": sum(chunk["rows"] for chunk in chunks),
        "documents": sum(chunk["documents"] for chunk in chunks),
        "text_bytes": sum(chunk["bytes"] for chunk in chunks),
        "dropped": add_counts(map(dropped_from, chunks)),
    }
    if conversations := conversations_among(chunks):
        counts["conversations"] = conversations
    return counts


def conversations_among(chunks: Iterable[Mapping[str, Any]]) -> int:
    return sum(chunk.get("conversations", 0) for chunk in chunks)


def dropped_from(chunk: TextChunk) -> dict[str, int]:
    """Return how many of a chunk's raw records are not in its table, by reason."""
    return add_counts([chunk.get("dropped_before", {}), chunk["dropped"]])


def add_counts(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()))


def dropped_key(key: str) -> str:
    """Return the key of the table that lists the records dropped from a chunk."""
    return digest(key, "dropped")


def origins_of(lines: Iterable[int], slices: Slices) -> Iterator[Origin]:
    """Yield the raw file and line of each of these lines of a chunk."""
    starts = [*accumulate((count for _, _, count in slices), initial=0)]
    for line in lines:
        index = bisect_right(starts, line) - 1
        yield {"file": slices[index][0], "line": int(slices[index][1] + line - starts[index])}
