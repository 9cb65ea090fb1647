"""A build deletes or overwrites only what it has a record of writing, and says what that is."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from project import NO_TOKENIZERS
from reference import jsonl

pytestmark = pytest.mark.no_runs

ALL_TRAIN = "split.valid_fraction = 0\n"


@pytest.fixture
def built(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("raw/b/2.txt.gz", gzip.compress(b"blue"))
    project.write("corpus.toml", ALL_TRAIN + NO_TOKENIZERS)
    project.run("build", "raw")
    return project


@pytest.mark.slow
def test_another_corpus_needs_a_flag_and_one_that_moved_does_not(built):
    before = built.published()
    built.write("other.txt", "green")
    built.write("alike/a/1.txt", "red cat")
    built.write("alike/b/2.txt.gz", gzip.compress(b"grey"))
    built.write("nearly/a/other.txt", "red cat")
    shutil.copytree("raw/b", "nearly/b")
    for raw, flags in [("other.txt", []), ("alike", []), ("nearly", []), ("raw/a", []), ("other.txt", ["--dry-run"])]:
        said = built.run("build", raw, *flags, code=2).err
        assert "-o" in said and "--replace" in said
    assert "--replace" in built.run("ui", "other.txt", "--port", 19_997, code=2).err
    assert built.published() == before and built.status()["stale"] == []

    shutil.move("raw", "moved")
    built.write("moved/a/1.txt", "red fox, and more")
    built.run("build", "moved")
    assert built.texts() == ["red fox, and more", "blue"]
    assert "datasets/text would be removed for a, b" in built.run("build", "other.txt", "--replace", "--dry-run").out
    assert "datasets/text is removed for a, b: its source is gone." in built.run("build", "other.txt", "--replace").out
    Path("other.txt").rename("renamed.txt")
    built.run("build", "renamed.txt")
    assert built.texts() == ["green"]


def test_another_corpus_is_told_apart_after_the_store_was_deleted(built):
    shutil.rmtree("out/store")
    built.write("other/a/written.json", '{"text": "green"}')
    assert "--replace" in built.run("build", "other", code=2).err
    shutil.rmtree("out/datasets")
    built.run("build", "other")
    assert built.texts() == ["green"]


def test_a_source_that_is_away_is_left_alone_by_a_build_of_another(built):
    shutil.move("raw/b", "away")
    built.write("raw/a/1.txt", "red cat")
    built.run("build", "--source", "a")
    assert list(built.load("text")["train"]["text"]) == ["red cat", "blue"]
    assert "datasets/text is removed for b" in built.run("build").out
    assert built.texts() == ["red cat"]


@pytest.mark.slow
def test_sizes_that_are_repacked_are_told_and_those_that_a_new_store_forgot_are_pruned(project):
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", ALL_TRAIN + "tokenizers.gpt2.exports = ['bin']")
    project.run("build", "raw", "--block-size", 64, "--block-size", 128)
    flags = ["raw", "--packing", "compact", "--block-size", 256]
    for more, tense in [(["--dry-run"], "would be"), ([], "is")]:
        said = project.run("build", *flags, *more).out
        for size in (64, 128):
            assert f"datasets/gpt2-{size} {tense} replaced for main: packing from 'concat' to 'compact'" in said
        assert "text " + tense not in said

    shutil.rmtree("out/store")
    project.write("corpus.toml", ALL_TRAIN)
    mine = project.write("out/datasets/gpt2-64/data/main/mine.txt", "keep me")
    project.run("build", "raw", "--block-size", 256)
    said = project.run("status").out
    assert all(f"{top} has files that are not kept up to date" in said for top in ("gpt2-64", "gpt2-128", "bin/gpt2"))
    assert "bin/gpt2 is removed for main" in project.run("build", "raw", "--block-size", 256, "--prune").out
    mine.unlink()
    project.assert_as_fresh("--block-size", 256)


def test_files_that_look_like_ours_stay_and_are_not_loaded(built):
    names = ["datasets/text/data/a/train-001.json.gz", "datasets/text/data/b/valid-000.json.gz", "report.html"]
    names += ["datasets/text/data/c/train-000.json.gz", "datasets/text/wwm_vocab.json", "bin/gpt2/a/train.bin"]
    mine = [built.write(f"out/{name}", gzip.compress(jsonl(["mine"]).encode())) for name in names]
    built.write("raw/a/1.txt", "red cat")
    shutil.rmtree("raw/b")
    assert "a report.html of yours" in built.run("build", "--prune").out
    assert {gzip.decompress(path.read_bytes()) for path in mine} == {b'{"text": "mine"}\n'}
    assert built.load("text")["train"].to_list() == [{"id": 0, "text": "red cat"}]

    before = built.published()
    built.write("raw/c/1.txt", "green")
    assert "data/c/train-000.json.gz is in the way" in built.run("build", code=1).err
    assert {name for name, data in built.published().items() if data != before[name]} == {"datasets/text/README.md"}


@pytest.mark.parametrize("name", ["datasets/text/README.md", "written.json"])
def test_a_file_of_the_users_in_a_new_out_is_not_overwritten(project, name):
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    mine = project.write(f"out/{name}", "Mine.")
    assert f"{name} is in the way" in project.run("build", code=1).err
    assert mine.read_text() == "Mine."


def test_what_is_added_to_a_card_stays(built):
    card = built.root / "out/datasets/text/README.md"
    card.write_text(card.read_text().replace("---\n", "---\nlanguage:\n- no\n", 1) + "\n## Licence\n\nAs you like.\n")
    built.write("raw/c/1.txt", "green")
    built.run("build")
    assert "\nlanguage:\n- no\n---" in card.read_text() and card.read_text().endswith(
        "-->\n\n## Licence\n\nAs you like.\n"
    )
    assert list(built.load("text")["train"]["text"]) == ["red fox", "blue", "green"]

    card.write_text(card.read_text().replace("# text\n", "# text\n\nAbout foxes.\n"))
    built.run("build")
    assert card.read_text().endswith("-->\n\nAbout foxes.\n\n## Licence\n\nAs you like.\n")
    card.write_text("---\npretty_name: Foxes: a corpus\n---\n# My own card\n")
    built.run("build")
    assert "Foxes: a corpus\n---" in card.read_text() and card.read_text().endswith("-->\n\n# My own card\n")


@pytest.mark.slow
def test_notes_outlast_their_dataset(project):
    project.write("raw/a.txt", "red fox")
    project.run("build", "raw", "--block-size", 8)
    card = project.root / "out/datasets/gpt2-8/README.md"
    card.write_text(whole := card.read_text() + "My notes.\n")
    project.run("build", "raw", "--block-size", 16, "--prune")
    assert card.read_text().endswith("My notes.\n") and not project.rows("gpt2-8")
    project.run("build", "raw", "--block-size", 8)
    assert card.read_text() == whole


def test_a_build_neither_rewrites_nor_hides_its_input(built):
    for target in ("out/datasets/text/data/a/train-000.json.gz", "out/datasets/text"):
        (link := built.root / "raw/link.json.gz").symlink_to(built.root / target)
        assert "would write over" in built.run("build", code=2).err
        link.unlink()
    assert "raw/b lies in RAW and holds 2.txt.gz" in built.run("build", "raw", "-o", "raw/b", code=2).err
    assert os.listdir("raw/b") == ["2.txt.gz"]  # noqa: PTH208


@pytest.mark.slow
def test_verify_names_a_changed_file_and_the_next_build_mends_it(project):
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", ALL_TRAIN + "tokenizers.gpt2.exports = ['bin']")
    project.run("build")
    before = project.published()
    assert "Every shard and export is as it was written" in project.run("status", "--verify").out
    for name in (names := ["bin/gpt2/main/train.bin", "datasets/gpt2-1024/data/main/train-000.parquet"]):
        times = (path := project.root / "out" / name).stat()
        path.write_bytes(bytes([before[name][0] ^ 1]) + before[name][1:])
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert project.status()["stale"] == []
    said = project.run("status", "--verify", code=1).err
    assert sorted(line.partition("/out/")[2] for line in said.splitlines()[1:]) == names
    project.run("build")
    assert project.published() == before


@pytest.mark.slow
def test_datasets_may_lie_on_another_file_system(project):
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == project.root.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as there:
        (project.root / "out").mkdir()
        (project.root / "out/datasets").symlink_to(there)
        project.write("corpus.toml", ALL_TRAIN + NO_TOKENIZERS)
        for text in ("red fox", "blue"):
            project.write("raw/a.txt", text)
            project.run("build")
            if text == "red fox":
                project.write("out/datasets/text/data/main/mine.txt", "keep me")
            assert list(project.load("text")["train"]["text"]) == [text] and project.status()["stale"] == []
        assert sorted(p.name for p in Path(there).rglob("*") if p.is_file()) == [
            "README.md",
            "dataset.json",
            "mine.txt",
            "train-000.json.gz",
        ]
        assert not [*Path(there).rglob(".*"), *project.root.glob("out/store/scratch/*")]
