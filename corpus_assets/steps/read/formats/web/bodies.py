"""Decodes the body of an HTTP response. Its headers are only hints, since a crawler may decode it and keep them."""

import re
from contextlib import suppress
from http import client
from io import BytesIO
from types import SimpleNamespace

import urllib3
from fastwarc.warc import HeaderMap

from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES

_MARKUP = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*+<\0?[!?a-zA-Z]")  # in any encoding, with or without a BOM
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_MOST_CONTROLS = 0.02  # of the bytes of a text; compressed data has a tenth
_GZIP = b"\x1f\x8b"
_LAST_CHUNK = (b"\n0\r\n\r\n", b"\n0\n\n")
_CHUNKED_RESPONSE = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def decoded_body(body: bytes, headers: HeaderMap) -> bytes:
    """Return a body without its encodings, as far as it goes, or up to just over the limit of a record.

    A damaged one raises `OSError`.
    """
    if _MARKUP.match(body):
        return body
    if "chunked" in _codings(headers, "Transfer-Encoding"):
        body = _without_chunks(body)
    codings = [name for name in _codings(headers, "Content-Encoding") if name in urllib3.HTTPResponse.CONTENT_DECODERS]
    if body.startswith(_GZIP) and len(codings) < 2:
        codings = ["gzip"]
    for coding in reversed(codings):
        if not _MARKUP.match(body):  # a proxy may repeat the header
            body = _without_coding(body, coding)
    return body


def _without_coding(body: bytes, coding: str) -> bytes:
    try:
        return _decompressed(body, coding)
    except urllib3.exceptions.DecodeError as error:
        if body.startswith(_GZIP) or is_binary(body):
            raise OSError(f"its body is not valid {coding}") from error
        return body


def is_binary(body: bytes) -> bool:
    start = body[:1024]
    return not _MARKUP.match(start) and len(_CONTROL.findall(start)) > _MOST_CONTROLS * len(start)


def _codings(headers: HeaderMap, name: str) -> list[str]:
    return re.findall(r"[\w-]+", ",".join(headers.get_multiple(name)).lower())


def _without_chunks(body: bytes) -> bytes:
    # Unlike the readers of the WARC libraries, this one gives all of a chunk that is cut short, and none of a trailer.
    connection = SimpleNamespace(makefile=lambda mode: BytesIO(_CHUNKED_RESPONSE + body))
    response = client.HTTPResponse(connection)  # type: ignore[arg-type]
    response.begin()
    content = bytearray()
    try:
        while part := response.read1(len(body)):
            content += part
    except client.HTTPException as error:
        if not content:
            return body
        if body.endswith(_LAST_CHUNK):
            raise OSError("a chunk of its body has the wrong size") from error
    return bytes(content)


def _decompressed(body: bytes, coding: str) -> bytes:
    response = urllib3.HTTPResponse(BytesIO(body), {"Content-Encoding": coding}, preload_content=False)
    content = bytearray(response.read1(MAX_RECORD_BYTES + 1))
    with suppress(urllib3.exceptions.DecodeError):  # the decoder has taken the whole body, so that is only cut short
        while len(content) <= MAX_RECORD_BYTES and (part := response.read1(MAX_RECORD_BYTES + 1 - len(content))):
            content += part
    return bytes(content)
