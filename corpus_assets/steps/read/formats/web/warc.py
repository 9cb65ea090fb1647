"""Turns one record of a WARC or WET file into a row: its text, or the reason why it has none."""

import re
from http import HTTPStatus
from io import BytesIO
from typing import Any

from fastwarc.warc import HeaderMap, WarcRecord, WarcRecordType

from corpus_assets.steps.read.formats.web.bodies import decoded_body, is_binary
from corpus_assets.steps.read.formats.web.drafts import Draft
from corpus_assets.steps.read.formats.web.framing import TOO_LONG
from corpus_assets.steps.read.formats.web.pages import page_row
from corpus_assets.steps.read.records.bad_records import MARKER, MAX_RECORD_BYTES, bad_record, too_long
from corpus_assets.steps.read.records.web import web_row

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(rb"<(!doctype html|html|head|body)\b", re.IGNORECASE)
_HEADER = rb"(?:[^\r\n]++\r?\n)++\r?\n"
# The WARC header, and any responses such as 100 or 103 that come before the final one.
_START_OF_HTTP = re.compile(rb"%b(?P<interim>(?:(?=HTTP/[\d.]+ 1\d\d)%b)*)HTTP/" % (_HEADER, _HEADER))
_MOST_HEADER_BYTES = 1 << 20


def response_row(data: bytes, extractor: str) -> Draft:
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


def _response_row(data: bytes, extractor: str) -> Draft:
    record = _parsed(data)
    origin = _origin(record)
    if record.record_type not in (WarcRecordType.response, WarcRecordType.resource):
        return web_row(**origin, dropped="not_a_page")
    headers = _http_headers(record, data)
    if headers is not None and not _is_whole_page(headers):
        return web_row(**origin, dropped="http_status")
    content_type = (record.headers if headers is None else headers).get("Content-Type") or ""
    kind = (record.headers.get("WARC-Identified-Payload-Type") or content_type).strip().lower()
    if kind and not kind.startswith(_HTML_TYPES):
        return web_row(**origin, dropped="not_a_page" if headers is None else "not_html")
    body = decoded_body(record.reader.read(), headers or HeaderMap())
    if is_binary(body) or not (kind or _LOOKS_LIKE_HTML.search(body[:1024])):
        return web_row(**origin, dropped="not_html")
    if _is_too_long(record) or len(body) > MAX_RECORD_BYTES:
        return bad_record(too_long(0).problem)
    charset = re.search(r"charset\W+([\w:.-]+)", content_type, re.IGNORECASE)
    return page_row(body, charset[1] if charset else None, extractor, **origin)


def _http_headers(record: WarcRecord, data: bytes) -> HeaderMap | None:
    """Return the headers of the final response in a record, if it holds HTTP. Its reader then gives the body."""
    start = _START_OF_HTTP.match(data, data.index(b"WARC/"))
    if not (start or record.is_http):
        return None
    if start and start["interim"]:
        record.set_bytes_content(record.reader.read()[len(start["interim"]) :])
    record.is_http = True
    record.parse_http("none", _MOST_HEADER_BYTES, quirks_mode=True)
    return record.http_headers


def _is_whole_page(headers: HeaderMap) -> bool:
    if headers.status_code != HTTPStatus.PARTIAL_CONTENT:
        return 200 <= (headers.status_code or 0) < 300
    part = re.fullmatch(r"bytes 0-(\d{1,18})/(\d{1,18})", headers.get("Content-Range") or "")
    return part is not None and int(part[1]) + 1 == int(part[2])


def _parsed(data: bytes) -> WarcRecord:
    return WarcRecord.from_reader(BytesIO(data[data.index(b"WARC/") :]), quirks_mode=True)


def _origin(record: WarcRecord) -> dict[str, Any]:
    url = record.headers.get("WARC-Target-URI")
    return {"url": url and url.strip("<>"), "date": record.headers.get("WARC-Date")}  # wget writes the brackets


def _is_too_long(record: WarcRecord) -> bool:
    return TOO_LONG in record.headers.get_multiple("WARC-Truncated")
