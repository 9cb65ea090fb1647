"""docs/from-scratch.md, as it is printed."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from reference import book, jsonl

PAGE = (Path(__file__).parents[1] / "docs/from-scratch.md").read_text("utf-8")
# Notes each batch that the model trains on.
WATCH = """
import torch
def note(module, args, kwargs, output):
    if module.training and "labels" in kwargs and hasattr(module, "lm_head"):
        print(kwargs["input_ids"].tolist(), file=seen, flush=True)
seen = open("seen", "a")
torch.nn.modules.module.register_module_forward_hook(note, with_kwargs=True)
"""


@pytest.mark.slow
def test_the_guide(project):
    project.write("raw/ro/carte.txt", book(0, 1_000_000, "sentences"))
    project.write("raw/books/emma.txt", book(1, 1_000_000, "wrapped"))
    project.write("raw/web/pages.jsonl", jsonl(book(seed, 2000, "play") for seed in range(400)))
    printed, trained = [], ""
    for language, code in re.findall(r"```(console|python|toml)\n(.*?)```", PAGE, re.DOTALL):
        if language == "python":
            project.write("train.py", WATCH + code)
        elif language == "toml":
            earlier = Path("corpus.toml").read_text() if Path("corpus.toml").exists() else ""
            project.write("corpus.toml", earlier.split("[mix.")[0] + code)
        for program, *arguments in map(shlex.split, re.findall(r"(?m)^\$ (.*)", code)):
            if program == "python":
                trained += subprocess.check_output([sys.executable, *arguments], text=True)
            else:
                printed.append(project.spawn(*arguments).out)

    assert printed[0][printed[0].index("[tokenizers.") :].strip() in Path("corpus.toml").read_text()
    lines = re.findall(r"step (\d+), stage (\d): books (\S+), ro (\S+), web (\S+)", trained)
    assert [line[:2] for line in lines] == [("50", "1"), ("100", "1"), ("150", "2"), ("200", "3")]
    assert all(float(last) < float(first) for first, last in zip(lines[0][2:], lines[-1][2:], strict=True))
    assert re.search(r"Stopped after 102_[2-4]\d\d tokens of stage 1", trained)

    rows = project.rows("pretrain", "train", ".")
    seen = [ids for line in Path("seen").read_text().splitlines() for ids in json.loads(line)]
    assert len(seen) == len(rows) // 16 * 16 and len({(row["source"], row["id"]) for row in rows}) == len(rows)
    assert all(ids[: len(row["input_ids"])] == row["input_ids"] for ids, row in zip(seen, rows, strict=False))
