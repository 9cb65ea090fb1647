"""Turns the bytes of a web page into a row with its title and its main text, or a draft of one."""

import codecs
import email
from contextlib import suppress
from email.message import Message
from functools import partial

import turbohtml
import turbohtml.detect  # registers the codecs of browsers

from corpus_assets.steps.read.formats.web import xhtml
from corpus_assets.steps.read.formats.web.drafts import Draft, Unfinished
from corpus_assets.steps.read.formats.web.head import Head, head_of
from corpus_assets.steps.read.formats.web.layout import Page, lay_out
from corpus_assets.steps.read.formats.web.simplify import code_in, simplify_chapter, simplify_page
from corpus_assets.steps.read.records.bad_records import bad_record, has_marker, problem_in
from corpus_assets.steps.read.records.web import web_row

MOST_TAGS = 1_000_000  # each takes about 1 kB of memory


def html_row(data: bytes, extractor: str) -> Draft:
    return bad_record(problem_in(data)) if has_marker(data) else page_row(data, None, extractor)


def mhtml_row(data: bytes, extractor: str) -> Draft:
    """Return the row of a page that a browser saved as a single file. The page is its first part in HTML."""
    if has_marker(data):
        return bad_record(problem_in(data))
    for part in email.message_from_bytes(data).walk():
        if part.get_content_type() == "text/html" and isinstance(page := part.get_payload(decode=True), bytes):
            return page_row(page, part.get_content_charset(), extractor, url=_location(part))
    return bad_record("it is not MHTML, or has no part in HTML.")


def _location(part: Message) -> str | None:
    """Return the address of a part. `email` would take one in UTF-8 for damaged."""
    address = {name.lower(): value for name, value in part.raw_items()}.get("content-location")
    return address and address.encode(errors="surrogateescape").decode(errors="replace")


def page_row(
    data: bytes, charset: str | None, extractor: str, url: str | None = None, date: str | None = None
) -> Draft:
    if len(data) > MOST_TAGS and data.count(b"<") - data.count(b"</") > MOST_TAGS:
        return bad_record(f"the page has over {MOST_TAGS:,} tags, which is the limit.")
    page, html = parse_page(data, charset)
    head = head_of(page)
    try:
        found = _by_trafilatura(html or page.html) if extractor == "trafilatura" else laid_out(page, head)
    except (RecursionError, MemoryError) as error:
        return bad_record(f"the page is too large or too deeply nested for the extractor ({type(error).__name__}).")
    code = "\n".join(map(code_in, page.select("pre:not(pre pre)")))
    row_with = partial(web_row, url=url, date=date, title=head.title or None, code=code or None)
    return row_with(found) if isinstance(found, str) else Unfinished(found, row_with)


def laid_out(page: turbohtml.Document, head: Head) -> Page:
    body = body_of(page)
    simplify_page(body)
    return Page(lay_out(body), head)


def paragraphs_of(data: bytes) -> list[str]:
    """Return all the text of a page that has no clutter, as the chapter of a book has none."""
    page, _ = parse_page(xhtml.without_cdata(data), None)
    body = body_of(page)
    simplify_chapter(body)
    return lay_out(body, joins_lists=False).paragraphs


def body_of(page: turbohtml.Document) -> turbohtml.Element:
    return page.find("body") or turbohtml.Element("body")


def parse_page(data: bytes, charset: str | None) -> tuple[turbohtml.Document, str | None]:
    """Return the tree of a page, and its markup if that had to be decoded here."""
    html = _as_utf8(data)
    page = _parse_as_a_browser(data, charset) if html is None else turbohtml.parse(html, positions=False)
    if xhtml.is_misread(page, data):
        html = xhtml.with_end_tags(html or data.decode(f"whatwg-{page.encoding}", "replace"))
        page = turbohtml.parse(html.removeprefix("\ufeff"), positions=False)
    return page, html


def _as_utf8(data: bytes) -> str | None:
    """Decode a page that is valid UTF-8, whatever it declares: pages are often converted and keep their old label."""
    if b"\x1b" in data and data.isascii():  # ISO-2022-JP has only 7 bits
        return None
    with suppress(UnicodeDecodeError):
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data)  # a crawler may cut it inside a character
    return None


def _parse_as_a_browser(data: bytes, charset: str | None) -> turbohtml.Document:
    try:
        return turbohtml.parse(data, encoding=charset, detect_encoding=True, positions=False)
    except LookupError:  # the server named an encoding that does not exist
        return _parse_as_a_browser(data, None)


def _by_trafilatura(html: str) -> str:
    """Call trafilatura as FineWeb does, but with no memory of earlier pages, which would depend on the workers."""
    from trafilatura import extract
    from trafilatura.deduplication import LRU_TEST

    LRU_TEST.clear()
    return extract(html, favor_precision=True, include_comments=False, deduplicate=True) or ""
