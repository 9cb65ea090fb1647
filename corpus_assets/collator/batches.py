"""Turn rows of blocks into padded arrays, for both collators. They need only NumPy, and torch to return tensors."""

import struct
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ReturnTensors = Literal["pt", "np"]

IGNORED = -100  # the label that transformers' losses skip


def token_mask(blocks: Sequence[Mapping[str, Any]], multiple: int) -> Array:
    """Return a row for each block that is True at its tokens, and False at the padding after them."""
    lengths = np.array([len(block["input_ids"]) for block in blocks])
    present: Array = np.arange(-(-lengths.max() // multiple) * multiple) < lengths[:, None]
    return present


def padded(blocks: Sequence[Mapping[str, Any]], column: str, present: Array, filler: int) -> Array:
    rows = np.full(present.shape, filler, np.int64)
    for row, block in zip(rows, blocks, strict=True):
        row[: len(block[column])] = as_int64(block[column])
    return rows


def as_int64(values: Any) -> Array:
    if isinstance(values, list):  # struct reads a list in a third of NumPy's time
        return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
    return np.asarray(values, np.int64)


def as_tensors(batch: dict[str, Array], kind: ReturnTensors) -> dict[str, Any]:
    if kind == "np":
        return batch
    return {name: import_module("torch").from_numpy(values) for name, values in batch.items()}
