"""Indexing the n-grams of the evaluation files, and searching a chunk for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, read_table, write_table
from corpus_assets.arrays.documents import documents_in
from corpus_assets.arrays.ngrams import batches, index_ngrams, shared_ngrams, shared_runs, word_ngrams
from corpus_assets.engine import RawFile, Row
from corpus_assets.errors import BadRecordError
from corpus_assets.steps.base.answers import Answer, StoredTable
from corpus_assets.steps.base.text import Origin
from corpus_assets.steps.clean.repair import clean, clean_in_every_way
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.decontaminate.step import EvaluationIndex
from corpus_assets.steps.read.formats.books import BOOK, NO_TEXT, REASONS
from corpus_assets.steps.read.formats.rows import EVERY_COLUMN, Format
from corpus_assets.steps.read.raw_files import open_raw
from corpus_assets.steps.read.records.parse import read_every_string, read_reasons, read_text
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.slicing import slice_file
from corpus_assets.steps.read.unpacking import Unpacker
from corpus_assets.storage import TaskOutput

_SLICE_BYTES, _BATCH_BYTES = 8_000_000, 1 << 21


def index_files(
    output: TaskOutput, files: list[RawFile], formats: Mapping[str, Format], cleaning: Clean, words: int
) -> EvaluationIndex:
    ngrams, records, too_short = [np.zeros(0, np.uint64)], 0, 0
    for _, _, texts, longest in _read(files, formats, cleaning):
        ngrams.append(index_ngrams(texts, words)[0])
        records, too_short = records + len(longest), too_short + index_ngrams(longest, words)[1]
    write_table(output, pa.table({"gram": np.sort(np.concatenate(ngrams))}))
    return {"records": records, "too_short": too_short}


def find_contaminated(records: pa.Table, index: StoredTable, words: int) -> Answer:
    shared, _ = shared_ngrams(documents_in(records), read_table(*index)["gram"].to_numpy(), words)
    return Answer({"reason": pc.if_else(shared > 0, "contaminated", "")})


@dataclass(frozen=True)
class EvaluationRecords:
    """An index that also knows the record of each n-gram. A build has no use for that, so `dropped` makes it."""

    ngrams: Array
    records: Array  # for each n-gram, an index of `origins`
    origins: list[Origin]

    def matches(self, texts: pa.Array, words: int) -> list[Row]:
        """Return for each text the record with which it shares its longest run of words, and those words."""
        runs = shared_runs(texts, self.ngrams, words, self.records)
        return [{"evaluation_record": self.origins[at], "shared_words": run} if run else {} for run, at in runs]


def index_records(
    files: list[RawFile], formats: Mapping[str, Format], cleaning: Clean, words: int
) -> EvaluationRecords:
    ngrams, records, origins = [np.zeros(0, np.uint64)], [np.zeros(0, int)], list[Origin]()
    for file, lines, texts, _ in _read(files, formats, cleaning):
        first = len(origins)
        origins += (Origin(file=file.path, line=line) for line in lines.tolist())
        for batch in batches(texts, _BATCH_BYTES):
            hashes, rows = word_ngrams(batch, words)
            ngrams.append(hashes)
            records.append(first + rows)
            first += len(batch)
    order = np.argsort(hashes := np.concatenate(ngrams), kind="stable")
    return EvaluationRecords(hashes[order], np.concatenate(records)[order], origins)


def _read(
    files: list[RawFile], formats: Mapping[str, Format], cleaning: Clean
) -> Iterator[tuple[RawFile, Array, pa.Array, pa.Array]]:
    """Yield each slice of the evaluation files: its file, and what `_texts` gives, with lines counted from 1."""
    reading = Read(text_column=EVERY_COLUMN, record="line")
    for content in (content for file in files for content in Unpacker(file, reading, formats)):
        with open_raw(content, reading, formats) as opened:
            if opened.reader == NO_TEXT:
                _refuse_unless_empty(opened.stream.read())
                continue
            for one in slice_file(opened.stream, opened.reader, reading, _SLICE_BYTES):
                try:
                    lines, texts, longest = _texts(one.data, opened.reader, cleaning)
                except BadRecordError as error:
                    raise BadRecordError(one.line + error.line, error.problem) from None
                yield content.file, one.line + lines + 1, texts, longest


def _refuse_unless_empty(line: bytes) -> None:
    """Fail for a book whose text cannot be read, since it would stay in the training data unnoticed."""
    (reason,) = read_reasons(line, Read()).reasons.values()
    if reason in REASONS:
        raise BadRecordError(0, f"{REASONS[reason]} Or take it out of `against`.")


def _texts(data: bytes, reader: str, cleaning: Clean) -> tuple[Array, pa.Array, pa.Array]:
    """Return each record's line, its strings joined, and its longest string, which is the most likely to be quoted."""
    if reader in ("text", BOOK):
        read = read_text(data, Read())
        lines, both = read.lines, [read.texts] * 2
    else:
        by_line = read_every_string(data)
        lines, records = np.flatnonzero([*map(len, by_line)]), [*filter(None, by_line)]
        both = [pa.array(map(choose, records), pa.large_string()) for choose in (b"\n".join, partial(max, key=len))]
    joined, longest = clean_in_every_way(both[0], cleaning), clean(both[1], cleaning)
    return lines, joined, longest.filter(pc.not_equal(longest, ""))
