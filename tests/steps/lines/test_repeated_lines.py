"""`max_line_repeats`: which lines go, and that chunks, workers and history change nothing."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from project import NO_TOKENIZERS
from reference import GPT2, jsonl, tokenizer

from corpus_assets.steps.base import key_ranges
from corpus_assets.steps.lines.lines import Lines

SETTINGS = "dedup.max_line_repeats = 2\nsplit.valid_fraction = 0\n"


def plainly_without_repeats(documents, limit):
    having = defaultdict(set)
    for text in documents:
        for line in filter(None, map(str.strip, text.split("\n"))):
            having[line].add(text)
    for text in documents:
        kept, gap = "", ""
        for line, feeds in re.findall(r"(.+)(\n*)", text):
            if len(having[line.strip()]) <= limit:
                kept, gap = kept + gap + line, feeds
            elif gap == "\n":
                gap = feeds
        if kept:
            yield kept.strip()


def test_a_line_in_more_documents_leaves_them_all_and_is_counted(project):
    pages = [f"Home\n\nStory {n}.\n\n  We use cookies.\n\nThe end of {n}." + "\nTwice" * (n < 2) * 3 for n in range(3)]
    copies, code = ["A page\nthat was fetched often."] * 5, [f"import os\nprint({n})" for n in range(3)]
    project.write("raw/web/a.jsonl", jsonl([*pages, "Home", *copies]))
    project.write("raw/other/a.jsonl", jsonl(["Home\nA source of its own."]))
    for n, text in enumerate(code):
        project.write(f"raw/code/{n}.py", text)
    project.write("corpus.toml", SETTINGS + "read.by_source.code.include = ['*.py']\n" + NO_TOKENIZERS)
    assert "unique_lines: 7 lines removed." in project.run("build").out
    stories = [f"Story {n}.\n\nThe end of {n}." + "\nTwice" * (n < 2) * 3 for n in range(3)]
    assert project.texts(source="web") == stories + copies
    assert (project.texts(source="other"), project.texts(source="code")) == (["Home\nA source of its own."], code)
    assert [(row["line"], row["reason"]) for row in project.dropped()] == [(4, "emptied_by_unique_lines")]
    asset = dict(project.materializations("unique_lines"))["web"]
    assert (
        asset["lines_removed"] == project.status()["sources"]["web"]["rewritten"]["unique_lines"]["lines_removed"] == 7
    )
    common = [{"times": 4, "text": "Home"}, {"times": 3, "text": "We use cookies."}]
    assert [record.data for record in asset["examples"].records] == common
    assert "<small>3 times</small><p>We use cookies.</p>" in Path("out/report.html").read_text()


@pytest.mark.no_runs
@pytest.mark.parametrize("extractor", ["fast", pytest.param("trafilatura", marks=pytest.mark.slow)])
def test_the_code_of_a_web_page_stays_whole(project, extractor):
    story = "Page {} tells how to list a folder, which takes only a few lines of Python."
    code, footer = "import os<br>print(os.listdir('ﬁles'))", "Write to us if this example does not work for you."
    for n in range(3):
        project.write(f"raw/{n}.html", f"<article><p>{story.format(n)}<pre><code>{code}</code></pre><p>{footer}")
    project.write("raw/a.jsonl", jsonl(f"import os\nRow {n}" for n in range(3)))
    project.write("corpus.toml", f"{SETTINGS}read.extractor = '{extractor}'\n{NO_TOKENIZERS}")
    project.run("build")
    pages = [f"{story.format(n)}\nimport os\nprint(os.listdir('ﬁles'))" for n in range(3)]
    assert project.texts() == [*pages, "Row 0", "Row 1", "Row 2"]


def test_code_and_markup_do_not_count():
    page = "Menu\n## Install\n\n```sh\npip install it\n```\nShare\n---\n| a |\n\n    run()\n1.\n首页\nUse `it`"
    lines = Lines.of(pa.array([page, "import os\ndef main():\n    pass", "#include <a.h>\nint a;"], pa.large_string()))
    assert lines.lines.filter(lines.are_prose(np.ones(3, bool))).to_pylist() == ["Menu", "Share", "首页", "Use `it`"]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_any_chunks_and_ranges_give_the_plain_result(project, monkeypatch, seed):
    draw, limit = random.Random(seed), [3, 1][seed]

    def line():
        return f"line {int(1000 ** draw.random())}" + draw.choice(["\n", "\n", "\n\n", "\n\n\n"])

    documents = ["".join(line() for _ in range(draw.randint(1, 6))).strip() for _ in range(120)]
    documents += draw.choices(documents[:10], k=40)
    draw.shuffle(documents)
    project.write("raw/a.jsonl", jsonl(documents))
    settings = f"dedup.max_line_repeats = {limit}\nsplit.valid_fraction = 0\ncompute.chunk_mb = {0.001 * 3**seed}\n"
    project.write("corpus.toml", settings + NO_TOKENIZERS)
    monkeypatch.setattr(key_ranges, "KEYS_IN_MEMORY", 100)
    project.run("build")
    assert project.texts() == [*plainly_without_repeats(documents, limit)]


@pytest.mark.slow
def test_a_book_is_one_document_in_any_chunks_and_is_traced(project):
    def book(name):
        return "".join(
            f"Verse {n} of {name} goes on for a while.\nThe refrain of {name}\nA licence\n\n" for n in range(900)
        )

    books = {"a": book("a"), "a2": book("a"), "a3": book("a"), "b": book("b"), "c": book("c")}
    for name, text in books.items():
        project.write(f"raw/{name}.txt", text)
    project.write("corpus.toml", SETTINGS + "tokenizers.gpt2.block_sizes = [64]")
    project.run("build")
    assert "\n\n".join(project.texts()) == "".join(books.values()).replace("A licence\n", "").strip()
    traced = json.loads(project.run("trace", "text", "train", 1, "--json").out)
    raw = books["a"].split("\n")
    assert [raw[one["line"] - 1] for one in traced] == [*filter(None, project.texts()[1].split("\n"))]
    for row in (0, 30):
        traced = json.loads(project.run("trace", "gpt2-64", "train", row, "--json").out)
        block = tokenizer(GPT2).decode(project.rows("gpt2-64")[row]["input_ids"])
        assert all(
            part in raw[one["line"] - 1] for one, part in zip(traced, filter(None, block.split("\n")), strict=True)
        )
    before = project.published()
    project.write("corpus.toml", SETTINGS + "tokenizers.gpt2.block_sizes = [64]\ncompute.chunk_mb = 0.02")
    project.run("build")
    assert project.published() == before


@pytest.mark.slow
def test_new_data_rewrites_only_the_chunks_whose_text_changes(project):
    def tables():
        (path,) = Path("out/store/manifests/unique_lines").iterdir()
        return {part["key"] for part in json.loads(path.read_text())["parts"]}

    for name, last in {"a": "Shared", "b": "Shared", "c": "Other", "d": "More"}.items():
        project.write(f"raw/{name}.jsonl", jsonl([f"Menu\nStory {name}\n{last}"]))
    project.write("corpus.toml", SETTINGS + "compute.chunk_mb = 0.00004\n" + NO_TOKENIZERS)
    project.run("build")
    before = tables()
    project.write("raw/e.jsonl", jsonl(["Menu\nStory e\nShared"]))
    project.run("build")
    assert project.texts() == ["Story a", "Story b", "Story c\nOther", "Story d\nMore", "Story e"]
    assert (len(before), len(before & tables())) == (4, 2)
    project.assert_as_fresh()
    Path("raw/e.jsonl").unlink()
    project.run("build")
    assert tables() == before


@pytest.mark.slow
def test_a_valid_source_stays_whole_and_its_pages_stay_out_of_train(project):
    pages = [f"Menu\nStory {n}\nFooter" for n in range(6)]
    project.write("raw/held/a.jsonl", jsonl(pages[:3]))
    project.write("raw/web/a.jsonl", jsonl(pages[2:]))
    project.write("raw/empty/a.jsonl", jsonl([""]))
    project.write("corpus.toml", "dedup.max_line_repeats = 2\nsplit.valid = ['held']\n" + NO_TOKENIZERS)
    project.run("build")
    assert (project.texts("valid"), project.texts()) == (pages[:3], ["Story 3", "Story 4", "Story 5"])
    assert [row["reason"] for row in project.dropped("--source", "web")] == ["duplicate"]


@pytest.mark.slow
def test_an_article_that_was_fetched_often_is_left_to_minhash(project):
    article = "\n".join(
        f"Paragraph {n} tells of the ferry, {'and of the harbour, ' * n}at length." for n in range(3, 14)
    )
    project.write("raw/a.jsonl", jsonl(f"{article}\nViewed {n} times." for n in range(4)))
    project.write("corpus.toml", SETTINGS + "dedup.method = 'minhash'\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.texts() == [f"{article}\nViewed 0 times."]
