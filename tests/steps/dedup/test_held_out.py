"""A source that is named as valid stays whole, and its texts stay out of train."""

from pathlib import Path

import numpy as np
import pytest
from project import NO_TOKENIZERS, Threads
from reference import book, jsonl, web_page

from corpus_assets.steps.dedup.candidates import Candidates
from corpus_resources.compute import ComputeResource

TEXTS = [book(seed, 800, "sentences") for seed in range(300)]


@pytest.mark.parametrize("method", ["none", "exact", "minhash"])
@pytest.mark.slow
def test_valid_is_the_source_whole_and_train_loses_its_copies(project, method):
    held_out = [TEXTS[0], TEXTS[1] + "!", "No.", "No.", "what colour is the fox"]
    project.write("raw/books/a.jsonl", jsonl([*TEXTS, TEXTS[2], "Oh."]))
    project.write("raw/val/a.jsonl", jsonl(held_out))
    project.write("raw/web/a.jsonl", jsonl([TEXTS[0], "A page about the sea."]))
    project.write("eval.txt", "What colour is the fox?")
    dedup = f"dedup = {{ method = '{method}', against = ['eval.txt'], against_words = 5 }}"
    project.write("corpus.toml", f"split.valid = ['val']\nfilter.min_chars = 9\n{dedup}\n{NO_TOKENIZERS}")
    assert "Warning" not in project.run("build").out
    assert project.texts("valid") == held_out
    assert project.texts("train", "books") == TEXTS[1 + (method == "minhash") :] + [TEXTS[2]] * (method == "none")
    reason = "near_duplicate" if method == "minhash" else "duplicate"
    assert project.status()["sources"]["web"]["dropped"] == {reason: 1}
    assert [row["duplicate_of"] for row in project.dropped("--source", "web")] == [{"file": "val/a.jsonl", "line": 1}]


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_chapter_that_is_held_out_leaves_its_book(project):
    text, footer = book(0, 200_000, "wrapped"), book(1, 900, "wrapped")
    paragraphs = text.split("\n\n")
    project.write("raw/books/a.txt", text)
    project.write("raw/books/b.txt", other := f"{book(2, 3000, 'wrapped')}\n\n{footer}")
    project.write("raw/val/a.txt", chapter := "\n\n".join([*paragraphs[200:220], footer]).strip())
    project.write("corpus.toml", f"split.valid = ['val']\ncompute.chunk_mb = 0.03\n{NO_TOKENIZERS}")
    project.run("build", "--source", "books")
    train = "\n".join(project.texts())
    assert project.texts("valid") == [chapter] and other in train
    assert not any(paragraph.strip() in train for paragraph in paragraphs[200:220] if len(paragraph) > 400)
    assert (
        1
        <= len(project.dropped("--reason", "held_out"))
        == project.status()["sources"]["books"]["dropped"]["held_out"]
        < 7
    )

    project.write("raw/val/a.txt", "Another text.")
    project.run("build")
    assert project.status()["sources"]["books"]["dropped"] == {}
    project.assert_as_fresh()


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_fraction_and_its_own_filter_apply_when_they_are_set(project):
    project.write("raw/books/a.jsonl", jsonl(TEXTS))
    project.write("raw/val/a.jsonl", jsonl(["No.", "Not I."]))
    settings = (
        "split = { valid = ['val'], valid_fraction = 0.1 }\nfilter = { min_chars = 9, by_source.val.min_chars = 4 }"
    )
    project.write("corpus.toml", f"{settings}\n{NO_TOKENIZERS}")
    project.run("build")
    assert project.texts("valid", "val") == ["Not I."] and 15 < len(project.texts("valid", "books")) < 45


@pytest.mark.slow
@pytest.mark.no_runs
def test_held_out_plain_text_leaves_rows_and_pages_too(project):
    long, chapter, stories = (
        book(0, 50_000, "wrapped"),
        book(1, 10_000, "wrapped"),
        [t.replace("\n", " ") for t in TEXTS[:20]],
    )
    for name, text in {"1.txt": long, "2.txt": chapter, "3.txt": "\n".join(stories)}.items():
        project.write(f"raw/val/{name}", text)
    project.write("raw/rows/a.jsonl", jsonl([long, *stories, TEXTS[99]]))
    project.write("raw/pages/a.md", f"{book(2, 40_000, 'wrapped')}\n\n{chapter}")
    project.write("corpus.toml", f"split.valid = ['val']\n{NO_TOKENIZERS}")
    project.run("build")
    assert project.texts() == [TEXTS[99]]


@pytest.mark.no_runs
def test_a_text_of_a_train_source_is_in_no_valid_split(project):
    for source in ("all", "seen"):
        project.write(f"raw/{source}/a.jsonl", jsonl(TEXTS if source == "all" else TEXTS[:150]))
    project.write("corpus.toml", "split = { train = ['seen'], valid_fraction = 0.2 }\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.texts("train", "seen") == TEXTS[:150]
    assert {*TEXTS[150:]} > {*project.texts("valid")} != set()
    assert 15 < project.status()["sources"]["all"]["dropped"]["duplicate"] < 45


PAGES = [*map(web_page, range(60))]
REWRITERS = {
    "c4": "filter.preset = 'c4'",
    "fineweb": "filter.preset = 'fineweb'",
    "c4 on valid": "filter.by_source.val.preset = 'c4'",
    "lines": "dedup.max_line_repeats = 3",
    "cleaning": "clean.by_source.web = { uncurl_quotes = true, replace = { 'Ana Pop' = 'X' } }",
    "all": "filter.preset = 'c4'\ndedup = { max_line_repeats = 3, method = 'minhash' }\nredact = {}",
}


def numbers_of(texts):
    """Which pages these are, by their last long line."""
    marks = {text.split("\n")[-2]: number for number, text in enumerate(PAGES)}
    return sorted(marks[line] for text in texts for line in text.split("\n") if line in marks)


@pytest.mark.no_runs
@pytest.mark.parametrize("name", ["c4", *(pytest.param(name, marks=pytest.mark.slow) for name in [*REWRITERS][1:])])
def test_no_rewriting_hides_a_copy(project, name):
    project.write("raw/val/a.jsonl", jsonl(PAGES[:20]))
    with_another_menu = [f"News | Sport\n{text}" for text in PAGES[10:20] if name != "c4 on valid"]
    project.write("raw/web/a.jsonl", jsonl([*PAGES[:10], *with_another_menu, *PAGES[20:]]))
    project.write("corpus.toml", f"split.valid = ['val']\n{REWRITERS[name]}\n{NO_TOKENIZERS}")
    project.run("build")
    assert numbers_of(project.texts("valid")) == [*range(20)]
    assert numbers_of(project.texts()) == [*range(20, 60)]


@pytest.mark.no_runs
@pytest.mark.parametrize("rewriter", ["filter.by_source.b.preset = 'c4'", "dedup.max_line_repeats = 45"])
def test_the_hash_does_not_part_copies_that_were_rewritten_differently(project, rewriter):
    project.write("raw/a/a.jsonl", jsonl(PAGES[:40]))
    project.write("raw/b/a.jsonl", jsonl(PAGES))
    project.write("corpus.toml", f"split.valid_fraction = 0.5\n{rewriter}\n{NO_TOKENIZERS}")
    project.run("build")
    train, valid = (numbers_of(project.texts(split)) for split in ("train", "valid"))
    assert sorted({*train} ^ {*valid}) == [*range(60)]
    assert 70 < len(train + valid) < 90  # with dedup off, a copy in the same split stays


@pytest.mark.no_runs
def test_the_check_sees_a_copy_that_was_rewritten(project, monkeypatch):
    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
    monkeypatch.setattr(Candidates, "are_alike", lambda _, ranks, *__: np.zeros(len(ranks), bool))
    monkeypatch.setattr("corpus_assets.steps.dedup.tasks.find_held_out", lambda _, __, documents, ___: documents[:0])
    project.write("raw/val/a.jsonl", jsonl(PAGES[:20]))
    project.write("raw/web/a.jsonl", jsonl(PAGES[15:]))
    project.write("corpus.toml", f"split.valid = ['val']\nfilter.preset = 'c4'\n{NO_TOKENIZERS}")
    assert "sides_are_apart failed: split_corpus for 'web': 5 documents" in project.run("build", code=1).err
    assert not project.texts()


@pytest.mark.parametrize("flags", [[], pytest.param(["--source", "web"], marks=pytest.mark.slow)])
def test_no_train_data_is_published_while_a_valid_source_is_unread(project, flags):
    project.write("raw/val/a.jsonl", jsonl(TEXTS[:2]) + "{bad\n")
    project.write("raw/web/a.jsonl", jsonl(TEXTS[1:5]))
    project.write("corpus.toml", f"split.valid = ['val']\n{NO_TOKENIZERS}")
    said = project.run("build", *flags, code=1).err
    assert "a.jsonl, line 3" in said and "wait for 'val'" in said
    assert not project.published()
    project.write("raw/val/a.jsonl", jsonl(TEXTS[:2]))
    project.run("build", *flags)
    assert project.texts() == TEXTS[2:5]


@pytest.mark.parametrize(
    "runs", [pytest.param(False, marks=pytest.mark.no_runs), pytest.param(True, marks=pytest.mark.slow)]
)
def test_a_valid_source_that_is_renamed_does_not_go_to_train(project, runs):
    project.write("raw/val/a.jsonl", jsonl(TEXTS[:2]))
    project.write("raw/web/a.jsonl", jsonl(TEXTS[1:5]))
    project.write("corpus.toml", f"split.valid = ['val']\n{NO_TOKENIZERS}")
    project.run("build")
    Path("raw/val").rename("raw/dev")
    assert "The valid source 'val' is not in RAW" in project.run("build", code=1).err
    assert (project.texts("valid"), project.texts()) == ([], TEXTS[2:5])
    assert "Everything is up to date" not in project.run("status").out
    project.write("corpus.toml", f"split.valid = ['dev']\n{NO_TOKENIZERS}")
    project.run("build")
    assert (project.texts("valid"), project.texts()) == (TEXTS[:2], TEXTS[2:5])


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_source_that_becomes_valid_leaves_train_though_it_fails(project):
    project.write("raw/val/a.jsonl", jsonl(TEXTS[:5]))
    project.write("raw/web/a.jsonl", jsonl(TEXTS[5:9]))
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    project.write("raw/val/b.jsonl", "{bad\n")
    project.write("corpus.toml", f"split.valid = ['val']\n{NO_TOKENIZERS}")
    project.run("build", code=1)
    assert not project.texts()


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_source_that_fails_does_not_keep_what_is_now_held_out(project):
    project.write("raw/val/a.jsonl", jsonl(TEXTS[:1]))
    project.write("raw/web/a.jsonl", jsonl(TEXTS[1:5]))
    project.write("raw/wiki/a.jsonl", jsonl(TEXTS[5:7]))
    project.write("corpus.toml", f"split.valid = ['val']\n{NO_TOKENIZERS}")
    project.run("build")
    before = project.published()
    Path("raw/val/a.jsonl").touch()
    project.write("raw/web/b.jsonl", "{bad\n")
    project.run("build", code=1)
    assert project.published() == before
    project.write("raw/val/a.jsonl", jsonl(TEXTS[:2]) + "{bad\n")
    project.run("build", code=1)
    assert project.published() == before  # the two splits are still apart
    project.write("raw/val/a.jsonl", jsonl(TEXTS[:2]))
    project.write("raw/web/b.jsonl", "{bad\n")
    assert "datasets/text is removed for web" in project.run("build", code=1).out
    assert (project.texts("valid"), project.texts()) == (TEXTS[:2], TEXTS[5:7])
