"""Mixes as a user builds them."""

import json
import shutil
from collections import Counter
from pathlib import Path

import datasets
import numpy as np
import pytest
from project import SAMPLE
from reference import BERT_CHINESE, book, jsonl

from corpus_assets import Loader

BASE = "raw = 'raw'\nsplit.valid_fraction = 0.1\nshards.size_mb = 0.02\ntokenizers.gpt2.block_sizes = [32]\n"
MIX = "[mix.pretrain]\nweights = { web = 6, books = 3, ro = 1 }\n"


def write_sources(project, **documents):
    for seed, (source, count) in enumerate((documents or {"web": 120, "books": 40, "ro": 20, "spare": 5}).items()):
        texts = (f"{source} {at}: {book(1000 * seed + at, 300, 'sentences')}" for at in range(count))
        project.write(f"raw/{source}/a.jsonl", jsonl(texts))


def mix_rows(project, name="pretrain", split="train"):
    return project.rows(name, split, ".")


def assert_made_of_blocks(project, name, blocks):
    for split in ("train", "valid"):
        originals = {(row["source"], row["id"]): row for row in project.rows(blocks, split)}
        assert all(row == originals[row["source"], row["id"]] for row in mix_rows(project, name, split))


def test_a_mix_is_in_its_final_order_for_every_reader(project, monkeypatch):
    write_sources(project)
    project.write("corpus.toml", f"{BASE}tokenizers.gpt2.exports = ['bin']\n{MIX}tokens = 30_000\nmax_epochs = 4")
    summary = project.run("build").out
    rows, valid = mix_rows(project), mix_rows(project, split="valid")
    assert_made_of_blocks(project, "pretrain", "gpt2-32")
    assert len([*Path("out/datasets/pretrain/data").glob("train-*")]) > 3
    named = [row for row in project.rows("gpt2-32", "valid") if row["source"] != "spare"]
    assert sorted((row["source"], row["id"]) for row in valid) == [(row["source"], row["id"]) for row in named]

    shares = {one["source"]: one for one in project.status()["datasets"]["pretrain"]["shares"]}
    card, report = Path("out/datasets/pretrain/README.md").read_text(), Path("out/report.html").read_text()
    for source, tokens in {"web": 18_000, "books": 9000, "ro": 3000}.items():
        own, blocks = [row for row in rows if row["source"] == source], project.rows("gpt2-32", "train", source)
        taken, available = (sum(len(row["input_ids"]) for row in some) for some in (own, blocks))
        assert abs(taken - tokens) < 32
        assert (shares[source]["taken"], shares[source]["available"]) == (taken, available)
        assert all(f"{taken:,}" in text and f"{taken / available:.2f}" in text for text in (summary, card, report))
        assert len({row["id"] for row in own[: len(blocks)]}) == len(blocks) < len(own)

    assert project.load("pretrain")["train"].to_list() == rows
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", project.root / "cache")
    assert [*datasets.load_dataset("out/datasets/pretrain", split="train", streaming=True)] == rows
    for name, own in {"train": rows, "val": valid}.items():
        flat = [id_ for row in own for id_ in row["input_ids"]]
        assert np.fromfile(f"out/bin/pretrain/{name}.bin", np.uint16).tolist() == flat

    source, number = rows[700]["source"], rows[700]["id"]
    before = sum(row["source"] < source for row in project.rows("gpt2-32"))
    traced = project.run("trace", "pretrain", "train", 700).out
    assert f"{source}/a.jsonl" in traced and traced == project.run("trace", "gpt2-32", "train", before + number).out
    ((_, metadata),) = project.materializations("pretrain")
    assert {"shares", "sample"} <= metadata.keys() and not project.failed_checks()
    assert {"pretrain shares_hold", "pretrain matches_blocks", "pretrain counts_add_up"} <= project.checks().keys()


@pytest.mark.slow
def test_a_change_of_weights_redoes_only_the_mix_and_a_refusal_keeps_it(project):
    write_sources(project, web=30, books=10, ro=5)
    project.write("corpus.toml", BASE + MIX)
    project.run("build")
    project.write("corpus.toml", BASE + (other := "[mix.pretrain]\nweights = { web = 1, ro = 1 }\n"))
    planned = project.run("build", "--dry-run").out
    assert "gpt2/" not in planned and "tokens taken" in planned
    assert planned[planned.index("The mix") :].strip() in project.run("build").out
    assert len(project.materializations("gpt2/block_shards")) == 3 and len(project.materializations("pretrain")) == 2
    assert not [name for name in project.chunks() if name.endswith(".parcels")]

    published = project.published()
    for settings, code, message in [
        (other + "tokens = 1e6", 2, "tokens, and 500,000 are needed"),
        ("[mix.pretrain]\nweights = { wbe = 1 }", 2, "there is no source 'wbe'"),
        ("[mix.pretrain]\nweights = { web = -1 }", 2, "mix.pretrain.weights.web"),
        ("[mix.pretrain]\nweights = { web = inf }", 2, "mix.pretrain.weights.web"),
        ("[mix.pretrain]\nweights = { web = 0 }", 2, "above zero"),
        (other + "temperature = 2", 2, "not both"),
        (other + "blocks = 'gpt2-64'", 2, "there is no dataset gpt2-64"),
        (other + "blocks = 'bert-32'", 2, "The settings name: gpt2-32"),
        (other + "tokens = true", 2, "mix.pretrain.tokens"),
        ("[mix.a__bin]", 2, "cannot name a mix"),
        ("[mix.text]", 2, "rename the mix"),
        ("[mix.'../up']", 2, "cannot name a mix"),
    ]:
        project.write("corpus.toml", BASE + settings)
        assert message in " ".join(project.run("build", code=code).err.split())
        assert project.published() == published


@pytest.mark.slow
@pytest.mark.no_runs
def test_any_history_ends_in_the_bytes_of_a_fresh_build(project, monkeypatch):
    write_sources(project, web=60, books=30)
    project.write("corpus.toml", BASE + "tokenizers.gpt2.exports = ['bin']\n[mix.pretrain]\nseed = 1\n[mix.gone]")
    project.run("build", "--workers", 1)
    first = mix_rows(project)
    write_sources(project, web=90, books=30, ro=20)
    project.run("build", "--source", "ro")
    assert mix_rows(project) == first and "pretrain" in str(project.status()["stale"])
    project.run("build")
    assert {row["source"] for row in mix_rows(project)} == {"web", "books", "ro"}
    shutil.rmtree("raw/books")
    project.run("build")
    assert {row["source"] for row in mix_rows(project)} == {"web", "ro"}
    next(Path("out/datasets/pretrain/data").iterdir()).unlink()
    project.write("corpus.toml", BASE.replace("32", "48") + "[mix.pretrain]\ntemperature = 3\nmax_epochs = 5")
    project.run("build", "--prune")
    assert sorted(path.name for path in Path("out/datasets").iterdir()) == ["gpt2-48", "pretrain", "text"]
    with monkeypatch.context() as patch:
        patch.setattr("corpus_assets.steps.mix.step._FAN_OUT", 2)  # the rows then move in several passes
        project.assert_as_fresh("--workers", 2)
    assert len([*Path("fresh/datasets/pretrain/data").glob("train-*")]) > 4
    shutil.rmtree("out/store")
    project.run("build")
    assert project.published() == project.published("fresh")


@pytest.mark.slow
def test_shuffle_gives_every_block_once_and_is_remembered(project):
    write_sources(project, web=30, books=10)
    assert "gpt2-1024-shuffled" in project.run("build", "raw", "--shuffle").out
    write_sources(project, web=30, books=10, ro=100)
    project.run("build")
    rows, blocks = mix_rows(project, "gpt2-1024-shuffled"), project.rows("gpt2-1024")
    assert rows != blocks == sorted(rows, key=lambda row: (row["source"], row["id"]))
    assert not project.status()["stale"]


@pytest.mark.slow
@pytest.mark.no_runs
def test_every_packing_format_and_form_of_marks(project):
    shutil.copytree(SAMPLE / "raw", "raw")
    bert = f"name = '{BERT_CHINESE}'"
    branches = {
        "fit": "packing = 'best-fit', name = 'openai-community/gpt2'",
        "json": "packing = 'compact', name = 'openai-community/gpt2', shard_format = 'jsonl'",
        "wide": "name = 'FacebookAI/xlm-roberta-base', packing = 'concat', exports = ['bin']",
        "sidecar": f"{bert}, wwm = 'sidecar'",
        "vocab": f"{bert}, wwm = 'vocab'",
        "ref": f"{bert}, wwm = 'chinese_ref', shard_format = 'jsonl'",
    }
    lines = [f"tokenizers.{name} = {{ {own}, block_sizes = [24] }}" for name, own in branches.items()]
    project.write("corpus.toml", "\n".join(["split.valid_fraction = 0.1", *lines]))
    project.run("build", "raw", "--shuffle")
    for blocks in (f"{name}-24" for name in branches):
        assert_made_of_blocks(project, name := f"{blocks}-shuffled", blocks)
        rows = mix_rows(project, name)
        assert Counter(row["source"] for row in rows) == Counter(row["source"] for row in project.rows(blocks))
        assert project.load(name)["train"].to_list() == rows
        read = [row for (row,) in Loader(f"out/datasets/{name}", 1)]
        assert json.loads(json.dumps(read, default=np.ndarray.tolist)) == rows
        assert project.run("trace", name, "train", len(rows) - 1).out.startswith(rows[-1]["source"])
    assert Path("out/datasets/vocab-24-shuffled/wwm_vocab.json").exists()
    wide = [id_ for row in mix_rows(project, "wide-24-shuffled") for id_ in row["input_ids"]]
    assert max(wide) > 1 << 16 and np.fromfile("out/bin/wide-24-shuffled/train.bin", np.uint32).tolist() == wide


@pytest.mark.slow
@pytest.mark.no_runs
def test_megatron_gets_whole_documents_in_the_shares_of_the_mix(project):
    indexed = pytest.importorskip("megatron.core.datasets.indexed_dataset")

    def documents(prefix):
        dataset = indexed.IndexedDataset(f"out/megatron/{prefix}")
        return Counter(tuple(dataset[at].tolist()) for at in range(len(dataset)))

    write_sources(project, web=300, ro=20)
    project.write("raw/books/b.jsonl", jsonl(book(seed, 300, "sentences") for seed in range(150)))
    project.write("raw/books/c.txt", book(8, 24_000, "wrapped"))  # its document goes on across chunks
    settings = f"{BASE}compute.chunk_mb = 0.01\ntokenizers.gpt2.exports = ['megatron']\n{MIX}max_epochs = 4\n"
    project.write("corpus.toml", settings + "tokens = 30_000")
    assert "Warning" not in project.run("build").out
    mixed, valid = documents("pretrain/train"), Counter()
    for source, tokens in {"web": 18_000, "books": 9000, "ro": 3000}.items():
        times = {ids: mixed.pop(ids, 0) for ids in documents(f"gpt2/{source}/train")}
        assert sum(len(ids) * count for ids, count in times.items()) == pytest.approx(tokens, rel=0.05)
        assert max(times.values()) - min(times.values()) == 1
        valid += documents(f"gpt2/{source}/valid")
    assert not mixed and documents("pretrain/valid") == valid

    project.write("corpus.toml", settings + "tokens = 400")
    assert "of the tokens that the mix takes of ro" in " ".join(project.run("build").out.split())


def test_a_dry_run_checks_a_mix_before_the_tokenizer_has_decided_its_size(project):
    write_sources(project, web=1)
    project.write("corpus.toml", "mix.m.blocks = 'gpt2-1024'")
    assert "raw_text" in project.run("build", "--dry-run").out
    project.write("corpus.toml", "mix.m.weights.wbe = 1")
    assert "no source 'wbe'" in project.run("build", "--dry-run", code=2).err


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_mix_takes_no_partial_blocks_and_no_name_of_others(project):
    write_sources(project, web=9, ro=9)
    project.write("corpus.toml", "mix.m.weights = { gone = 1 }")
    project.run("build", "--source", "web", "--block-size", 16)
    project.write("corpus.toml", "mix.m.blocks = 'gpt2-16'")
    assert "gpt2-16 is not built for ro" in project.run("build", code=2).err
    project.write("corpus.toml", "tokenizers.new.name = 'openai-community/gpt2'\nmix.gpt2-16 = {}")
    assert "rename the mix" in project.run("build", code=2).err
