"""What is not prose is not trained on as if it were, and the advice about it is right."""

import bz2
import json

import pytest
from crawls import ALL_TRAIN, build, page, record, response, tarred
from reference import jsonl

pytestmark = pytest.mark.no_runs

CHINESE = "港口旁边的咖啡馆六点开门，第一班渡轮随后就出发了，很多人每天都坐船去上班。"
GARBLED = CHINESE.encode("gbk").decode(errors="replace")
SPOTTED = "The caf\ufffd opens at six."
XML = "<mediawiki><page><text>A pier.</text></page></mediawiki>"


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("dump.xml.bz2", XML, "XML"),
        ("pages-articles1.xml-p1p41242.bz2", XML, "XML"),
        ("talk.SRT", "1\n00:00:01,000 --> 00:00:03,000\nThe ferry is late.", "subtitles"),
        ("notes.ipynb", '{\n "cells": []\n}', "a Jupyter notebook"),
    ],
)
def test_markup_as_raw_is_refused_unless_it_is_asked_for(project, name, text, kind):
    project.write(name, bz2.compress(text.encode()) if name.endswith(".bz2") else text)
    project.write("corpus.toml", ALL_TRAIN)
    said = project.run("build", name, code=2).err
    assert f"{name} is {kind}" in said and '`format = "text"`' in said
    project.write("corpus.toml", 'read.format = "text"\n' + ALL_TRAIN)
    project.run("build", name)
    assert project.texts() == [text]


def test_a_binary_format_is_named_and_an_unknown_ending_is_text(project):
    project.write("corpus.toml", ALL_TRAIN)
    said = project.run("build", project.write("a.djvu", "AT&TFORM"), code=2).err
    assert "it is an e-book" in said and "format =" not in said
    project.run("build", project.write("europarl.pt", "Bom dia."))
    assert project.texts() == ["Bom dia."]


def test_an_evaluation_set_may_be_markup(project):
    question = "which of these rivers flows through the most countries on its long way to the sea"
    project.write("exam.xml", f"<seg> {question} </seg>")
    assert build(project, {"a.txt": question, "b.txt": "red"}, "dedup.against = ['exam.xml']\n")[1] == {
        "a.txt:1": "contaminated"
    }


def test_json_with_no_ending_is_read_in_any_of_its_forms(project):
    records = [{"id": 0, "text": "red"}, {"id": 1, "text": "fox"}]
    forms = {
        "array": json.dumps(records),
        "indented.txt": "\ufeff" + json.dumps(records, indent=2).replace("\n", "\r\n"),
        "objects": "\n".join(json.dumps(fields, indent=2) for fields in records),
        "strings": json.dumps(["red", "fox"]),
    }
    prose = ["[1] A note.", '["Hello," she said.]', "[{a, b}] is a list.", '["Act one"]\nEnter a fox.']
    kept, _ = build(project, forms | {f"{number}.txt": text for number, text in enumerate(prose)})
    assert [*kept.values()] == prose + ["red", "fox"] * len(forms)


def test_a_record_in_the_wrong_encoding_is_dropped_in_every_format(project):
    mislabelled = page(CHINESE, '<meta charset="utf-8">').encode("gbk")
    files = {
        "a.html": mislabelled,
        "b.warc": response(page(CHINESE).encode("gbk"), content_type="text/html; charset=utf-8"),
        "c.wet": record("conversion", GARBLED.encode()),
        "d.jsonl": jsonl([GARBLED, SPOTTED]),
        "e.jsonl": '{"text": "\\udcb8\\udcdb \\udcbf\\udcda"}',
        "f.txt": GARBLED,
        "g.csv": f"text\n{GARBLED}\n",
    }
    kept, dropped = build(project, files)
    assert kept == {"d.jsonl:2": SPOTTED}
    assert dropped == {f"{name}:{2 if name == 'g.csv' else 1}": "garbled" for name in files}
    assert project.status()["sources"]["main"]["dropped"] == {"garbled": len(files)}


def test_a_garbled_text_in_a_list_leaves_the_others(project):
    files = {"a.jsonl": json.dumps({"text": [GARBLED, SPOTTED]}) + "\n"}
    kept, _ = build(project, files, "read.text_column = 'text[]'\n")
    assert [*kept.values()] == [SPOTTED]


def test_a_state_file_is_read_if_include_spells_its_name(project):
    files = {"city.json": jsonl(["Reno"]), "state.json": jsonl(["Nevada"])}
    assert [*build(project, files, "read.include = ['*.json']\n")[0].values()] == ["Reno"]
    assert [*build(project, files, "read.include = ['*.json', 'state.json']\n")[0].values()] == ["Reno", "Nevada"]


SAMPLE = {"url": "https://example.org/images/a/long/address/of/a/gull.jpg", "key": "000", "caption": "A gull."}


@pytest.mark.parametrize(
    ("name", "content", "advised"),
    [
        ("a.tar", tarred({"000.jpg": "", "000.json": json.dumps(SAMPLE, indent=4), "000.txt": "A gull."}), None),
        ("a.jsonl", json.dumps({"url": SAMPLE["url"], "width": 9}), None),
        ("a.json", json.dumps([{"instruction": "Name a bird.", "input": "", "reply": "The gull is a bird."}]), None),
        ("a.csv", "question,answer\nWhich bird?,It is the gull.\n", None),
        ("a.jsonl", json.dumps({"url": SAMPLE["url"], "body": "A gull."}), '"body"'),
        ("a.jsonl", json.dumps({"id": 1, "title": "Gulls", "abstract": "They fly."}), '["title", "abstract"]'),
        ("a.jsonl", json.dumps({"id": 1, "句子": CHINESE}), '"句子"'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_text_column_is_advised_only_where_there_is_no_doubt(project, name, content, advised):
    project.write(f"raw/{name}", content)
    project.write("corpus.toml", ALL_TRAIN)
    said = project.run("build", code=1).err
    assert "'text' (its " in said
    assert f"Set `text_column = {advised}`" in said if advised else "text_column =" not in said
