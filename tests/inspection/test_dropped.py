"""`dropped`: finding a document, and what its step found in it."""

import json
import shutil

import pytest
from project import NO_TOKENIZERS
from reference import jsonl

QUESTION = "Which planet is the largest in the solar system, and how many moons does it have?"
FERRY = "The harbour ferry leaves at six every morning, whether or not anyone is on it."


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_rows_have_their_columns_and_evidence_and_are_found_by_them(project):
    texts = ["No.", FERRY, FERRY + " Yes.", f"Quiz: {QUESTION} Answer soon.", "Please CLICK here now", " "]
    texts.append("Satul se trezește devreme, înainte să răsară soarele.")
    project.write("raw/web/a.jsonl", lines({"text": text, "id": f"d{n}", "n": n} for n, text in enumerate(texts, 1)))
    project.write("eval/a.txt", "Nothing like it.\n")
    quiz = project.write("eval/quiz.jsonl", "\n" + lines([{"q": "Who?"}, {"n": 1}, {"q": QUESTION}]))
    settings = """read.keep_columns = { id = "string", n = "int64" }
    filter = { min_chars = 5, drop_matching = "(?i)click here", languages = ["en"] }
    dedup = { method = "minhash", against = ["eval"] }
    """
    project.write("corpus.toml", settings + NO_TOKENIZERS)
    project.run("build")
    short, copy, quoting, matched, empty, foreign = rows = project.dropped()
    assert [row["columns"] for row in rows] == [{"raw_id": f"d{n}", "n": n} for n in (1, 3, 4, 5, 6, 7)]
    measured = [row["measured"] for row in (short, matched, foreign)]
    assert measured == [{"characters": 3}, {"match": "CLICK here"}, {"language": "ro"}]
    assert copy["duplicate_of"]["line"] == 2 and 0.8 <= copy["measured"]["similarity"] < 1
    assert quoting["evaluation_record"] == {"file": str(quiz), "line": 4}
    assert quoting["shared_words"] == QUESTION.lower().replace(",", "").rstrip("?")

    assert project.dropped("--where", "id=d6") == project.dropped("--where", "raw_id=d6", "--where", "n=6") == [empty]
    for file in ("a.jsonl", "web/a.jsonl", "./raw/web/a.jsonl"):
        assert project.dropped("--file", file, "--line", 5) == [matched]
    for flags in (["--line", 2], ["--line", 8], ["--where", "n=x"], ["--where", "n=1", "--reason", "empty"]):
        outcome = project.run("dropped", *flags)
        assert (outcome.out, outcome.err) == ("", "No dropped record matches.\n")
    assert "read no file 'b.jsonl'" in project.run("dropped", "--file", "b.jsonl").err
    assert "These were: n, raw_id." in project.run("dropped", "--where", "url=x", code=2).err
    assert "NAME=VALUE" in project.run("dropped", "--where", "n", code=2).err

    quiz.write_text(lines([{"q": QUESTION}]))
    outcome = project.run("dropped", "--line", 4)
    assert "evaluation files or their settings have changed" in outcome.err
    assert json.loads(outcome.out)["evaluation_record"]["line"] == 1
    shutil.rmtree("eval")
    outcome = project.run("dropped", "--line", 4)
    assert "cannot be read" in outcome.err and json.loads(outcome.out)["shared_words"] == quoting["shared_words"]


@pytest.mark.slow
def test_any_line_of_a_record_or_a_document_finds_it(project):
    project.write("raw/csv/a.csv", 'text\n"bad\ntwo\nthree"\nfine\n"bad\nend"\n')
    project.write("raw/plain/a.txt", "fine\n<|endoftext|>\nbad\n\nmore\n<|endoftext|>\ngood\n")
    project.write("raw/rows/a.txt", "fine\n\none\nbad\nthree\n\ngood\n")
    settings = "compute.chunk_mb = 1e-5\nread.by_source.rows.document = 'blank-line'\nfilter.drop_matching = 'bad'\n"
    project.write("corpus.toml", settings + NO_TOKENIZERS)
    project.run("build")

    def found(file):
        flags = ["--file", file, "--reason", "matched", "--line"]
        return [[row["line"] for row in project.dropped(*flags, line)] for line in range(1, 9)]

    assert found("csv/a.csv") == [[], [2], [2], [2], [], [6], [6], []]
    assert found("plain/a.txt") == [[], [], [3], [3], [3], [], [], []]
    assert found("rows/a.txt") == [[], [], *[[3, 4, 5]] * 3, [], [], []]


@pytest.mark.slow
def test_a_held_out_document_shows_the_words_that_it_shares(project):
    words = " ".join(f"w{n}" for n in range(60))
    project.write("raw/held/a.txt", f"Before. {words}\n")
    project.write("raw/web/a.jsonl", jsonl([f"{words} after", "fine"]))
    project.write("corpus.toml", "split.valid = ['held']\n" + NO_TOKENIZERS)
    project.run("build")
    assert [(row["reason"], row["shared_words"]) for row in project.dropped()] == [("held_out", words)]
