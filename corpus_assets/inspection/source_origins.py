"""From positions in the text or the tokens of one source back to raw files and lines. It reads only the store."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, offsets_of
from corpus_assets.arrays.joined import gaps_before
from corpus_assets.arrays.ragged import runs_from
from corpus_assets.engine import SplitName
from corpus_assets.engine.lineage import Lineage
from corpus_assets.inspection.aligning import lines_before_rewriting
from corpus_assets.inspection.sections import Books
from corpus_assets.steps.base.sections import SECTION_KEYS
from corpus_assets.steps.base.tasks import places_of
from corpus_assets.steps.base.text import TextStep
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk, SplitCorpus
from corpus_assets.steps.tokenize.step import Tokenized, TokenizedChunk, chunks_of
from corpus_assets.steps.tokenize.stored import row_spans, text_length
from corpus_assets.storage import Store

# A row for each line that has a part in a row of a dataset. docs/reference.md describes the columns.
ORIGINS = pa.schema(
    {
        "row": pa.int64(),
        "file": pa.string(),
        "line": pa.int64(),
        "length": pa.int32(),
        "position": pa.int64(),
        "opens": pa.bool_(),
        "page": pa.int32(),
        "chapter": pa.string(),
    }
)
_CHUNKS_AT_ONCE = 4


class Spans(NamedTuple):
    """Parts of a stream, each with the row that it is in."""

    rows: Array
    starts: Array
    ends: Array


class _Lines(NamedTuple):
    """The rows of a chunk as `arrays.joined` has them: a record, or a line of plain text."""

    starts: Array  # in the chunk's part of the stream
    ends: Array
    records: Array
    below: Array  # how many lines each lies below the first of its record
    opens: Array


class Stream:
    """A split of a source end to end: as bytes with a `joiner` between records, or with none as tokens of documents."""

    def __init__(self, store: Store, lineage: Lineage, split: SplitName, joiner: str | None) -> None:
        self._store, self._lineage, self._joiner = store, lineage, joiner
        self._books = Books(lineage.corpus, [lineage.last(CleanCorpus)])
        self._numbers = lineage.last(SplitCorpus).about["chunks"][split]
        if joiner is None:
            tokenized = [chunk for chunk in chunks_of(lineage.last(Tokenized), "documents") if chunk["split"] == split]
            self._chunks: Sequence[SplitChunk] = tokenized
            lengths = [chunk["stream"] for chunk in tokenized]
        else:
            self._chunks = [chunk for chunk in lineage.last(SplitCorpus).parts if chunk["split"] == split]
            lengths = [text_length(chunk, joiner) for chunk in self._chunks]
        self._edges = offsets_of(np.array(lengths, np.int64))
        self.first_records = offsets_of(np.array([chunk["rows"] for chunk in self._chunks], np.int64))

    def start_of_chunk(self, first_record: int) -> int:
        return int(self._edges[np.searchsorted(self.first_records, first_record)])

    def spans_of_records(self, records: Array) -> Spans:
        """Return the bytes of these ascending records, each with its index among them as its row."""
        starts, ends = np.zeros((2, len(records)), np.int64)
        cuts = np.searchsorted(records, self.first_records)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            chunk, here = self._chunks[index], slice(cuts[index], cuts[index + 1])
            in_chunk = self._bytes_of_records(SplitRecords(self._store, chunk), chunk)
            numbers = records[here] - self.first_records[index]
            starts[here], ends[here] = (self._edges[index] + positions[numbers] for positions in in_chunk)
        return Spans(np.arange(len(records)), starts, ends)

    def origins(self, spans: Spans) -> pa.Table:
        """Return the lines in each span, in the order of the spans. Two spans are either equal or apart."""
        order = np.argsort(spans.starts, kind="stable")
        firsts = np.searchsorted(spans.ends[order], self._edges[:-1], "right")
        lasts = np.searchsorted(spans.starts[order], self._edges[1:])

        def in_chunk(index: int) -> pa.Table:
            return self._in_chunk(index, spans, order[firsts[index] : lasts[index]])

        with ThreadPoolExecutor(_CHUNKS_AT_ONCE) as threads:
            found = pa.concat_tables(threads.map(in_chunk, np.flatnonzero(firsts < lasts)))
        found = found.take(np.argsort(found["span"].to_numpy(), kind="stable"))
        numbers, positions = found["span"].to_numpy(), found["position"].to_numpy().copy()
        # What stands between two lines counts with the earlier one, so the lengths add up to that of the span.
        is_first = np.diff(numbers, prepend=-1) > 0
        positions[is_first] = spans.starts[numbers[is_first]]
        ends = np.where(np.append(is_first[1:], True), spans.ends[numbers], np.roll(positions, -1))
        columns = [spans.rows[numbers], found["file"], found["line"], ends - positions, positions, found["opens"]]
        return pa.table([*columns, *self._sections(found)], ORIGINS.names).cast(ORIGINS)

    def _sections(self, origins: pa.Table) -> list[pa.Array]:
        """Return the page and the chapter of each line."""
        if not self._books:
            return [pa.nulls(len(origins)) for _ in SECTION_KEYS]
        sections = [*map(self._books.section, origins["file"].to_pylist(), origins["line"].to_pylist())]
        return [pa.array([section.get(key) for section in sections]) for key in SECTION_KEYS]

    def _in_chunk(self, index: int, spans: Spans, numbers: Array) -> pa.Table:
        records = SplitRecords(self._store, self._chunks[index])
        lines, base = self._lines(records, self._chunks[index]), self._edges[index]
        firsts = np.searchsorted(lines.ends, spans.starts[numbers] - base, "right")
        counts = np.searchsorted(lines.starts, spans.ends[numbers] - base) - firsts
        chosen = runs_from(firsts, counts)
        numbers, starts = np.repeat(numbers, counts), base + lines.starts[chosen]

        first_lines = np.asarray(records.column("line"))[lines.records[chosen]]
        texts, number = self._lineage.all(TextStep), self._numbers[index]
        below = lines_before_rewriting(self._store, texts, number, first_lines, lines.below[chosen])
        files, first_lines = places_of(first_lines, self._lineage.last(CleanCorpus).about["origins"][number])
        return pa.table(
            {
                "span": numbers,
                "file": files,
                "line": first_lines + below,
                "position": np.maximum(starts, spans.starts[numbers]),
                "opens": lines.opens[chosen] & (starts >= spans.starts[numbers]),
            }
        )

    def _lines(self, records: SplitRecords, chunk: SplitChunk) -> _Lines:
        if chunk["has_lines"]:
            text = records.joined(self._joiner or "")
            lines = _Lines(text.starts, text.ends, text.records, text.lines_in_records(), text.opens)
        else:  # the mask tells it all, and the text need not be read
            starts, ends = self._bytes_of_records(records, chunk)
            lines = _Lines(starts, ends, np.arange(len(ends)), np.zeros_like(ends), records.mask_column("opens"))
        if self._joiner is not None:
            return lines
        starts, ends = row_spans(self._store, cast(TokenizedChunk, chunk))
        return lines._replace(starts=starts, ends=ends)

    def _bytes_of_records(self, records: SplitRecords, chunk: SplitChunk) -> tuple[Array, Array]:
        """Return where each record starts and ends in its chunk."""
        sizes = records.mask_column("bytes")
        line_feeds = records.line_feeds() if chunk["has_lines"] else np.zeros_like(sizes)
        ends = np.cumsum(sizes + gaps_before(line_feeds, self._joiner or ""), dtype=np.int64)
        return ends - sizes, ends
