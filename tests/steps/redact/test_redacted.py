"""Planted values are in nothing that a build leaves outside its store, and in nothing that a command prints."""

import gzip
import html
import json
import re
from pathlib import Path

import pytest
from labelled import made_up_key
from project import NO_TOKENIZERS
from reference import jsonl

ALL = "redact.kinds = ['email', 'ip', 'phone', 'secret']\n"
EMAIL, IP, PHONE, KEY = "zqxwv.kjyfb@vbnqz.example.com", "93.141.177.212", "+40 748 915 637", made_up_key("github")
VALUES = f"{EMAIL} {IP} {PHONE} {KEY}"
MARKERS = "<EMAIL> <IP> <PHONE> <SECRET>"
PIECES = re.compile(
    "|".join(["zqxw", "kjyfb", "vbnqz", r"93\W141", r"177\W212", "748 915", "915 637", KEY[4:12], KEY[-8:]]), re.I
)
QUIZ = "which planet is the largest in the solar system and how many moons"


def assert_nowhere(project, *printed):
    """Search what was printed, and all that is outside the store. The report is also read without its tags."""
    texts = {"printed": " ".join(printed)}
    for path in Path("out").rglob("*"):
        if path.is_file() and path.parts[1] != "store":
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            texts[path] = data.decode(errors="replace")
    texts["page"] = html.unescape(re.sub("<.*?>", "", texts[Path("out/report.html")]))
    assert any(str(name).endswith(".db") and "raw_text" in text for name, text in texts.items())
    for name, text in texts.items():
        assert not (found := PIECES.search(text)), (name, text[max(found.start() - 200, 0) : found.end() + 50])
    return texts["page"]


def test_planted_values_are_in_nothing_that_is_passed_on(project):
    rows = [{"text": f"Write to {VALUES} today.", "author": EMAIL, "year": 2020}]
    # Samples, examples and excerpts of cleaning cut these at every position of a value.
    rows += [{"text": f"{'drop ' * 40}"[: 130 + 23 * n] + f" {VALUES} cafÃ©"} for n in range(4)]
    rows += [{"text": f"A note {n} from {VALUES[: 30 + n]} {VALUES} cafÃ© {'x' * n} {VALUES}"} for n in (0, 15)]
    rows += [
        {"text": "Mail zqxwv.kjyfb&#64;vbnqz.example.com soon."},
        {"text": f"{QUIZ} {EMAIL} has it", "author": IP},
    ]
    rows += [{"text": "", "author": EMAIL}, {"text": f"Ask spam-{EMAIL} now."}]
    rows += [{"text": f"Page {n}.\nOur footer: {PHONE}"} for n in range(3)] + [
        {"text": "ok", "year": f"{'.' * 30} {EMAIL}"}
    ]
    project.write("raw/web/a.jsonl", "".join(json.dumps(row) + "\n" for row in rows) + f'{{"text": {EMAIL}\n')
    project.write("raw/web/b.warc", EMAIL)
    project.write(f"raw/held/{EMAIL}.txt", f"Held out: {VALUES}")
    project.write("quiz.jsonl", jsonl([f"{QUIZ} {EMAIL}"]))
    project.write(
        "corpus.toml",
        ALL
        + f"""
        read = {{ keep_columns = {{ author = "string", year = "int64" }}, on_bad_record = "skip" }}
        filter.drop_matching = '^drop|spam-[a-z]+|{IP}!'
        dedup = {{ method = "exact", against = ["quiz.jsonl"], max_line_repeats = 2 }}
        split.valid = ["held"]
        tokenizers.gpt2.block_sizes = [64]
        """,
    )
    built, dropped = project.run("build"), project.dropped()
    page = assert_nowhere(project, built.out, built.err, json.dumps(dropped), project.run("status", "--json").out)

    assert "No dropped record" in project.run("dropped", "--file", "web/a.jsonl", "--line", 1).err
    assert project.rows("text")[0] == {"id": 0, "text": f"Write to {MARKERS} today.", "author": "<EMAIL>", "year": 2020}
    assert project.texts("valid") == project.decoded("gpt2-64", "valid") == [f"Held out: {MARKERS}"]
    assert project.decoded("gpt2-64") == project.texts()
    assert {row["reason"] for row in dropped} == {"matched", "contaminated", "empty", "bad_record"}
    assert f"{QUIZ} <EMAIL> has it" in page and "Our footer: <PHONE>" in page and "… cafÃ©" in page
    assert (
        f"Write to {MARKERS}" in dict(project.materializations("clean_corpus"))["web"]["sample"].records[0].data["text"]
    )

    tally = {"email": 9, "ip": 6, "phone": 5, "secret": 5}
    assert project.status()["sources"]["web"]["rewritten"]["redacted"] == tally
    assert dict(project.materializations("redacted"))["web"].items() >= tally.items()
    assert "redacted: 10 email, 7 ip, 6 phone, 6 secret." in built.out


@pytest.mark.slow
def test_failures_quote_no_value(project):
    project.write("raw/json/a.jsonl", f'{{"text": {EMAIL}\n')
    project.write("raw/csv/a.csv", f"n,text\n{EMAIL},a,b\n")
    project.write("raw/keys/a.jsonl", json.dumps({KEY * 2: 1, EMAIL: 2}))
    project.write("raw/function/a.jsonl", jsonl([f"{'.' * 45} {PHONE}"]))
    project.write("mine.py", "def keep(text):\n    raise ValueError(text)")
    project.write("corpus.toml", ALL + "filter.function = 'mine.py:keep'\n" + NO_TOKENIZERS)
    failed = project.run("build", code=1)
    assert_nowhere(project, failed.out, failed.err, project.run("status").out)
    assert len(project.status()["failed"]) == 4 and "<PHONE>" in failed.err


@pytest.mark.slow
def test_dedup_and_held_out_text_see_the_markers(project):
    chapter = " ".join(f"word{n}" + f" {EMAIL}" * (n % 20 == 0) for n in range(200))
    project.write("raw/held/a.txt", chapter)
    project.write("raw/held/b.jsonl", jsonl([f"Ring {PHONE}."]))
    project.write("raw/web/a.jsonl", jsonl([f"Ring {PHONE}.", f"A start. {chapter}", f"To {EMAIL}", "To b@example.ro"]))
    project.write("corpus.toml", ALL + "dedup.method = 'exact'\nsplit.valid = ['held']\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.texts() == ["To <EMAIL>"]
    assert [row["reason"] for row in project.dropped()] == ["duplicate", "held_out", "duplicate"]


@pytest.mark.slow
def test_private_keys_go_whole_from_a_long_text_with_repeated_lines_and_the_rest_is_traced(project):
    logs = {
        name: "".join(f"Entry {n} of {name}\nA footer\n{made_up_key('pem', f'{name}{n}')}\n" for n in range(150))
        for name in "ab"
    }
    for name, log in logs.items():
        project.write(f"raw/{name}.txt", log)
    project.write("corpus.toml", ALL + "dedup.max_line_repeats = 1\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build")
    texts = project.texts()
    assert any(text.startswith("<SECRET>") for text in texts)  # a passage began inside a key
    # A cut may part a key's first line, or its last two, from the rest. Those tell nothing.
    lines = [line for text in texts for line in text.split("\n") if not re.match(r"<SECRET>$|-----|\w{10}==$", line)]
    assert lines == [f"Entry {n} of {name}" for name in "ab" for n in range(150)]
    raw = logs["a"].split("\n")
    traced = [raw[one["line"] - 1] for one in json.loads(project.run("trace", "text", "train", 0, "--json").out)]
    assert traced == texts[0].replace("<SECRET>", raw[2]).split("\n")


@pytest.mark.slow
def test_turning_it_on_and_off(project):
    project.write("raw/a.jsonl", jsonl([f"Write to {VALUES}", f"drop {VALUES}"]))
    settings = "filter.drop_matching = 'drop'\nsplit.valid_fraction = 0\n"
    project.write("corpus.toml", settings + "tokenizers.gpt2.block_sizes = [64]")
    project.run("build")
    before = project.published()
    project.write("corpus.toml", ALL + settings + NO_TOKENIZERS)  # the blocks stay, and are not kept up to date
    assert "datasets/gpt2-64 has files from before [redact]" in " ".join(project.run("build").out.split())
    assert project.texts() == [f"Write to {MARKERS}"] and len(project.status()["warnings"]) == 1
    assert not PIECES.search(re.sub("<.*?>", "", Path("out/report.html").read_text()))
    project.write("corpus.toml", "redact.kinds = []\n" + settings + "tokenizers.gpt2.block_sizes = [64]")
    project.run("build")
    assert project.published() == before
    project.write("corpus.toml", "redact.kinds = ['mail']")
    assert "'email', 'ip', 'phone' or 'secret', not 'mail'" in project.run("build", code=2).err


@pytest.mark.parametrize("quote", ["", pytest.param("> ", marks=pytest.mark.slow)])
def test_a_private_key_that_many_documents_have_is_not_shown_as_repeated_lines(project, quote):
    key = made_up_key("pem").split("\n")
    quoted = "\n".join(quote + line for line in key)
    project.write("raw/a.jsonl", jsonl(f"Post {n}\n{quoted}\nA footer" for n in range(3)))
    project.write("corpus.toml", ALL + "dedup.max_line_repeats = 2\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.texts() == [f"Post {n}\n{quote}<SECRET>" for n in range(3)]
    passed_on = b"".join(path.read_bytes() for path in Path("out").rglob("*.*") if path.suffix in (".html", ".db"))
    assert b"A footer" in passed_on and not [line for line in key[1:-1] if line.encode() in passed_on]


@pytest.mark.no_runs
def test_lines_that_are_only_markers_are_traced_after_a_key(project):
    project.write("raw/a.txt", f"Keys\n{made_up_key('pem')}\n{EMAIL}\n\n{PHONE}\nBye")
    project.write("corpus.toml", ALL + "split.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.texts() == ["Keys\n<SECRET>\n<EMAIL>\n\n<PHONE>\nBye"]
    traced = json.loads(project.run("trace", "text", "train", 0, "--json").out)
    assert [one["line"] for one in traced] == [1, 2, 10, 12, 13]


@pytest.mark.no_runs
def test_a_dropped_record_is_found_by_its_raw_or_its_redacted_column(project):
    texts = ["kept", "", "drop", "kept"]  # dropped by cleaning, before redaction and after it
    rows = [{"text": text, "by": by} for by in (EMAIL, "ana@example.ro", None) for text in texts]
    rows += [{"text": "blocked", "url": f"http://{IP}/"}]
    project.write("raw/a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.write("hosts.txt", IP)
    settings = "read.keep_columns = ['by']\ndedup.method = 'exact'\n"
    settings += "filter = { drop_matching = 'drop', block_domains = ['hosts.txt'] }\n"
    project.write("corpus.toml", ALL + settings + NO_TOKENIZERS)
    project.run("build")
    assert [row["line"] for row in project.dropped("--where", f"by={EMAIL}")] == [2, 3, 4]
    assert [row["line"] for row in project.dropped("--where", "by=<EMAIL>")] == [*range(2, 9)]
    assert project.dropped()[-1]["measured"] == {"domain": "<IP>"}
    assert not PIECES.search(Path("out/report.html").read_text())
