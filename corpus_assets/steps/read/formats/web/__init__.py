"""Input formats for web pages: HTML files, and the WARC and WET files of a crawl.

Each record becomes one row with the same few fields, whatever the settings. The functions here import their libraries
when they are called, since `status` imports this module.
"""

from typing import IO

from corpus_assets.steps.read.formats.rows import Format, Rows, whole_file
from corpus_assets.steps.read.formats.web.framing import warc_records
from corpus_assets.steps.read.settings import Read


def html_rows(stream: IO[bytes], settings: Read) -> Rows:
    from corpus_assets.steps.read.formats.web.drafts import finished_rows
    from corpus_assets.steps.read.formats.web.pages import html_row

    return enumerate(finished_rows(html_row(page, settings.extractor) for _, page in whole_file(stream)))


def mhtml_rows(stream: IO[bytes], settings: Read) -> Rows:
    from corpus_assets.steps.read.formats.web.drafts import finished_rows
    from corpus_assets.steps.read.formats.web.pages import mhtml_row

    return enumerate(finished_rows(mhtml_row(page, settings.extractor) for _, page in whole_file(stream)))


def warc_rows(stream: IO[bytes], settings: Read) -> Rows:
    from corpus_assets.steps.read.formats.web.drafts import finished_rows
    from corpus_assets.steps.read.formats.web.warc import response_row

    return enumerate(finished_rows(response_row(record, settings.extractor) for _, record in warc_records(stream)))


def wet_rows(stream: IO[bytes], settings: Read) -> Rows:
    from corpus_assets.steps.read.formats.web.warc import conversion_row

    return enumerate(conversion_row(record) for _, record in warc_records(stream))


WEB_FORMATS = [
    Format("html", [".html", ".htm", ".xhtml"], "HTML", html_rows, revision=3, cut=whole_file),
    Format("mhtml", [".mhtml", ".mht"], "HTML", mhtml_rows, revision=3, cut=whole_file),
    Format("warc", [".warc", ".arc"], "WARC", warc_rows, revision=3, cut=warc_records),
    Format("wet", [".wet"], "WET", wet_rows, revision=2, cut=warc_records),
]
