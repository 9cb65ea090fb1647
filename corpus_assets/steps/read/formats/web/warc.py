"""Turns one record of a WARC or WET file into a row: its text, or the reason why it has none."""

import re
from contextlib import suppress
from io import BytesIO
from typing import Any

from fastwarc.warc import WarcRecord, WarcRecordType

from corpus_assets.steps.read.formats.web.framing import TOO_LONG
from corpus_assets.steps.read.formats.web.pages import page_row
from corpus_assets.steps.read.records.bad_records import MARKER, MAX_RECORD_BYTES, bad_record, too_long
from corpus_assets.steps.read.records.web import web_row

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(rb"<(!doctype html|html|head|body)\b", re.IGNORECASE)
_MOST_HEADER_BYTES = 1 << 20


def response_row(data: bytes, extractor: str) -> bytes:
    if data.startswith(MARKER):
        return data.rstrip()
    try:
        return _response_row(data, extractor)
    except OSError as error:
        return bad_record(f"the WARC record cannot be decoded ({error}).")


def conversion_row(data: bytes) -> bytes:
    if data.startswith(MARKER):
        return data.rstrip()
    try:
        record = _parsed(data)
    except OSError as error:
        return bad_record(f"the WARC record cannot be decoded ({error}).")
    if record.record_type != WarcRecordType.conversion:
        return web_row(**_origin(record), dropped="not_a_page")
    if _is_too_long(record):
        return bad_record(too_long(0).problem)
    try:
        return web_row(record.reader.read().decode(), **_origin(record))
    except UnicodeDecodeError:
        return bad_record("its text is not UTF-8, as that of a WET file must be.")


def _response_row(data: bytes, extractor: str) -> bytes:
    record = _parsed(data)
    origin = _origin(record)
    if record.record_type not in (WarcRecordType.response, WarcRecordType.resource):
        return web_row(**origin, dropped="not_a_page")
    content_type = record.headers.get("Content-Type") or ""
    if record.is_http:
        record.parse_http("none", _MOST_HEADER_BYTES, quirks_mode=True)
        if not 200 <= (record.http_headers.status_code or 0) < 300:
            return web_row(**origin, dropped="http_status")
        content_type = record.http_headers.get("Content-Type") or ""
    kind = (record.headers.get("WARC-Identified-Payload-Type") or content_type).strip().lower()
    if kind and not kind.startswith(_HTML_TYPES):
        return web_row(**origin, dropped="not_html" if record.is_http else "not_a_page")
    body = _body(record, data)
    if not (kind or _LOOKS_LIKE_HTML.search(body[:1024])):
        return web_row(**origin, dropped="not_html")
    if _is_too_long(record) or len(body) > MAX_RECORD_BYTES:
        return bad_record(too_long(0).problem)
    charset = re.search(r"charset\W+([\w:.-]+)", content_type, re.IGNORECASE)
    return page_row(body, charset[1] if charset else None, extractor, **origin)


def _parsed(data: bytes) -> WarcRecord:
    return WarcRecord.from_reader(BytesIO(data[data.index(b"WARC/") :]), quirks_mode=True)


def _origin(record: WarcRecord) -> dict[str, Any]:
    url = record.headers.get("WARC-Target-URI")
    return {"url": url and url.strip("<>"), "date": record.headers.get("WARC-Date")}  # wget writes the brackets


def _is_too_long(record: WarcRecord) -> bool:
    return TOO_LONG in record.headers.get_multiple("WARC-Truncated")


def _body(record: WarcRecord, data: bytes) -> bytes:
    """Return the body of a response without its transfer and content encodings."""
    body = record.reader.read()
    if not (record.is_http and any(name in record.http_headers for name in ("Content-Encoding", "Transfer-Encoding"))):
        return body
    if body.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):  # crawlers decode a body and keep its headers
        return body
    encoded = _parsed(data)
    encoded.parse_http("all", _MOST_HEADER_BYTES, quirks_mode=True)
    if "WARC-Truncated" not in record.headers:
        return encoded.reader.read(MAX_RECORD_BYTES + 1) if body else body
    decoded = bytearray()
    with suppress(OSError):  # at the cut
        while len(decoded) <= MAX_RECORD_BYTES and (more := encoded.reader.read(256)):
            decoded += more
    return bytes(decoded)
