"""The registry of input formats.

A format turns a file into JSON lines, in which each record keeps the number of the line that it began on. A book is
turned into plain text. So all that follows reads only plain text and JSON lines.
"""

from typing import IO

from corpus_assets.steps.read.files.endings import PAGE_MARKUPS
from corpus_assets.steps.read.formats.archives import ARCHIVES
from corpus_assets.steps.read.formats.books import BOOK_FORMATS
from corpus_assets.steps.read.formats.delimited import csv_rows, tsv_rows
from corpus_assets.steps.read.formats.json_array import array_rows
from corpus_assets.steps.read.formats.rows import Format, Rows
from corpus_assets.steps.read.formats.web import WEB_FORMATS
from corpus_assets.steps.read.settings import Read


def parquet_rows(stream: IO[bytes], settings: Read) -> Rows:
    from corpus_assets.steps.read.formats import columnar  # not at the top, since `status` imports this module

    return columnar.parquet_rows(stream, settings)


def arrow_rows(stream: IO[bytes], settings: Read) -> Rows:
    from corpus_assets.steps.read.formats import columnar

    return columnar.arrow_rows(stream, settings)


FORMATS = [
    Format("text", ["", ".txt", ".text", *PAGE_MARKUPS], "plain text", None),
    Format("jsonl", [".jsonl", ".ndjson"], "JSON lines", None),
    Format("json", [".json"], "JSON", array_rows),
    Format("csv", [".csv"], "CSV", csv_rows),
    Format("tsv", [".tsv"], "TSV", tsv_rows),
    Format("parquet", [".parquet", ".pq"], "Parquet", parquet_rows, is_binary=True),
    Format("arrow", [".arrow", ".feather", ".ipc"], "Arrow", arrow_rows, is_binary=True),
    *WEB_FORMATS,
    *BOOK_FORMATS,
    *ARCHIVES,
]


def formats_by_name() -> dict[str, Format]:
    return {known.name: known for known in FORMATS}
