"""Write a shard as Parquet or gzipped JSON lines. Its bytes depend on the rows, not on how they were batched."""

import io
from collections import Counter
from collections.abc import Iterable
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib

from corpus_assets.arrays import Ragged
from corpus_assets.parquet.write import write_parquet

_GZIP_LEVEL = 2
_GZIP_CONTAINER = 31  # zlib's way to ask for a gzip header, which then has no time and no name
_FEED_BYTES = 1 << 20
_DATE = r"^\d{4}-\d\d-\d\d([ T][\d:]+(Z|[+-][\d:]+)?)?$"
_JSON = r"""(?s)^\s*("([^"\\]|\\.)*"|\[.*\]|\{.*\}|-?[\d.]*([eE][+-]?\d*)?|true|false|null|NaN|-?Infinity)\s*$"""


def write_jsonl(file: BinaryIO, batches: Iterable[pa.Table]) -> None:
    compressor = isal_zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_CONTAINER)
    rest = b""
    for batch in batches:
        buffer = io.BytesIO()
        buffer.write(rest)
        _write_lines(buffer, batch)
        data = buffer.getbuffer()
        # ISA-L's output depends on the sizes in which it is fed.
        whole = len(data) - len(data) % _FEED_BYTES
        for start in range(0, whole, _FEED_BYTES):
            file.write(compressor.compress(data[start : start + _FEED_BYTES]))
        rest = bytes(data[whole:])
    file.write(compressor.compress(rest) + compressor.flush())


def _write_lines(buffer: BinaryIO, rows: pa.Table) -> None:
    """Write rows as JSON lines. A column of bytes is JSON already, and comes last."""
    ready = [field.name for field in rows.schema if field.type == pa.large_binary()]
    if not ready:
        pl.DataFrame(rows).write_ndjson(buffer)
        return
    others = pl.DataFrame(rows.drop_columns(ready)).write_ndjson().encode()
    parts: list[Any] = [pa.array(others.split(b"}\n")[:-1], pa.large_binary())]
    for name in ready:
        parts += f',"{name}":'.encode(), rows[name].combine_chunks()
    typed = (pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else part for part in [*parts, b"}\n", b""])
    lines = pc.binary_join_element_wise(*typed, null_handling="replace", null_replacement="null")
    buffer.write(Ragged.from_arrow(lines).values.data)


# For each `shard_format`, the ending of the file's name and the writer.
WRITERS = {"parquet": ("parquet", write_parquet), "jsonl": ("json.gz", write_jsonl)}


class StringColumns:
    """A tally of the string columns of a JSON shard that `datasets` would misread.

    `datasets` guesses types before it applies the card's, so a run of bare dates comes back as timestamps. The card can
    prevent that by calling the column `json`, but then a string that is valid JSON, such as `12`, comes back parsed.
    """

    def __init__(self) -> None:
        self._lead_of_dates, self._like_json = Counter[str](), set[str]()

    def add(self, rows: pa.Table) -> None:
        for name in (field.name for field in rows.schema if field.type in (pa.string(), pa.large_string())):
            values = pl.Series(rows[name]).drop_nulls()
            self._lead_of_dates[name] += 2 * int(values.str.contains(_DATE).sum()) - len(values)
            if name not in self._like_json and (values.str.contains(_JSON) & (values != "")).any():
                self._like_json.add(name)

    @property
    def dates(self) -> list[str]:
        """Return the columns that hold mostly dates."""
        return sorted(+self._lead_of_dates)

    @property
    def like_json(self) -> list[str]:
        return sorted(self._like_json)
