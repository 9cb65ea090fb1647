"""Converts a JSON array, or a series of indented objects, to JSON lines. It reads one record at a time."""

import codecs
import json
import re
from typing import IO

from corpus_assets.steps.read.formats.rows import Rows, record_of, undecoded_row
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES, TOO_DEEP, bad_record, too_long
from corpus_assets.steps.read.settings import Read

_READ_BYTES = 1 << 20
_MARGIN = 256  # a failure this near the end of what has been read may only mean that more must be read
_SPACE = re.compile(r"[ \t\r\n]*")
_PARSER = json.JSONDecoder(parse_int=float)  # int() refuses very long numbers


def array_rows(stream: IO[bytes], settings: Read) -> Rows:
    """Yield each record. After a syntax error the next one cannot be found, so one marker stands for all the rest."""
    text = _JsonWindow(stream)
    try:
        while first := text.peek():  # values may follow each other, as after `cat` or `jq`
            in_array = first == "[" and text.take("[")
            ended: object = in_array and text.peek() == "]" and text.take("]")
            while not ended:
                text.peek()
                line, value = text.line, text.value()
                record = json.dumps(record_of(json.loads(value), settings)) if value.startswith('"') else value
                yield undecoded_row(line, value) or (line, record.replace("\n", " ").encode())
                ended = not in_array or text.take(",]") == "]"
    except json.JSONDecodeError as error:
        line = text.line + error.doc.count("\n", text.at, error.pos)
        problem = f"it is not valid JSON ({error.msg.removesuffix(' at')}), so the rest of the file cannot be read."
        rest = error.doc[text.at :] if text.near_end(error) else ""
        yield undecoded_row(text.line, rest) or (line, bad_record(problem))
    except RecursionError:
        yield text.line, bad_record(f"{TOO_DEEP} The rest of the file cannot be read.")


class _JsonWindow:
    """A sliding window on a stream of JSON."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._decoder = stream, codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._held = ""
        self.at = self.line = 0

    def peek(self) -> str:
        """Skip white space, and return the next character without taking it."""
        while True:
            self._advance(_SPACE.match(self._held, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self._held) or not self._read_more():
                return self._held[self.at : self.at + 1]

    def take(self, allowed: str) -> str:
        if not (found := self.peek()) or found not in allowed:
            raise json.JSONDecodeError(f"Expecting {' or '.join(map(repr, allowed))}", self._held, self.at)
        self.at += 1
        return found

    def value(self) -> str:
        while True:
            try:
                end = _PARSER.raw_decode(self._held, self.at)[1]
            except json.JSONDecodeError as error:
                if not (self.near_end(error) and self._read_more()):
                    raise
            else:
                if end < len(self._held) - _MARGIN or not self._read_more():
                    return self._advance(end)

    def near_end(self, error: json.JSONDecodeError) -> bool:
        return error.pos >= len(self._held) - _MARGIN or error.msg.startswith("Unterminated")

    def _advance(self, end: int) -> str:
        passed, self.at = self._held[self.at : end], end
        self.line += passed.count("\n")
        return passed

    def _read_more(self) -> bool:
        if (waiting := len(self._held) - self.at) > MAX_RECORD_BYTES + _MARGIN:
            raise too_long(self.line)
        data = self._stream.read(max(_READ_BYTES, waiting))
        if (more := self._decoder.decode(data, final=not data)) or data:
            self._held, self.at = self._held[self.at :] + more, 0
        return bool(more or data)
