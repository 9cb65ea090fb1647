"""Building again: only what changed is computed, and the result is that of a fresh build."""

import os
import shutil
import subprocess
import sys

import pytest
from project import NO_TOKENIZERS
from reference import BERT, GPT2, awkward_records, jsonl, tokenizer

SMALL = "compute.chunk_mb = 0.005\nshards.size_mb = 0.01\n"
TEXT_ASSETS = {"raw_text", "clean_corpus", "split_corpus", "text_shards"}
BLOCK_ASSETS = {"gpt2/packed_blocks", "gpt2/block_shards"}


@pytest.fixture
def two_sources(project):
    project.write("raw/a/one.jsonl", jsonl(awkward_records(0, 300)))
    project.write("raw/b/two.txt", "red fox\nblue\n")
    project.write("corpus.toml", SMALL + "tokenizers.gpt2.block_sizes = [64]")
    project.run("build")
    return project


@pytest.mark.no_runs
def test_a_second_build_computes_nothing_and_imports_little(two_sources):
    before = two_sources.chunks()
    command = [sys.executable, "-X", "importtime", "-m", "corpus_assets", "build"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Everything is up to date" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"dagster", "transformers", "pyarrow", "polars", "numpy"}
    assert two_sources.chunks() == before


@pytest.mark.slow
def test_block_sizes_come_and_go(two_sources):
    project = two_sources
    before = project.chunks()
    project.run("build", "--block-size", 32, "--source", "b")
    assert before.items() <= project.chunks().items()
    for asset in ("clean_corpus", "gpt2/tokenized"):
        assert len(project.materializations(asset)) == 2
    assert sorted(key for key, _ in project.materializations("gpt2/block_shards")) == ["32|b", "64|a", "64|b"]
    assert project.status()["datasets"]["gpt2-32"]["missing_sources"] == ["a"]
    assert b"**Partial.**" in project.published()["datasets/gpt2-32/README.md"]

    project.write("raw/b/two.txt", "green\n")
    project.run("build")
    assert project.decoded("gpt2-32") == ["green"]
    project.run("build", "--prune")
    assert not (project.root / "out/datasets/gpt2-32").exists()
    project.assert_as_fresh()


@pytest.mark.slow
def test_appending_computes_only_the_last_chunks(two_sources):
    with (two_sources.root / "raw/a/one.jsonl").open("a") as file:
        file.write(jsonl(["one more record"]))
    two_sources.run("build")
    for asset in ("clean_corpus", "gpt2/tokenized", "text_shards", "gpt2/block_shards"):
        events = two_sources.materializations(asset)
        assert len(events) == 3
        assert events[-1][1]["chunks_computed"] <= 2 < events[-1][1]["chunks_reused"]
    assert two_sources.materializations("gpt2/tokenized")[-1][1]["engines"] == "gigatoken"
    two_sources.assert_as_fresh()
    assert len(two_sources.chunks()) == len(list((two_sources.root / "fresh/store/chunks").iterdir()))


@pytest.mark.no_runs
def test_a_setting_reruns_what_depends_on_it(two_sources):
    for setting, assets in [
        ("compute.workers = 1", set()),
        ("tokenizers.gpt2.shard_format = 'jsonl'", {"gpt2/block_shards"}),
        ("tokenizers.gpt2.packing = 'concat'", set()),
        ("tokenizers.gpt2.packing = 'compact'", {"gpt2/tokenized", *BLOCK_ASSETS}),
        ("tokenizers.gpt2.reserve_tokens = 1", BLOCK_ASSETS),
        (f"tokenizers.gpt2.name = '{BERT}'", {"gpt2/tokenized", *BLOCK_ASSETS}),
        ("split.seed = 1", {"split_corpus", "text_shards", "gpt2/tokenized", *BLOCK_ASSETS}),
        ("clean.uncurl_quotes = true", {"gpt2/tokenized", *TEXT_ASSETS, *BLOCK_ASSETS} - {"raw_text"}),
        ("clean.explain = true", {"gpt2/tokenized", *TEXT_ASSETS, *BLOCK_ASSETS} - {"raw_text"}),
    ]:
        two_sources.write("corpus.toml", f"{SMALL}tokenizers.gpt2.block_sizes = [64]\n{setting}")
        assert two_sources.would_run() == {(asset, source) for asset in assets for source in "ab"}, setting


@pytest.mark.slow
def test_shrinking_and_deleting(two_sources):
    project = two_sources
    mine = project.write("out/datasets/text/data/a/notes/mine.txt", "keep me")
    project.write("raw/a/one.jsonl", jsonl(["little is left"]))
    shutil.rmtree(project.root / "raw/b")
    project.run("build")
    assert mine.read_text() == "keep me"
    shutil.rmtree(mine.parent)
    project.assert_as_fresh()


@pytest.mark.slow
@pytest.mark.no_runs
def test_an_edit_that_keeps_size_and_time_is_found(two_sources):
    path = two_sources.root / "raw/b/two.txt"
    times = path.stat()
    path.write_text("red cat\nblue\n")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert {row["source"] for row in two_sources.status()["stale"]} == {"b"}
    two_sources.run("build")
    assert two_sources.texts("train", "b") == ["red cat\nblue"]


@pytest.mark.slow
@pytest.mark.no_runs
def test_damaged_output_is_made_again(two_sources):
    before, out = two_sources.published(), two_sources.root / "out"
    (out / "datasets/text/data/a/train-000.json.gz").write_bytes(b"oops")
    (out / "datasets/gpt2-64/data/b/train-000.parquet").unlink()
    (out / "datasets/gpt2-64/README.md").unlink()
    for path in sorted(out.glob("store/chunks/*.arrow"))[::3]:
        path.write_bytes(b"")
    two_sources.run("build")
    assert two_sources.published() == before


@pytest.mark.no_runs
def test_out_remembers_its_settings_and_can_move(project):
    project.write("elsewhere/mine.toml", "raw = 'a.txt'\n" + NO_TOKENIZERS)
    project.write("elsewhere/a.txt", "red fox")
    project.run("build", "-c", "elsewhere/mine.toml", "-o", "first")
    (project.root / "first").rename(project.root / "second")
    (project.root / "elsewhere/mine.toml").unlink()
    assert "up to date" in project.run("status", "-o", "second").out
    assert "up to date" in project.run("build", "-o", "second").out


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_named_out_ignores_the_settings_file_here_and_needs_no_raw(project):
    project.write("a.txt", "red fox")
    project.run("build", "a.txt", "-o", "there")
    project.write("corpus.toml", "raw = 'other'\nsplit.seed = 5")
    assert project.status("there")["stale"] == []
    (project.root / "a.txt").unlink()
    assert project.status("there")["sources"]["main"]["records_kept"] == 1
    assert "Cannot tell what is stale" in project.run("status", "-o", "there").out


@pytest.mark.slow
@pytest.mark.no_runs
def test_sources_of_other_settings_are_left_out_of_a_dataset(two_sources):
    project = two_sources
    project.write("corpus.toml", SMALL + f"tokenizers.gpt2 = {{ block_sizes = [64], name = '{BERT}' }}")
    assert "Not up to date: a" in project.run("build", "--source", "b").out
    assert list(project.load("gpt2-64")["train"]["input_ids"]) == [[101, 2417, 4419, 2630, 102]]
    assert project.status()["datasets"]["gpt2-64"]["missing_sources"] == ["a"]
    project.run("build")
    project.assert_as_fresh()


@pytest.mark.slow
def test_a_size_for_one_source_or_one_that_fails_leaves_the_others_alone(project):
    project.write("raw/a/1.txt", "red fox 😀")
    project.write("raw/b/2.txt", "blue")
    project.run("build", "raw", "--block-size", 8, *(compact := ["--packing", "compact"]))
    assert "gpt2-4" in project.run("build", "raw", "--block-size", 4, "--source", "b", *compact).out.splitlines()[-2]
    assert project.would_run("--prune") == {("gpt2/packed_blocks", "b"), ("gpt2/block_shards", "b")}
    project.run("build", "--prune")
    assert list(project.status()["datasets"]) == ["text", "gpt2-8"]
    assert "larger block size" in project.run("build", "raw", "--block-size", 1, "--source", "a", *compact, code=2).err
    assert "up to date" in project.run("build").out


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_dry_run_tells_all_and_changes_nothing(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("raw/b/2.txt", "blue")
    assert "Blocks of gpt2 would follow" in project.run("build", "--dry-run").out
    assert not (project.root / "out").exists()
    project.run("build", "raw", "--block-size", 8)
    assert project.would_run("raw") == {(asset, source) for asset in BLOCK_ASSETS for source in "ab"}
    shutil.rmtree(project.root / "raw/b")
    project.write("raw/a/3.txt", "green")
    said = " ".join(project.run("build", "--dry-run").out.split())
    assert "raw_text a its raw files changed" in said
    assert "text_shards b its source is gone" in said
    assert project.status()["deleted_sources"] == ["b"]
    assert project.texts() == ["red fox", "blue"]


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_card_follows_a_renamed_tokenizer_and_a_dropped_export_is_told(project):
    project.write("raw/a.txt", "red fox")
    tokenizer(GPT2).save_pretrained(project.root / "old")
    project.write("corpus.toml", "tokenizers.x = { name = 'old', exports = ['bin'] }")
    project.run("build")
    (project.root / "old").rename(project.root / "new")
    project.write("corpus.toml", "tokenizers.x = { name = 'new' }")
    assert "bin/x is no longer in the settings" in project.run("build").out
    assert b"'new'" in project.published()["datasets/x-1024/README.md"]


@pytest.mark.slow
def test_a_deleted_source_goes_even_after_the_store_was_deleted(two_sources):
    mine = two_sources.write("out/datasets/text/data/mine/train-000.json.gz", "keep me")
    shutil.rmtree(two_sources.root / "out/store")
    shutil.rmtree(two_sources.root / "raw/a")
    two_sources.run("build")
    mine.unlink()
    two_sources.assert_as_fresh()
