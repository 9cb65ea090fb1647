"""What a build leaves, as `datasets` and the real tokenizers see it."""

import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import datasets
import pytest
import yaml
from project import BY_LINE, NO_TOKENIZERS, SAMPLE
from reference import BERT, GPT2, PHRASES, XLMR, awkward_records, check_compact, jsonl, plain_clean, tokenizer

from corpus_assets.engine.manifests import Manifest
from corpus_assets.engine.partitions import Partition
from corpus_assets.orchestration.private_api import quick_event_log
from corpus_assets.publish.cards import _data_files
from corpus_assets.steps.write.step import TextShards
from corpus_resources import pool


@pytest.mark.slow
def test_the_readmes_command(project):
    outcome = project.spawn("build", SAMPLE / "raw", "--block-size", 512, "--block-size", 1024)
    assert "Warning" not in outcome.out
    for split in ("train", "valid"):
        assert project.decoded("gpt2-512", split) == project.decoded("gpt2-1024", split) == project.texts(split) != []
    assert plain_clean((SAMPLE / "raw/english/harbour.txt").read_text("utf-8")) in project.texts()


@pytest.mark.slow
def test_lines_in_compact_blocks(project):
    project.write("corpus.toml", BY_LINE + "clean.uncurl_quotes = true\ntokenizers.gpt2.packing = 'compact'")
    outcome = project.run("build", SAMPLE / "raw", "--block-size", 64, "--block-size", 1024)
    assert 'datasets.load_dataset("out/datasets/gpt2-1024")' in outcome.out
    assert "run by gigatoken" in outcome.out
    assert "MB/s" in outcome.err or "kB/s" in outcome.err

    status, text = project.status(), project.load("text")
    expected = []
    for source, counts in status["sources"].items():
        records = []
        for path in sorted((SAMPLE / "raw" / source).iterdir()):
            lines = path.read_bytes().decode().split("\n")[:-1]
            records += [json.loads(line)["text"] for line in lines] if path.suffix == ".jsonl" else lines
        kept = [cleaned for record in records if (cleaned := plain_clean(record, uncurl_quotes=True))]
        assert (counts["records_read"], counts["records_kept"]) == (len(records), len(kept))
        assert counts["dropped"] == {"empty": len(records) - len(kept)}
        expected += kept
        for size in (64, 1024):
            for split in ("train", "valid"):
                blocks = project.rows(f"gpt2-{size}", split, source)
                check_compact(blocks, project.texts(split, source), GPT2, size)
    valid = set(text["validation"]["text"])
    assert 0 < len(valid) < 10
    assert list(text["train"]["text"]) == [record for record in expected if record not in valid]
    assert project.load("gpt2-64")["train"].to_list() == project.rows("gpt2-64")
    assert project.load("gpt2-1024", "chinese")["train"].to_list() == project.rows("gpt2-1024", "train", "chinese")
    assert status["datasets"]["gpt2-64"]["tokens"] == sum(
        len(row["input_ids"]) for split in ("train", "valid") for row in project.rows("gpt2-64", split)
    )


@pytest.mark.slow
def test_tokenizers_side_by_side_across_chunks_and_shards(project):
    tokenizer(PHRASES).save_pretrained(project.root / "settings/phrases")
    project.write("raw/a.jsonl", jsonl(awkward_records(5, 300)))
    project.write(
        "settings/mine.toml",
        f"""
        raw = "../raw"
        out = "../out"
        split.valid_fraction = 0.2
        shards.size_mb = 0.01
        compute.chunk_mb = 0.004
        tokenizers.gpt2.packing = "compact"
        tokenizers.gpt2.block_sizes = [65]
        tokenizers.gpt2.reserve_tokens = 1
        tokenizers.gpt2.joiner = "\\n"
        tokenizers.gpt2.shard_format = "jsonl"
        tokenizers."bert-v1.0" = {{ name = "{BERT}" }}
        tokenizers.xlmr = {{ name = "{XLMR}", block_sizes = [64] }}
        tokenizers.phrases = {{ packing = "compact", name = "phrases", block_sizes = [64] }}
        """,
    )
    project.run("build", "-c", "settings/mine.toml")
    for dataset, name, size, joiner in [
        ("gpt2-65", GPT2, 64, "\n"),
        ("bert-v1.0-512", BERT, 512, " "),
        ("xlmr-64", XLMR, 64, " "),
        ("phrases-64", PHRASES, 64, " "),
    ]:
        loaded = project.load(dataset)
        for split, rows in zip(("train", "valid"), (loaded["train"], loaded["validation"]), strict=True):
            check_compact(rows.to_list(), project.texts(split), name, size, joiner)
            assert list(rows["id"]) == list(range(len(rows)))
    assert len(list(project.root.glob("out/datasets/xlmr-64/data/main/train-*.parquet"))) > 3
    assert str(project.root).encode() not in project.published()["datasets/phrases-64/README.md"]


@pytest.mark.slow
def test_the_same_bytes_with_any_workers_and_chunks(project):
    project.write("raw/a.jsonl", jsonl(awkward_records(6, 400)))
    for number, record in enumerate(awkward_records(7, 30)):
        project.write(f"raw/small/{number}.txt", record)
    for out, workers, chunk_mb in [("one", 1, 8), ("two", 2, 0.003)]:
        project.write(
            "corpus.toml", f"shards.size_mb = 0.02\nsplit.valid_fraction = 0.1\ncompute.chunk_mb = {chunk_mb}"
        )
        project.run("build", "-o", out, "--workers", workers, "--block-size", 100)
    assert len(project.published("one")) > 10
    assert project.published("one") == project.published("two")


@pytest.mark.parametrize(
    ("name", "size", "compute", "workers"),
    [
        ("a.txt", 300_000, "", 1),
        ("a.txt.gz", 300_000, "", 2),
        ("a.txt", 1_500_000, "", 2),
        ("a.txt", 100, "chunk_mb = 0.00001", 3),
        ("a.txt", 100, "workers = 4", 4),
    ],
)
@pytest.mark.no_runs
def test_no_more_workers_start_than_the_data_repays(project, monkeypatch, name, size, compute, workers):
    monkeypatch.setattr(pool.loky, "cpu_count", lambda: 3)
    monkeypatch.setattr(pool, "_running", {})
    monkeypatch.setattr(pool, "new_workers", lambda size: ThreadPoolExecutor(1))
    text = b"red fox\n" * (size // 8)
    project.write(f"raw/{name}", gzip.compress(text, compresslevel=0) if name.endswith(".gz") else text)
    project.write("corpus.toml", f"compute = {{ {compute} }}\n{NO_TOKENIZERS}")
    project.run("build")
    assert [*pool._running] == [workers]


def test_the_journal_of_the_event_log_lasts_while_it_is_held_open(tmp_path):
    home = tmp_path / "50% #1"
    home.mkdir()
    with dg.DagsterInstance.from_config(str(home)) as instance:
        instance.add_dynamic_partitions("source", ["a"])
        with quick_event_log(instance):
            instance.add_dynamic_partitions("source", ["b"])
            assert [path.stat().st_size > 0 for path in home.rglob("*-wal")] == [True]
        assert not [*home.rglob("*-wal")]
        assert instance.get_dynamic_partitions("source") == ["a", "b"]
    with dg.DagsterInstance.ephemeral(str(tmp_path)) as instance, quick_event_log(instance):
        assert [*tmp_path.iterdir()] == [home]


@pytest.mark.slow
def test_a_shard_closes_once_it_holds_its_size(project):
    project.write("raw/a.txt", "".join(f"{number:04}\n" for number in range(7)))
    project.write("corpus.toml", "shards.size_mb = 0.00001\ncompute.chunk_mb = 0.000008\n" + BY_LINE + NO_TOKENIZERS)
    outcome = project.run("build")
    assert "The valid split is empty" in outcome.out
    names = [f"datasets/text/data/main/train-00{number}.json.gz" for number in range(3)]
    assert sorted(project.published()) == ["datasets/text/README.md", *names, "datasets/text/dataset.json"]
    assert project.load("text").keys() == {"train"}
    assert project.rows("text")[6] == {"id": 6, "text": "0006"}


@pytest.mark.slow
def test_sources_with_awkward_names(project):
    names = sorted(["a|b, c [1]", "2024", "main", "中文", "default", "50% <b>", "__x"])
    for name in names:
        project.write(f"raw/{name}/a.txt", f"text of {name}")
    project.write("corpus.toml", "split.valid_fraction = 0")
    project.run("build", "--block-size", 16, "--packing", "compact")
    assert list(project.status()["sources"]) == names
    for dataset in ("text", "gpt2-16"):
        assert list(project.load(dataset)["train"]["text"]) == [f"text of {name}" for name in names]
    assert list(project.load("gpt2-16")["train"]["source"]) == names
    for name, config in [("2024", "2024"), ("中文", "中文"), ("a|b, c [1]", "a%7Cb, c [1]"), ("default", "%64efault")]:
        assert list(project.load("text", config)["train"]["text"]) == [f"text of {name}"]


@pytest.mark.slow
def test_a_rebuilt_dataset_loads_anew_and_dates_stay_text(project):
    project.write("corpus.toml", BY_LINE + NO_TOKENIZERS)
    for text in ("2020-01-02", "2020-01-03"):
        project.write("raw/a.txt", f"{text}\nred fox")
        project.run("build")
        assert list(project.load("text")["train"]["text"]) == [text, "red fox"]


def test_shard_1000_loads_after_shard_999(project):
    names = [f"train-{number:03}.json.gz" for number in range(1003)]
    parts = [{"split": "train", "ending": "json.gz"}] * 1002
    manifest = Manifest(Partition(TextShards(), "a"), parts, {}, {})
    for name in names:
        project.write(f"out/datasets/text/data/a/{name}", b"")
    card = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": _data_files([manifest])}]})
    project.write("out/datasets/text/README.md", f"---\n{card}---\n")
    files = datasets.load_dataset_builder("out/datasets/text", cache_dir=project.root / "cache").config.data_files
    assert [path.rpartition("/")[2] for path in files["train"]] == names[:-1]


def test_the_output_is_never_read_as_raw_data(project):
    shutil.copy(SAMPLE / "raw/english/harbour.txt", project.root)
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build", ".")
    assert "up to date" in project.run("build", ".").out
    assert "write over the raw data" in project.run("build", "out/datasets/text", code=2).err
