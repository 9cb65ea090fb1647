"""What earlier versions stored still opens.

Each archive in released/ holds a corpus.toml, its raw files and tokenizers, and the OUT built from them: format-1 by
commit 2a99e37, and version-0.2 by that version with every step on. Its answers.json has the hashes of the published
files, and what `status`, `dropped` and `trace` said then.
"""

import hashlib
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from project import NO_TOKENIZERS

from corpus_assets.engine.manifests import SPLITS


def unpack(project, name):
    with tarfile.open(Path(__file__).parent / f"released/{name}.tar.xz") as archive:
        archive.extractall(project.root, filter="data")
    # A float cannot hold the times that the receipts vouch for, so they are set from the receipts.
    chunks = project.root / "out/store/chunks"
    for receipt in chunks.glob("*.json"):
        for name, (_, time) in json.loads(receipt.read_text())["files"].items():
            os.utime(chunks / name, ns=(time, time))
    request = project.root / "out/store/request.json"
    request.write_text(json.dumps(json.loads(request.read_text()) | {"config": str(project.root / "corpus.toml")}))
    return json.loads((project.root / "answers.json").read_text("utf-8"))


@pytest.fixture
def answers(project):
    return unpack(project, "format-1")


def as_released(rows):
    added = {"measured", "columns", "evaluation_record", "shared_words"}
    return [{name: value for name, value in row.items() if name not in added} for row in rows]


def hashes(project):
    return {name: hashlib.sha256(content).hexdigest() for name, content in project.published().items()}


def test_an_out_of_0_2_answers_as_it_did(project):
    answers = unpack(project, "version-0.2")
    assert project.status()["sources"] == answers["sources"]
    assert "evaluation_record" in project.dropped("--reason", "contaminated")[0]
    assert as_released(project.dropped()) == answers["dropped"]
    for dataset, split, row, places in answers["traces"]:
        assert json.loads(project.run("trace", dataset, split, row, "--json").out) == places
    assert hashes(project) == answers["sha256"]


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_build_of_an_out_of_0_2_keeps_its_rows(project):
    unpack(project, "version-0.2")

    def rows():
        return {(name, split): project.rows(name, split) for name in project.status()["datasets"] for split in SPLITS}

    before = rows()
    project.run("build")
    assert rows() == before
    project.assert_as_fresh()


def test_every_command_reads_it_and_changes_nothing(project, answers):
    status = project.status()
    for source, counts in answers["sources"].items():
        assert status["sources"][source].items() >= counts.items()
    assert [*status["datasets"]] == ["text", "joined-64", "tiny-64"]
    assert "joined-64" in project.run("status").out
    assert as_released(project.dropped()) == answers["dropped"]
    for dataset, split, row, places in answers["traces"]:
        assert json.loads(project.run("trace", dataset, split, row, "--json").out) == places
    assert project.load("tiny-64")["train"].num_rows == 42
    assert hashes(project) == answers["sha256"]


@pytest.mark.slow
def test_status_tells_what_the_new_defaults_will_rebuild_and_the_old_settings_keep_the_rows(project, answers):
    notes = [line for line in project.run("status").out.splitlines() if line.startswith("New default")]
    for note, setting in zip(notes, ['record = "line"', "uncurl_quotes = true", 'packing = "compact"'], strict=True):
        assert setting in note
    assert notes[0].startswith("New default: The plain text of books, zh ") and "tiny-64" in notes[2]

    def rows():
        found = [
            row for name in ("text", "tiny-64", "joined-64") for split in SPLITS for row in project.rows(name, split)
        ]
        return [row | {"source": None} for row in found]

    before, tokens = rows(), project.published()["bin/tiny/books/valid.bin"]
    settings = (project.root / "corpus.toml").read_text().replace("exports", "packing = 'compact', exports")
    project.write("corpus.toml", f"read.record = 'line'\nclean.uncurl_quotes = true\n{settings}")
    assert project.status()["new_defaults"] == []
    project.run("build")
    assert rows() == before and project.published()["bin/tiny/books/val.bin"] == tokens


def test_without_its_store_only_what_its_cards_vouch_for_is_ours(project, answers):
    assert "Not verified" in project.run("status", "--verify").out
    for folder in ("store", "bin"):
        shutil.rmtree(project.root / "out" / folder)
    shutil.copytree("out/datasets/text", "out/datasets/backup")
    project.write("out/datasets/text/data/books/train-001.json.gz", "mine")
    mine = {name: data for name, data in project.published().items() if "backup" in name or "-001" in name}
    project.write("corpus.toml", NO_TOKENIZERS)
    assert "datasets/tiny-64 would be removed" in project.run("build", "--prune", "--dry-run").out
    project.run("build", "--prune")
    assert mine.items() <= project.published().items()
    assert {name.split("/")[1] for name in project.published()} == {"backup", "text"}


@pytest.mark.slow
def test_a_build_brings_it_to_the_bytes_of_a_fresh_one(project, answers):
    project.run("build")
    assert project.status()["new_defaults"] == []
    project.assert_as_fresh()
