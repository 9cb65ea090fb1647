"""What earlier versions stored still opens.

Each archive in released/ holds a corpus.toml, its raw files and tokenizers, and the OUT built from them: by the two
released commits, and by an early state of version 0.2 that lay between them. Its answers.json has the hashes of the
published files, and what `status`, `dropped` and `trace` said then.
"""

import hashlib
import json
import os
import shutil
import tarfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from project import NO_TOKENIZERS

from corpus_assets import CorpusError, Loader
from corpus_assets.engine import TokenizerTraits
from corpus_assets.engine.manifests import SPLITS
from corpus_assets.migrations.out import migrate
from corpus_assets.storage import Disk

pytestmark = pytest.mark.no_runs
RELEASES = ["2a99e37", "version-0.2", "fb22f3c"]
ADDED_SINCE = {"measured", "columns", "evaluation_record", "shared_words"}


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


def every_file():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file() and path.name != "lock"}


def every_row(project):
    names = project.status()["datasets"]
    return {
        (name, split): [*project.rows(name, split), *project.rows(name, split, ".")]
        for name in names
        for split in SPLITS
    }


def assert_answers(project, answers):
    status = project.status()
    for source, counts in answers["sources"].items():
        assert status["sources"][source].items() >= counts.items()
    for row, then in zip(project.dropped(), answers["dropped"], strict=True):
        row = json.loads(json.dumps(row).replace(str(project.root), "/corpus"))
        assert {name: value for name, value in row.items() if name in then or name not in ADDED_SINCE} == then
    for dataset, split, row, places in answers["traces"]:
        assert json.loads(project.run("trace", dataset, split, row, "--json").out) == places
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in project.published().items()}
    assert hashes == answers["sha256"]


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_the_commands_that_look_answer_as_they_did_before_and_after_the_migration(project, release):
    answers = unpack(project, release)
    before = every_file()
    assert_answers(project, answers)
    assert "OUT has format version 1. The next build migrates it" in project.run("status").out
    assert {"raw_text", "text_shards"} <= {asset for asset, _ in project.would_run()}
    assert "as it was written" in project.run("status", "--verify").out
    assert every_file() == before

    migrate(project.root / "out")
    assert_answers(project, answers)
    assert project.status()["format_version"] == 2 and "format version" not in project.run("status").out
    with_old_names = project.files_with('"box"', '"recipe"', '"sides"', '"seams"')
    assert all(name.startswith("store/chunks/") for name in with_old_names)  # of tasks that the next build deletes
    pinned = [path.name.partition(".")[0] for path in before if path.name.endswith(".profile.json")]
    for name in pinned:
        assert TokenizerTraits.model_validate_json(Path(f"out/store/tokenizers/{name}.traits.json").read_text())
    assert pinned


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_kill_at_any_write_of_the_migration_loses_nothing(project, monkeypatch, release):
    class Killed(BaseException):
        pass

    def killing(write):
        def until_killed(*arguments):
            if next(writes) == last:
                raise Killed
            return write(*arguments)

        return until_killed

    answers = unpack(project, release)
    shutil.copytree("out", "whole", copy_function=shutil.copy2)
    migrate(project.root / "whole")
    expected = {Path("out", *path.parts[1:]): path.read_bytes() for path in Path("whole").rglob("*") if path.is_file()}
    # Each try gets one write further, since what is written already is not written again.
    with monkeypatch.context() as patch:
        patch.setattr(Disk, "writing", killing(Disk.writing))
        for tries in count():
            writes, last = count(), 1
            with suppress(Killed):
                migrate(project.root / "out")
                break
            if tries in (0, 20):
                assert_answers(project, answers)
    assert tries > 20
    assert every_file() == {path: data for path, data in expected.items() if path.name != "lock"}


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_find_and_ranges_of_rows_before_and_after_a_build(project, release):
    unpack(project, release)
    phrase, origins = project.texts()[0][:30], project.traced("text", "train", "0:3")
    assert origins[0] == project.traced("text", "train", 0)[0]
    before = project.run("find", phrase, "--json", code=None)
    assert "text" in before.out and "RAW still holds it" in before.err
    project.run("build", "raw", "-c", "corpus.toml", "--prune")
    assert {"dataset": "text", "split": "train", "row": 0} | origins[0] in project.found(phrase)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_build_gives_the_same_rows(project, release):
    unpack(project, release)
    mine = project.write("out/datasets/text/data/books/notes.txt", "mine")
    before = every_row(project)
    project.run("build")
    assert every_row(project) == before and mine.read_text() == "mine"
    assert project.status()["stale"] == project.status()["leftovers"] == []
    mine.unlink()
    project.run("build", "--prune")
    project.assert_as_fresh()


@pytest.mark.slow
def test_a_saved_state_goes_on_in_a_copy_that_has_only_a_card_and_after_a_build(project):
    def next_batch(path):
        loader = Loader(path, batch_size=2)
        loader.load_state_dict(saved["state"])
        return [[*map(int, row["input_ids"])] for row in next(iter(loader))]

    saved = unpack(project, "fb22f3c")["loader"]
    shutil.copytree("out/datasets/all", "copy")
    assert next_batch("copy") == saved["next"]
    project.run("build")
    assert Path("out/datasets/all/dataset.json").exists() and next_batch("out/datasets/all") == saved["next"]
    with pytest.raises(CorpusError, match="saved for other data"):
        Loader("out/datasets/all", 2).load_state_dict({"dataset": "0" * 32 + "/train", "row": 0})
    next(Path("out/datasets/all").glob("data/valid*")).unlink()
    with pytest.raises(CorpusError, match="from an earlier release"):
        next_batch("out/datasets/all")


@pytest.mark.parametrize(("release", "dataset"), [("2a99e37", "tiny-64"), ("fb22f3c", "across-48")])
def test_the_loader_reads_a_dataset_that_has_only_a_card(project, release, dataset):
    unpack(project, release)
    for source in (None, "zh"):
        loader = Loader(f"out/datasets/{dataset}", batch_size=1, source=source)
        rows = project.rows(dataset, "train", source or "*")
        assert [[*map(int, row["input_ids"])] for (row,) in loader] == [row["input_ids"] for row in rows] != []


@pytest.mark.slow
def test_the_settings_in_the_changelog_keep_the_rows_of_0_1(project):
    def rows():
        return [row | {"source": None} for found in every_row(project).values() for row in found]

    unpack(project, "2a99e37")
    before, tokens = rows(), project.published()["bin/tiny/books/valid.bin"]
    settings = (project.root / "corpus.toml").read_text().replace("exports", "packing = 'compact', exports")
    project.write("corpus.toml", f"read.record = 'line'\nclean.uncurl_quotes = true\n{settings}")
    project.run("build")
    assert rows() == before and project.published()["bin/tiny/books/val.bin"] == tokens


@pytest.mark.slow
def test_a_build_brings_an_out_of_0_1_to_the_bytes_of_a_fresh_one(project):
    unpack(project, "2a99e37")
    project.run("build")
    project.assert_as_fresh()


def test_without_its_store_only_what_its_cards_vouch_for_is_ours(project):
    unpack(project, "2a99e37")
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


def test_without_its_store_an_out_of_0_2_still_refuses_another_corpus(project):
    unpack(project, "fb22f3c")
    shutil.rmtree("out/store")
    assert "holds a corpus, and" in project.run("build", code=2).err


def test_a_build_of_another_corpus_is_refused_before_the_migration(project):
    unpack(project, "fb22f3c")
    project.write("other/a.txt", "red fox")
    project.write("other.toml", "raw = 'other'")
    assert "is another" in project.run("build", "-c", "other.toml", code=2).err
    assert json.loads((project.root / "out/store/format.json").read_text())["format_version"] == 1
