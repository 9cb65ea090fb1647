"""Redacting one chunk."""

from collections import Counter

import pyarrow as pa

from corpus_assets.steps.base.drop import FilteredChunk
from corpus_assets.steps.base.tasks import rewrite_records
from corpus_assets.steps.base.text import KEPT, TextChunk
from corpus_assets.steps.redact.prefilter import redact_column
from corpus_assets.steps.redact.settings import Kind
from corpus_assets.storage import TaskOutput


def redact_chunk(output: TaskOutput, chunk: FilteredChunk, kinds: list[Kind], step: str) -> TextChunk:
    counts = Counter[str](dict.fromkeys(kinds, 0))

    def redacted(records: pa.Table) -> dict[str, pa.Array]:
        kept = [one.name for one in records.schema if one.name.startswith(KEPT) and one.type == pa.large_string()]
        return {name: redact_column(records[name].combine_chunks(), kinds, counts) for name in ["text", *kept]}

    return rewrite_records(output, chunk, redacted, step) | {"tally": dict(counts)}
