"""Searching RAW and the store, where a text stays after it has been taken out of the datasets."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import IO, Any

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, read_table
from corpus_assets.arrays.phrases import Phrases, after_breaks, fold, rows_at
from corpus_assets.engine import Corpus, Partition, RawFile
from corpus_assets.errors import CorpusError
from corpus_assets.steps.base.sections import Sections
from corpus_assets.steps.base.tasks import places_of
from corpus_assets.steps.base.text import TextManifest, TextStep
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.deny.tasks import in_kept_columns
from corpus_assets.steps.read.formats import formats_by_name
from corpus_assets.steps.read.formats.books import NO_TEXT
from corpus_assets.steps.read.formats.rows import EVERY_COLUMN, Format
from corpus_assets.steps.read.raw_files import open_raw, own_bytes
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES
from corpus_assets.steps.read.records.parse import lines_of, parse_json
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.unpacking import Unpacker
from corpus_assets.storage import Store

_BYTES_AT_ONCE = 1 << 22
_EVERYTHING = {"text_column": EVERY_COLUMN, "keep_columns": {}, "record": "auto", "document": "auto", "skip_lines": 0}


@dataclass
class Remains:
    in_raw: dict[str, set[int]] = field(default_factory=dict)  # the lines of each file; a web page's may be unknown
    books: dict[str, Sections] = field(default_factory=dict)  # those among these files
    is_in_store: bool = False
    problems: list[str] = field(default_factory=list)  # why some of RAW was not searched


class SearchElsewhere:
    """It hands the work to the workers at once, and `result` waits for them."""

    def __init__(self, corpus: Corpus, forms: list[bytes], workers: Executor) -> None:
        self._corpus, self._remains = corpus, Remains()
        self._is_as_in_raw = cache(self._find_if_as_in_raw)  # each of its chunks asks
        self._in_raw = [
            workers.submit(search_raw_file, file, reading, formats_by_name(), forms)
            for file, reading in self._raw_files()
        ]
        texts: list[TextManifest] = [*corpus.manifests.of(TextStep)]
        self._in_store = [
            (manifest, number, workers.submit(search_table, corpus.store, chunk["key"], forms))
            for manifest in texts
            for number, chunk in enumerate(manifest.parts)
        ]

    def result(self) -> Remains:
        remains = self._remains
        for future in self._in_raw:
            try:
                found = future.result()
                remains.in_raw |= found.in_raw
                remains.books |= found.books
                remains.problems += map(self._corpus.shown, found.problems)
            except (CorpusError, OSError) as error:
                remains.problems.append(self._corpus.shown(str(error)))
        as_written = {file for file, lines in remains.in_raw.items() if lines}
        for manifest, number, search in self._in_store:
            lines = search.result()
            remains.is_in_store |= bool(len(lines))
            if len(lines) and self._is_as_in_raw(manifest.partition):  # cleaning may have mended it there
                files, lines = places_of(lines, self._corpus.manifest(manifest.partition).about["origins"][number])
                for file, line in zip(files.to_pylist(), lines.tolist(), strict=True):
                    if file not in as_written:
                        remains.in_raw.setdefault(file, set()).add(line)
        return remains

    def _raw_files(self) -> Iterator[tuple[RawFile, Read]]:
        try:
            sources = self._corpus.listing.sources
        except (CorpusError, OSError) as error:
            self._remains.problems.append(str(error))
            return
        for source, files in sources.items():
            reading = self._corpus.settings_of_source(source)[Read].model_copy(update=_EVERYTHING)
            yield from ((file, reading) for file in files)

    def _find_if_as_in_raw(self, partition: Partition) -> bool:
        with suppress(CorpusError, OSError):
            is_in_raw = isinstance(partition.step, CleanCorpus) and partition.source in self._corpus.listing.sources
            return is_in_raw and not self._corpus.stale([partition], thorough=False)
        return False


def search_raw_file(file: RawFile, reading: Read, formats: Mapping[str, Format], forms: list[bytes]) -> Remains:
    """Return the lines that hold a phrase, in any field, for a file or for each member of it that has one."""
    phrases, found = Phrases(forms), Remains()
    for content in Unpacker(file, reading, formats):
        kind = formats[content.file.format]
        if kind.cut:  # its records are not its lines
            if _lines_with(own_bytes(content, kind), phrases, is_json=False):
                found.in_raw[content.file.name] = set()
            continue
        with open_raw(content, reading, formats) as opened:
            if opened.reader == NO_TEXT:
                if opened.stream.read() != b"empty":
                    found.problems.append(f"The text of {content.file.name} cannot be read.")
            elif lines := _lines_with(opened.stream, phrases, opened.reader == "jsonl"):
                found.in_raw[content.file.name] = lines
                if opened.sections:
                    found.books[content.file.name] = opened.sections
    return found


def search_table(store: Store, key: str, forms: list[bytes]) -> Array:
    """Return the lines of the records of a table of text that hold a phrase."""
    try:
        table, phrases = read_table(store, key), Phrases(forms)
    except (CorpusError, FileNotFoundError):
        return np.zeros(0, np.int64)
    in_text = phrases.in_rows(Ragged.from_arrow(table["text"]), table["opens"].to_numpy())
    rows = [rows for rows, _ in [in_text, *in_kept_columns(table, phrases)]]
    return np.unique(table["line"].to_numpy()[np.concatenate(rows)])


def _lines_with(stream: IO[bytes], phrases: Phrases, is_json: bool) -> set[int]:
    """In plain text, a phrase may run on over lines."""
    found, first_line, margin = set[int](), 1, np.zeros(0, np.uint8)
    while data := stream.read(_BYTES_AT_ONCE) + stream.readline(MAX_RECORD_BYTES):
        lines = _values_by_line(data) if is_json else lines_of(data)
        folded = after_breaks(fold(lines), np.full(len(lines), is_json))
        text = np.append(margin, folded.values)
        matches = phrases.matches(text)
        starts = matches.starts[matches.ends > len(margin)] - len(margin)
        found.update((first_line + rows_at(folded, starts.clip(0))).tolist())
        first_line, margin = first_line + data.count(b"\n"), text[-phrases.longest :]
    return found


def _values_by_line(data: bytes) -> Ragged:
    """Return for each line of JSON its values end to end. A line that is not valid stays as it is."""

    def values_of(value: Any) -> str:
        inner = value.values() if isinstance(value, dict) else value
        return "".join(map(values_of, inner)) if isinstance(value, dict | list) else str(value)

    def read(line: bytes) -> bytes:
        try:
            return values_of(parse_json(line.decode())).encode(errors="replace")
        except (ValueError, RecursionError):
            return line

    return Ragged.from_arrow(pa.array(map(read, data.split(b"\n")), pa.large_binary()))
