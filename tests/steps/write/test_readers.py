"""The default output in the tools that people take it to."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from project import NO_TOKENIZERS
from reference import GPT2, XLMR, ids_of, jsonl

TEXTS = [f"Story {number} is about a fox." for number in range(300)]


@pytest.fixture
def built(project):
    for source in ("a", "b"):
        project.write(f"raw/{source}/1.jsonl", jsonl(TEXTS))
    project.write("corpus.toml", "tokenizers.gpt2.exports = ['bin']")
    project.run("build")
    return project


def test_duckdb_pandas_and_nanogpt(built):
    rows = built.rows("gpt2-1024")
    assert [(row["source"], row["id"]) for row in rows] == [(source, id_) for source in "ab" for id_ in range(3)]
    blocks = duckdb.sql("from 'out/datasets/gpt2-1024/data/*/train-*.parquet' order by source, id")
    assert [dict(zip(blocks.columns, row, strict=True)) for row in blocks.fetchall()] == rows
    texts = duckdb.sql("select text from 'out/datasets/text/data/*/train-*.json.gz'").fetchall()
    assert [text for (text,) in texts] == built.texts()
    frame = pd.read_parquet("out/datasets/gpt2-1024/data/a/train-000.parquet")
    assert [ids.tolist() for ids in frame["input_ids"]] == [row["input_ids"] for row in rows[:3]]

    meta = json.loads(Path("out/bin/gpt2/a/meta.json").read_text())
    assert meta == {"dtype": "uint16", "vocab_size": 50257, "end_token_id": 50256}
    for name, split in [("train.bin", "train"), ("val.bin", "valid")]:  # as its train.py opens them
        expected = [id_ for text in built.texts(split, "a") for id_ in [*ids_of(GPT2, text), 50256]]
        assert np.memmap(f"out/bin/gpt2/a/{name}", dtype=np.uint16, mode="r").tolist() == expected != []


@pytest.mark.slow
def test_a_large_vocabulary_is_told_beside_its_tokens(project):
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", f"tokenizers.xlmr = {{ name = '{XLMR}', block_sizes = [], exports = ['bin'] }}")
    assert "as uint32" in project.run("build").out
    meta = json.loads(Path("out/bin/xlmr/main/meta.json").read_text())
    assert np.fromfile("out/bin/xlmr/main/train.bin", meta["dtype"]).tolist() == ids_of(XLMR, "red fox")
    assert meta["vocab_size"] == 250_002


@pytest.mark.slow
def test_old_readers(built):
    """They stand in for Spark, which refuses the same encodings."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "old"], check=True)
    old = ["pyarrow==15.0.2", "numpy<2", "duckdb==1.4.0"]
    subprocess.run([*uv, "pip", "install", "--python", "old/bin/python", *old], check=True)
    script = """
import json, sys, duckdb, pyarrow.parquet as pq
by_duckdb = [ids for (ids,) in duckdb.read_parquet(sys.argv[1]).select("input_ids").fetchall()]
print(json.dumps([pq.read_table(sys.argv[1]).to_pylist(), by_duckdb]))"""
    command = ["old/bin/python", "-c", script, "out/datasets/gpt2-1024/data/a/train-000.parquet"]
    rows = built.rows("gpt2-1024", "train", "a")
    assert json.loads(subprocess.check_output(command)) == [rows, [row["input_ids"] for row in rows]]


def test_dates_come_back_from_datasets_as_they_were_written(project):
    rows = [{"text": "2020-01-02", "seen": "2013-05-18T05:48:54Z", "url": "12"}, {"text": "2020-01-03"}]
    project.write("raw/a/1.jsonl", "\n".join(map(json.dumps, rows)))
    project.write("raw/b/1.jsonl", jsonl(["red fox"]))
    project.write("corpus.toml", "split.valid_fraction = 0\nread.keep_columns = ['seen', 'url']\n" + NO_TOKENIZERS)
    project.run("build")
    assert [*project.load("text")["train"]] == project.rows("text")
    assert [*project.load("text", "a")["train"]["text"]] == ["2020-01-02", "2020-01-03"]
    assert project.load("text", "b")["train"].features["text"].dtype == "string"


@pytest.mark.no_runs
def test_datasets_reads_a_long_record(project):
    texts = ["A short one.", "long " * 300_000 + "one."]
    project.write("raw/a.jsonl", jsonl(texts))
    project.write("corpus.toml", f"split.valid_fraction = 0\n{NO_TOKENIZERS}")
    project.run("build")
    assert [*project.load("text")["train"]["text"]] == texts
