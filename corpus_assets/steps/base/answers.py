"""What a filter or a rewriter is given for a chunk, and what it answers: a table in, columns and counts out."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from corpus_assets.steps.base.histograms import Histogram
from corpus_assets.storage import Store


class Given(NamedTuple):
    """What a step's function gets besides the records."""

    settings: Any
    identity: object = None  # JSON for whatever in them the step's cache key does not cover


class StoredTable(NamedTuple):
    """A table that a task has stored for all chunks to use, such as an index. `read_table(*table)` reads it."""

    store: Store
    key: str


class Answer(NamedTuple):
    columns: Mapping[str, Any]  # lists or arrays, with a value for each document of a filter or record of a rewriter
    counts: Mapping[str, int] = {}  # they are added up for the source, and shown on the asset
    histograms: Sequence[Histogram] = ()  # of a filter's measures, for the report
