"""Finds where each record of a WARC file begins and ends.

FastWARC parses the records. Its own iterator either stops at a bad header or skips it in silence, and we have to count
that record and go on. A record of ARC, the format before WARC, is given a WARC header.
"""

import re
import struct
from typing import IO, NamedTuple

from corpus_assets.errors import cut
from corpus_assets.steps.read.formats.rows import Pieces
from corpus_assets.steps.read.records.bad_records import MARKER, MAX_RECORD_BYTES, bad_record, problem_in

TOO_LONG = "too-long"  # the `WARC-Truncated` of a record of which we keep only the start
_WINDOW = 1 << 16  # no header is longer
_VERSION = rb"WARC/\d\.\d+\r?\n"
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(" + _VERSION + rb"(?:[^\r\n]+\r?\n)++)\r?\n")
_LENGTH = re.compile(rb"^content-length:[ \t]*(\d{1,18})[ \t]*\r?\n", re.IGNORECASE | re.MULTILINE)
# The URL, the address, the date, the type, more fields in version 2, and the length.
_ARC_LINE = rb"([a-z]{2,9}:[^\r\n]{1,8000}?) [\w.:-]++ (\d{14}) (\S++)[^\r\n]{0,999} (\d{1,18})\r?\n"
_ARC_HEADER = re.compile(_ARC_LINE)
_NEXT = re.compile(_VERSION + rb"|(?<=\n)" + _ARC_LINE)
_SLACK = 16  # bytes by which a length may be wrong, as when a writer miscounts line ends
_WRONG_LENGTH = "it does not end after the {:,} bytes of its Content-Length."


class _Ends(NamedTuple):
    """What follows the block of a record."""

    usual: re.Pattern[bytes]  # all that is accepted where its length says
    certain: re.Pattern[bytes]  # what is accepted near there
    boundary: re.Pattern[bytes]  # with the start of the next record


_WARC_ENDS = _Ends(
    usual=re.compile(rb"\r\n\r\n[\r\n]*|[\r\n]*(?=WARC/|\Z|%b)" % MARKER),
    certain=re.compile(rb"\r\n\r\n(?=%b|\Z|%b)" % (_VERSION, MARKER)),
    boundary=re.compile(rb"\r\n\r\n" + _VERSION),
)
_ARC_ENDS = _Ends(
    usual=re.compile(rb"[\r\n]+|\Z"),
    certain=re.compile(rb"\n(?=%b|\Z|%b)" % (_ARC_LINE, MARKER)),
    boundary=re.compile(rb"\n" + _ARC_LINE),
)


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
    if arc_header := _ARC_HEADER.match(window.data):
        return _arc_record(window, arc_header)
    header = _HEADER.match(window.data, 0, _WINDOW)
    if not header or header[1].count(b"\nWARC-Type:") > 1:  # a header that is cut short runs into the next one
        found = cut(window.data[:80].decode(errors="replace"), 20)
        return _skip(window, f"it does not begin with a whole WARC header, but with {found!r}.")
    if not (length := _LENGTH.search(fields := header[1])):
        return _skip(window, "its WARC header has no valid Content-Length.", header.end())
    start, size = header.end(), int(length[1])
    if size > MAX_RECORD_BYTES:
        window.take(start)
        return _shortened(window, _LENGTH.sub(b"", fields), size, _WARC_ENDS)
    end = _end_of_block(window, start, size, _WARC_ENDS)
    if not end:
        return _skip(window, _WRONG_LENGTH.format(size), start)
    record = window.take(end.end())
    if end.start() == start + size:
        return record
    return _record(_LENGTH.sub(rb"Stated-\g<0>", fields), record[start : end.start()])


def _end_of_block(window: _Window, start: int, size: int, ends: _Ends) -> re.Match[bytes] | None:
    """Return what stands between a block of about this size and the next record, or None if the size is wrong."""
    if window.fill(start + size + _WINDOW) >= start + size and (end := ends.usual.match(window.data, start + size)):
        return end
    end = ends.certain.search(window.data, start)
    return end if end and abs(end.start() - start - size) <= _SLACK else None


def _arc_record(window: _Window, header: re.Match[bytes]) -> bytes:
    """Return a record of ARC as one of WARC."""
    line = header[0]
    url, date, content_type, length = map(bytes, header.groups())
    fields = b"WARC/1.0\r\nWARC-Type: %b\r\n" % (b"warcinfo" if url.startswith(b"filedesc:") else b"response")
    fields += b"WARC-Date: %b-%b-%bT%b:%b:%bZ\r\n" % struct.unpack("4s2s2s2s2s2s", date)
    fields += b"WARC-Target-URI: %b\r\nContent-Type: %b\r\n" % (url, content_type)
    fields += b"ARC-Header: %b\r\n" % line.rstrip()  # a rewritten record is told from the file's own by its length
    window.take(len(line))
    size = int(length)
    if size > MAX_RECORD_BYTES:
        return _shortened(window, fields, size, _ARC_ENDS)
    end = _end_of_block(window, 0, size, _ARC_ENDS)
    if not end:
        return _skip(window, _WRONG_LENGTH.format(size), 0)
    return _record(fields, window.take(end.end())[: end.start()])


def _skip(window: _Window, problem: str, start: int = 1) -> bytes:
    """Pass over all that stands before the next record, and return the marker that takes its place."""
    while not (found := _NEXT.search(window.data, start)):
        if (held := len(window.data)) == window.fill(held + _WINDOW):
            rest = window.take(held)
            return bad_record(problem_in(rest) if MARKER in rest else f"{problem} No record follows it.") + b"\n"
        start = max(start - len(window.take(max(held - _WINDOW, 0))), 0)
    window.take(found.start())
    return bad_record(problem) + b"\n"


def _shortened(window: _Window, fields: bytes, size: int, ends: _Ends) -> bytes:
    """Pass over a record that is too long to hold, such as a video, and return enough of it to tell what it is."""
    window.fill(_WINDOW)
    body, left = bytes(window.data[:_WINDOW]), size
    # What is passed over cannot be read again, so we stop at the start of a record: the length must be wrong.
    while left and window.fill(2 * _WINDOW) and not ends.boundary.search(window.data, 0, left):
        left -= len(window.take(min(left, _WINDOW)))
    window.fill(_WINDOW)
    if left or not (end := ends.usual.match(window.data)):
        return _skip(window, _WRONG_LENGTH.format(size), 0)
    window.take(end.end())
    return _record(fields + f"WARC-Truncated: {TOO_LONG}\r\n".encode(), body)


def _record(fields: bytes, block: bytes) -> bytes:
    return b"%bContent-Length: %d\r\n\r\n%b\r\n\r\n" % (fields, len(block), block)
