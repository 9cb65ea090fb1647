"""With no settings, ordinary files give the data that their owner would train on."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from project import NO_TOKENIZERS
from reference import (
    BERT,
    BERT_CHINESE,
    GPT2,
    LAYOUTS,
    ROBERTA,
    T5,
    book,
    documents_in,
    frozen,
    ids_of,
    jsonl,
    tokenizer,
)

from corpus_assets.config import Branch
from corpus_assets.errors import SettingsError
from corpus_assets.steps.tokenize.freezing.freeze import freeze, lower_case_if_needed

SMOLLM_CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLAY = "KING:\nWho goes there?\n\nGUARD:\nA friend."
FENCE = '```py\ndef f(x):\n    if x:\n        return s.replace("&", "&amp;")\n```'
PAGE = f"# Use\n\nTom &amp; Jerry, cafÃ©, &lt;b&gt;.\n`a &amp;\nb`:\n\n{FENCE}"
PAGE += "\n\n1. ```\n   Ã© &amp;\n   ```\n# T\n    &amp;"
STORIES = [" ".join(book(seed, 3000, "sentences").split()) for seed in range(5)]
FILES = {
    "play/a.txt": (PLAY + "\n", [PLAY]),
    "saved/a.txt": ("\ufeff\r\n" + PLAY.replace("\n", " \r\n") + "\r\n\r\n", [PLAY]),
    "indented/a.txt": ("\n    Title\n\n\n\tText", ["    Title\n\n\n\tText"]),
    "page/a.md": (PAGE + "\n", [PAGE.replace("Tom &amp; Jerry, cafÃ©", "Tom & Jerry, café")]),
    "lines/a.txt": ("\n".join(STORIES) + "\n", STORIES),
    "essay/a.txt": ("\n\n".join(STORIES[:3]), ["\n\n".join(STORIES[:3])]),
    "stories/a.txt": (
        "Mia had a kite.\nIt flew.\n<|endoftext|>\nTom had a cup.\r\n<|endoftext|> \r\nIt said <|endoftext|> once.",
        ["Mia had a kite.\nIt flew.", "Tom had a cup.", "It said <|endoftext|> once."],
    ),
    "wiki/wiki_00": ('<doc id="1" url="u" title="Fox">\nFox\n\nA fox is red.\n</doc>\n', ["Fox\n\nA fox is red."]),
    "rst/a.rst": ("Ã©\n~~~\n\nRun::\n\n  a &amp; b\n\n&amp;", ["é\n~~~\n\nRun::\n\n  a &amp; b\n\n&"]),
    "tex/a.tex": ("Ã© \\verb|&lt;|", ["é \\verb|&lt;|"]),
    "markdown/a.markdown": ("a\n\n    &gt;\n\n<|endoftext|>", ["a\n\n    &gt;\n\n<|endoftext|>"]),
    "unnamed/part-0": (jsonl(["red", "fox"]), ["red", "fox"]),
    "quotes/a.jsonl": (jsonl(["他说：“走吧。”", "It’s"]), ["他说：“走吧。”", "It’s"]),
}


def test_the_blocks_decode_to_the_documents_of_each_kind_of_file(project):
    for name, (content, _) in FILES.items():
        project.write(f"raw/{name}", content)
    project.write("corpus.toml", "split.valid_fraction = 0")
    said = project.run("build").out
    for name, (_, documents) in FILES.items():
        source = name.partition("/")[0]
        assert project.texts("train", source) == documents == project.decoded("gpt2-1024", "train", source), name
    assert "Warning" not in said
    assert {row["source"] for row in project.load("gpt2-1024")["train"]} == {name.partition("/")[0] for name in FILES}

    sources = project.status()["sources"]
    assert (sources["stories"]["records_read"], sources["stories"]["dropped"]) == (5, {"separator": 2})
    assert [(row["line"], row["reason"]) for row in project.dropped("--source", "wiki")] == [
        (1, "separator"),
        (5, "separator"),
    ]
    assert project.run("trace", "text", "train", 0).out.split() == ["essay/a.txt:1", "essay/a.txt:3", "essay/a.txt:5"]
    summary, tokens = " ".join(said.split()), len(ids_of(GPT2, PLAY))
    for row in [
        "lines a document a line 5 5 0",
        "page pages 1 1 0",
        "unnamed JSON lines 2 2 0",
        f"play train 1 1 {tokens + 1} {len(PLAY.encode()) / tokens:.2f} play valid 0 0 0",
        "gpt2-1024 concat <|endoftext|>",
    ]:
        assert row in summary


@pytest.mark.slow
def test_books_lose_only_their_held_out_passages_and_blocks_are_full(project):
    texts = {layout: book(3, 700_000, layout) for layout in LAYOUTS}
    for layout, text in texts.items():
        project.write(f"raw/{layout}/a.txt", text + "\n")
    project.write("raw/web/a.jsonl", jsonl(pages := [book(seed, 1500, "wrapped") for seed in range(100)]))
    assert "Warning" not in project.run("build", "raw").out
    for layout, text in texts.items():
        train, valid = (project.decoded("gpt2-1024", split, layout) for split in ("train", "valid"))
        assert len(train) <= len(valid) + 1 < 8
        for part in sorted(train + valid, key=text.index):
            before, _, text = text.partition(part)
            assert before in ("", "\n\n", "\n\n\n") if layout in ("wrapped", "play") else before in ("", "\n")
        assert not text
    assert len(project.decoded("gpt2-1024", "valid")) > 3
    assert sorted(
        project.decoded("gpt2-1024", "train", "web") + project.decoded("gpt2-1024", "valid", "web")
    ) == sorted(pages)
    assert {len(row["input_ids"]) for row in project.rows("gpt2-1024", "train", "web")[:-1]} == {1024}


def test_a_repository_is_refused_with_the_lines_that_read_it(project):
    code = 'def f(s):\n\n    return s.replace("&", "&amp;") + "Ã©"'
    files = {
        "Makefile": "all:\n\tpytest",
        "requirements.txt": "ftfy",
        "README.md": "# F",
        "f/a.py": code,
        "f/b.c": "int b;",
    }
    for name, content in files.items():
        project.write(f"raw/{name}", content)
    for more in ("", ', "*.md"'):
        said = project.run("build", "raw", code=2).err
        assert f'[read]\ninclude = ["*.c"{more}, "*.py"]\n' in said
        project.write("raw/docs/use.md", "Call f.")
    project.write("corpus.toml", NO_TOKENIZERS + said.split("\n\n")[1])
    project.run("build")
    assert project.texts() == ["Call f.", code, "int b;", "# F"]


@pytest.mark.parametrize("marker", ["Makefile", "setup.py", ".git/HEAD"])
def test_a_folder_of_clones_is_refused_and_the_lines_keep_its_data(project, marker):
    for name, content in {marker: "", "m.py": "pass\n" * 99, "VERSION": "1.0", "input.txt": "red fox"}.items():
        project.write(f"raw/repos/a/{name}", content)
    assert '[read.by_source."repos"]\ninclude = ["*.py", "input.txt"]' in project.run("build", code=2).err


def test_a_key_of_a_list_that_no_row_has_is_pointed_out(project):
    project.write("raw/a.jsonl", '{"title": "A", "body": "B"}')
    project.write("corpus.toml", "read.text_column = ['titel', 'body']\n" + NO_TOKENIZERS)
    assert "No record has a value for 'titel'. Check `text_column`" in project.run("build").out


def test_a_script_beside_the_data_is_passed_over(project):
    for name, content in {
        "a.txt": PLAY * 9,
        "get.py": "print()" * 9,
        "requirements.txt": "ftfy",
        "README.md": "#",
    }.items():
        project.write(f"raw/{name}", content)
    project.write("corpus.toml", NO_TOKENIZERS)
    assert '`include = ["*.py"]`' in project.run("build").out
    assert project.texts() == [PLAY * 9]


def parquet(record):
    pq.write_table(pa.Table.from_pylist([record]), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.jsonl", '{"id": "a long name", "doc": {"body": "inner"}}', ["inner"]),
        ("a.json", '{"data": [{"text": "one"}, {"text": "two"}]}', ["one", "two"]),
        ("a.jsonl", '{"title": "A", "body": "B"}\n{"title": null, "body": "C"}\n{"body": "D"}', ["A\n\nB", "C", "D"]),
        ("a.jsonl", '{"body": "Hello", "comments": [{"role": "user", "content": "Hi"}]}', ["Hello"]),
        ("a.jsonl", '{"data": ["one", "two"]}', ["one", "two"]),
        ("a.jsonl", '{"title": "A", "paragraphs": ["B", "C"]}', ["A\n\nB\n\nC"]),
        ("a.csv", "Title;Story text\nA;Once upon a time", ["A\n\nOnce upon a time"]),
        ("a.parquet", parquet({"n": 1, "doc": {"body": "inner"}}), ["inner"]),
    ],
    ids=range(8),
)
@pytest.mark.no_runs
def test_the_text_column_that_a_message_shows_works(project, name, content, texts):
    project.write(f"raw/{name}", content)
    project.write("corpus.toml", NO_TOKENIZERS)
    setting = project.run("build", code=1).err.partition("Error")[2].split("`")[1]
    project.write("corpus.toml", f"read.{setting}\nsplit.valid_fraction = 0\n{NO_TOKENIZERS}")
    project.run("build")
    assert project.texts() == texts


@pytest.mark.no_runs
def test_turns_that_are_rows_of_their_own_are_named(project):
    project.write(
        "raw/a.jsonl", json.dumps([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}])
    )
    project.write("corpus.toml", NO_TOKENIZERS)
    said = project.run("build", code=1).err
    assert "Give each conversation as one row" in said and "text_column" not in said


def test_cleaning_differs_by_source(project):
    for source in ("code", "prose", "plain"):
        project.write(f"raw/{source}/a.jsonl", jsonl(["“a” &amp;&amp; b"]))
    settings = "clean.by_source = { code.unescape_html = false, plain.uncurl_quotes = true }\n" + NO_TOKENIZERS
    project.write("corpus.toml", settings)
    project.run("build")
    assert project.texts() == ["“a” &amp;&amp; b", '"a" && b', "“a” && b"]
    project.write("corpus.toml", settings.replace("true", "false"))
    assert {source for asset, source in project.would_run() if asset == "clean_corpus"} == {"plain"}


@pytest.mark.parametrize(
    ("name", "settings", "packing", "closing", "token"),
    [
        (GPT2, {}, "concat", (50256,), "<|endoftext|>"),
        (T5, {}, "concat", (1,), "</s>"),
        (BERT, {}, "compact", (102,), "[SEP]"),
        (ROBERTA, {}, "compact", (2,), "</s>"),
        (SMOLLM_CHAT, {}, "concat", (0,), "<|endoftext|>"),
        (SMOLLM_CHAT, {"end_token": "<|im_end|>"}, "concat", (2,), "<|im_end|>"),
        (GPT2, {"end_token": 198}, "concat", (198,), "Ċ"),
    ],
)
def test_packing_and_end_token_follow_the_model(name, settings, packing, closing, token):
    traits = frozen(name, **settings)[0]
    assert (Branch().for_model(traits.is_encoder).packing, traits.closing, traits.end_token) == (
        packing,
        closing,
        token,
    )


def test_an_end_token_must_be_a_token():
    with pytest.raises(SettingsError, match="has no token '</s>'"):
        freeze(tokenizer(GPT2), Branch(end_token="</s>"))


@pytest.mark.slow
def test_a_chat_tokenizer_closes_documents_as_its_base_model_and_an_end_token_is_not_unknown(project):
    project.write("raw/a.txt", "red <|endoftext|> fox")
    table = f"name = '{SMOLLM_CHAT}', parse_special_tokens = true"
    project.write(
        "corpus.toml",
        f"split.valid_fraction = 0\ntokenizers = {{ chat = {{ {table} }}, gpt2.parse_special_tokens = true }}",
    )
    said = project.run("build").out
    assert "Warning" not in said and "chat-1024 concat <|endoftext|>" in " ".join(said.split())
    assert [ids[-1] for ids in documents_in(project.rows("chat-1024"))] == [0, 0]
    assert project.rows("gpt2-1024")[0]["input_ids"] == [445, 220, 50256, 21831, 50256]
    assert "&#60;&#124;endoftext" in (project.root / "out/datasets/chat-1024/README.md").read_text()


@pytest.mark.slow
def test_a_vocabulary_with_no_capitals_gets_lower_case_unless_told_otherwise(project):
    project.write("zh.txt", text := "我们用 Python 和 GPU 训练。\n你好")
    said = project.run("build", "zh.txt", "--tokenizer", BERT_CHINESE, "--wwm", "sidecar").out
    (block,) = project.rows("bert-base-chinese-512")
    assert (block["text"], block["input_ids"]) == (text, ids_of(BERT_CHINESE, text.lower()))
    assert 100 not in block["input_ids"] and "unknown" not in said and "do_lower_case = true" in said
    assert "do_lower_case | True" in (project.root / "out/datasets/bert-base-chinese-512/README.md").read_text()
    told = Branch(options={"do_lower_case": False})
    assert not lower_case_if_needed(tokenizer(BERT_CHINESE), told)
