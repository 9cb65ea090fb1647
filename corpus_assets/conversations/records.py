"""Conversations in a table of records. Beside its `text`, each has three columns that are null for other records.

`messages` and `tools` are JSON. `preamble` counts the bytes of `text` that its tools and its system prompt take.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ftfy.fixes import fix_surrogates
from pydantic_core import PydanticSerializationError, from_json, to_json

from corpus_assets.arrays import Array, Ragged, offsets_of, slices
from corpus_assets.conversations import MESSAGES, TOOLS
from corpus_assets.conversations.messages import (
    INSTRUCTING,
    Conversation,
    everywhere,
    is_answer,
    strings_of,
    with_strings,
)

PREAMBLE = "preamble"
COLUMNS = {MESSAGES: pa.large_string(), TOOLS: pa.large_string(), PREAMBLE: pa.int32()}
Columns = dict[str, pa.Array]


class Cells(NamedTuple):
    text: str
    messages: bytes
    tools: bytes | None
    preamble: int


def cells_of(conversation: Conversation) -> Cells:
    """Return a conversation as it is stored. One with no answer has no text, and so is dropped."""
    try:
        return _cells(conversation)
    except PydanticSerializationError:  # JSON may escape half a surrogate pair, which UTF-8 cannot hold
        return _cells(Conversation(*everywhere([*conversation], fix_surrogates)))


def columns_of(cells: Sequence[Cells | None]) -> Columns:
    values = zip(*(row[1:] if row else (None,) * len(COLUMNS) for row in cells), strict=True)
    return {name: pa.array(column, kind) for (name, kind), column in zip(COLUMNS.items(), values, strict=True)}


def are_conversations(records: pa.Table) -> Array:
    if MESSAGES not in records.column_names:
        return np.zeros(len(records), bool)
    return np.asarray(records[MESSAGES].is_valid())


def conversations_in(records: pa.Table) -> Iterator[Conversation]:
    """Yield the conversations of a table that holds nothing else."""
    for batch in records.select([MESSAGES, TOOLS]).to_batches(1000):
        columns = (column.view(pa.large_binary()).to_pylist() for column in batch.columns)
        for messages, tools in zip(*columns, strict=True):
            yield Conversation(from_json(messages), from_json(tools) if tools else [])


def without_preambles(documents: pa.Array, records: pa.Table) -> pa.Array:
    if PREAMBLE not in records.column_names:
        return documents
    whole = Ragged.from_arrow(documents)
    starts = whole.offsets[:-1] + records[PREAMBLE].filter(records["opens"]).fill_null(0).to_numpy()
    return slices(whole.values, starts, whole.offsets[1:]).to_strings()


def edit_by_string(records: pa.Table, edit: Callable[[pa.Table], Columns]) -> Columns:
    """Return the columns that `edit` gives for a table, in which it sees a record for each string of a conversation.

    A conversation keeps the white space around its strings. One in which a message is left empty has no text.
    """
    is_conversation = are_conversations(records)
    if not is_conversation.any():
        return edit(records)
    conversations = [*conversations_in(records.filter(is_conversation))]
    strings = [*map(strings_of, conversations)]
    counts = np.ones(len(records), np.int64)
    counts[is_conversation] = [*map(len, strings)]
    edges, is_string = offsets_of(counts), np.repeat(is_conversation, counts)

    old = pa.array([string for some in strings for string in some], pa.large_string())
    columns = edit(_spread(records, counts, is_string, old))
    edited = {name: values.take(edges[:-1]) for name, values in columns.items() if name not in COLUMNS}
    new = iter(columns["text"].filter(is_string).to_pylist())
    cells = [rewritten(conversation, new) for conversation in conversations]
    texts = pa.array([row.text for row in cells], pa.large_string())
    edited["text"] = _replaced(edited["text"], is_conversation, texts)
    for name, values in columns_of(cells).items():
        edited[name] = _replaced(records[name].combine_chunks(), is_conversation, values)
    return edited


def _spread(records: pa.Table, counts: Array, is_string: Array, strings: pa.Array) -> pa.Table:
    """Return a table with so many rows for each record. Only the first of them has the record's other strings."""
    owners = np.repeat(np.arange(len(records)), counts)
    is_first = np.diff(owners, prepend=-1) > 0
    firsts = pa.array(owners, mask=~is_first)
    columns = {
        field.name: records[field.name].take(firsts if field.type == pa.large_string() else owners)
        for field in records.schema
    }
    columns["opens"] = columns["opens"].to_numpy() & is_first
    columns["text"] = _replaced(columns["text"].combine_chunks(), is_string, strings)
    columns[MESSAGES] = pc.if_else(is_string, pa.scalar("", pa.large_string()), None)
    return pa.table(columns)


def rewritten(conversation: Conversation, new: Iterator[str]) -> Cells:
    """Return a conversation with the next of some new strings in the place of each of its own."""

    def change(old: str) -> str:
        core = next(new).strip()
        return old.replace(old.strip(), core, 1) if old.strip() else old

    changed = with_strings(conversation, change)
    pairs = zip(conversation.messages, changed.messages, strict=True)
    is_emptied = any(before["content"].strip() and not after["content"].strip() for before, after in pairs)
    cells = cells_of(changed)
    return cells._replace(text="") if is_emptied else cells


def _cells(conversation: Conversation) -> Cells:
    messages, tools = conversation
    stored = _as_json(messages), _as_json(tools) if tools else None
    if not any(map(is_answer, messages)):
        return Cells("", *stored, 0)
    instructions = [*takewhile(lambda message: message["role"] in INSTRUCTING, messages)]
    preamble = strings_of(Conversation(instructions, tools))
    said = strings_of(Conversation(messages[len(instructions) :], []))
    return Cells("\n".join(preamble + said), *stored, len("\n".join(preamble).encode()))


def _replaced(column: pa.Array, rows: Array, values: pa.Array) -> pa.Array:
    return pc.replace_with_mask(column, pa.array(rows), values)


def _as_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")
