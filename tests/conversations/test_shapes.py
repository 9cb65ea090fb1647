"""Conversations are read with no settings, and the dataset `text` keeps them."""

import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chats import WEATHER, as_lines, call, talk
from project import NO_TOKENIZERS

pytestmark = pytest.mark.no_runs
SYSTEM = {"role": "system", "content": "Be brief."}
CALLING = {"role": "assistant", "content": "", "tool_calls": [call(town="Iași")]}
RESULT = {"role": "tool", "content": '{"rain": false}'}
QUESTION, ANSWER = EXCHANGE = talk("Rain?", "No.")
UNLEARNED = [message | {"weight": 0} if message["role"] == "assistant" else message for message in EXCHANGE]


def said(*turns):
    return [{"from": role, "value": value} for role, value in turns]


SHAPES = [
    ({"messages": [SYSTEM, *EXCHANGE]}, [SYSTEM, *EXCHANGE]),
    ({"text": None, "conversation": [{"role": "User", "content": "Rain?", "ip": "1"}, ANSWER]}, EXCHANGE),
    ({"messages": json.dumps(EXCHANGE)}, EXCHANGE),
    ({"system": "Be brief.", "conversations": said(("human", "Rain?"), ("gpt", "No."))}, [SYSTEM, *EXCHANGE]),
    (
        {
            "conversations": said(
                ("human", "Rain?"),
                ("function_call", json.dumps(call(town="Iași")["function"])),
                ("observation", RESULT["content"]),
                ("gpt", "No."),
            )
        },
        [QUESTION, CALLING, RESULT, ANSWER],
    ),
    (
        {"messages": [QUESTION, CALLING | {"content": None}, RESULT | {"content": {"rain": False}}, ANSWER]},
        [QUESTION, CALLING, RESULT, ANSWER],
    ),
    (
        {"messages": talk("Rain?", [{"type": "reasoning", "text": "Look."}, {"type": "text", "text": "No."}])},
        [QUESTION, ANSWER | {"reasoning_content": "Look."}],
    ),
    ({"instruction": "Rain?", "input": "", "output": "No."}, EXCHANGE),
    ({"instruction": "Add.", "input": "1 2", "output": 3}, talk("Add.\n\n1 2", "3")),
    ({"instruction": "Rain?", "output": "No.", "history": [["Rain?", "No."]]}, EXCHANGE * 2),
    ({"text": " ", "messages": [], "instruction": "Rain?", "input": float("nan"), "output": "No."}, EXCHANGE),
    ({"messages": talk({"type": "text", "text": "Rain?"}, "No.")}, EXCHANGE),
    ({"prompt": "As JSON?", "completion": '[{"from": "Iași"}]'}, talk("As JSON?", '[{"from": "Iași"}]')),
    ({"instruction": None, "input": "Rain?", "output": "No."}, EXCHANGE),
    ({"instruction": None, "output": None, "prompt": "Rain?", "completion": "No."}, EXCHANGE),
    ({"prompt": [*EXCHANGE, QUESTION], "completion": [ANSWER]}, UNLEARNED + EXCHANGE),
    ({"messages": talk(" cafÃ© &amp; \ud83d\n", "  “é”\r\n")}, talk(" cafÃ© &amp; \ufffd\n", "  “é”\r\n")),
]


def build(project, settings="", code=0):
    project.write("corpus.toml", f"split.valid_fraction = 0\n{settings}\n{NO_TOKENIZERS}")
    return project.run("build", code=code)


def test_each_shape_in_json_and_json_lines(project):
    rows, expected = zip(*SHAPES, strict=True)
    project.write("raw/a.json", "\ufeff" + json.dumps(rows, indent=2).replace("\n", "\r\n"))
    project.write("raw/b.jsonl", as_lines([*rows, {"text": "cafÃ©", "prompt": "A", "completion": "B"}]))
    build(project, "read.document = 'file'")
    loaded = project.load("text")["train"]
    assert [*loaded["messages"]] == [*expected, *expected, None]
    assert [*loaded["text"]] == [""] * 2 * len(rows) + ["café"]
    assert project.status()["sources"]["main"]["train_documents"] == len(loaded)


def test_the_dataset_reads_as_the_same_conversations(project):
    project.write("raw/a.jsonl", as_lines([{"messages": [QUESTION, CALLING, RESULT, ANSWER], "tools": [WEATHER]}]))
    build(project)
    project.run("build", "out/datasets/text/data", "-o", "again")
    assert project.rows("text", out="again") == project.rows("text") and project.rows("text")[0]["tools"] == [WEATHER]


def test_the_null_keys_that_arrow_adds_are_gone(project):
    clock = {
        "type": "function",
        "function": {"name": "clock", "parameters": {"properties": {"zone": {"type": "string"}}}},
    }
    timing = {"role": "assistant", "content": "", "tool_calls": [call("clock", zone="UTC")]}
    rows = [
        {"messages": [QUESTION, one, RESULT, ANSWER], "tools": [tool]}
        for one, tool in [(CALLING, WEATHER), (timing, clock)]
    ]
    pq.write_table(pa.Table.from_pylist(rows), project.write("raw/a.parquet", ""))
    project.write("raw/a1.jsonl", as_lines(pa.Table.from_pylist(rows).to_pylist()))
    loaded = datasets.load_dataset(
        "json", data_files=str(project.write("rows.jsonl", as_lines(rows))), cache_dir="cache"
    )
    loaded["train"].to_parquet("raw/a2.parquet")
    pq.write_table(pa.table({"Prompt": ["Rain?"], "Completion": ["No."]}), project.write("raw/b.parquet", ""))
    project.write("raw/c.csv", "Instruction;Output\r\nRain?;No.\r\n")
    build(project)
    plain = {"messages": EXCHANGE, "tools": None}
    assert [{key: row[key] for key in plain} for row in project.rows("text")] == [*rows * 3, plain, plain]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"messages": [{"role": "critic", "content": "Hm"}, ANSWER]}, "unknown role 'critic'"),
        ({"messages": talk([{"type": "image_url", "image_url": {"url": "a.png"}}], "A cat.")}, "'image_url'"),
        ({"messages": talk("<image>Who?", "A cat."), "images": ["a.png"]}, "'images'"),
        (
            {"messages": [QUESTION, {"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{a"}]}]},
            "'arguments'",
        ),
        ({"messages": [QUESTION, "No."]}, "a turn is not a JSON object"),
        ({"messages": [{"role": "user", "parts": ["Rain?"]}, ANSWER]}, "has no 'content'"),
        ({"messages": [QUESTION | {"images": ["a.png"]}, ANSWER]}, "'images'"),
        ({"messages": [*EXCHANGE, QUESTION], "chosen": ANSWER, "rejected": ANSWER}, "preference data"),
        ({"chosen": EXCHANGE}, "Give each conversation as one row"),
    ],
)
def test_a_bad_conversation_is_named_with_its_line(project, row, problem):
    project.write("raw/a.jsonl", as_lines([{"messages": EXCHANGE}, row]))
    said = build(project, code=1).err
    assert "a.jsonl, line 2" in said and problem in said


def test_rows_that_have_a_text_too_are_read_as_conversations_on_request(project):
    project.write("raw/a.jsonl", as_lines([{"text": "Rain? No.", "messages": json.dumps(EXCHANGE)}]))
    project.write("raw/b.jsonl", as_lines([{"text": "Rain? No.", "instruction": "Rain?", "output": "No."}]))
    build(project, "read.text_column = 'messages'")
    assert [row["messages"] for row in project.rows("text")] == [EXCHANGE] * 2


def test_a_conversation_with_no_answer_is_counted(project):
    unanswered = [[QUESTION], talk("Rain?", " "), UNLEARNED, []]
    project.write("raw/a.jsonl", as_lines({"messages": messages} for messages in [EXCHANGE, *unanswered]))
    build(project)
    assert [(row["line"], row["reason"]) for row in project.dropped()] == [(line, "no_answer") for line in range(2, 6)]


def test_only_what_is_asked_for_is_repaired(project):
    project.write("raw/a.jsonl", as_lines([{"messages": talk(" “cafÃ©” &amp; e\u0301\n", "Acme")}]))
    for settings, question, answer in [
        ("replace = { Acme = 'A firm' }, uncurl_quotes = true", ' "cafÃ©" &amp; e\u0301\n', "A firm"),
        ("conversations = true", " “café” & é\n", "Acme"),
    ]:
        build(project, f"clean = {{ {settings} }}")
        assert project.rows("text")[0]["messages"] == talk(question, answer)
