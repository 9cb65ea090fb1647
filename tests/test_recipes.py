"""The recipes, as docs/recipes.md prints them."""

import random
import re
from pathlib import Path

import pytest
from project import SAMPLE
from reference import BERT_CHINESE, SENTENCES, ids_of, jsonl

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "recipes.md").read_text("utf-8")
BOOKS, ROMANIAN, CHINESE, SCORING = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
CLASSIFIER = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[-1]
PYTHON_API = (DOCS / "reference.md").read_text("utf-8").split("## The Python API")[1]
(NOTEBOOK,) = re.findall(r"```python\n(.*?)```", PYTHON_API, re.DOTALL)


@pytest.mark.slow
def test_books(project):
    draw, words = random.Random(0), " ".join(filter(str.isascii, SENTENCES)).split()
    book = [" ".join(draw.choices(words, k=12)) for _ in range(2000)]
    project.write("raw/a.txt", "\n".join(book))
    project.write("raw/b.txt", "\n".join(["A second printing", *book[7:]]))
    project.write("corpus.toml", BOOKS)
    project.run("build")
    kept = project.texts() + project.texts("valid")
    assert {*book} <= {*kept} and len(kept) < 2200
    for size in (512, 1024):
        lengths = [len(ids) for ids in project.load(f"gpt2-{size}")["train"]["input_ids"]]
        assert size - 5 < max(lengths) < size


def test_romanian(project):
    lines = [f"Ştiinţa are {number} ramuri." for number in range(3000)]
    project.write("raw/ro.txt", "antet\n" * 2_000_000 + "\n".join(lines))
    project.write("corpus.toml", ROMANIAN)
    assert "2,000,000" in project.run("build").out
    train, valid = project.texts(), project.texts("valid")
    assert sorted(train + valid) == sorted(f"Știința are {number} ramuri." for number in range(3000))
    assert 15 < len(valid) < 45
    assert [path.name for path in Path("out/datasets").iterdir()] == ["text"]


def test_chinese(project):
    chinese = next(SAMPLE.glob("raw/chinese/*.txt")).read_text("utf-8")
    project.write("raw/zh.txt", f"我们喜欢 Good Music\n{chinese}")
    project.write("corpus.toml", CHINESE)
    project.run("build")
    block = project.load("bert-512")["train"][0]
    assert block["text"].startswith("我们喜欢 Good Music")
    assert block["input_ids"] == ids_of(BERT_CHINESE, block["text"].lower())
    assert block["segment_info"][:7] == [-1, 0, 1, 0, 1, 0, 0]


@pytest.mark.slow
def test_a_classifier(project):
    wanted = "To install a software package, run apt install and give the name of the package."
    project.write("raw/a.jsonl", jsonl(["The ferry leaves the harbour at six, in any weather at all.", wanted, "No."]))
    project.write("relevance.py", CLASSIFIER)
    project.write("corpus.toml", SCORING)
    project.spawn("build")
    (row,) = project.rows("text", "*")
    assert row["text"] == wanted and row["filter_score"] > 0
    assert sorted(record["reason"] for record in project.dropped()) == ["low_score", "too_short"]


def test_the_notebook():
    exec(NOTEBOOK, names := {})
    assert names["blocks"]["text"].to_pylist() == ["The café is shut. So is the bar."]


def test_a_file_shorter_than_the_skip_is_explained(project):
    project.write("raw/ro.txt", "unu\ndoi\n")
    project.write("corpus.toml", ROMANIAN)
    assert "`skip_lines` left 2 lines unread" in project.run("build", code=1).err
