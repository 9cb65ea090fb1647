"""Finds the records that were decoded in the wrong encoding, here or by whoever made the file."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from ftfy.fixes import fix_surrogates

from corpus_assets.steps.read.records.parse import Records

_UNKNOWN = "\ufffd"
_MOST_UNKNOWN = 0.25  # of the characters; Chinese or Russian read as UTF-8 has over half, and French a few percent


def is_garbled(text: str) -> bool:
    return fix_surrogates(text).count(_UNKNOWN) > _MOST_UNKNOWN * len(text)


def without_garbled(records: Records) -> Records:
    """Return the records with no text, and a reason, in place of each garbled one."""
    suspects = np.flatnonzero(pl.Series(records.texts).str.contains(_UNKNOWN, literal=True).to_numpy())
    texts = dict(zip(suspects.tolist(), records.texts.take(suspects).to_pylist(), strict=True)) | records.unpaired
    rows = {row for row, text in texts.items() if is_garbled(text)}
    if not rows:
        return records
    is_dropped = np.isin(np.arange(len(records.texts)), [*rows])
    return replace(
        records,
        texts=pc.if_else(is_dropped, pa.scalar("", records.texts.type), records.texts),
        unpaired={row: text for row, text in records.unpaired.items() if row not in rows},
        reasons=records.reasons | dict.fromkeys(records.lines[is_dropped].tolist(), "garbled"),
    )
