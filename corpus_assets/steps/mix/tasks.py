"""Planning a mix, and moving its blocks into that order in two passes.

A shard is compressed, so single blocks cannot be fetched from it. The first pass reads each shard of the sources once,
and *scatters* its rows into a parcel for each shard of the mix. The second *gathers* a shard's parcels and sorts them.
For many shards, that would be their square in parcels. A parcel is then for a *span* of shards, and is scattered again.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, Ragged, read_table, write_table
from corpus_assets.conversations import LOSS_MASK
from corpus_assets.engine import CheckResult
from corpus_assets.publish.steps import Shard
from corpus_assets.steps.mix.draws import Draw
from corpus_assets.steps.mix.order import largest_drift
from corpus_assets.steps.mix.stages import Rows, rows_of_stages
from corpus_assets.steps.mix.step import STRETCH, Blocks, Gathered, MixPlan, Parcel, Scattered
from corpus_assets.steps.pack.plans import block_lengths
from corpus_assets.steps.pack.step import BlockSpec
from corpus_assets.steps.write.shards import write_shard
from corpus_assets.steps.write.stored import row_at, row_groups
from corpus_assets.steps.wwm.stored import load_vocabulary
from corpus_assets.storage import Store, TaskOutput, chunk_path

_ROW_GROUPS_AT_ONCE = 32  # a whole shard, at the default size
_ROWS_MEASURED = 200_000  # for the drift of shares, which costs a pass for each source


def draw_rows(store: Store, wanted: Draw) -> list[Rows]:
    def lengths_of(plan: str) -> Array:
        return block_lengths(read_table(store, plan), wanted.spec).astype(np.int32)

    none = np.zeros(0, np.int32)
    lengths = {source: np.concatenate([none, *map(lengths_of, plans)]) for source, plans in wanted.plans.items()}
    return [*rows_of_stages(lengths, wanted)]


def first_rows_of(stages: Sequence[Rows]) -> list[int]:
    return [*accumulate((len(stage.blocks) for stage in stages[:-1]), initial=0)]


def plan_order(output: TaskOutput, wanted: Draw) -> MixPlan:
    """Store the row that each drawn block goes to, in the order of the blocks."""
    stages = draw_rows(output.store, wanted)
    blocks = np.concatenate([stage.blocks for stage in stages])
    rows = np.argsort(blocks, kind="stable")
    write_table(output, pa.table({"block": blocks[rows], "row": rows}))
    tokens = sum(sum(stage.taken.values()) for stage in stages)
    return {"rows": len(rows), "tokens": tokens, "first_rows": first_rows_of(stages), "drift": max(map(_drift, stages))}


def _drift(stage: Rows) -> float:
    whole = sum(stage.taken.values()) or 1
    shares = [tokens / whole for tokens in stage.taken.values()]
    return largest_drift(stage.sources[:_ROWS_MEASURED], stage.lengths[:_ROWS_MEASURED], shares, STRETCH)


def scatter(output: TaskOutput, shard: Shard, first: int, plan: str, blocks: Blocks, span: int) -> Scattered:
    """Write the rows that the mix takes from one shard, whose first block has the number `first`, as parcels."""
    numbers, rows = (column.to_numpy() for column in read_table(output.store, plan).columns)
    groups = map(_narrowed, row_groups(output.store, shard, blocks.columns, blocks.spec.row_group))

    def parcels(first: int) -> Iterator[pa.Table]:
        low, high = np.searchsorted(numbers, [first, first + shard["rows"]])
        while low < high:
            table = _joined([*islice(groups, _ROW_GROUPS_AT_ONCE)])
            end = np.searchsorted(numbers, first + len(table))
            for own in _by_span(rows[low:end], span, blocks.shard_rows):
                yield _take(table, numbers[low + own] - first).append_column("row", [rows[low + own]])
            first, low = first + len(table), end

    return _write_parcels(output, parcels(first))


def scatter_again(output: TaskOutput, parcels: Sequence[Parcel], blocks: Blocks, span: int) -> Scattered:
    """Divide some parcels for one span of rows into parcels for shorter spans."""
    table = _read_parcels(output.store, parcels)
    spans = _by_span(table["row"].to_numpy(), span, blocks.shard_rows)
    return _write_parcels(output, (_take(table, own) for own in spans))


def gather(output: TaskOutput, parcels: Sequence[Parcel], blocks: Blocks, first_rows: Sequence[int]) -> Gathered:
    """Write one shard of the mix, and count what it holds of each source in each stage."""
    table, spec = _read_parcels(output.store, parcels), blocks.spec
    rows, table = table["row"].to_numpy(), table.drop_columns("row")
    order, stages = np.argsort(rows), np.searchsorted(first_rows, rows, "right") - 1
    schema = table.schema.set(table.column_names.index("input_ids"), pa.field("input_ids", pa.list_(pa.int32())))
    groups = (
        _take(table, order[row : row + spec.row_group]).cast(schema) for row in range(0, len(order), spec.row_group)
    )
    shard = write_shard(output, spec.branch.shard_format, groups, spec.size)
    tokens = pa.table({"stage": stages, "source": table["source"], "tokens": pc.list_value_length(table["input_ids"])})
    taken: list[dict[str, int]] = [{} for _ in first_rows]
    for total in tokens.group_by(["stage", "source"], use_threads=False).aggregate([("tokens", "sum")]).to_pylist():
        taken[total["stage"]][total["source"]] = total["tokens_sum"]
    return {**shard, "taken": taken}


def compare_with_block(output: TaskOutput, shard: Shard, originals: Mapping[str, list[Shard]]) -> CheckResult:
    """Compare the last row of a shard of the mix with the block that its `source` and `id` name."""
    row = row_at(output.store, [shard], shard["rows"] - 1)
    if row != row_at(output.store, originals[row["source"]], row["id"]):
        return {"problem": f"The last row of {shard['name']} is not block {row['id']} of {row['source']}."}
    return {"compared": 1}


def _by_span(rows: Array, span: int, most: int) -> Iterator[Array]:
    """Yield the positions of those `rows` that lie in the same span of the mix, so many at most at a time."""
    order = np.argsort(rows)
    for own in np.split(order, np.flatnonzero(np.diff(rows[order] // span)) + 1):
        yield from (own[start : start + most] for start in range(0, len(own), most))


def _write_parcels(output: TaskOutput, tables: Iterable[pa.Table]) -> Scattered:
    parcels: list[Parcel] = []
    with output.file(name := f"{output.key}.parcels") as file:
        for table in tables:
            start = file.tell()
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            parcels.append((table["row"][0].as_py(), len(table), name, start, file.tell()))
    return {"parcels": parcels}


def _read_parcels(store: Store, parcels: Sequence[Parcel]) -> pa.Table:
    def read(parcel: Parcel) -> pa.Table:
        name, start, end = parcel[2:]
        return pa.ipc.open_stream(store.read_range(chunk_path(name), start, end)).read_all()

    return _joined(store.each(read, parcels))


def _narrowed(rows: pa.Table) -> pa.Table:
    """Halve the room that the ids take, if they allow it."""
    ids, at = Ragged.from_arrow(rows["input_ids"]), rows.column_names.index("input_ids")
    return rows.set_column(at, "input_ids", ids.astype(np.uint16).to_lists()) if ids.values.max() < 1 << 16 else rows


def _take(table: pa.Table, rows: Array) -> pa.Table:
    """Take rows as Arrow does, but copy the ids and the mask of each in one piece, where Arrow would look each up."""

    def taken(name: str) -> pa.Array:
        is_long = name in ("input_ids", LOSS_MASK)
        return Ragged.from_arrow(table[name]).take(rows).to_lists() if is_long else table[name].take(rows)

    return pa.table({name: taken(name) for name in table.column_names})


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive").combine_chunks()


def plain_ids(store: Store, shards: list[Shard], spec: BlockSpec) -> Iterator[Array]:
    """Yield the tokens of a mix for an export, which holds only ids that the vocabulary has."""
    for shard in shards:
        for rows in row_groups(store, shard, {"input_ids": "list<int32>"}, spec.row_group):
            ids = Ragged.from_arrow(rows["input_ids"]).values
            yield load_vocabulary(store, spec.traits).plain[ids] if spec.branch.wwm == "vocab" else ids
