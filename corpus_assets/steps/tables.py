"""Tables in the store: uncompressed Arrow files, which on a disk are mapped rather than read."""

from functools import lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa

from corpus_assets.errors import CorpusError
from corpus_assets.stages.joined import Joined
from corpus_assets.stages.ragged import Array, Ragged
from corpus_assets.steps.job import Output
from corpus_assets.store.chunks import Facts, Store, chunk
from corpus_assets.store.disk import Disk
from corpus_assets.store.identity import digest

KEPT = "kept."  # before the names of `keep_columns` in a cleaned table


def dropped_key(clean_key: str) -> str:
    """Of the table of a chunk's empty and bad records."""
    return digest(clean_key, "dropped")


def write_table(output: Output, table: pa.Table, key: str | None = None) -> None:
    with output.file(f"{key or output.key}.arrow") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(store: Store, key: str) -> pa.Table:
    name = chunk(f"{key}.arrow")
    if not isinstance(store, Disk):
        return pa.ipc.open_file(_fetch(store, name)).read_all()
    with pa.memory_map(str(store.out / name)) as file:
        return pa.ipc.open_file(file.read_buffer()).read_all()  # a file would be read by way of another thread


@lru_cache(6)  # a task comes back to the few tables of its chunk
def _fetch(store: Store, name: str) -> bytes:
    if (data := store.read(name)) is None:
        raise CorpusError(f"{store.out}/{name} is gone. Build again.")
    return data


def by_split(sides: list[Facts]) -> list[list[Facts]]:
    """The sides of each split that has any."""
    return [list(run) for _, run in groupby(sides, lambda side: side["split"])]


def side_rows(store: Store, side: Facts) -> Array:
    """A *side* is the train or the valid records of one chunk. These are its rows in the cleaned table."""
    return np.flatnonzero(_is_on_side(read_table(store, side["split_table"]), side))


def side_lengths(store: Store, side: Facts) -> Array:
    return _side_column(store, side, "bytes").astype(np.int64)


def side_records(store: Store, side: Facts) -> Ragged:
    return Ragged.from_arrow(read_table(store, side["clean"])["text"]).take(side_rows(store, side))


def side_text(store: Store, side: Facts, joiner: str) -> Joined:
    """Its records end to end, in rows."""
    records, wanted = read_table(store, side["clean"]), _is_on_side(read_table(store, side["split_table"]), side)
    texts, opens = Ragged.from_arrow(records["text"]), side_opens(store, side)
    if not side.get("has_lines"):
        return Joined.of(texts, joiner, opens, wanted)
    line_feeds, keeps_lines = side_line_feeds(store, side), records["keeps_lines"].to_numpy()[wanted]
    return Joined.of_lines(texts, joiner, opens & (line_feeds == 0), wanted, line_feeds, keeps_lines)


def side_line_feeds(store: Store, side: Facts) -> Array:
    """For each of its records, the line feeds after the passage that it follows on this side, or 0."""
    line_feeds = _side_column(store, side, "gap")
    line_feeds[0] = side["gap"]
    return line_feeds


def side_opens(store: Store, side: Facts) -> Array:
    """Which of its records open what the split takes whole."""
    return _side_column(store, side, "opens")


def _is_on_side(marks: pa.Table, side: Facts) -> Array:
    found: Array = marks["kept"].to_numpy() & (marks["valid"].to_numpy() == (side["split"] == "valid"))
    return found


def _side_column(store: Store, side: Facts, name: str) -> Array:
    """These are in the split's table too, so that planning need not fetch the text."""
    marks = read_table(store, side["split_table"])
    values: Array = marks[name].to_numpy()[_is_on_side(marks, side)]
    return values
