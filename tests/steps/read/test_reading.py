import gzip
import json
import random

import pytest
from project import BY_LINE, NO_TOKENIZERS
from reference import jsonl

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.records.parse import read_jsonl
from corpus_assets.steps.read.settings import Read

ALL_TRAIN = NO_TOKENIZERS + "[split]\nvalid_fraction = 0\n[compute]\nchunk_mb = 0.00002\n"
TEXTS = ["red fox", "Știință și artă", "你好，世界", "2020-01-02", "null", "007"]
PLAIN = "".join(text + "\n" for text in TEXTS)


@pytest.mark.slow
def test_files_as_people_save_them_give_the_same_records(project):
    windows = "\ufeff" + PLAIN.replace("\n", "\r\n")
    files = {
        "a.txt": PLAIN,
        "A.TXT": windows,
        "no_ending": PLAIN.rstrip(),
        "mac.txt": PLAIN.replace("\n", "\r"),
        "gaps.txt": PLAIN.replace("\n", "\n \n\n"),
        **{f"{name}.txt": windows.encode(name) for name in ("utf-16-le", "utf-16-be", "utf-32-le")},
        "a.txt.gz": gzip.compress(PLAIN.encode()),
        "members.TXT.GZ": gzip.compress(PLAIN.encode()[:12]) + gzip.compress(PLAIN.encode()[12:]),
        "a.jsonl": jsonl(TEXTS),
        "B.JSONL": "\ufeff\r\n" + jsonl(TEXTS).replace("\n", "\r\n\r\n"),
        "wide.ndjson.gz": gzip.compress(jsonl(TEXTS).encode("utf-16")),
        "side.json": "".join(
            json.dumps({"n": side, "text": text}) + "\n"
            for text, side in zip(TEXTS, [1, "a", [2], float("nan"), {"text": 5}, None], strict=True)
        ),
    }
    for number, (name, content) in enumerate(files.items()):
        project.write(f"raw/{number}/{name}", content)
    project.write("corpus.toml", BY_LINE + ALL_TRAIN)
    project.run("build")
    assert {name: project.texts("train", str(n)) for n, name in enumerate(files)} == dict.fromkeys(files, TEXTS)


def test_odd_lines_and_files(project):
    project.write("raw/a.txt", "a\u2028b\nc\x85d\ne\x0cf\n")
    project.write("raw/b.jsonl", '{"text": "up \\ud83c down"}\n{"text": " "}\n')
    for name in ["empty.txt", ".hidden.txt", "README.md", "c.txt.part", "d.djvu"]:
        project.write(f"raw/{name}", "" if name == "empty.txt" else "not data")
    project.write("corpus.toml", BY_LINE + ALL_TRAIN)
    assert "Passed over c.txt.part" in project.run("build").out
    assert project.texts() == ["a\nb", "c…d", "e\x0cf", "up \ufffd down"]
    status = project.status()
    assert set(status["passed_over"]) == {".hidden.txt", "README.md", "c.txt.part", "d.djvu"}
    main = status["sources"]["main"]
    assert (main["records_read"], main["records_kept"], main["dropped"]) == (5, 4, {"empty": 1})


def test_skip_lines_text_column_encoding_and_sources(project):
    project.write("raw/a.txt", "标题\n\n你好\n".encode("gb18030"))
    project.write("raw/b.txt.gz", gzip.compress(b"title\n"))
    project.write("raw/c.jsonl", jsonl(["one", "two"], "body"))
    read = '[read]\nskip_lines = 2\ntext_column = "body"\nencoding = "gb18030"\nsources = "files"\n'
    project.write("corpus.toml", ALL_TRAIN + read)
    project.run("build")
    assert [project.texts("train", source) for source in "abc"] == [["你好"], [], ["one", "two"]]
    assert [source["lines_skipped"] for source in project.status()["sources"].values()] == [2, 1, 0]


GOOD = jsonl(["fine"] * 6).encode()


def test_a_bad_line_fails_and_leaves_earlier_output_or_is_skipped_and_listed(project):
    settings = "compute.chunk_mb = 0.00004\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS
    project.write("corpus.toml", settings)
    project.write("raw/a.jsonl", GOOD)
    project.run("build")
    before = project.published()
    project.write("raw/b.jsonl", GOOD + b'{"text": "cut sho')
    project.write("raw/c.txt", b"caf\xe9\n\nred fox")
    project.write("raw/d.jsonl.gz", gzip.compress(GOOD)[:-6])
    assert "b.jsonl, line 7: it is not valid JSON" in project.run("build", code=1).err
    assert project.published() == before

    project.write("corpus.toml", "read.on_bad_record = 'skip'\n" + settings)
    assert "Skipped c.txt, line 1: it is not valid in this encoding" in project.run("build").out
    assert project.texts() == ["fine"] * 12 + ["red fox"] + ["fine"] * 6
    main = project.status()["sources"]["main"]
    assert (main["records_read"], main["records_kept"], main["dropped"]) == (22, 19, {"bad_record": 3})
    bad = [("b.jsonl", 7), ("c.txt", 1), ("d.jsonl.gz", 7)]
    assert [(record["file"], record["line"]) for record in main["bad_records"]] == bad
    assert [(record["file"], record["line"]) for record in project.dropped("--reason", "bad_record")] == bad
    assert json.loads(project.run("trace", "text", "train", 12, "--json").out) == [{"file": "c.txt", "line": 3}]


@pytest.mark.slow
def test_settings_by_source_kept_columns_and_our_own_shards_as_input(project):
    project.write("raw/web/a.jsonl", '{"id": 7, "url": "x", "text": "one", "n": 1}\n{"url": [1], "text": "two"}\n')
    project.write("raw/web/drafts/b.jsonl", "{oops")
    project.write("raw/table/a.CSV", 'Export\r\nURL;Body;n\r\ny;"three\r\n3";007\r\nz;four;\r\n')
    project.write("raw/books/a.raw", "Ştiinţă\nşi artă\n\nfive".encode("cp1250"))
    project.write("raw/x/part-0", '{"text": "six"}')
    project.write("raw/books/index.txt", "not a book")
    project.write(
        "corpus.toml",
        """
        split.valid_fraction = 0
        tokenizers = {}
        [read]
        keep_columns = { url = "string", id = "string", n = "int64", uri = "string" }
        exclude = ["drafts"]
        by_source.table = { text_column = "body" }
        by_source.books = { include = ["*.raw"], record = "paragraph", encoding = "windows-1250", keep_columns = [] }
        """,
    )
    said = project.run("build").out
    assert "No record has a value for 'uri'" in said
    rows = project.load("text")["train"].to_list()
    assert [[row[name] for name in ("id", "text", "url", "raw_id", "n")] for row in rows] == [
        [0, "Ştiinţă\nşi artă", None, None, None],
        [1, "five", None, None, None],
        [0, "three\n3", "y", None, 7],
        [1, "four", "z", None, None],
        [0, "one", "x", "7", 1],
        [1, "two", "[1]", None, None],
        [0, "six", None, None, None],
    ]
    assert json.loads(project.run("trace", "text", "train", 3, "--json").out) == [{"file": "table/a.CSV", "line": 5}]
    project.run("build", "out/datasets/text/data", "-o", "again", "-c", project.write("plain.toml", ALL_TRAIN))
    assert project.texts(out="again") == project.texts()


LINES = [
    *['{"text": "a"}', '{"id": 1, "text": "\\u4e2d\\n\\ud83d\\ude00"}', ' {"text": ""} ', "", "\t"] * 8,
    *['{"text": 5}', '{"text": null}', '{"text": ["a"]}', '{"text": true}', "{}", "[]", '"a"', "null"],
    *['{"text": "a"}{"text": "b"}', '{"text":', '"a"}', '{"text": "a", "text": "b"}', '{"text": "a",}'],
    *['{"text": "\\ud83c"}', '{"text": "\\udc00"}', '{"text": "\\u0000"}', '{"text": "\t"}', '{"text": "\\x"}'],
    *['{"n": NaN, "text": "a"}', '{"n": 1e999, "text": "a"}', '{"n": 01, "text": "a"}', '{"te\\u0078t": "a"}'],
    *['{"n": {"text": "a"}}', '{"n": ' + "9" * 5000 + ', "text": "a"}', "[" * 10**5],
    *[
        '{"text": "a", "url": "b"}',
        '{"text": "a", "url": null}',
        '{"text": "a", "url": 1.5}',
        '{"text": "' + "[" * 999 + '"}',
    ],
]


def test_jsonl_equals_json_loads_on_each_line():
    draw = random.Random(0)
    for _ in range(1500):
        lines = draw.choices(LINES, k=4)
        expected, bad = {}, None
        for number, line in enumerate(lines):
            try:
                if line.strip():
                    expected[number] = "" + json.loads(line, parse_int=float)["text"]
            except (ValueError, TypeError, KeyError, RecursionError):
                bad = number
                break
        try:
            records = read_jsonl("\n".join(lines).encode(), Read(keep_columns=["url"]))
        except BadRecordError as error:
            assert error.line == bad, lines
        else:
            texts = [records.unpaired.get(row, text) for row, text in enumerate(records.texts.to_pylist())]
            assert (dict(zip(records.lines, texts, strict=True)), None) == (expected, bad), lines
            urls = [json.loads(lines[number], parse_int=float).get("url") for number in expected]
            assert records.kept["url"].to_pylist() == [url and str(url) for url in urls]
