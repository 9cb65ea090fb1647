"""Which copy stays, and what the summary says when another takes its place."""

import shutil

import pytest
from project import NO_TOKENIZERS
from reference import jsonl, web_page

PAGES = [web_page(number) for number in range(9)]
SETTINGS = "split.valid_fraction = 0\ndedup.method = '{}'\n{}\n" + NO_TOKENIZERS


def returns(outcome):
    return [line for line in outcome.out.splitlines() if "came back" in line]


@pytest.mark.no_runs
@pytest.mark.parametrize("method", ["exact", "minhash"])
def test_prefer_decides_whose_copy_stays(project, method):
    for number, source in enumerate("abc", 1):
        project.write(f"raw/{source}/1.jsonl", jsonl([PAGES[number], PAGES[0]]))
    for prefer, keeper in [([], "a"), (["c"], "c"), (["b", "c"], "b"), (["c", "b"], "c")]:
        project.write("corpus.toml", SETTINGS.format(method, f"dedup.prefer = {prefer}"))
        project.run("build")
        assert [source for source in "abc" if PAGES[0] in project.texts(source=source)] == [keeper]
        assert [row["duplicate_of"]["file"] for row in project.dropped()] == [f"{keeper}/1.jsonl"] * 2
    project.assert_as_fresh()
    project.write("corpus.toml", SETTINGS.format(method, "dedup.prefer = ['a', 'x']\nsplit.valid = ['b']"))
    assert "[dedup] names 'x', which is no source" in project.run("build").out
    assert PAGES[0] in project.texts("valid") and PAGES[0] not in project.texts("train")


def test_the_summary_and_the_asset_tell_of_copies_from_a_withdrawn_source(project):
    project.write("raw/a/1.jsonl", jsonl(PAGES[:4]))
    project.write("raw/b/1.jsonl", jsonl([PAGES[5], PAGES[0], PAGES[1], PAGES[1]]))
    project.write("raw/b/old.jsonl", jsonl([PAGES[2]]))
    project.write("raw/c/1.jsonl", jsonl([PAGES[0], PAGES[3]]))
    project.write("corpus.toml", SETTINGS.format("exact", ""))
    assert returns(project.run("build")) == []
    (project.root / "raw/b/old.jsonl").rename(project.root / "raw/b/2.jsonl")
    assert returns(project.run("build")) == []
    shutil.rmtree("raw/a")
    assert returns(project.run("build")) == [
        "3 copies came back in b, as the original is no longer kept: 2 in b/1.jsonl from line 2, "
        "1 in b/2.jsonl from line 1.",
        "1 copy came back in c, as the original is no longer kept: 1 in c/1.jsonl from line 2.",
    ]
    latest = dict(project.materializations("duplicates"))
    assert latest["b"]["copies_came_back"] == 3 and len(latest["b"]["came_back"].records) == 2
    assert returns(project.run("build")) == []
    project.assert_as_fresh()


@pytest.mark.no_runs
@pytest.mark.parametrize("chunk_mb", [16, 0.001])
def test_originals_that_leave_their_own_source_or_are_denied(project, chunk_mb):
    project.write("raw/a/1.jsonl", jsonl(PAGES[:2]))
    project.write("raw/a/2.jsonl", jsonl([PAGES[2] + " By Zorbina.", PAGES[3], PAGES[3], PAGES[3]]))
    project.write("raw/a/3.jsonl", jsonl(PAGES[:3]))
    settings = f"compute.chunk_mb = {chunk_mb}\n"
    project.write("corpus.toml", SETTINGS.format("minhash", settings))
    project.run("build")
    project.write("raw/a/2.jsonl", jsonl([PAGES[4], PAGES[2] + " By Zorbina.", PAGES[3], PAGES[3]]))  # a copy less
    assert returns(project.run("build")) == []
    (project.root / "raw/a/1.jsonl").unlink()
    assert returns(project.run("build"))[0].endswith(": 2 in a/3.jsonl from line 1.")
    project.write("list.txt", "Zorbina")
    project.write("corpus.toml", SETTINGS.format("minhash", settings + "filter.deny = ['list.txt']"))
    assert returns(project.run("build"))[0].endswith(": 1 in a/3.jsonl from line 3.")
