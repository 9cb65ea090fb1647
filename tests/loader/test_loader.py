"""The loader against its plain reference: slices of the list of all rows."""

import json
import os
import pickle
import random
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from reference import book, jsonl

from corpus_assets import CausalCollator, CorpusError, Loader

ODD_SOURCE = 'b [1] "ș" 😀'


def plain(batches):
    return json.loads(json.dumps([*batches], default=np.ndarray.tolist))


def steps_of(rows, batch_size, rank=0, world_size=1):
    starts = range(0, len(rows) - batch_size * world_size + 1, batch_size * world_size)
    return [rows[start + rank * batch_size :][:batch_size] for start in starts]


def check_validation(path, rows):
    half = len(rows) // 2
    for size, world in [(half + 9, 1), (10_000, 1), (7, 3), (2, half - 1), (1, half + 1), (2, len(rows) + 1)]:
        loaders = [Loader(path, size, "validation", rank, world) for rank in {0, world - 1}]
        steps = -(-len(rows) // (size * world))
        batches = [batch.tolist() for batch in np.array_split(np.array(rows), steps * world)]
        assert max(map(len, batches)) <= size and (all(batches) or size == 1 or world > len(rows))
        for loader in loaders:
            expected = batches[loader.rank :: world]
            assert plain(islice(loader, 1)) == expected[:1] and loader.step == 1
            loader.load_state_dict(loader.state_dict() | {"row": 1})
            assert plain(loader) == plain(loader) == expected and len(loader) == steps


@pytest.mark.no_runs
def test_batches_states_and_refusals(project):
    for source in ("a", ODD_SOURCE, "default"):
        project.write(f"raw/{source}/a.jsonl", jsonl(book(f"{source}{seed}", 200, "sentences") for seed in range(30)))
    project.write(
        "corpus.toml",
        """
        split.valid_fraction = 0.2
        shards.size_mb = 0.0005
        tokenizers.gpt2.block_sizes = [16]
        tokenizers.json = { name = "openai-community/gpt2", block_sizes = [16], shard_format = "jsonl" }
        """,
    )
    project.run("build", "raw")
    rows, draw, path = project.load("gpt2-16")["train"].to_list(), random.Random(0), "out/datasets/gpt2-16"
    for shard in Path(path).glob("data/*/*"):  # a build gives a shard several row groups only if it is large
        table = pq.read_table(shard)
        shard.unlink()
        pq.write_table(table, shard, row_group_size=3)
    project.write(f"{path}/data/a/train-999.parquet", "a user's own file")

    for name in ["gpt2-16", "json-16"] * 8:
        size, world, done = draw.choice([1, 2, 7, 20]), draw.randint(1, 4), draw.randint(0, 3)
        loader = Loader(f"out/datasets/{name}", size, rank=(rank := draw.randrange(world)), world_size=world)
        assert plain(loader) == (steps := steps_of(rows, size, rank, world)) and len(loader) == len(steps)
        assert plain(islice(loader, done)) == steps[:done] and loader.step == min(done, len(steps))
        state, left = json.loads(json.dumps(loader.state_dict())), rows[loader.step * size * world :]
        assert plain(islice(loader, len(steps) - loader.step)) == steps[done:] and plain(loader) == steps
        size, world = draw.choice([1, 3, 8]), draw.randint(1, 3)
        other = Loader(Path("out/datasets", name), size, rank=world - 1, world_size=world)
        other.load_state_dict(state)
        assert other.state_dict() == state == other.state_dict(other.step)
        assert plain(pickle.loads(pickle.dumps(other))) == plain(other) == steps_of(left, size, world - 1, world)
        assert plain(other) == steps_of(rows, size, world - 1, world)

    check_validation(path, project.load("gpt2-16")["validation"].to_list())
    for source in (ODD_SOURCE, "default"):
        assert plain(Loader(path, 2, source=source)) == steps_of([row for row in rows if row["source"] == source], 2)
    collate = CausalCollator(return_tensors="np")
    assert plain(Loader(path, 4, collate_fn=collate)) == plain(map(collate, steps_of(rows, 4)))

    loader = Loader(shutil.copytree(path, "moved"), 1)
    loader.load_state_dict(Loader(path, 1).state_dict(len(rows) - 1))
    os.utime(first := "moved/data/a/train-000.parquet", (0, 0))
    assert plain(loader) == [rows[-1:]]  # so it has opened no earlier shard
    for attempt, message in [
        (lambda: [*loader], "changed while it was being trained on"),
        (lambda: Path(first).write_bytes(b"PAR1") and Loader("moved", 1), "Cannot read .*train-000"),
        (lambda: Path(first).unlink() or Loader("moved", 1), "lacks a shard, data/a/train-0"),
        (lambda: Loader(path, 1, "valid").load_state_dict(loader.state_dict()), "saved for other data"),
        (lambda: loader.load_state_dict(loader.state_dict() | {"row": -8}), "no row -8"),
        (lambda: Loader("out", 1), "There is no dataset in out"),
        (lambda: Loader("out/datasets/text", 1), "no dataset of blocks"),
        (lambda: Loader(path, 1, "test"), "It has: train, validation"),
        (lambda: Loader(path, 1, source="c"), "no source 'c'"),
        (lambda: Loader(path, 1, rank=2, world_size=2), "`rank` from 0"),
        (lambda: Loader(path, 10_000), "A step takes 10,000 rows"),
    ]:
        with pytest.raises(CorpusError, match=message):
            attempt()


@pytest.mark.no_runs
@pytest.mark.parametrize("packing", ["concat", "compact"])
def test_one_of_64_ranks_reads_a_small_part_of_the_files(project, packing):
    words, draw = book(0, 20_000, "sentences").split(), random.Random(0)
    project.write("raw/a.jsonl", jsonl(" ".join(draw.choices(words, k=300)) for _ in range(4000)))
    project.write("corpus.toml", f"tokenizers.gpt2.packing = '{packing}'")
    project.run("build", "raw")
    (shard,) = Path(path := "out/datasets/gpt2-1024").glob("data/*/train-*")
    rows = pq.read_table(shard).to_pylist()
    assert pq.read_metadata(shard).num_row_groups > 1
    for size, rank in [(1, 0), (3, 21), (8, 63)]:
        before = psutil.Process().io_counters().read_chars
        batches = [*Loader(path, size, rank=rank, world_size=64)]
        assert psutil.Process().io_counters().read_chars - before < shard.stat().st_size / 4
        assert plain(batches) == steps_of(rows, size, rank, 64)

    saved_again = shutil.copytree(path, Path("again")) / shard.relative_to(path)
    pq.write_table(pq.read_table(shard), saved_again)
    (loader := Loader("again", 1)).load_state_dict(Loader(path, 1).state_dict(7))
    assert plain(islice(loader, 1)) == [rows[7:8]]

    damaged = shutil.copytree(path, Path("damaged")) / shard.relative_to(path)
    damaged.write_bytes(shard.read_bytes()[:5000].ljust(90_000, b"\0") + shard.read_bytes()[90_000:])
    with pytest.raises(CorpusError, match="parquet, which is damaged"):
        [*Loader("damaged", 8)]
