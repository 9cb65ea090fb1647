"""The kept columns, as text to search."""

import polars as pl
import pyarrow as pa

from corpus_assets.arrays.ragged import Ragged

_ESCAPES = {"\\n": " ", "\\r": " ", "\\t": " ", '\\"': '"', "\\\\": "\\"}


def searchable(column: pa.ChunkedArray) -> Ragged:
    """Return each value as text. A list or an object is kept as JSON, so a value with escapes follows without them.

    >>> searchable(pa.chunked_array([['["a\\\\nb"]', None]])).to_strings().to_pylist()
    ['["a\\\\nb"]|["a b"]', '']
    """
    values = pl.Series(column.cast(pa.large_string()).fill_null(""))
    unescaped = values.str.replace_many(_ESCAPES)
    both = values.zip_with(values == unescaped, values + "|" + unescaped)
    return Ragged.from_arrow(both.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()))
