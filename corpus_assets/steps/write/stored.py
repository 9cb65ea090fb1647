"""Reading the rows of a shard back from the store."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.json as pj
import pyarrow.parquet as pq
from isal import igzip

from corpus_assets.conversations import LIST_OF_JSON, MESSAGES, TOOLS
from corpus_assets.conversations.messages import Conversation
from corpus_assets.conversations.records import cells_of
from corpus_assets.engine import Row
from corpus_assets.publish.steps import ShardFile
from corpus_assets.storage import Store, chunk_path


def row_groups(store: Store, shard: ShardFile, columns: Mapping[str, str], rows: int) -> Iterator[pa.Table]:
    """Yield these columns of a shard of blocks, about so many rows at a time."""
    return row_groups_of_file(store, chunk_path(shard["file"]), columns, rows)


def row_groups_of_file(store: Store, path: str, columns: Mapping[str, str], rows: int) -> Iterator[pa.Table]:
    """Yield these columns of a shard. In the place of `messages` and `tools`, a conversation gets its text."""
    of_conversations = {name for name, kind in columns.items() if kind == LIST_OF_JSON}
    schema = pa.schema({name: _arrow_type(kind) for name, kind in columns.items() if name not in of_conversations})
    with store.open(path) as file:
        if path.endswith(".parquet"):
            groups = _parquet(file)
            for at in range(groups.num_row_groups):
                yield groups.read_row_group(at, schema.names, use_threads=False).cast(schema)
            return
        parsing = pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        with igzip.open(file) as lines:
            while data := b"".join(islice(lines, rows)):
                table = pj.read_json(pa.py_buffer(data), pj.ReadOptions(False, len(data) + 1), parsing)
                yield _with_text_of_conversations(table, data) if of_conversations else table


def _with_text_of_conversations(rows: pa.Table, lines: bytes) -> pa.Table:
    def text_of(row: Row) -> str:
        return cells_of(Conversation(row[MESSAGES], row[TOOLS] or [])).text if row[MESSAGES] else str(row["text"])

    texts = pa.array((text_of(json.loads(line)) for line in lines.splitlines()), pa.large_string())
    return rows.set_column(rows.column_names.index("text"), "text", texts)


def row_at(store: Store, shards: Iterable[ShardFile], row: int) -> Row:
    """Return one row of the shards of a split."""
    for shard in shards:
        if row < shard["rows"]:
            return next(_rows(store, shard, row, 1))
        row -= shard["rows"]
    raise IndexError(row)


def first_rows(store: Store, shard: ShardFile, count: int) -> list[Row]:
    return [*islice(_rows(store, shard, 0, count), count)]


def _rows(store: Store, shard: ShardFile, start: int, at_once: int) -> Iterator[Row]:
    with store.open(chunk_path(shard["file"])) as file:
        if shard["ending"] != "parquet":
            with igzip.open(file) as lines:
                yield from map(json.loads, islice(lines, start, None))
            return
        groups = _parquet(file)
        group, skipped = divmod(start, groups.metadata.row_group(0).num_rows)
        for batch in groups.iter_batches(skipped + at_once, range(group, groups.num_row_groups), use_threads=False):
            yield from batch[skipped:].to_pylist()
            skipped = 0


def _parquet(file: IO[bytes]) -> pq.ParquetFile:
    return pq.ParquetFile(file, pre_buffer=False)  # a thread that holds a Python file can abort the process at its exit


def _arrow_type(kind: str) -> pa.DataType:
    return pa.list_(_arrow_type(kind[5:-1])) if kind.startswith("list<") else pa.type_for_alias(kind)
