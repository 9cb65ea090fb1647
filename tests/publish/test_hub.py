"""The Hub, both ways: the real client against `hub_server`."""

import gzip
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hub_server import TOKEN
from huggingface_hub import constants
from project import NO_TOKENIZERS, SAMPLE
from reference import SENTENCES, jsonl

from corpus_assets.errors import SettingsError
from corpus_assets.pipeline import check_settings
from corpus_assets.publish import hub as upload
from corpus_assets.steps.read.files.listing import list_raw
from corpus_resources import repos

SMALL_SHARDS = "shards.size_mb = 0.0001\nsplit.valid_fraction = 0.2\n" + NO_TOKENIZERS
CARD = """---
configs:
- config_name: en
  default: true
  data_files:
  - {split: train, path: "en/part-*.jsonl"}
  - {split: test, path: ["./en/held.jsonl"]}
- config_name: ro
  data_dir: ro
- config_name: flat
  data_files: "**/*.csv"
---
"""
WITH_CARD = ["en/part-1.jsonl", "en/part-2.jsonl", "en/held.jsonl", "ro/train.txt", "ro/dev.txt", "a.csv", "x/b.csv"]
PUSHED = ["data/train-00000-of-00001.parquet", "data/extra-00000-of-00001.parquet"]


@pytest.fixture
def here(hub, monkeypatch):
    """This process takes it for the Hub too."""
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    return hub


def parquet(texts):
    pq.write_table(pa.table({"text": texts}), buffer := io.BytesIO())
    return buffer.getvalue()


def uploaded(project, dataset):
    files = project.published().items()
    return {name.removeprefix(f"datasets/{dataset}/"): data for name, data in files if f"/{dataset}/" in name}


def without_attributes(repo):
    return {name: data for name, data in repo.files.items() if name != ".gitattributes"}


@pytest.mark.parametrize(
    ("files", "inside", "choice", "sources"),
    [
        (WITH_CARD, "", {}, {"en": ["en/part-1.jsonl", "en/part-2.jsonl"]}),
        (WITH_CARD, "", {"split": "test"}, {"en": ["en/held.jsonl"]}),
        (WITH_CARD, "", {"config": "ro", "split": "validation"}, {"ro": ["ro/dev.txt"]}),
        (WITH_CARD, "", {"config": "flat"}, {"main": ["a.csv"], "x": ["x/b.csv"]}),
        (WITH_CARD, "/ro", {}, {"main": ["dev.txt", "train.txt"]}),
        (WITH_CARD, "/en/held.jsonl", {}, {"main": ["held.jsonl"]}),
        (PUSHED, "", {}, {"main": ["train-00000-of-00001.parquet"]}),
        (
            PUSHED,
            "",
            {"split": ["train", "extra"]},
            {s: [f"{s}/{s}-00000-of-00001.parquet"] for s in ("train", "extra")},
        ),
        (["train/a.txt", "test/train.txt"], "", {}, {"train": ["train/a.txt"]}),
        (
            ["a.txt", "data/a.txt", "news/b.txt"],
            "",
            {},
            {"main": ["a.txt"], "data": ["data/a.txt"], "news": ["news/b.txt"]},
        ),
    ],
)
def test_files_are_chosen_by_config_and_split(here, files, inside, choice, sources):
    here.add("some/corpus", dict.fromkeys(files, "x") | {"README.md": CARD if files is WITH_CARD else "# Hello"})
    listing = list_raw(check_settings({"raw": f"hf://datasets/some/corpus{inside}", "hub": choice}))
    assert {source: [file.name for file in found] for source, found in listing.sources.items()} == sources


@pytest.mark.parametrize(
    ("choice", "said"),
    [({"config": "de"}, "no config 'de'.*en, ro, flat"), ({"split": "dev"}, "no split 'dev'.*train, test")],
)
def test_a_wrong_choice_lists_the_right_ones(here, choice, said):
    here.add("some/corpus", dict.fromkeys(WITH_CARD, "x") | {"README.md": CARD})
    with pytest.raises(SettingsError, match=said):
        list_raw(check_settings({"raw": "hf://datasets/some/corpus", "hub": choice}))


@pytest.mark.parametrize("revision", ["refs/convert/parquet", "refs/pr/3"])
def test_a_revision_with_slashes_and_a_folder_that_is_listed_alone(here, revision):
    repo = here.add("some/corpus", {"en/a.txt": "x", "ro/b.txt": "x"})
    repo.refs[revision] = repo.head
    repos.snapshot.cache_clear()
    repo.commit({"en/later.txt": "x"})
    for path, listed in [("en", ["en"]), ("en/a.txt", [])]:
        (file,) = list_raw(check_settings({"raw": f"hf://datasets/some/corpus@{revision}/{path}"})).sources["main"]
        assert file.name == "a.txt" and [one.rpartition("/")[2] for one in here.taken("tree")] == listed


@pytest.mark.no_runs
def test_a_busy_hub_is_asked_again_and_a_refusal_is_not_blamed_on_the_connection(project, here, monkeypatch):
    monkeypatch.setattr(repos.time, "sleep", (pauses := []).append)
    here.add("some/corpus", {"a.txt": "red fox"})
    here.failures = {"info": [429, 503], "create": [500], "commit": [429, 502]}
    assert list_raw(check_settings({"raw": "hf://datasets/some/corpus"})).sources.keys() == {"main"}
    project.write("corpus.toml", NO_TOKENIZERS)
    project.write("raw/a.txt", "red fox")
    project.run("build")
    project.run("publish", "text", "me/text")
    assert without_attributes(here.repos["me/text"]) == uploaded(project, "text")
    assert not any(here.failures.values()) and pauses.count(7) == 2

    here.failures = {"download": [403]}
    with pytest.raises(ConnectionError, match=r"It said 403.*HF_TOKEN has the right"):
        repos.open_file(f"hf://datasets/some/corpus@{here.repos['some/corpus'].head}/a.txt")


@pytest.mark.no_runs
def test_publishing_leaves_files_that_only_look_like_ours(project, here):
    project.write("corpus.toml", NO_TOKENIZERS)
    project.write("raw/a.txt", "red fox")
    project.run("build")
    mine = here.add("me/text", {"data/mine/train-000.json.gz": "mine", "README.md": "---\nlicense: mit\n---\n"}, True)
    assert "keys of yours" in project.run("publish", "text", "me/text", code=1).err
    card = project.root / "out/datasets/text/README.md"
    for licence in ("mit", "cc0-1.0"):
        card.write_text(re.sub("\\A---\n(license.*\n)?", f"---\nlicense: {licence}\n", card.read_text()))
        project.run("publish", "text", "me/text")
    assert mine.files["README.md"] == card.read_bytes()
    assert mine.files["data/mine/train-000.json.gz"] == b"mine"
    for name in ("README.md", "data/main/train-000.json.gz"):
        other = here.add("me/other", {name: "Mine."}, True)
        assert f"has a {name} " in project.run("publish", "text", "me/other", code=1).err
        assert other.files == {name: b"Mine."}


@pytest.mark.no_runs
def test_a_snapshot_is_published_without_what_its_card_withholds(project, here, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project.root / "state"))
    project.write("corpus.toml", "filter.deny = ['list.txt']\nclean.replace.Zorbina = 'Z'\n" + NO_TOKENIZERS)
    project.write("list.txt", "Quillfeather")
    project.write("raw/diary.txt", "red fox")
    project.run("build")
    project.run("snapshot", "text", "first")
    before, published = sorted(Path("first").rglob("*")), project.published()
    shutil.rmtree("out")
    repo = here.add("me/text", {}, True)
    project.run("publish", "first", "me/text")
    assert {f"datasets/text/{name}": data for name, data in repo.files.items()} == published
    assert not re.search(rb"Zorbina|Quillfeather|diary|list.txt", b"".join(repo.files.values()))
    assert "0 files uploaded" in project.run("publish", "first", "me/text").out
    assert sorted(Path("first").rglob("*")) == before
    project.write("first/data/main/train-000.json.gz", "changed")
    assert "is not as it was written" in project.run("publish", "first", "me/text", code=1).err


def test_a_dataset_that_cannot_be_read_is_named(project, here, monkeypatch):
    here.add("some/secret", {"a.txt": "x"}, private=True)
    assert "Invalid rev id: v9" in project.run("build", "hf://datasets/some/secret@v9", code=1).err
    assert "Repository not found" in project.run("build", "hf://datasets/some/other", code=1).err
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    said = project.run("build", "hf://datasets/some/secret", code=1).err
    assert "HF_TOKEN" in said and "hf_wrong" not in said


@pytest.mark.slow
def test_a_new_revision_is_new_raw_data_and_a_pinned_one_is_not(project, hub):
    files = {
        "train-1.parquet": parquet(SENTENCES[:9]),
        "train-2.jsonl.gz": gzip.compress(jsonl(SENTENCES[9:]).encode()),
    }
    repo = hub.add(
        "some/corpus", {f"data/{name}": data for name, data in files.items()} | {"data/test-1.txt": "no"}, True
    )
    first = repo.head
    for name, data in files.items():
        project.write(f"raw/{name}", data)
    project.write("corpus.toml", SMALL_SHARDS)
    assert first in project.spawn("build", "hf://datasets/some/corpus").out
    project.run("build", "raw", "-o", "local")
    assert project.published() == project.published("local")

    repo.commit({"data/train-3.txt": "a later line"})
    hub.taken()
    assert "up to date" in project.spawn("build", f"hf://datasets/some/corpus@{first}").out
    project.spawn("build", "hf://datasets/some/corpus")
    assert "a later line" in project.texts() + project.texts("valid")
    assert project.materializations("raw_text")[-1][1]["revision"] == repo.head
    assert all(repo.head in path for path in hub.taken("download"))
    assert not any(TOKEN.encode() in path.read_bytes() for path in (project.root / "out").rglob("*") if path.is_file())


@pytest.mark.slow
def test_load_dataset_opens_what_was_published_and_a_second_publish_sends_nothing(project, request):
    project.run("build", SAMPLE / "raw", "--block-size", 32)
    hub = request.getfixturevalue("hub")  # only now, since the tokenizer comes from the real one
    assert "(private)" in project.spawn("publish", "gpt2-32", "me/blocks").out
    assert hub.repos["me/blocks"].private
    assert without_attributes(hub.repos["me/blocks"]) == uploaded(project, "gpt2-32")
    hub.taken()
    assert "0 files uploaded" in project.spawn("publish", "gpt2-32", "me/blocks").out
    assert hub.taken("preupload", "batch", "upload", "commit") == []

    script = (
        "import datasets, json; print(json.dumps(datasets.load_dataset('me/blocks', revision=%r)['train'].to_list()))"
    )
    command = [sys.executable, "-c", script % hub.repos["me/blocks"].head]  # at a revision, it asks no other host
    loaded = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    assert json.loads(loaded.stdout or "null") == project.rows("gpt2-32"), loaded.stderr


@pytest.mark.slow
@pytest.mark.no_runs
def test_publishing_resumes_sends_only_changes_and_removes_stale_shards(project, here, monkeypatch):
    monkeypatch.setattr(upload, "MOST_IN_A_COMMIT", 7)
    project.write("corpus.toml", SMALL_SHARDS)
    project.write("raw/a/1.jsonl", jsonl(SENTENCES))
    project.write("raw/b %/1.txt", "red fox")
    project.run("build")
    repo = here.add("me/text", {"notes.txt": "mine", "data/a/notes.txt": "mine"}, private=True)
    mine, here.uploads_left = dict(repo.files), 6
    assert "The upload broke off" in project.run("publish", "text", "me/text", code=1).err
    assert (repo.files, len(here.objects)) == (mine, 6)

    here.uploads_left, _ = 10**9, here.taken()
    project.run("publish", "text", "me/text")
    assert repo.files == mine | uploaded(project, "text")
    assert len(here.taken("upload")) == len(uploaded(project, "text")) - 2 - 6
    assert max(here.commit_sizes) == 7
    assert ["README.md" in files for files in repo.commits.values()][-2:] == [False, True]

    project.write("raw/a/1.jsonl", jsonl(SENTENCES[:5]))
    assert "not up to date for a" in project.run("publish", "text", "me/text", code=1).err
    project.write("raw/b %/1.txt", "red fix")
    project.run("build")
    (project.root / "out/store/hashes.json").unlink()
    project.run("publish", "text", "me/text")
    assert repo.files == mine | uploaded(project, "text")
    assert 1 <= len(here.taken("upload")) <= 3


@pytest.mark.no_runs
def test_publishing_refuses_what_was_not_asked_for(project, here, monkeypatch):
    project.write("corpus.toml", NO_TOKENIZERS)
    project.write("raw/a.txt", "red fox")
    project.run("build")
    here.add("me/open", {})
    assert "--public" in project.run("publish", "text", "me/open", code=2).err
    assert "The datasets are: text" in project.run("publish", "gpt2-8", "me/new", code=2).err
    assert "owner/name" in project.run("publish", "text", "../new", code=2).err
    with monkeypatch.context() as patch:
        patch.setattr(upload, "MOST_IN_A_FOLDER", 1)
        assert "Raise `size_mb`" in project.run("publish", "text", "me/new", code=2).err
    assert ([*here.repos], here.objects) == (["me/open"], {})
    project.run("publish", "text", "me/new")
    project.run("publish", "text", "me/new", "--public")
    assert not here.repos["me/new"].private
    (project.root / "out/datasets/text/README.md").unlink()
    assert "Run `build` first" in project.run("publish", "text", "me/open", "--public", code=1).err


MIXED = "tokenizers.gpt2.block_sizes = [8]\nmix.all.weights = { a = 1, b = 1 }\n"
CHANGES = {
    "redaction": lambda project: project.write("corpus.toml", MIXED + "[redact]"),
    "a deleted file": lambda project: (project.root / "raw/a/2.txt").unlink(),
    "a deleted source": lambda project: shutil.rmtree(project.root / "raw/b"),
    "no RAW": lambda project: shutil.rmtree(project.root / "raw"),
    "no such mix": lambda project: project.write("corpus.toml", NO_TOKENIZERS + "[redact]"),
    "a bad line": lambda project: project.write("raw/a/3.jsonl", "{bad"),
}


@pytest.mark.no_runs
def test_nothing_that_is_out_of_date_is_published(project, here):
    for change in CHANGES.values():
        shutil.rmtree(project.root / "raw", ignore_errors=True)
        for name in ("a/1.txt", "a/2.txt", "b/1.txt"):
            project.write(f"raw/{name}", f"{name} is by ana@example.ro")
        project.write("corpus.toml", MIXED)
        project.run("build")
        change(project)
        for dataset in ("all", "text", "gpt2-8"):
            assert "up to date" in project.run("publish", dataset, "me/new", code=1).err
    project.run("build", code=1)
    assert "not up to date for mix/all" in project.run("publish", "all", "me/new", code=1).err
    assert not here.repos


def test_the_asset_publishes_only_what_is_up_to_date(project, here):
    project.write("corpus.toml", 'publish.text = { repo = "me/text" }\n' + NO_TOKENIZERS)
    project.write("raw/a.txt", "red fox")
    project.run("build")
    definitions, key = project.definitions(), dg.AssetKey(["published", "text"])
    assert definitions.resolve_asset_graph().get(key).parent_keys == {dg.AssetKey("text_shards")}
    assert not here.repos
    asset = definitions.resolve_assets_def(key)
    result = dg.materialize([asset])
    assert result.asset_materializations_for_node("published_text")[0].metadata["uploaded"].value == 3
    assert without_attributes(here.repos["me/text"]) == uploaded(project, "text")
    project.write("raw/a.txt", "blue")
    with pytest.raises(Exception, match="not up to date"):
        dg.materialize([asset])


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_mix_is_published_and_loses_its_stale_shards(project, here):
    project.write("raw/a/1.jsonl", jsonl(SENTENCES))
    repo = here.add("me/mix", {"data/notes.txt": "mine"}, private=True)
    mine = dict(repo.files)
    for epochs in (3, 1):
        project.write("corpus.toml", f"shards.size_mb = 0.0005\nmix.all.max_epochs = {epochs}")
        project.run("build", "--block-size", 16)
        project.run("publish", "all", "me/mix")
        assert repo.files == mine | uploaded(project, "all") and "data/train-001.parquet" in repo.files
