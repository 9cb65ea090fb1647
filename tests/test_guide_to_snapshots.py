"""docs/snapshots-and-takedowns.md, as it is printed."""

import json
import re
import shlex
from pathlib import Path

import pytest
from reference import book, jsonl, web_page

PAGE = (Path(__file__).parents[1] / "docs/snapshots-and-takedowns.md").read_text("utf-8")


@pytest.mark.slow
def test_the_guide(project):
    project.write("raw/books/emma.txt", book(0, 30_000, "wrapped"))
    project.write("raw/web/forum.jsonl", jsonl(web_page(n, "Ana Pop" if n == 16 else "Ion") for n in range(30)))
    settings = project.write("corpus.toml", "tokenizers.gpt2.block_sizes = [64]\n[mix.pretrain]\n")
    project.run("build")
    printed, names = {}, {}
    for language, code in re.findall(r"```(sh|python|toml|text)\n(.*?)```", PAGE, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            settings.write_text(settings.read_text() + code)
        elif language == "text":
            project.write("takedowns.txt", code)
        else:
            for _, *arguments in map(shlex.split, code.splitlines()):
                printed[arguments[0], arguments[-1]] = project.run(*arguments).out

    description = json.loads(Path("runs/first/dataset.json").read_text())
    content, order = description["content"], description["stages"][0]["order"]
    assert names["state"] == {"dataset": f"{content}/train", "row": 48, "order": order}
    assert sum(tokens for _, tokens, _ in names["seen"].fetchall()) > 47 * 64
    assert re.search(r"^books/emma.txt:\d+-\d+$", printed["trace", "0:48"], re.MULTILINE)
    assert "  web/forum.jsonl:17\n" in printed["find", "runs/first"]
    assert project.published("runs/first-rebuilt/datasets/pretrain/data") == project.published("runs/first/data")
    assert "1 denied" in printed["build", "--prune"] and printed["find", "--json"] == ""
    project.run("build")
