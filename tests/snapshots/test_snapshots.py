"""A snapshot stands alone: it loads, traces and is searched without OUT and RAW, and tells how to make its rows."""

import hashlib
import json
import shutil
from pathlib import Path

import datasets
import duckdb
import pytest
from project import NO_TOKENIZERS
from reference import BERT_CHINESE, GPT2, LINE_ENDS, PREFIXED, ROBERTA, SMOLLM, XLMR, book, jsonl, tokenizer, web_page
from transformers import AutoTokenizer

from corpus_assets import Loader
from corpus_assets.snapshots import take

pytestmark = pytest.mark.no_runs

SETTINGS = """
steps = ["frozen_code/steps.py:NoThe"]
split.valid_fraction = 0.2
shards.size_mb = 0.01
compute.chunk_mb = 0.01
clean = { normalization = "none", replace = { "ferry" = "boat" } }
filter = { deny = ["lists/takedowns.txt"], by_source.web.function = "frozen_code/steps.py:keep" }
dedup = { method = "exact", prefer = ["unmixed"], against = ["eval"] }
redact = {}
tokenizers.gpt2.block_sizes = [32]
mix.pretrain = { weights = { web = 2, books = 1 }, max_epochs = 3 }
"""
OWN_CODE = """
from corpus_assets.steps.base import RewriteStep
from .words import ARTICLE

def keep(text):
    return len(text) % 7 > 0

class NoThe(RewriteStep):
    name, description = "no_the", "The documents without an article."

    def rewrite(self, texts, settings):
        return [text.replace(ARTICLE, " ") for text in texts.to_pylist()]
"""


def files_of(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def rows_of(folder):
    return {name: data for name, data in files_of(folder).items() if name.startswith("data/")}


@pytest.fixture
def corpus(project):
    pages = [web_page(number) for number in range(30)]
    project.write("raw/web/a.jsonl", jsonl([*pages, "Zorbina lives here.", "Cafe\u0301 and a ferry."]))
    project.write("raw/books/b.txt", book(0, 40_000, "play"))
    project.write("raw/unmixed/c.jsonl", jsonl(pages[:3]))
    project.write("eval/test.jsonl", jsonl([book(0, 40_000, "play")[:300]]))
    project.write("lists/takedowns.txt", "Zorbina\n")
    project.write("frozen_code/__init__.py", "")
    project.write("frozen_code/words.py", "ARTICLE = ' the '")
    project.write("frozen_code/steps.py", OWN_CODE)
    project.write("corpus.toml", SETTINGS)
    project.run("build")


@pytest.fixture
def small(project):
    project.write("raw/a.jsonl", jsonl(["One ferry.", "Two ferries."]))
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")


@pytest.mark.parametrize("dataset", [pytest.param("pretrain", marks=pytest.mark.slow), "text"])
def test_it_outlives_out_and_raw_and_makes_its_rows_again(project, corpus, dataset):
    live = {split: project.traced(dataset, split, ":") for split in ("train", "validation")}
    one_by_one = [place for row in range(3, 8) for place in project.traced(dataset, "train", row)]
    assert project.traced(dataset, "train", "3:8") == one_by_one
    hits = [hit for hit in project.found("Ana Pop") if hit["dataset"] == dataset]
    loaded = {split: rows.to_dict() for split, rows in project.load(dataset).items()}
    assert "made from 3 raw files" in project.run("snapshot", dataset, "runs/first").out
    assert next(Path("runs/first/data").rglob("train-000.*")).stat().st_nlink == 3
    frozen = files_of("runs/first")

    project.write("raw/web/later.jsonl", jsonl([web_page(99)]))
    project.write("lists/takedowns.txt", "Ana Pop\n")
    project.run("build", "--prune", code=None)
    shutil.move("raw", "archive")
    for folder in ("out", "lists", "eval", "frozen_code"):
        shutil.rmtree(folder)
    Path("corpus.toml").unlink()

    again = datasets.load_dataset("runs/first", cache_dir="cache2")
    assert {split: rows.to_dict() for split, rows in again.items()} == loaded
    assert {split: project.traced("runs/first", split, ":") for split in live} == live
    assert project.traced("runs/first", "train", "3:8") == one_by_one
    assert hits and project.found("Ana Pop", "runs/first") == hits == project.found("Ana Pop", "-o", "runs/first")
    listed = json.loads(frozen["snapshot.json"])["raw_files"]
    assert {file["name"]: file["sha256"] for file in listed} == {
        name: hashlib.sha256(data).hexdigest() for name, data in files_of("archive").items() if "later" not in name
    }

    outcome = project.run("build", "archive", "-c", "runs/first/corpus.toml")
    assert "Passed over web/later.jsonl: the snapshot does not list it" in outcome.out
    assert rows_of(f"runs/first-rebuilt/datasets/{dataset}") == rows_of("runs/first")
    assert files_of("runs/first") == frozen

    book_file = Path("archive/books/b.txt")
    book_file.write_bytes(book_file.read_bytes().replace(b"e", b"a", 1))
    assert "lists them: books/b.txt." in project.run("build", "archive", "-c", "runs/first/corpus.toml", code=1).err
    book_file.unlink()
    assert "lists: books/b.txt." in project.run("build", "archive", "-c", "runs/first/corpus.toml", code=1).err


def test_a_run_resumes_on_it_and_its_table_counts_what_was_seen(project, corpus):
    loader = Loader("out/datasets/pretrain", batch_size=4)
    batches = iter(loader)
    seen = [row for _ in range(5) for row in next(batches)]
    state, following = loader.state_dict(), next(batches)
    project.run("snapshot", "pretrain", "first")
    shutil.rmtree("out")
    resumed = Loader("first", batch_size=4)
    resumed.load_state_dict(state)
    assert [row["input_ids"].tolist() for row in next(iter(resumed))] == [
        row["input_ids"].tolist() for row in following
    ]
    query = f"SELECT file, sum(length) FROM 'first/origins/*.parquet' WHERE split = 'train' AND row < {state['row']}"
    assert dict(duckdb.sql(f"{query} GROUP BY file").fetchall()) == {
        file: sum(len(row["input_ids"]) for row in seen if file.startswith(row["source"]))
        for file in ("web/a.jsonl", "books/b.txt")
    }


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("is_configured", [True, False])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (BERT_CHINESE, "wwm = 'vocab'"),
        (PREFIXED, "packing = 'best-fit'"),
        slow(BERT_CHINESE, "packing = 'concat'\noptions.do_lower_case = false"),
        slow(GPT2, "options.add_prefix_space = true\nend_token = '.'"),
        slow(LINE_ENDS, "packing = 'compact'"),
        slow(ROBERTA, "packing = 'concat'"),
        slow(SMOLLM, ""),
        slow(XLMR, ""),
    ],
)
def test_its_tokenizer_loads_and_gives_the_same_rows(project, name, settings, is_configured):
    if name in (PREFIXED, LINE_ENDS):
        tokenizer(name).save_pretrained(name := "model")
    text = "The CAFÉ opens at 6.\n\n美丽的中国 [SEP] <|endoftext|>"
    project.write("raw/a.jsonl", jsonl([text, book(0, 2000, "play")]))
    project.write("corpus.toml", f"[tokenizers.t]\nname = '{name}'\nblock_sizes = [32]\n{settings}")
    project.run("build")
    for path in [] if is_configured else Path("out/store/tokenizers").glob("*.traits.json"):  # as after a migration
        path.write_text(
            json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "configuration"})
        )
    project.run("snapshot", "t-32", "first")
    shutil.rmtree("model", ignore_errors=True)
    project.run("build", "-c", "first/corpus.toml")
    assert rows_of("first-rebuilt/datasets/t-32") == rows_of("first")
    loaded = AutoTokenizer.from_pretrained("first/tokenizer")
    ids = loaded(text.split("\n")[0])["input_ids"][:-1]
    assert any(row["input_ids"][: len(ids)] == ids for row in project.rows("t-32"))
    assert not is_configured or name != BERT_CHINESE or loaded.mask_token == "[MASK]"


def test_refusals(project, small):
    project.write("taken/notes.txt", "mine")
    for folder, message in [
        ("taken", "is in use"),
        ("taken/notes.txt", "is in use"),
        ("raw/first", "is in RAW"),
        ("out", "Builds write to"),
        ("out/datasets/first", "Builds write to"),
        ("hf://datasets/a/b", "`corpus-assets publish` uploads"),
    ]:
        assert message in project.run("snapshot", "text", folder, code=2).err
    assert "The datasets are: text" in project.run("snapshot", "blocks", "first", code=2).err
    assert "There is no snapshot in taken/" in project.run("trace", "taken/", "train", 0, code=2).err
    Path("text").mkdir()
    project.run("snapshot", "text", "text")
    assert "is in use" in project.run("snapshot", "text", "text", code=2).err
    assert "both a snapshot and a dataset" in project.run("trace", "text", "train", 0, code=2).err
    assert (
        project.traced("./text", "train", "0:0") == [] and len(project.traced("text", "train", "1:", "-o", "out")) == 1
    )
    for rows, message in [("0:3", "has 2 rows"), ("2:1", "has 2 rows"), ("0-2", "a range such as 0:48")]:
        assert message in project.run("trace", "./text", "train", rows, code=2).err

    frozen = files_of("text")
    for folder in ("text", "text/out"):
        assert "is a snapshot, which no build changes" in project.run("build", "-o", folder, code=2).err
    assert files_of("text") == frozen

    project.write("raw/b.jsonl", jsonl(["Three ferries."]))
    assert "not up to date for main" in project.run("snapshot", "text", "second", code=1).err
    assert not Path("second").exists()


def test_it_refuses_a_mix_whose_copies_were_decided_by_a_source_that_has_changed(project, corpus):
    project.write("raw/unmixed/c.jsonl", jsonl([web_page(5)]))
    assert "not up to date for unmixed" in project.run("snapshot", "pretrain", "first", code=1).err


def test_it_appears_whole_or_not_at_all(project, small, monkeypatch):
    def edit_meanwhile(file):
        assert not Path("runs/first").exists()
        project.write("raw/a.jsonl", jsonl(["Three ferries."]))
        return "0"

    monkeypatch.setattr(take, "sha256_of", edit_meanwhile)
    assert "RAW changed" in project.run("snapshot", "text", "runs/first", code=1).err
    assert [*Path("runs").iterdir()] == []
