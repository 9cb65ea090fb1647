"""Which string columns of a JSON shard `datasets` would misread.

It guesses types before it applies the card's, so a stretch of bare dates comes back as timestamps. The card can prevent
that by calling the column `json`, but then a string that is valid JSON, such as `12`, comes back parsed.
"""

from collections import Counter

import polars as pl
import pyarrow as pa

_DATE = r"^\d{4}-\d\d-\d\d([ T][\d:]+(Z|[+-][\d:]+)?)?$"
_JSON = r"""(?s)^\s*("([^"\\]|\\.)*"|\[.*\]|\{.*\}|-?[\d.]*([eE][+-]?\d*)?|true|false|null|NaN|-?Infinity)\s*$"""


class Looks:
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
        """The columns that hold mostly dates."""
        return sorted(+self._lead_of_dates)

    @property
    def like_json(self) -> list[str]:
        return sorted(self._like_json)
