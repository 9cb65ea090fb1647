"""Cleaning one chunk, and comparing a sample of it with what plain ftfy gives."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, offsets_of, read_table
from corpus_assets.conversations import MESSAGES
from corpus_assets.conversations.messages import Conversation, strings_of
from corpus_assets.conversations.records import are_conversations, cells_of, edit_by_string, rewritten
from corpus_assets.engine import CheckResult
from corpus_assets.steps.base.tasks import SAMPLED_ROWS, rows_to_check, write_text
from corpus_assets.steps.base.text import KEPT, TextChunk, dropped_key
from corpus_assets.steps.clean.repair import clean, clean_and_compare, clean_in_every_way, clean_one
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.clean.step import LISTED_BAD_RECORDS, Change, CleanedChunk
from corpus_assets.steps.read.copies import read_slices
from corpus_assets.steps.read.formats.books import BOOK, NO_TEXT
from corpus_assets.steps.read.records.documents import document_starts
from corpus_assets.steps.read.records.fields import conversation_of, texts_of
from corpus_assets.steps.read.records.garbled import is_garbled
from corpus_assets.steps.read.records.parse import Records, lines_of, parse_json
from corpus_assets.steps.read.records.web import CODE, NO_PAGES, WEB, web_settings
from corpus_assets.steps.read.settings import Read, shard_name
from corpus_assets.steps.read.step import RawSlice
from corpus_assets.steps.read.tasks import read_records
from corpus_assets.steps.read.text.plain_text import LAYOUTS
from corpus_assets.storage import Store, TaskOutput


class _Part(NamedTuple):
    """The cleaned records of the slices of one format. Their lines count through the whole chunk."""

    table: pa.Table
    bad: dict[int, str]
    reasons: dict[int, str]
    separators: list[int]
    filled_paths: set[str]
    changes: list[Change]


def clean_chunk(output: TaskOutput, slices: list[RawSlice], reading: Read, cleaning: Clean) -> CleanedChunk:
    """Parse and clean a chunk, and store its table of records. `steps.base.text` describes the columns."""
    parts = [_clean_alike(output.store, *alike, reading, cleaning) for alike in _by_format(slices)]
    table = pa.concat_tables((part.table for part in parts), promote_options="default")
    table = _with_conversations_cleaned(table.sort_by("line") if len(parts) > 1 else table, cleaning)
    bad = dict(sorted(problem for part in parts for problem in part.bad.items()))
    reasons = {line: reason for part in parts for line, reason in part.reasons.items()}
    separators = sorted(line for part in parts for line in part.separators)
    columns_found = {path for part in parts for path in part.filled_paths}
    lengths = pc.binary_length(table["text"]).to_numpy()
    dropped = {"empty": [], "bad_record": [*bad], "separator": separators}
    for line in table["line"].to_numpy()[lengths == 0].tolist():
        dropped.setdefault(reasons.get(line, "empty"), []).append(line)
    columns_found |= {name for name in reading.keep_columns if table[KEPT + shard_name(name)].null_count < len(table)}
    return {
        **write_text(output, table, dropped, bad),
        "bad": [*islice(bad.items(), LISTED_BAD_RECORDS)],
        "columns": sorted(columns_found),
        "lengths": np.bincount(np.frexp(lengths[lengths > 0])[1] - 1).tolist(),
        "changes": [change for part in parts for change in part.changes],
        "pages_and_books": _count_pages_and_books(slices, dropped),
    }


def _by_format(slices: list[RawSlice]) -> Iterator[tuple[list[RawSlice], Array]]:
    """Yield all slices that are read alike, since each call costs time, with the chunk's line at which each begins."""
    first_lines, numbers = _first_lines(slices), defaultdict[tuple[str, str], list[int]](list)
    for number, raw in enumerate(slices):
        numbers[raw["format"], raw["markup"]].append(number)
    return (([slices[number] for number in alike], first_lines[alike]) for alike in numbers.values())


def _first_lines(slices: list[RawSlice]) -> Array:
    """Return the line at which each slice begins if they stand end to end, and then the number of lines."""
    return offsets_of(np.array([raw["lines"] for raw in slices]))


def _clean_alike(store: Store, slices: list[RawSlice], first_lines: Array, reading: Read, cleaning: Clean) -> _Part:
    layout, markup, starts = slices[0]["format"], slices[0]["markup"], _first_lines(slices)
    parsing, options = _reading_for(layout, reading), _options_for(layout, cleaning)
    records = read_records(store, slices, parsing)
    cleaned, changes = _cleaned_prose(records, options, markup, layout in LAYOUTS)

    def in_chunk(lines: Array) -> Array:
        moved: Array = lines + (first_lines - starts[:-1])[np.searchsorted(starts[:-1], lines, "right") - 1]
        return moved

    def by_line_in_chunk(notes: dict[int, str]) -> dict[int, str]:
        return dict(zip(in_chunk(np.fromiter(notes, int)).tolist(), notes.values(), strict=True))

    opens_slice = np.diff(np.searchsorted(starts, records.lines, "right"), prepend=0) > 0
    gaps = np.zeros(len(cleaned) + 1, int) if records.gaps is None else records.gaps
    columns = {
        "line": in_chunk(records.lines).astype(np.int32),
        "opens": document_starts(records, parsing.document) | opens_slice,
        "text": cleaned,
        "keeps_lines": np.full(len(cleaned), layout in LAYOUTS),
        "gap": gaps[:-1].astype(np.int32),
        "is_passage": (gaps[:-1] > 0) | (gaps[1:] > 0),
        **({} if records.code is None else {CODE: clean_in_every_way(records.code.fill_null(""), options)}),
        **records.conversations,
        **{KEPT + shard_name(name): values for name, values in records.kept.items()},
    }
    return _Part(
        table=pa.table(columns),
        bad=by_line_in_chunk(records.bad),
        reasons=by_line_in_chunk(records.reasons),
        separators=in_chunk(records.separators).tolist(),
        filled_paths=records.filled_paths,
        changes=changes,
    )


def clean_titles(titles: list[str], cleaning: Clean) -> list[str]:
    return [clean_one(title, _options_for(BOOK, cleaning)) for title in titles]


def _count_pages_and_books(slices: list[RawSlice], dropped: dict[str, list[int]]) -> dict[str, int]:
    """Count the web pages and the books of a chunk, and those among them that gave no text."""
    is_whole = np.repeat([raw["format"] in (WEB, NO_TEXT) for raw in slices], [raw["lines"] for raw in slices])

    def count(*reasons: str) -> int:
        return sum(int(is_whole[dropped[reason]].sum()) for reason in reasons if dropped.get(reason))

    books_with_text = sum(raw["format"] == BOOK and not raw["gaps"][0] for raw in slices)
    return {"read": int(is_whole.sum()) - count(*NO_PAGES) + books_with_text, "empty": count("empty", "scanned")}


def _cleaned_prose(records: Records, options: Clean, markup: str, indented: bool) -> tuple[pa.Array, list[Change]]:
    """Return the texts with all but conversations cleaned, and a sample of the changes."""
    texts, is_prose = records.texts, records.conversations[MESSAGES].is_null() if records.conversations else None
    if is_prose is None:
        cleaned, changes = clean_and_compare(texts, options, markup, indented)
    else:
        prose, changes = clean_and_compare(texts.filter(is_prose), options, markup, indented)
        cleaned = pc.replace_with_mask(texts, is_prose, prose) if len(prose) else texts
    if records.unpaired:
        chosen = np.isin(np.arange(len(cleaned)), list(records.unpaired))
        repairs = [clean_one(text, options) for text in records.unpaired.values()]
        cleaned = pc.replace_with_mask(cleaned, chosen, pa.array(repairs, cleaned.type))
    return cleaned, changes


def _with_conversations_cleaned(table: pa.Table, cleaning: Clean) -> pa.Table:
    options = cleaning.for_conversations()
    chosen = are_conversations(table) & (pc.binary_length(table["text"]).to_numpy() > 0)
    if not (options and chosen.any()):
        return table
    columns = edit_by_string(table.filter(chosen), lambda strings: {"text": clean(strings["text"].chunk(0), options)})
    for name, values in columns.items():
        column = pc.replace_with_mask(table[name].combine_chunks(), pa.array(chosen), values)
        table = table.set_column(table.column_names.index(name), name, [column])
    return table


def compare_with_ftfy(
    output: TaskOutput, slices: list[RawSlice], chunk: TextChunk, reading: Read, cleaning: Clean, every_row: bool
) -> CheckResult:
    """Clean the raw lines of sampled records the plain way, and compare them with the stored text."""
    table = read_table(output.store, chunk["key"])
    kept, compared = table["line"].to_numpy(), 0
    dropped = read_table(output.store, dropped_key(chunk["key"]))["line"] if any(chunk["dropped"].values()) else []
    edges = _first_lines(slices)
    starts = np.union1d(np.union1d(kept, np.array(dropped, int)), edges)  # a record ends where the next one starts
    for index in range(0, len(slices), 1 if every_row else len(slices) // SAMPLED_ROWS + 1):
        one, (low, high) = slices[index], np.searchsorted(kept, edges[index : index + 2])
        lines, firsts = lines_of(*read_slices(output.store, [one])), np.unique(kept[low:high])
        spans = np.stack([firsts, starts[np.searchsorted(starts, firsts, "right")]]) - edges[index]
        sizes = np.diff(lines.offsets[spans], axis=0)[0]
        for first, end in spans.T[rows_to_check(sizes, SAMPLED_ROWS // len(slices) + 1, every_row)]:
            raw = lines.values[lines.offsets[first] : lines.offsets[end]].tobytes().decode()
            stored = table["text"][slice(*np.searchsorted(kept, edges[index] + first + np.arange(2)))].to_pylist()
            if stored != _plainly_cleaned(raw, one, reading, cleaning):
                return {"problem": f"{one['file']}, line {one['first_line'] + first}, is not as ftfy leaves it."}
            compared += len(stored)
    return {"compared": compared}


def _plainly_cleaned(raw: str, one: RawSlice, reading: Read, cleaning: Clean) -> list[str]:
    keeps_lines = one["format"] in LAYOUTS
    text = "\n".join(line.rstrip() for line in raw.split("\n")) if keeps_lines else raw
    text_column = (web_settings(reading) if one["format"] == WEB else reading).text_column
    record = parse_json(text) if one["format"] in ("jsonl", WEB) else None
    if record and (conversation := conversation_of(record, text_column)):
        return [_plainly_cleaned_conversation(conversation, cleaning)]
    texts = [text] if record is None else texts_of(record, text_column)
    readable = (text for text in texts if not is_garbled(text))
    options = _options_for(one["format"], cleaning)
    return [*filter(None, (clean_one(text, options, one["markup"], keeps_lines) for text in readable))]


def _plainly_cleaned_conversation(conversation: Conversation, cleaning: Clean) -> str:
    options = cleaning.for_conversations()
    if not options:
        return cells_of(conversation).text
    return rewritten(conversation, (clean_one(string, options) for string in strings_of(conversation))).text


def _reading_for(layout: str, reading: Read) -> Read:
    """A book is one document, whatever rule groups the rows and lines of other files."""
    return reading.model_copy(update={"document": "auto"}) if layout in (BOOK, NO_TEXT) else reading


def _options_for(layout: str, cleaning: Clean) -> Clean:
    """The entities of a web page or a book are decoded already. Any that its text still has is one that it shows."""
    is_decoded = layout in (WEB, BOOK) and cleaning.unescape_html == "auto"
    return cleaning.model_copy(update={"unescape_html": False}) if is_decoded else cleaning
