"""Reading and writing tables of text and drop lists, in the workers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpus_assets.arrays import WHITESPACE, Array, offsets_of, read_table, write_table
from corpus_assets.arrays.documents import document_edges, documents_in
from corpus_assets.arrays.ngrams import shared_runs
from corpus_assets.conversations.records import Columns, are_conversations, edit_by_string, without_preambles
from corpus_assets.engine import Row
from corpus_assets.errors import CorpusError, cut
from corpus_assets.steps.base.answers import Answer
from corpus_assets.steps.base.drop import DropList, FilteredChunk
from corpus_assets.steps.base.faults import blaming
from corpus_assets.steps.base.filter import Judged
from corpus_assets.steps.base.text import CLEANED_DOCUMENT, KEPT, Slices, TextChunk, dropped_key
from corpus_assets.storage import Store, TaskOutput

SAMPLED_ROWS, SAMPLED_BYTES = 16, 1 << 15  # how much a check compares of one chunk


def write_text(
    output: TaskOutput, table: pa.Table, dropped: dict[str, list[int]], problems: Mapping[int, str] = {}
) -> TextChunk:
    """Store the records of a table that are not empty, and the lines of those `dropped`, by reason."""
    lengths = pc.binary_length(table["text"]).to_numpy()
    is_kept = lengths > 0
    kept = table if is_kept.all() else table.filter(is_kept)
    opens = np.diff(np.cumsum(table["opens"].to_numpy())[is_kept], prepend=0) > 0
    gaps = (table["gap"].to_numpy() * np.append(True, is_kept)[:-1])[is_kept]
    write_table(output, kept.set_column(1, "opens", [opens]).set_column(4, "gap", [gaps]))
    if lines := [*chain(*dropped.values())]:
        reasons = pa.array([*dropped]).take(np.repeat(range(len(dropped)), [*map(len, dropped.values())]))
        listed = pa.table({"line": lines, "reason": reasons, "problem": [problems.get(line, "") for line in lines]})
        if names := [name for name in table.column_names if name.startswith(KEPT)]:
            emptied = table.select(["line", *names]).filter(~is_kept)
            rows = pc.index_in(listed["line"], emptied["line"].cast(pa.int64()))
            for name in names:
                listed = listed.append_column(name, emptied[name].take(rows))
        write_table(output, listed.sort_by("line"), dropped_key(output.key))
    chunk: TextChunk = {
        "read": len(kept) + len(lines),
        "rows": len(kept),
        "dropped": {reason: len(lines) for reason, lines in dropped.items()},
        "documents": int((opens & (gaps == 0)).sum()),
        "bytes": int(lengths.sum()),
        "has_lines": bool(kept["keeps_lines"].to_numpy().any()),
        "ends_whole": bool(is_kept[-1:].all()),
    }
    if conversations := int(are_conversations(kept).sum()):
        chunk["conversations"] = conversations
    return chunk


def rewrite_chunk(output: TaskOutput, chunk: FilteredChunk, edit: Callable[[pa.Table], Answer], step: str) -> TextChunk:
    """Store a chunk anew, with the columns that `edit` gives for the records that are left."""
    table, remains = remaining_records(output.store, chunk)
    if CLEANED_DOCUMENT not in table.column_names:  # it leads from a record back to its document as it was cleaned
        table = table.append_column(CLEANED_DOCUMENT, [np.cumsum(table["opens"].to_numpy(), dtype=np.int32) - 1])
    records = table.filter(remains) if chunk.drop_lists else table
    tally: dict[str, int] = {}

    def edited(records: pa.Table) -> Columns:
        answer = _ask(edit, records, len(records), step)
        tally.update(answer.counts)
        texts = answer.columns.get("text", records["text"].combine_chunks().cast(pa.large_string()))
        return {**answer.columns, "text": _stripped(texts, records["keeps_lines"].combine_chunks())}

    columns = edit_by_string(records, edited)
    emptied = records["line"].filter(pc.equal(columns["text"], "")).to_pylist()
    # A record that an earlier step dropped is made empty too, so that it goes in the same way. That step lists it.
    rows = pa.array(np.cumsum(remains) - 1, mask=~remains)
    for name, values in columns.items():
        column = values.take(rows) if chunk.drop_lists else values
        table = _with_column(table, name, column.fill_null("") if name == "text" else column)
    return write_text(output, table, {f"emptied_by_{step}": emptied}) | {"tally": tally}


def filter_chunk(
    output: TaskOutput, chunk: FilteredChunk, judge: Callable[[pa.Table], Answer] | None, step: str
) -> Judged:
    """Store the drop list of the documents for which `judge` gives a reason."""
    table, remains = remaining_records(output.store, chunk)
    numbers = np.flatnonzero(remains[table["opens"].to_numpy()])
    records = table.filter(remains) if chunk.drop_lists else table
    answer = _ask(judge, records, len(numbers), step) if judge else Answer({"reason": [""] * len(numbers)})
    reasons = _one_string_each(answer.columns.get("reason"), len(numbers), step)
    goes = pc.not_equal(reasons, "").to_numpy(zero_copy_only=False)
    measures = {name: values.filter(goes) for name, values in answer.columns.items() if name != "reason"}
    drop_list = write_drops(output, chunk.text, numbers[goes], reasons.filter(goes).to_pylist(), **measures)
    return Judged(**drop_list, tally=dict(answer.counts), histograms=[*answer.histograms])


def remaining_documents(store: Store, chunk: FilteredChunk) -> pa.Array:
    """Return the texts of the documents that no drop list names."""
    texts = documents_in(read_table(store, chunk.text))
    return texts.filter(is_remaining(store, chunk, len(texts))) if chunk.drop_lists else texts


def document_forms(
    store: Store, text: str, cleaned: str, numbers: Array, with_preambles: bool = True
) -> list[pa.Array]:
    """Return some documents of a table as they are and, given its `cleaned` table, as they were before rewriting.

    To tell whether conversations are alike, leave out their preambles: many share a system prompt and tools.
    """

    def documents(key: str, numbers: Array) -> pa.Array:
        records = read_table(store, key)
        texts = documents_in(records)
        return (texts if with_preambles else without_preambles(texts, records)).take(numbers)

    forms = [documents(text, numbers)]
    if cleaned:
        records = read_table(store, text)
        before = records[CLEANED_DOCUMENT].to_numpy()[records["opens"].to_numpy()][numbers]
        forms.append(documents(cleaned, before))
    return forms


def remaining_records(store: Store, chunk: FilteredChunk) -> tuple[pa.Table, Array]:
    """Return a chunk's table, and a mask of the records whose documents no drop list names."""
    table = read_table(store, chunk.text)
    opens = table["opens"].to_numpy()
    return table, is_remaining(store, chunk, int(opens.sum()))[np.cumsum(opens) - 1]


def is_remaining(store: Store, chunk: FilteredChunk, documents: int) -> Array:
    remains = np.ones(documents, bool)
    for key in chunk.drop_lists.values():
        remains[read_table(store, key)["document"].to_numpy()] = False
    return remains


def write_drops(output: TaskOutput, text: str, documents: Array, reasons: Sequence[str], **columns: Any) -> DropList:
    """Store a drop list. `documents` are ascending numbers in the table of text that has the key `text`."""
    numbers = documents.astype(np.int32)
    sizes = np.diff(document_edges(read_table(output.store, text)["opens"].to_numpy()))[numbers]
    table = pa.table({"document": numbers, "reason": pa.array(reasons, pa.string()), **columns})
    write_table(output, table)
    sums = table.append_column("records", [sizes]).group_by("reason", use_threads=False).aggregate([("records", "sum")])
    dropped = sorted(zip(sums["reason"].to_pylist(), sums["records_sum"].to_pylist(), strict=True))
    return {"content": xxhash.xxh3_128_hexdigest(numbers.tobytes()), "dropped": dict(dropped)}


def places_of(lines: Array, slices: Slices) -> tuple[pa.Array, Array]:
    """Return the raw file and line of each of these lines of a chunk, as `origins_of` does."""
    files, first_lines, counts = zip(*slices, strict=True)
    starts = offsets_of(np.array(counts))[:-1]
    numbers = np.searchsorted(starts, lines, "right") - 1
    names = pa.array([file.encode(errors="backslashreplace") for file in files], pa.string())
    return names.take(numbers), lines + (np.array(first_lines) - starts)[numbers]


def first_drops(store: Store, text: str, drop_list: str, count: int) -> list[Row]:
    """Return the first rows of a drop list, each with the first record of its document."""
    records, drops = read_table(store, text), read_table(store, drop_list)[:count].to_pylist()
    edges = document_edges(records["opens"].to_numpy())
    return [drop | {"text": records["text"][edges[drop["document"]]].as_py()} for drop in drops]


def shared_words(store: Store, index: str, texts: pa.Array, words: int) -> list[Row]:
    """Return for each text the words that it shares with the stored n-grams that have the key `index`."""
    runs = shared_runs(texts, read_table(store, index)["gram"].to_numpy(), words)
    return [{"shared_words": run} if run else {} for run, _ in runs]


def rows_to_check(sizes: Array, count: int, every_row: bool) -> list[int]:
    """Return up to `count` rows from all over, as far as they are short enough for the plain way to be quick."""
    if every_row:
        return [*range(len(sizes))]
    short = np.flatnonzero(sizes <= SAMPLED_BYTES)
    chosen = short[:: len(short) // count + 1]
    rows: list[int] = chosen[np.cumsum(sizes[chosen]) <= SAMPLED_BYTES].tolist()
    return rows


def _ask(function: Callable[[pa.Table], Answer], records: pa.Table, count: int, step: str) -> Answer:
    """Call a step's own function, and return its answer with each column as an array of `count` values."""
    with blaming(step):
        answer = function(records)
    if not (isinstance(answer, Answer) and isinstance(answer.columns, Mapping)):
        raise CorpusError(f"The step {step} must return an `Answer` of columns by name, not {cut(repr(answer), 80)}")
    columns = {name: _column(name, values, count, step) for name, values in answer.columns.items()}
    return answer._replace(columns=columns)


def _column(name: str, values: Any, count: int, step: str) -> pa.Array:
    if name in ("reason", "text"):
        return _one_string_each(values, count, step)
    with suppress(TypeError, ValueError):
        column = values if isinstance(values, pa.Array) else pa.array(values)
        if len(column) == count:
            return column
    raise CorpusError(
        f"The step {step} must give {count:,} values of one type as {name!r}, not {cut(repr(values), 80)}"
    )


def _one_string_each(answers: Any, count: int, step: str) -> pa.Array:
    with suppress(TypeError, ValueError):
        strings = pa.array(answers, pa.large_string())
        if len(strings) == count and not strings.null_count:
            return strings
    raise CorpusError(f"The step {step} must give one string for each of {count:,} texts, not {cut(repr(answers), 80)}")


def _stripped(texts: pa.Array, keeps_lines: pa.Array) -> pa.Array:
    """Strip texts as cleaning does. Plain text keeps the indent of its first line."""
    indented = pc.replace_substring_regex(pc.utf8_rtrim(texts, WHITESPACE), rf"\A[{WHITESPACE}]*\n", "")
    return pc.if_else(keeps_lines, indented, pc.utf8_trim(texts, WHITESPACE))


def _with_column(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, [column])
    return table.append_column(name, [column])
