"""Code stays as it is in any format, and the prose around it is still repaired."""

import csv
import io
import random
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from project import NO_TOKENIZERS
from reference import SENTENCES, jsonl, plain_clean

from corpus_assets import clean
from corpus_assets.steps.clean.repair import clean_and_compare, clean_one
from corpus_assets.steps.clean.settings import Clean

# An entity, mojibake, a ligature, a letter that NFC composes, a control, a colour code and a line separator.
DAMAGE = ["&quot;", "cafÃ©", "ﬁ", "e\u0301", "\x01", "\x1b[0m", "\u2028"]
CODE = [  # ¤ stands for the damage
    'QUOTE = "¤"',
    'def tidy(s):\n    return s.replace("¤", "&")',
    '"""Tables.\n\nThis sentence about ¤ is longer than all the code of its module.\n"""\nimport re',
    '# The table maps ¤ to the name that is shown to people.\nNAMES = {\n    1: "one",\n}',
    '\ufeff# coding: utf-8\nprint "¤"',
    "const escape = (s) => s.replace(/&/g, '¤');",
    '!function(e){var t={a:"¤",b:"The request could not be sent to the server at this time"};e.x=t}(this);',
    "/*\n * Anyone may use this file for any purpose, says ¤, with or without a fee.\n */\n#include <stdio.h>",
    '#define NAME "¤"',
    'class A {\n  // Writes ¤ to the log.\n  static final String B = "b";\n}',
    'fn main() {\n    println!("¤");\n}',
    'package main\n\nvar names = []string{\n\t"¤",\n}',
    "#!/bin/sh\ncat <<END\nThis is the help text of the program, and ¤ is in it.\nEND",
    'echo "¤" | tee log',
    "sed 's/&/¤/g' page",
    "my %names = (amp => '¤');",
    "puts '¤'",
    'help = "' + "one of many words " * 70 + '¤"',
    "if (line.match(/(" + "ความต้องการทางธุรกิจ|" * 70 + "¤)/)) {",
    "<?php\n$a = 1;\n?>\nSome text of the page, with ¤ in it.",
    "SELECT name\nFROM people\nWHERE name = '¤';",
    "insert into names values ('¤');",
    '{% if user %}\n  ¤ {{ user.name }}\n{% endif %}\n<div class="end"></div>',
    "<!DOCTYPE html>\n<p>A whole page is code, though ¤ is in a long sentence of it.</p>",
    '.note::before {\n  content: "¤";\n}',
    '{"name": "¤", "size": 3}',
    'name: build\nsteps:\n  - run: make\n    title: "¤"',
    "[package]\nname = '¤'",
]
PROSE = [
    "# Vibe coding: a guide\nThe owner of the shop did not know that, and she asked ¤ about it.",
    '"""Well,"" said the owner of the shop, who did not know that ¤ was there."',
    "Tom ¤ Jerry",
    'He said, "Tom ¤ Jerry"; she said no;\nand so it went on (for a while);',
    "`Tom ¤ Jerry,' he said, `are friends.'",
    "    Two roads, ¤ and a gate,\n    And I was there, a little late;",
    "# Tom ¤ Jerry\n\n* a cat\n* a mouse",
    "Part one\n~~~\nTom ¤ Jerry\n~~~\nPart two",
    "x = 3 is what you get if you ask Tom ¤ Jerry about it.",
    "At last he\nsaid:\nTom ¤ Jerry",
    "'''Tom ¤ Jerry''' is a series of [[short film]]s.",
    "import duties on Tom ¤ Jerry rose",
    "调用print(x)之后，屏幕上就会显示¤这个结果。",
]
BLOCKS = [
    '```python\nif a: b = "¤"\nsome ¤ output\n```',
    "~~~sh\nrun ¤\n~~~",
    "Type `a ¤ b` there.",
    '    name = "¤"',
]
AROUND = "Tom &amp; Jerry went to the cafÃ© and talked for a long time."


def with_damage(texts):
    return [text.replace("¤", damage) for text in texts for damage in DAMAGE]


@pytest.mark.parametrize("options", [{}, {"normalization": "NFKC", "uncurl_quotes": True}])
def test_code_is_unchanged(options):
    texts = with_damage(CODE)
    texts += [text.replace("\n", "\r\n") for text in texts]
    assert clean(texts, **options) == texts


def test_prose_that_has_a_likeness_to_code_equals_ftfy():
    texts = with_damage(PROSE)
    assert clean(texts) == [*map(plain_clean, texts)]


def test_prose_is_repaired_around_its_code():
    blocks, repaired = with_damage(BLOCKS), plain_clean(AROUND)
    texts = [f"{AROUND}\r\n{block}\r\n{AROUND}" for block in blocks]
    assert clean(texts) == [f"{repaired}\n{block}\n{repaired}" for block in blocks]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Write '&amp;' for Tom &amp; Jerry.", {}, "Write '&amp;' for Tom & Jerry."),
        ("A &amp; B\n```\na < b\n```\nC &amp; cafÃ©", {}, "A & B\n```\na < b\n```\nC &amp; café"),
        ('a = "&amp;lt; cafÃ©"', {"unescape_html": True}, 'a = "< cafÃ©"'),
        ('a = "&amp; ş"', {"replace": {"ş": "ș"}}, 'a = "&amp; ș"'),
        ('a = "&amp; \ud83d"', {}, 'a = "&amp; \ufffd"'),
    ],
    ids=range(5),
)
def test_cases(text, options, expected):
    assert clean([text], **options) == [expected]
    assert clean_one(text, Clean(**options)) == expected


@pytest.mark.parametrize("options", [{}, {"unescape_html": True}, {"uncurl_quotes": True, "replace": {"a": " "}}])
def test_mixed_texts_equal_the_plain_way(options):
    draw = random.Random(0)
    pieces = [*with_damage([*CODE, *PROSE, *BLOCKS]), *SENTENCES[:40], *['a = "’"', "“Ã”", "<", "`", "```", ""] * 9]
    texts = [draw.choice(["\n", "\r\n", " "]).join(draw.choices(pieces, k=draw.randint(1, 4))) for _ in range(300)]
    assert clean(texts, **options) == [clean_one(text, Clean(**options)) for text in texts]


def test_the_report_shows_no_change_of_code():
    texts = ['a = "&quot;"', f"{AROUND}\n```\nﬁ\n```"]
    (change,) = clean_and_compare(pa.array(texts), Clean())[1]
    assert change["options"] == ["fix_encoding", "unescape_html"] and change["after"].startswith("Tom & Jerry")


@pytest.mark.no_runs
def test_a_build_leaves_code_in_rows_of_any_format(project):
    code = [text.replace("¤", "&quot; cafÃ©") for text in CODE]
    texts, table, lines = [*code, "Tom &amp; Jerry"], io.BytesIO(), io.StringIO()
    pq.write_table(pa.table({"text": texts}), table)
    csv.writer(lines).writerows([text] for text in ["text", *texts])
    files = {"a.jsonl": jsonl(texts), "a.parquet": table.getvalue(), "a.csv": lines.getvalue().encode()}
    for name, content in (files | {"a.txt": code[1]}).items():
        project.write(f"raw/{name[2:]}/{name}", content)
    project.write("corpus.toml", "split.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build")
    for source in ("jsonl", "parquet", "csv"):
        assert project.texts("train", source) == [*code, "Tom & Jerry"], source
    assert project.texts("train", "txt") == [code[1]]


@pytest.mark.slow
def test_the_standard_library_is_unchanged():
    root = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in root.rglob("*.py") if "site-packages" not in path.relative_to(root).parts]
    texts = [path.read_bytes().decode(errors="replace").strip() for path in paths]
    assert any(plain_clean(text) != text for text in texts if "&quot;" in text)
    assert [path for path, text, cleaned in zip(paths, texts, clean(texts), strict=True) if cleaned != text] == []


@pytest.mark.no_runs
def test_an_evaluation_text_is_found_both_in_code_and_in_prose(project):
    question, answer = "Is Tom &amp; Jerry good fun", 'name = "the cafÃ© of Ana"'
    project.write("eval.jsonl", jsonl([question, answer]))
    project.write("raw/a.jsonl", jsonl([f"# {question}\nimport os", "A fox."]))
    project.write("raw/b.jsonl", jsonl([f"{question}?", answer, "Its name: the cafÃ© of Ana."]))
    dedup = "dedup = { against = ['eval.jsonl'], against_words = 5 }\n"
    project.write("corpus.toml", dedup + "split.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.texts() == ["A fox."]
