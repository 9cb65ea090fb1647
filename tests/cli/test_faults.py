"""Broken input and a damaged OUT end in one message, or are mended."""

import gzip
import io
import resource
import subprocess
import sys

import pyarrow as pa
import pytest
from project import NO_TOKENIZERS, Threads
from reference import SENTENCES, book, jsonl

from corpus_assets.steps.read import tasks as read
from corpus_resources.compute import ComputeResource

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4" * 64 + b"\nsize 12345\n"


def arrow_without_its_end():
    with pa.ipc.new_stream(file := io.BytesIO(), pa.schema({"text": pa.string()})) as writer:
        writer.write_table(pa.table({"text": ["red fox"]}))
    return file.getvalue()[:-8]


BROKEN = [
    *[(f"a{ending}", b"", "cut short") for ending in (".txt.gz", ".jsonl.zst", ".xz", ".bz2", ".parquet", ".arrow")],
    *[
        (f"a{ending}", bytes(size), "cut short")
        for ending in (".gz", ".parquet", ".txt", ".csv")
        for size in (9, 70_000)
    ],
    *[(f"a{ending}", b'{"text": "a"}\n' * 9 + bytes(4096), "cut short") for ending in (".txt", ".md", ".jsonl")],
    ("a.txt", b"red fox\n" * 20_000 + bytes(300) + b"blue\n", "cut short"),
    ("a.txt.gz", gzip.compress(b"red fox\n") + bytes(4096), "cut short"),
    ("a.arrow", arrow_without_its_end(), "cut short"),
    ("a.arrow", arrow_without_its_end() + bytes(99), "cut short"),
    *[(f"a{ending}", POINTER, "git lfs pull") for ending in (".txt", ".jsonl", ".csv", ".parquet", ".json.gz", "")],
    *[(f"a{ending}", bytes(size), "cut short") for ending in (".zip", ".tgz") for size in (0, 70_000)],
]


@pytest.mark.slow
def test_no_broken_or_placeholder_file_passes_for_data(project):
    project.write("corpus.toml", "split.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.write("raw/00/good.txt", "red fox")
    project.run("build")
    for number, (name, content, _) in enumerate(BROKEN):
        project.write(f"raw/{number:02}/{name}", content)
    project.run("build", code=1)
    failed = project.status()["failed"]
    for number, (name, _, message) in enumerate(BROKEN):
        problem = failed.get(f"{number:02}", "")
        assert f"{number:02}/{name}, line " in problem and message in problem, (number, name, problem)
    assert project.texts() == ["red fox"]


def test_under_skip_a_text_that_is_cut_short_is_counted(project):
    project.write("raw/a.txt", b"red fox\nbl" + bytes(4096))
    project.write("corpus.toml", "read.on_bad_record = 'skip'\n" + NO_TOKENIZERS)
    project.run("build")
    assert (project.texts(), project.status()["sources"]["main"]["dropped"]) == (["red fox"], {"bad_record": 1})


def test_a_failed_source_is_told_once_beside_the_summary_of_the_others(project):
    for name, content in {"a/1.txt": "red fox", "b/2.jsonl": "{oops", "c/3.txt": "blue"}.items():
        project.write(f"raw/{name}", content)
    project.write("corpus.toml", NO_TOKENIZERS)
    outcome = project.run("build", code=1)
    assert (outcome.out + outcome.err).count("2.jsonl, line 1") == 1
    assert "c plain text 1 1 0" in " ".join(outcome.out.split())


@pytest.mark.slow
def test_a_damaged_tokenizer_is_fetched_again(project):
    project.write("raw/a.txt", "red fox")
    project.run("build", "raw")
    for path in project.root.glob("out/store/tokenizers/*.tokenizer.json"):
        path.write_bytes(path.read_bytes()[:1000])
    project.write("raw/b.txt", "blue")
    project.spawn("build")
    assert project.decoded() == ["red fox", "blue"]


@pytest.mark.parametrize("name", ["history/runs.db", "history/runs/index.db"])
@pytest.mark.slow
def test_a_damaged_run_history_says_what_to_delete(project, name):
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.spawn("build")
    path = project.root / "out/dagster_home" / name
    path.write_bytes(path.read_bytes()[:5000])
    project.write("raw/b.txt", "blue")
    assert f"Delete {project.root}/out/dagster_home" in project.spawn("build", code=1).err


@pytest.mark.slow
@pytest.mark.parametrize("limit", [20_000, 1_500_000])
def test_a_limit_on_the_size_of_files_is_named_with_the_path(project, limit):
    project.write("raw/a.txt", book(0, 2_000_000, "wrapped"))
    project.write("corpus.toml", NO_TOKENIZERS)
    done = subprocess.run(
        [sys.executable, "-m", "corpus_assets", "build"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    (error,) = [line for line in done.stderr.splitlines() if "rror" in line]
    assert done.returncode == 1 and f"{project.root}/out/" in error and "size of" in error


def test_dropped_says_when_it_answers_for_old_settings(project):
    project.write("raw/a.jsonl", jsonl(["No.", *SENTENCES[:3]]))
    project.write("corpus.toml", "filter.min_chars = 5\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.run("dropped").err == ""
    project.write("corpus.toml", "filter.min_chars = 2\n" + NO_TOKENIZERS)
    assert "stale for main" in project.run("dropped").err


def test_an_unforeseen_error_in_a_task_ends_the_build_as_itself(project, monkeypatch):
    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(read, "slice_file", lambda *_: 1 / 0)
        project.run("build")
    project.run("build")
    assert project.texts() == ["red fox"]
