"""Reading one range of keys from the sorted runs of all chunks, in bounded memory and with one read of each run."""

from collections.abc import Callable, Iterator
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array
from corpus_assets.steps.base.key_ranges import KeyRange
from corpus_assets.storage import Store


def rows_in(run: pa.Table, span: KeyRange) -> pa.Table:
    """Return the rows of a run whose first column, by which it is sorted, lies in a range."""
    keys = run.column(0).to_numpy()
    return run[np.searchsorted(keys, np.uint64(span.low)) : np.searchsorted(keys, np.uint64(span.high - 1), "right")]


def by_parts(store: Store, runs: int, read: Callable[[int], list[Array]], span: KeyRange) -> Iterator[list[Array]]:
    """Yield each part of a range as columns, keys first. `read` gives those of one run. Parts wait on the disk."""

    def columns_of(numbers: range) -> list[Array]:
        return [*map(np.concatenate, zip(*store.each(read, numbers), strict=True))]

    if span.parts == 1:
        yield columns_of(range(runs))
        return
    width, at_once = np.uint64((span.high - span.low) // span.parts + 1), -(-runs // span.parts)
    places: list[list[int]] = [[] for _ in range(span.parts)]  # where each part's rows lie in the file
    with TemporaryFile() as file:  # it has no name, so a killed worker leaves nothing behind
        for first in range(0, runs, at_once):
            columns = columns_of(range(runs)[first : first + at_once])
            parts = ((columns[0] - np.uint64(span.low)) // width).astype(np.min_scalar_type(span.parts))
            edges = np.cumsum(np.bincount(parts, minlength=span.parts))[:-1]
            for own, rows in zip(places, np.split(np.argsort(parts, kind="stable"), edges), strict=True):
                own.append(file.tell())
                for column in columns:
                    np.save(file, column[rows])

        def load(place: int) -> list[Array]:
            file.seek(place)
            return [np.load(file) for _ in columns]

        for own in places:
            yield [*map(np.concatenate, zip(*map(load, own), strict=True))]
