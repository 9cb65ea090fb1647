"""The loader's examples as the docs print them, with real torch processes."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from project import SAMPLE
from reference import BERT_CHINESE, book, jsonl, tokenizer
from servers import free_port

import corpus_assets

pytestmark = [pytest.mark.slow, pytest.mark.no_runs, pytest.mark.filterwarnings("ignore")]

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/crawl-to-training.md").read_text("utf-8").split("## Mix the sources")[1]
(SETTINGS,) = re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)
(TRAIN,) = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8").split("## The loader")[1].split("## Collators")[0]
VALIDATION, WORKERS, ACCELERATE, TRAINER = re.findall(r"```python\n(.*?)```", REFERENCE, re.DOTALL)
# Notes each batch that reaches the model.
WATCH = """
import os, torch
def note(module, args, kwargs):
    print(kwargs["input_ids"].tolist(), file=seen, flush=True)
seen, wrap = open(f"seen-{os.environ['RANK']}", "w"), torch.nn.parallel.DistributedDataParallel
torch.nn.parallel.DistributedDataParallel = lambda m: m.register_forward_pre_hook(note, with_kwargs=True) and wrap(m)
"""


@pytest.fixture
def rows(project):
    for source in ("web", "books", "ro"):
        project.write(f"raw/{source}/a.jsonl", jsonl(book(f"{source}{seed}", 600, "sentences") for seed in range(30)))
    project.write("corpus.toml", "shards.size_mb = 0.01\nsplit.valid_fraction = 0.1\n" + SETTINGS)
    project.run("build")
    return project.rows("pretrain", "train", ".")


def names_of(batch):
    return [(row["source"], row["id"]) for row in batch]


def torchrun(processes, *script):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    command = [*launcher, f"--nproc-per-node={processes}", *map(str, script)]
    return subprocess.check_output(command, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})


def test_a_run_that_is_resumed_on_another_world_size_sees_the_batches_of_an_unbroken_one(project, rows):
    project.write("train.py", WATCH + TRAIN)

    def train(processes, last_step):
        losses = re.findall(r"loss (\S+)", torchrun(processes, "train.py", last_step))
        ranks = [map(json.loads, Path(f"seen-{rank}").read_text().splitlines()) for rank in range(processes)]
        steps = [[np.trim_zeros(ids, "b") for own in step for ids in own] for step in zip(*ranks, strict=True)]
        return steps, [*map(float, losses)]

    (before, first_losses), (after, last_losses) = train(2, 10), train(1, 20)
    assert last_losses[0] < first_losses[0] - 0.3
    Path("checkpoint.pt").unlink()
    unbroken, _ = train(2, 20)
    assert before + after == unbroken and len(before) == len(after) == 10
    assert [ids for step in unbroken for ids in step] == [np.trim_zeros(row["input_ids"], "b") for row in rows[:160]]


def test_a_dataloaders_workers_keep_the_order_through_resumes_and_epochs(rows):
    import torch

    steps = [names_of(rows[start + 3 : start + 6]) for start in range(0, len(rows) - 5, 6)]
    loader = corpus_assets.Loader("out/datasets/pretrain", 3, rank=1, world_size=2)
    exec(WORKERS, names := {"torch": torch, "loader": loader})
    assert names["state"]["row"] == 6 * len(steps)
    with pytest.raises(corpus_assets.CorpusError, match=r"state_dict\(step\)"):
        loader.state_dict()
    for options in [{}, {"persistent_workers": True}, {"multiprocessing_context": "spawn", "persistent_workers": True}]:
        batches = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=3, **options)
        for done in (5, len(steps) - 1):
            loader.load_state_dict(loader.state_dict(done))
            assert loader.step == done and [*map(names_of, batches)] == steps[done:] and loader.step == 0
            assert [*map(names_of, batches)] == steps and len(batches) == len(steps)
    assert [*map(names_of, pickle.loads(pickle.dumps(loader)))] == steps


@pytest.mark.parametrize("workers", [0, 3])
def test_torchdata_resumes_exactly(rows, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def stateful(batch_size=3, rank=1, world_size=2, **options):
        loader = corpus_assets.Loader("out/datasets/pretrain", batch_size, rank=rank, world_size=world_size)
        return StatefulDataLoader(loader, batch_size=None, num_workers=workers, **options)

    steps = [names_of(rows[start + 3 : start + 6]) for start in range(0, len(rows) - 5, 6)]
    batches = stateful()
    states = [pickle.dumps(batches.state_dict()), *(pickle.dumps(batches.state_dict()) for _ in batches)]
    after_the_epoch = batches.state_dict()
    for done in (0, 4, len(steps) - 1, len(steps)):
        batches = stateful(persistent_workers=workers > 0 and done % 2 == 0)
        batches.load_state_dict(pickle.loads(states[done]))
        assert [*map(names_of, batches)] == steps[done:] and [*map(names_of, batches)] == steps
    batches.load_state_dict(after_the_epoch)
    assert [*map(names_of, islice(batches, 5))] == steps[:5]

    on_one_rank = stateful(6, 0, 1)
    on_one_rank.load_state_dict(batches.state_dict())
    assert [row for batch in on_one_rank for row in names_of(batch)] == names_of(rows[30 : 6 * len(steps)])
    if workers:
        smaller = stateful(2)
        smaller.load_state_dict(batches.state_dict())
        with pytest.raises(corpus_assets.CorpusError, match="saved by 3 workers, at 6 rows a step"):
            next(iter(smaller))


@pytest.mark.parametrize("processes", [1, 2])
def test_accelerate_and_validation_get_every_row_once(project, rows, monkeypatch, processes):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(project.root / "cache"))
    project.write("documented.json", json.dumps({"accelerate": ACCELERATE, "validation": VALIDATION}))
    torchrun(processes, Path(__file__).parent / "accelerated.py")
    ranks = [json.loads(Path(f"seen-{rank}.json").read_text()) for rank in range(processes)]
    seen, ids = ranks[0], [np.trim_zeros(row["input_ids"], "b") for row in rows]

    def trained_on(way):
        steps = zip(*(rank[way] for rank in ranks), strict=True)
        return [np.trim_zeros(row, "b") for step in steps for batch in step for row in batch]

    def whole_steps(batch_size):
        return ids[: len(ids) - len(ids) % (batch_size * processes)]

    assert trained_on("documented") == whole_steps(2)
    assert trained_on("prepared") == trained_on("second epoch") == whole_steps(3)
    assert trained_on("streamed") == ids[: 4 * processes]
    assert "override `get_train_dataloader`" in seen["Trainer"]
    for way in ("with ranks", "stateful", "not dispatched"):
        if processes == 1:
            assert trained_on(way) == whole_steps(3)
        else:
            assert all("without `accelerator.prepare`" in rank[way] for rank in ranks)
    assert seen["validation"] == pytest.approx([seen["validation in one batch"]] * 2, rel=1e-5)


def test_trainer_takes_the_loader_with_either_collator_and_resumes(project, rows):
    import torch
    import transformers

    def train(model, collator, steps, checkpoint=None, code=TRAINER):
        seen = []
        model.register_forward_pre_hook(lambda _, args, kwargs: seen.append(kwargs), with_kwargs=True)
        arguments = transformers.TrainingArguments(
            "model", max_steps=steps, per_device_train_batch_size=2, use_cpu=True
        )
        modules = {"torch": torch, "transformers": transformers, "corpus_assets": corpus_assets}
        exec(code, modules | {"model": model, "collator": collator, "arguments": arguments, "checkpoint": checkpoint})
        return seen

    def gpt2():
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=16, n_layer=1, n_head=1))

    collator = corpus_assets.CausalCollator()
    seen = train(gpt2(), collator, 3) + train(gpt2(), collator, 6, "model/checkpoint-3")
    assert [ids for batch in seen for ids in batch["input_ids"].tolist()] == [row["input_ids"] for row in rows[:12]]

    project.write("corpus.toml", f"mix.pretrain = {{}}\ntokenizers.bert = {{name = '{BERT_CHINESE}', wwm = 'sidecar'}}")
    project.run("build", SAMPLE / "raw/chinese", "-o", "zh", "--block-size", 64)
    config = transformers.BertConfig(vocab_size=21128, hidden_size=16, num_hidden_layers=1, num_attention_heads=1)
    collator = corpus_assets.WholeWordMaskCollator(tokenizer(BERT_CHINESE))
    seen = train(transformers.BertForMaskedLM(config), collator, 3, code=TRAINER.replace("out/", "zh/"))
    assert len(seen) == 3 and all((batch["labels"] != -100).any() for batch in seen)


def test_the_loader_and_the_collators_need_only_numpy_and_pyarrow(rows):
    uv = [shutil.which("uv", path=Path(sys.executable).parent), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "env"], check=True)
    for packages in (["numpy", "pyarrow"], ["--no-deps", ROOT]):
        subprocess.run([*uv, "pip", "install", "--python", "env", *packages], check=True)
    script = """
from corpus_assets import CausalCollator, Loader, WholeWordMaskCollator
batches = Loader("out/datasets/pretrain", 1, collate_fn=CausalCollator(return_tensors="np"))
print(next(iter(batches))["input_ids"][0].tolist())
"""
    printed = subprocess.check_output(["env/bin/python", "-c", script], env=os.environ | {"PYTHONPATH": ""})
    assert json.loads(printed) == rows[0]["input_ids"]
