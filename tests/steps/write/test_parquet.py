"""The writer and the reader of pages, against the readers that users have."""

import random
from itertools import chain

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_assets.parquet.read import fetch_columns, has_index
from corpus_assets.parquet.write import write_parquet


def lists(draw, rows, low, high, dtype):
    longest = draw.choice([0, 1, 9, 1024, 20_000 if rows < 40 else 30])
    lengths = draw.integers(0, longest + 1, rows) if draw.random() < 0.7 else np.full(rows, longest)
    items = draw.integers(low, high, lengths.sum()).astype(dtype)
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), items)


def row_group(draw):
    rows = int(draw.choice([1, 2, 15, 33, 300]))
    return pa.table(
        {
            "id": draw.integers(0, 1 << 40, rows),
            "input_ids": lists(draw, rows, 0, draw.choice([1, 256, 257, 50_000, 300_000]), np.int32),
            "text": ["é中 a" * times for times in draw.integers(0, draw.choice([1, 3, 3000]), rows)],
            "segment_info": lists(draw, rows, -1, 2, np.int8),
        }
    )


def written(path, groups):
    with path.open("wb") as file:
        write_parquet(file, groups)
    return str(path)


@pytest.mark.parametrize("seed", range(12))
def test_every_reader_gets_the_rows(tmp_path, seed):
    draw = np.random.default_rng(seed)
    groups = [row_group(draw) for _ in range(draw.choice([1, 3, 16]))]
    path, whole = written(tmp_path / "a.parquet", groups), pa.concat_tables(groups)
    assert pq.read_table(path).equals(whole)
    assert pl.read_parquet(path).equals(pl.DataFrame(whole))
    assert pa.table(duckdb.read_parquet(path)).cast(whole.schema).equals(whole)
    assert duckdb.read_parquet(path).filter(f"id = {whole['id'][-1]}").select("id").fetchall() == [
        (whole["id"][-1].as_py(),)
    ]

    footer, pick = pq.read_metadata(path), random.Random(seed)
    for number, group in enumerate(groups):
        wanted = [range(*sorted(pick.sample(range(len(group) + 1), 2))) for _ in range(2)]
        for name, cells in fetch_columns(pa.OSFile(path), footer.row_group(number), wanted).items():
            assert pa.array([*cells]).cast(group[name].type).equals(group[name].chunk(0).take([*chain(*wanted)]))


def test_more_distinct_ids_than_two_bytes_hold(tmp_path):
    table = pa.table({"input_ids": pa.ListArray.from_arrays([0, 5, 70_000], np.arange(70_000, dtype=np.int32)[::-1])})
    path = written(tmp_path / "a.parquet", [table])
    assert pq.read_table(path).equals(table) and pl.read_parquet(path).equals(pl.DataFrame(table))
    assert pa.table(duckdb.read_parquet(path)).cast(table.schema).equals(table)
    (ids,) = fetch_columns(pa.OSFile(path), pq.read_metadata(path).row_group(0), [range(1, 2)])["input_ids"]
    assert ids.tolist() == table[0][1].as_py()


def test_a_shard_that_another_program_saved_again_has_no_index(tmp_path):
    path = written(tmp_path / "a.parquet", [row_group(np.random.default_rng(0))])
    assert has_index(pq.read_metadata(path).row_group(0))
    pq.write_table(pq.read_table(path), path)
    assert not has_index(pq.read_metadata(path).row_group(0))
