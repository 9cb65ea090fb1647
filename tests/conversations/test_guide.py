"""docs/conversations.md, as it is printed."""

import json
import re
import shlex
from pathlib import Path

import pytest
from chats import as_lines, talk
from reference import book

PAGE = (Path(__file__).parents[2] / "docs/conversations.md").read_text("utf-8")


def printed(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.slow
def test_the_guide(project, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", project.root / "cache")
    (line,), (branch, mix), (with_trainer, with_trl) = map(printed, ["json", "toml", "python"])
    rows = [{"messages": talk(f"Where is pier {number}?", "Ask the harbour master.")} for number in range(3)]
    project.write("raw/chats.jsonl", line + as_lines([*rows, {"messages": talk("Read it.", book(0, 9000, "play"))}]))
    project.write("corpus.toml", branch)
    built, dropped = (project.run(*shlex.split(command)[2:]).out for command in printed("console"))
    assert "carry a loss" in built and json.loads(dropped)["line"] == 5

    for code in (with_trainer, with_trainer.split("arguments =")[0] + with_trl):
        exec(code, names := {})
        first, second = (step["loss"] for step in names["trainer"].state.log_history[:2])
        assert second < first / 2 and Path("model/chat_template.jinja").exists()
        labels = next(iter(names["trainer"].get_train_dataloader()))["labels"]
        learned = names["tokenizer"].decode(labels[labels != -100]).split("<|im_end|>")
        assert sorted(learned) == ["", *["Ask the harbour master."] * 3, "Hourly, from six."]

    Path("raw/chats.jsonl").rename(project.write("raw/chats/chats.jsonl", ""))
    project.write("raw/books/emma.txt", book(1, 9000, "wrapped"))
    project.write("corpus.toml", branch + mix)
    project.run("build")
    assert {row["source"]: all(row["loss_mask"]) for row in project.load("anneal")["train"]} == {
        "books": True,
        "chats": False,
    }
