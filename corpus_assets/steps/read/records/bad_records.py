"""The limits of a record, and the marker that stands for an unreadable record in a stream of lines.

A *bad-record marker* is four bytes that UTF-8 never has, followed by a message. The reader that parses its line then
fails with that message, or skips the record and lists it.
"""

from corpus_assets.errors import BadRecordError

MAX_RECORD_BYTES = 64_000_000
MAX_NESTING = 200

MARKER = b"\xff\xfd\xfc\xfe"
_ENCODING = "it is not valid in this encoding. Mend the line, or set `encoding` under [read]."
CUT_SHORT = "the file is damaged or cut short ({}); nothing after this can be read. Copy it again."
TOO_DEEP = f"its JSON is nested over the limit of {MAX_NESTING} levels."


def bad_record(problem: str) -> bytes:
    return MARKER + " ".join(problem.split()).encode(errors="backslashreplace")


def has_marker(data: bytes) -> bool:
    return MARKER[:1] in data and MARKER in data  # one byte is found far sooner


def problem_in(data: bytes) -> str:
    """Return what is wrong with bytes that are not UTF-8: their marker's message, or else a wrong encoding."""
    return data.partition(MARKER)[2].decode(errors="replace").strip() or _ENCODING


def too_long(line: int) -> BadRecordError:
    return BadRecordError(line, f"the record is over the limit of {MAX_RECORD_BYTES // 10**6} MB. Break it up.")
