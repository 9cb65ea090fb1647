"""The tables that tasks store: uncompressed Arrow files, which on a disk are mapped rather than read."""

from functools import lru_cache
from typing import Any

import pyarrow as pa

from corpus_assets.errors import PassingError
from corpus_assets.storage import Disk, Store, TaskOutput, chunk_path

_LIST_START = 17  # one more than a preview shows


def write_table(output: TaskOutput, table: pa.Table, key: str | None = None) -> None:
    """Store a table under the task's own key, or under another `key` if the task has several."""
    with output.file(f"{key or output.key}.arrow") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(store: Store, key: str) -> pa.Table:
    name = chunk_path(f"{key}.arrow")
    if name in store.shadows:
        return pa.ipc.open_file(store.read(name)).read_all()
    if not isinstance(store, Disk):
        return pa.ipc.open_file(_fetch(store, name)).read_all()
    with pa.memory_map(str(store.out / name)) as file:
        return pa.ipc.open_file(file.read_buffer()).read_all()  # given a file, Arrow would read it in another thread


def first_rows(store: Store, key: str, count: int) -> list[dict[str, Any]]:
    """Return the first rows of a table. A whole book may be one list, so lists are cut before they are converted."""
    table = read_table(store, key)[:count]
    columns = {name: _values(table[name]) for name in table.column_names}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_nested(column.type):
        return [cell.values[:_LIST_START].to_pylist() for cell in column]
    return list(column.to_pylist())


@lru_cache(6)  # a task comes back to the few tables of its chunk
def _fetch(store: Store, name: str) -> bytes:
    if (data := store.read(name)) is None:
        raise PassingError(f"{store.out}/{name} is gone. Build again.")
    return data
