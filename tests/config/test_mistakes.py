"""Each mistake ends in its cause, with the right exit code."""

import tomllib

import pytest
from project import NO_TOKENIZERS
from reference import jsonl
from servers import free_port

from corpus_assets.pipeline import check_settings
from corpus_assets.request import Request


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[split]\nvalid_fracton = 0.1", "unknown key 'valid_fracton'; did you mean 'valid_fraction'?"),
        ("skip_lines = 1", "it belongs under [read]"),
        ("[split]\nvalid_fraction = 2", "split.valid_fraction: should be less than or equal to 1, not 2"),
        ("[read]\nskip_lines = '3'", "read.skip_lines: should be a valid integer, not '3'"),
        ("[read]\nencoding = 'klingon'", "unknown encoding 'klingon'"),
        ("[tokenizers.gpt2]\nblock_sizes = [0]", "tokenizers.gpt2.block_sizes"),
        ("[tokenizers.gpt2]\nblock_sizes = [4]\nreserve_tokens = 4", "a size must be from 5"),
        ("[tokenizers]\nname = 'gpt2'", "tokenizers.name: should be a table"),
        ("[tokenizers.'../x']", "cannot name a branch"),
        ("[tokenizers.a-b]\n[tokenizers.a_b]", "too alike"),
        ("raw = \n", "line 1"),
        ("raw = '~nobody-at-all/x'", "There is no file or folder"),
        ("tokenizers.gpt2.options.model_max_length = '512'", "Check its `options`"),
        ("read.by_source.a.encoding = 'klingon'", "for the source 'a': encoding: unknown encoding"),
        ("read.by_source.a.sources = 'files'", "cannot differ by source"),
        ("read = { keep_columns = ['n'], by_source.a.keep_columns.n = 'int64' }", "two types"),
        ("read = { record = 'paragraph', document = 'blank-line' }", "drop `document`"),
        ("read = { record = 'passage', document = 'file' }", "drop `document`"),
        ("read.text_column = []", "a path such as 'doc.body'"),
        ("clean.by_source.a.uncurl = true", "did you mean 'uncurl_quotes'"),
        ("filter.drop_matching = '(?<=a)b'", "look-around"),
        ("filter = { min_chars = 9, max_chars = 3 }", "is above `max_chars`"),
        ("filter.function = 'missing.py:keep'", "missing.py was not found"),
        ("dedup.against = ['missing.jsonl']", "Check `against`"),
        ("split = { train = ['a'], valid = ['a'] }", "in both"),
        ("schedule.timezone = 'Mars/Olympus'", "unknown time zone"),
    ],
)
def test_bad_settings(project, settings, message):
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", settings)
    assert message in project.run("build", code=2).err
    assert not (project.root / "out/datasets").exists()


@pytest.mark.slow
def test_mistakes_leave_earlier_output_and_settings_whole(project):
    project.write("a.txt", "red fox\n")
    project.write("blank.txt", "\n \n")
    project.write("a.7z", "")
    project.write("no-tokenizer/notes.txt", "")
    (project.root / "empty").mkdir()
    project.run("build", "a.txt")
    before = project.published()
    for arguments, code, message in [
        (["missing.txt"], 2, "missing.txt"),
        (["a.7z"], 2, "not a file that can be read"),
        (["empty"], 1, "holds no data file"),
        (["a.txt", "-c", "missing.toml"], 2, "no settings file missing.toml"),
        (["a.txt", "--tokenizer", "no-tokenizer"], 2, "Cannot load the tokenizer"),
        (["a.txt", "--tokenizer", "./no/such/folder"], 2, "Cannot load the tokenizer './no/such/folder'"),
        (["a.txt", "--tokenizer", "a/bert", "--tokenizer", "b/bert"], 2, "both be named 'bert'"),
        (["a.txt", "--source", "other"], 2, "The sources are: main"),
        (["a.txt", "--packing", "tight"], 2, "not 'tight'"),
        (["a.txt", "--block-size", "0"], 2, "--block-size"),
        (["a.txt", "-o", "a.7z"], 2, "must be a folder"),
    ]:
        assert message in project.run("build", *arguments, code=code).err
        assert project.status()["stale"] == []
    for _ in range(3):
        assert "No record is left" in project.run("build", "blank.txt", "--replace", code=1).err
    assert project.published() == before


def test_a_newer_format_is_refused(project):
    project.write("a.txt", "red fox\n")
    project.write("corpus.toml", NO_TOKENIZERS)
    stamp = project.write("out/store/format.json", '{"format_version": 99}')
    assert "format version 99" in project.run("build", "a.txt", code=2).err
    assert "99" in stamp.read_text()


def test_status_before_any_build(project):
    assert "Nothing has been built" in project.run("status", code=2).err
    assert not (project.root / "out").exists()


def test_init_writes_the_defaults_once(project):
    project.run("init")
    assert check_settings(tomllib.loads((project.root / "corpus.toml").read_text("utf-8"))) == check_settings({})
    assert "already" in project.run("init", code=2).err


def test_flags_win_over_a_file_saved_on_windows(project):
    settings = "\ufeffout = 'there'\r\n[tokenizers.zh]\r\nname = 'a/b'\r\njoiner = ''\r\nblock_sizes = [8]\r\n"
    path = project.write("sub/mine.toml", settings)
    settings = Request.from_flags(path, tokenizers=["zh", "c/d"], block_sizes=[16]).settings()
    assert settings.out == project.root / "sub/there"
    branches = {name: (b.name, b.joiner, b.block_sizes) for name, b in settings.tokenizers.items()}
    assert branches == {"zh": ("a/b", "", [16]), "d": ("c/d", " ", [16])}


@pytest.mark.slow
def test_a_failed_source_holds_back_no_other(project):
    for name in "abc":
        project.write(f"raw/{name}/1.jsonl", jsonl([f"text of {name}"]))
    project.write("corpus.toml", "compute.chunk_mb = 0.00001")
    project.run("build")
    project.write("raw/b/1.jsonl", jsonl(["new", "newer"]) + "{oops\n")
    for name in "ac":
        project.write(f"raw/{name}/1.jsonl", jsonl([f"new {name}"]))
    assert "b/1.jsonl, line 3" in project.run("build", code=1).err
    assert project.decoded() == ["new a", "text of b", "new c"]
    status = project.status()
    assert {row["source"] for row in status["stale"]} == status["failed"].keys() == {"b"}
    assert sorted(key for key, _ in project.materializations("clean_corpus")) == ["a", "a", "b", "c", "c"]
    assert "line 3" in (project.root / "out/report.html").read_text("utf-8")
    assert not any(b"text of a" in path.read_bytes() for path in project.root.glob("out/store/chunks/*.arrow"))

    project.write("raw/b/1.jsonl", jsonl(["new", "newer", "newest"]))
    project.run("build")
    assert project.materializations("clean_corpus")[-1][1]["chunks_reused"] == 2
    project.assert_as_fresh()


def test_the_last_records_are_never_deleted(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("raw/b/2.txt", "")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    before = project.published()
    (project.root / "raw/a").rename(project.root / "away")
    assert "No record is left" in project.run("build", code=1).err
    (project.root / "raw/a.v2").symlink_to(project.root / "unmounted")
    assert "links to something that is not there" in project.run("build", code=1).err
    assert project.published() == before


def test_utf16_without_a_mark_and_a_bad_cron(project):
    project.write("raw/a.txt", "red fox".encode("utf-16-le"))
    project.write("corpus.toml", "read.encoding = 'utf-16'\nschedule.cron = 'daily'\n" + NO_TOKENIZERS)
    assert "'utf-16-le'" in project.run("build", code=1).err
    assert "schedule.cron: should be like" in project.run("ui", "--port", free_port(), code=2).err


@pytest.mark.parametrize("out", ["s3://bucket//out", "s3://bucket/out?X-Amz-Security-Token=hush"])
def test_an_odd_s3_address_is_refused(project, out):
    project.write("a.txt", "red fox")
    said = project.run("build", "a.txt", "-o", out, code=2).err
    assert "no query" in said and "hush" not in said
