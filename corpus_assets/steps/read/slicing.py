"""Cuts a raw file into slices, each a run of whole documents or passages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np

from corpus_assets.arrays.ngrams import ODD, mix
from corpus_assets.arrays.ragged import TILE_BYTES
from corpus_assets.arrays.utf8 import windows
from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.formats.books import BOOK
from corpus_assets.steps.read.raw_files import rest_of_line
from corpus_assets.steps.read.records.documents import document_starts
from corpus_assets.steps.read.records.garbled import without_garbled
from corpus_assets.steps.read.records.parse import READERS
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.step import LINE_BYTES
from corpus_assets.steps.read.text.plain_text import last_passage_start

MAX_DOCUMENT_BYTES, MAX_DOCUMENT_LINES = 64_000_000, 4_000_000
_LINE_WITH_TEXT = re.compile(rb"\S.*")
_FIRST_LOOK_BYTES = 1 << 14


@dataclass(frozen=True)
class FileSlice:
    data: bytes
    line: int  # the number of its first line, from 0
    lines: int
    gap_after: int = 0  # the line feeds before the next slice, if that continues the same document


def slice_file(
    stream: IO[bytes], reader: str, settings: Read, chunk_bytes: int, markup: str = "none"
) -> Iterator[FileSlice]:
    """Yield slices of up to `chunk_bytes`, or longer ones where a document needs that."""
    ahead, size, gap = _LinesAhead(stream), chunk_bytes, 0
    while data := ahead.first_lines(size):
        cut, gap_after = (len(data), 0) if ahead.has_ended else _last_start(data, reader, markup, settings, gap)
        if (not cut or _is_one_document(reader, markup, settings)) and _has_too_many_lines(data):
            raise _over_the_limit(ahead.line, f"{MAX_DOCUMENT_LINES // 10**6} million lines", reader)
        if cut:
            yield FileSlice(data[:cut], ahead.line, ahead.skip(cut), gap := gap_after)
        elif len(data) > MAX_DOCUMENT_BYTES:
            raise _over_the_limit(ahead.line, f"{MAX_DOCUMENT_BYTES // 10**6} MB", reader)
        size = chunk_bytes if cut else 2 * size


def _is_one_document(reader: str, markup: str, settings: Read) -> bool:
    return settings.document == "file" or (reader, markup) == ("page", "code")


def _has_too_many_lines(data: bytes) -> bool:
    """Return whether there are too many lines. Each takes some 200 bytes of memory in later steps, or 40 if blank."""
    lines = data.count(b"\n")
    if lines < MAX_DOCUMENT_LINES:
        return False
    if lines >= 4 * MAX_DOCUMENT_LINES:
        return True
    return any(islice(_LINE_WITH_TEXT.finditer(data), MAX_DOCUMENT_LINES, None))


def _over_the_limit(line: int, limit: str, reader: str) -> BadRecordError:
    fix = 'Set `record = "passage"`' if reader == "page" else 'Choose another `document`, such as "lines:50",'
    return BadRecordError(line, f"the document that starts here is over the limit of {limit}. {fix} under [read].")


class _LinesAhead:
    """The lines that have been read from a file, and are in no slice yet."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._data, self._ends = stream, memoryview(b""), np.zeros(0, np.int64)
        self.line, self.has_ended = 0, False

    def first_lines(self, size: int) -> bytes:
        """Return lines of up to about this size. The last is chosen by its content, so an edit moves few slices."""
        self._read(size)
        if self.has_ended:
            return bytes(self._data)
        within = int(np.searchsorted(self._ends[: size // LINE_BYTES], min(size, MAX_DOCUMENT_BYTES), "right"))
        if size > MAX_DOCUMENT_BYTES:  # all that a document may hold has to be seen
            last = min(within, len(self._ends) - 1)
        else:
            last = self._best_line(int(np.searchsorted(self._ends, self._ends[max(within - 1, 0)] // 2)), within)
        return bytes(self._data[: self._ends[last]])

    def skip(self, size: int) -> int:
        """Pass over so many bytes, and return how many lines they were."""
        lines = int(np.searchsorted(self._ends, size, "right"))
        self._data, self._ends, self.line = self._data[size:], self._ends[lines:] - size, self.line + lines
        return lines

    def _read(self, size: int) -> None:
        """Read whole lines until they are over this size."""
        blocks: list[bytes | memoryview] = [self._data]
        ends, held, lines, most = [self._ends], len(self._data), len(self._ends), min(size, MAX_DOCUMENT_BYTES)
        while held <= most and lines * LINE_BYTES <= size and not self.has_ended:
            if not (block := self._stream.read(min(TILE_BYTES, most + 1 - held))):
                self.has_ended = True
                break
            ends.append(np.flatnonzero(np.frombuffer(block, np.uint8)[:-1] == ord("\n")) + held + 1)
            lines += len(ends[-1])
            begun = len(block) - block.rfind(b"\n") - 1
            blocks += block, rest_of_line(self._stream, self.line + lines, begun) if begun else b""
            held += len(block) + len(blocks[-1])
            ends.append(np.array([held]))
            lines += 1
        # A bytearray cannot change size while a view of it lives, and Dask's profiler keeps old frames alive.
        self._data, self._ends = memoryview(b"".join(blocks)), np.concatenate(ends)

    def _best_line(self, first: int, end: int) -> int:
        """Return the line of this range with the highest hash, of its length and of some bytes at its middle."""
        edges = np.append(0, self._ends[: max(end, first + 1)])[first:]
        middles = windows(np.frombuffer(self._data, np.uint8), (edges[:-1] + edges[1:]) // 2 - 8, 8).view("<u8").ravel()
        ranks = mix(middles * ODD + np.diff(edges).astype(np.uint64))
        return first + len(ranks) - 1 - int(ranks[::-1].argmax())


def _last_start(data: bytes, reader: str, markup: str, settings: Read, gap_before: int) -> tuple[int, int]:
    """Return where the last document or passage begins, and its gap. Only as many lines are parsed as that takes."""
    if _is_one_document(reader, markup, settings):
        return 0, 0
    is_plain = reader in ("passages", "page", BOOK)
    if not is_plain and settings.document in ("auto", "record"):
        return len(data), 0
    start, look = len(data), len(data) if reader == "page" else _FIRST_LOOK_BYTES
    while start:
        start, look = data.rfind(b"\n", 0, max(len(data) - look, 0)) + 1, look * 4
        if is_plain:
            lines = data[start:].removesuffix(b"\n") + b"\n"
            is_last_chance = not start and (len(data) > MAX_DOCUMENT_BYTES or _has_too_many_lines(data))
            cut, gap = last_passage_start(lines, reader, markup, None if start else gap_before, is_last_chance)
            if cut:
                return start + cut, gap
            continue
        try:
            records = without_garbled(READERS[reader](data[start:], settings))
        except BadRecordError:
            return len(data), 0  # cleaning will name the line
        if len(firsts := records.lines[document_starts(records, settings.document)]):
            return len(data) - len(data[start:].split(b"\n", firsts[-1])[-1]), 0
    return 0, 0
