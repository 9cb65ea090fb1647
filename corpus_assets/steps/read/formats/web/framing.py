"""Finds where each record of a WARC file begins and ends.

FastWARC parses the records. Its own iterator either stops at a bad header or skips it in silence, and we have to count
that record and go on.
"""

import re
from typing import IO

from corpus_assets.errors import cut
from corpus_assets.steps.read.formats.rows import Pieces
from corpus_assets.steps.read.records.bad_records import MARKER, MAX_RECORD_BYTES, bad_record, problem_in

TOO_LONG = "too-long"  # the `WARC-Truncated` of a record of which we keep only the start
_WINDOW = 1 << 16  # no header is longer
_VERSION = rb"WARC/\d\.\d+\r?\n"
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(" + _VERSION + rb"(?:[^\r\n]+\r?\n)++)\r?\n")
_LENGTH = re.compile(rb"^content-length:[ \t]*(\d{1,18})[ \t]*\r?\n", re.IGNORECASE | re.MULTILINE)
_END = re.compile(rb"\r\n\r\n[\r\n]*|[\r\n]*(?=WARC/|\Z|" + MARKER + rb")")
_NEXT = re.compile(_VERSION)
_BOUNDARY = re.compile(rb"\r\n\r\n" + _VERSION)
_WRONG_LENGTH = "it does not end after the {:,} bytes of its Content-Length."


def warc_records(stream: IO[bytes]) -> Pieces:
    """Yield each record with the position of its end. One that cannot be read becomes a line with a marker."""
    window = _Window(stream)
    while window.fill(_WINDOW):
        record = _next_record(window)
        yield window.position, record


class _Window:
    """The bytes of a stream from `position` on, as far as they have been read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.data, self.position = stream, bytearray(), 0

    def fill(self, size: int) -> int:
        if len(self.data) < size:
            self.data += self._stream.read(max(size - len(self.data), _WINDOW))
        return len(self.data)

    def take(self, size: int) -> bytes:
        taken = bytes(self.data[:size])
        del self.data[:size]
        self.position += len(taken)
        return taken


def _next_record(window: _Window) -> bytes:
    if window.data.startswith(MARKER):
        return window.take(window.data.find(b"\n") + 1 or _WINDOW)
    header = _HEADER.match(window.data, 0, _WINDOW)
    if not header or header[1].count(b"\nWARC-Type:") > 1:  # a header that is cut short runs into the next one
        found = cut(window.data[:80].decode(errors="replace"), 20)
        return _skip(window, f"it does not begin with a whole WARC header, but with {found!r}.")
    if not (length := _LENGTH.search(fields := header[1])):
        return _skip(window, "its WARC header has no valid Content-Length.", header.end())
    start, size = header.end(), int(length[1])
    if size > MAX_RECORD_BYTES:
        window.take(start)
        return _shortened(window, _LENGTH.sub(b"", fields), size)
    if window.fill(start + size + _WINDOW) >= start + size and (end := _END.match(window.data, start + size)):
        return window.take(end.end())
    return _skip(window, _WRONG_LENGTH.format(size), start)


def _skip(window: _Window, problem: str, start: int = 1) -> bytes:
    """Pass over all that stands before the next record, and return the marker that takes its place."""
    while not (found := _NEXT.search(window.data, start)):
        if (held := len(window.data)) == window.fill(held + _WINDOW):
            rest = window.take(held)
            return bad_record(problem_in(rest) if MARKER in rest else f"{problem} No record follows it.") + b"\n"
        start = max(start - len(window.take(max(held - _WINDOW, 0))), 0)
    window.take(found.start())
    return bad_record(problem) + b"\n"


def _shortened(window: _Window, fields: bytes, size: int) -> bytes:
    """Pass over a record that is too long to hold, such as a video, and return enough of it to tell what it is."""
    window.fill(_WINDOW)
    body, left = bytes(window.data[:_WINDOW]), size
    # What is passed over cannot be read again, so we stop at the start of a record: the length must be wrong.
    while left and window.fill(2 * _WINDOW) and not _BOUNDARY.search(window.data, 0, left):
        left -= len(window.take(min(left, _WINDOW)))
    window.fill(_WINDOW)
    if left or not (end := _END.match(window.data)):
        return _skip(window, _WRONG_LENGTH.format(size), 0)
    window.take(end.end())
    return fields + f"WARC-Truncated: {TOO_LONG}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body + b"\r\n\r\n"
