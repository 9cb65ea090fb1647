"""Conversations among plain text, and through each of the other features."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from chats import CHANNELS, CHATML, WEATHER, as_lines, by_marks, call, conversations, documents, marked, stock, talk
from reference import SENTENCES, book, jsonl

from corpus_assets import CausalCollator, Loader

slow, no_runs = pytest.mark.slow, pytest.mark.no_runs
ROWS = conversations(3, 60, awkward=False)


def expected(chat, rows, size):
    found = (by_marks(chat.model, row, marked(CHATML)) for row in rows)
    return sorted(document for document in found if len(document[0]) <= size)


@no_runs
def test_a_conversation_is_never_cut_and_one_that_is_too_long_is_counted(chat):
    said = chat.build(ROWS, "tokenizers.t.packing = 'concat'\ncompute.chunk_mb = 0.01", size=256).out
    fitting = expected(chat, ROWS, 256)
    assert sorted(chat.documents(size=256)) == fitting and 10 < len(fitting) < 50
    share = np.mean([learned for _, mask in fitting for learned in mask])
    assert f"{share:.1%} of the tokens carry a loss. Conversations dropped: {60 - len(fitting)} too_long." in said
    assert chat.project.status()["datasets"]["t-256"]["dropped"] == {"too_long": 60 - len(fitting)}

    lengths = {line: len(by_marks(chat.model, row, marked(CHATML))[0]) for line, row in enumerate(ROWS, 1)}
    listed = {row["line"]: row["measured"]["tokens"] for row in chat.project.dropped("--reason", "too_long")}
    assert listed == {line: tokens for line, tokens in lengths.items() if tokens > 256}
    assert [row["dataset"] for row in chat.project.dropped("--line", min(listed))] == ["t-256"]
    assert sorted(origin["line"] for origin in chat.project.traced("t-256", "train", ":")) == sorted(
        {*lengths} - {*listed}
    )
    said = chat.build(None, size=8).out
    assert "60 too_long" in said and "datasets/t-8" not in said


@no_runs
def test_a_dropped_conversation_is_counted_though_no_block_changes(chat):
    for count in (1, 2):
        assert f"Conversations dropped: {count} too_long" in chat.build(ROWS[:count], size=8).out
    assert [row["line"] for row in chat.project.dropped()] == [1, 2]


@no_runs
def test_plain_text_and_conversations_share_a_source_and_a_mix(chat):
    project, long_text = chat.project, book(0, 20_000, "play")
    project.write("raw/chat/b.txt", long_text)
    project.write("raw/chat/c.jsonl", jsonl(["First."]) + as_lines(ROWS[50:]) + jsonl(["Last."]))
    project.write("raw/web/a.jsonl", jsonl(SENTENCES))
    chat.build(ROWS[:50], "mix.m = {}\ncompute.chunk_mb = 0.008\nshards.size_mb = 0.02")
    assert sorted(one for one in chat.documents() if 0 in one[1]) == expected(chat, ROWS, 512)
    plain = [ids for ids, mask in chat.documents() if 0 not in mask]
    assert sum(map(len, plain)) == sum(
        len(chat.model(text)["input_ids"]) + 1 for text in [long_text.strip(), "First.", "Last."]
    )
    web = project.rows("t-512", "train", "web")
    assert all(row["loss_mask"] == [1] * 512 for row in web[:-1]) and len(web) > 1

    mix = project.load("m")["train"]
    assert sorted(documents(mix)) == sorted(chat.documents() + chat.documents("web"))
    batch = next(iter(Loader("out/datasets/m", batch_size=4, collate_fn=CausalCollator(return_tensors="np"))))
    for row, labels in zip(mix.select(range(4)), batch["labels"], strict=True):
        is_learned = np.array(row["loss_mask"], bool)
        is_learned[np.cumsum(row["seq_lengths"])[:-1]] = False
        assert labels[: len(is_learned)].tolist() == np.where(is_learned, row["input_ids"], -100).tolist()

    hits = project.found(ROWS[55]["messages"][-2]["content"]) + project.found("Last.")
    assert {(hit["dataset"], hit["file"], hit["line"]) for hit in hits} >= {
        (dataset, "chat/c.jsonl", line) for dataset in ("text", "t-512", "m") for line in (12,)
    }
    assert ("text", "chat/c.jsonl", 7) in {(hit["dataset"], hit["file"], hit["line"]) for hit in hits}


def test_the_first_conversation_gives_all_sources_a_mask_and_the_last_takes_it_away(chat):
    project = chat.project
    project.write("raw/web/a.jsonl", jsonl(SENTENCES))
    chat.build([{"text": "No talk."}], "mix.m = {}")
    before, ids = project.published(), [row["input_ids"] for row in project.rows("t-512", "train", "web")]
    chat.build([{"messages": talk("Hi", "Hello")}], "mix.m = {}")
    assert [row["input_ids"] for row in project.rows("t-512", "train", "web") if row["loss_mask"]] == ids
    assert not project.status()["stale"] and not project.failed_checks()
    project.assert_as_fresh()

    (metadata,) = (entries for key, entries in project.materializations("t/block_shards")[2:] if "chat" in key)
    assert [row.data["text"] for row in metadata["conversation"].records if row.data["loss"]] == ["Hello<|im_end|>"]
    assert "<mark>Hello&lt;|im_end|&gt;</mark>" in Path("out/report.html").read_text()
    chat.build([{"text": "No talk."}], "mix.m = {}")
    assert project.published() == before


@no_runs
def test_an_edited_template_tokenizes_only_conversations_again(chat):
    chat.project.write("raw/web/a.jsonl", jsonl(SENTENCES))
    chat.build(ROWS, chat.with_template(stock(CHATML)))
    chat.with_template("\ufeff" + stock(CHATML).replace("tools\n", "functions\r\n"))
    assert {source for asset, source in chat.project.would_run() if asset == "t/tokenized"} == {"chat"}
    chat.project.run("build")
    assert any(text.startswith("<|im_start|>functions\n[") for text in chat.shown())
    chat.project.assert_as_fresh()


@no_runs
def test_curation_keeps_or_drops_a_conversation_whole(chat):
    quiz = "Which river runs through the old town of seven bridges and nine towers in the far north?"
    chat.project.write("denied.txt", "secret plan")
    chat.project.write("quiz.jsonl", jsonl([quiz]))
    shared = {"role": "system", "content": " ".join(SENTENCES[:40])}
    calling = {"role": "assistant", "tool_calls": [call(town="the SECRET\nplan")]}
    kept = [
        [shared, *talk(question, "Sure!\n" + answer)]
        for question, answer in zip(SENTENCES[40:44], SENTENCES[50:], strict=False)
    ]
    dropped = {
        "denied": [*talk("Where to?"), calling],
        "contaminated": talk("Hello there", "Hi", quiz, "No idea"),
        "too_short": talk("A", "B"),
        "matched": talk("Is this all fine?", "Yes", "And now?", "As an AI, I cannot tell."),
        "near_duplicate": kept[0],
    }
    filters = "filter = { deny = ['denied.txt'], min_chars = 9, drop_matching = 'As an AI' }\n"
    dedup = "dedup = { method = 'minhash', against = ['quiz.jsonl'], max_line_repeats = 2 }\n"
    chat.build([{"messages": messages} for messages in [*kept, *dropped.values()]], filters + dedup, size=4096)
    assert [(row["line"], row["reason"]) for row in chat.project.dropped()] == [*enumerate(dropped, 5)]
    assert chat.messages() == kept and len(chat.documents(size=4096)) == 4
    assert not chat.project.found("secret plan")


@no_runs
def test_redaction_reaches_each_string_and_leaves_the_rest(chat):
    def row(address):
        calling = {"role": "assistant", "content": "", "thinking": address, "tool_calls": [call(to={address: [7]})]}
        tool = {"type": "function", "function": WEATHER["function"] | {"description": f"Ask {address}"}}
        question, answer = talk(f"  Mail\n{address}\n", "Done.")
        return {"messages": [question, calling, {"role": "tool", "content": address}, answer], "tools": [tool]}

    rows = [row("ana@example.ro") | {"by": "ion@example.ro"}, {"text": "Ask ana@example.ro"}]
    chat.build(rows, "redact = {}\nread.keep_columns = ['by']")
    first, second = chat.project.rows("text")
    assert first == {"id": 0, "text": "", "by": "<EMAIL>", **row("<EMAIL>")} and second["text"] == "Ask <EMAIL>"
    assert chat.project.status()["sources"]["chat"]["rewritten"]["redacted"]["email"] == 7
    assert not chat.project.found("example.ro") and "example.ro" not in Path("out/report.html").read_text()


@no_runs
def test_the_json_of_calls_and_results_hides_nothing(chat):
    def row(arguments, result):
        calling = {"role": "assistant", "content": "", "tool_calls": [call(**arguments)]}
        return {"messages": [*talk("Go."), calling, {"role": "tool", "content": json.dumps(result)}]}

    chat.project.write("denied.txt", "José Müller")
    private = {"ana@example.ro": "admin", "ion@example.ro": "guest", "phone": 5551234, "size": 5551234}
    chat.build(
        [row({}, {"by": "José\nMüller"}), row(private, ["To\nana@example.ro"])],
        "redact = {}\nfilter.deny = ['denied.txt']",
    )
    hidden = {"<EMAIL>": "admin", "<EMAIL> 1": "guest", "phone": "<PHONE>", "size": 5551234}
    assert chat.messages() == [row(hidden, ["To\n<EMAIL>"])["messages"]]


@no_runs
def test_a_system_prompt_that_validation_shares_holds_nothing_out(chat):
    shared = {"role": "system", "content": " ".join(SENTENCES[:40])}
    rows = [{"messages": [shared, *talk(question, "Yes.")]} for question in SENTENCES[40:44]]
    chat.project.write("raw/dev/a.jsonl", as_lines(rows[:1]))
    chat.build(rows, "split.valid = ['dev']\nclean.by_source.chat.uncurl_quotes = true", size=4096)
    assert [row["line"] for row in chat.project.dropped()] == [1]


@no_runs
@pytest.mark.parametrize("export", ["bin", "megatron"])
def test_an_export_is_refused(chat, export):
    chat.project.write("raw/web/a.jsonl", jsonl(SENTENCES))
    said = chat.build(ROWS[:3], f"tokenizers.t.exports = ['{export}']\nmix.m = {{}}", code=2).err
    assert "cannot carry the loss mask of the conversations in chat" in said
    assert {path.relative_to(f"out/{export}").parts[:2] for path in Path("out", export).rglob("*.bin")} == {
        ("t", "web")
    }


@slow
def test_a_snapshot_keeps_the_template_and_its_date(chat):
    project = chat.project
    project.write("raw/web/a.jsonl", jsonl(SENTENCES))
    settings = chat.with_template(stock(CHANNELS)) + "tokenizers.t.shard_format = 'jsonl'\nmix.web.sources = ['web']"
    chat.build(ROWS, settings)
    assert all(f"It is {date.today():%d %B %Y}." in text for text in chat.shown())
    (traits,) = Path("out/store/tokenizers").glob("*.traits.json")
    traits.write_text(json.dumps(json.loads(traits.read_text()) | {"loaded_on": "2020-02-03"}))
    project.run("build")
    assert all("It is 03 February 2020." in text for text in chat.shown())
    for dataset in ("t-512", "web"):
        project.run("snapshot", dataset, f"runs/{dataset}")
        project.run("build", "-c", f"runs/{dataset}/corpus.toml")
        assert project.published(f"runs/{dataset}/data") == project.published(
            f"runs/{dataset}-rebuilt/datasets/{dataset}/data"
        )
    assert Path("runs/t-512/tokenizer/chat_template.jinja").read_text() == stock(CHANNELS)


def test_the_collator_refuses_rows_that_trl_has_stripped():
    with pytest.raises(ValueError, match="skip_prepare_dataset"):
        CausalCollator(return_tensors="np")([{"input_ids": [1, 2], "labels": [1, 2], "seq_lengths": [2]}])
