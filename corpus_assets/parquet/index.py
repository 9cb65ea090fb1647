"""Where the pages of one column of a row group are. It is kept in that column's metadata, which a rewrite drops."""

from base64 import b64decode, b64encode
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

KEY = "corpus_assets.pages"
MOST_ENTRIES = 1 << 16  # of a dictionary; fastparquet misreads codes of four bytes


class Index(NamedTuple):
    """All but the last of these have a number for each page."""

    end_rows: NDArray[Any]  # the row after its last; 0 for a dictionary
    starts: NDArray[Any]  # of its compressed body, from the start of the column
    sizes: NDArray[Any]
    raw_sizes: NDArray[Any]
    value_starts: NDArray[Any]  # in its raw body
    paddings: NDArray[Any]  # the bytes after its values
    lengths: NDArray[Any]  # of each row's list or string; none for numbers

    def to_text(self) -> bytes:
        numbers = np.concatenate([[len(self.end_rows)], *self]).astype("<u4")
        return b64encode(pa.compress(numbers.view(np.uint8).reshape(-1, 4).T.tobytes(), "zstd"))  # like bytes together

    @classmethod
    def from_text(cls, text: bytes) -> Self:
        planes = np.frombuffer(pa.input_stream(pa.py_buffer(b64decode(text)), "zstd").read(), np.uint8)
        numbers = planes.reshape(4, -1).T.copy().view("<u4").ravel().astype(np.int64)
        end = 1 + numbers[0] * (len(cls._fields) - 1)
        return cls._make([*numbers[1:end].reshape(-1, numbers[0]), numbers[end:]])


def code_type(entries: int) -> str:
    """Return the type of the codes for a dictionary. They are whole bytes, which need no unpacking."""
    return "u1" if entries <= 1 << 8 else "<u2"
