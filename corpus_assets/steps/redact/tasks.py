"""Redacting the records of one chunk."""

from collections import Counter

import pyarrow as pa

from corpus_assets.steps.base import Answer
from corpus_assets.steps.base.text import KEPT
from corpus_assets.steps.redact.prefilter import redact_column
from corpus_assets.steps.sensitive import Kind


def redact_records(records: pa.Table, kinds: list[Kind]) -> Answer:
    counts = Counter[str](dict.fromkeys(kinds, 0))
    kept = [field.name for field in records.schema if field.name.startswith(KEPT) and field.type == pa.large_string()]
    columns = {name: redact_column(records[name].combine_chunks(), kinds, counts) for name in ["text", *kept]}
    return Answer(columns, counts)
