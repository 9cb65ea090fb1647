"""A source that is named as valid stays whole, and its texts stay out of train."""

import pytest
from project import NO_TOKENIZERS
from reference import book, jsonl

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
