"""Where the pages of one column of a row group are. It is kept in that column's metadata, which a rewrite drops."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

KEY = "corpus_assets.pages"
CODES_A_GROUP = 8  # Parquet packs codes in groups, and pads the last


class Page(NamedTuple):
    end_row: int  # the one after its last; 0 for a dictionary
    start: int  # of its compressed body, from the start of the column
    size: int
    raw_size: int


@dataclass(frozen=True)
class Index:
    pages: list[Page]
    lengths: NDArray[Any]  # of each row's list or string; none for numbers

    def to_text(self) -> bytes:
        differences = np.diff(self.pages, axis=0, prepend=0).T  # they compress better
        numbers = np.concatenate([[len(self.pages)], differences.ravel(), self.lengths]).astype("<i8")
        return b64encode(pa.compress(numbers, "zstd"))

    @classmethod
    def from_text(cls, text: bytes) -> Self:
        numbers = np.frombuffer(pa.input_stream(pa.py_buffer(b64decode(text)), "zstd").read(), "<i8")
        differences, lengths = np.split(numbers[1:], [numbers[0] * len(Page._fields)])
        pages = differences.reshape(len(Page._fields), -1).T.cumsum(axis=0)
        return cls([*map(Page._make, pages.tolist())], lengths)


def code_type(entries: int) -> np.dtype[Any]:
    """Return the type of the codes for a dictionary. Whole bytes need no unpacking, and zstd takes the slack out."""
    return np.min_scalar_type(max(entries - 1, 0)).newbyteorder("<")
