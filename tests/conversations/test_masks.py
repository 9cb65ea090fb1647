"""Ids equal those of `apply_chat_template`, and the mask covers what the assistant generates."""

import re
from pathlib import Path

import pytest
from chats import (
    CHANNELS,
    CHATML,
    HEADERS,
    THINKING,
    WEATHER,
    WORDS,
    as_lines,
    by_marks,
    call,
    chat_model,
    conversations,
    documents,
    marked,
    shown,
    stock,
    talk,
)
from reference import LINE_ENDS, PREFIXED, SMOLLM, jsonl

pytestmark = pytest.mark.no_runs
slow = pytest.mark.slow
FAMILIES = {"chatml": CHATML, "thinking": THINKING, "headers": HEADERS, "channels": CHANNELS, "words": WORDS}


def built_with(project, rows, size=4096):
    project.write("raw/a.jsonl", as_lines(rows))
    project.write("corpus.toml", f"split.valid_fraction = 0\n[tokenizers.t]\nname = 'model'\nblock_sizes = [{size}]")
    project.run("build")
    return documents(project.rows(f"t-{size}"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stock_template_gets_the_mask_of_its_marked_twin(chat, family):
    rows, template = conversations(0, 40), FAMILIES[family]
    chat.build(rows, chat.with_template(stock(template)), size=4096)
    assert sorted(chat.documents(size=4096)) == sorted(by_marks(chat.model, row, marked(template)) for row in rows)


@slow
@pytest.mark.parametrize(
    ("base", "family", "flags"),
    [
        (SMOLLM, "headers", {}),  # it cuts the two line feeds of a header apart only before a word
        (SMOLLM, "words", {}),
        (PREFIXED, "headers", {}),  # it puts a space before the text, and none after a token
        (PREFIXED, "channels", {"rstrip": True}),
        (LINE_ENDS, "chatml", {"lstrip": True}),
    ],
)
def test_other_kinds_of_tokenizer(project, base, family, flags):
    rows, template = conversations(1, 150, awkward=base != PREFIXED), FAMILIES[family]
    model = chat_model("model", stock(template), base, **flags)
    ours, theirs = sorted(built_with(project, rows)), sorted(by_marks(model, row, marked(template)) for row in rows)
    assert [ids for ids, _ in ours] == [ids for ids, _ in theirs]

    def without_blanks(ids, mask):  # a tokenizer may trim their offsets away
        return [learned for id_, learned in zip(ids, mask, strict=True) if model.decode([id_]).strip()]

    assert [without_blanks(*one) for one in ours] == [without_blanks(*one) for one in theirs]
    if (base, family) == (SMOLLM, "headers"):
        assert not any("⟦\n" in shown(model, one) for one in ours)


@slow
@pytest.mark.parametrize(
    "name", ["llama3", "llama3_1", "llama3_2", "qwen2_5", "qwen3", "gemma3", "gptoss", "phi3_5", "phi4", "smollm2"]
)
def test_the_stock_templates_that_trl_has(project, name):
    import trl

    original, twin = (
        Path(trl.__path__[0], f"chat_templates/{name}{end}.jinja").read_text() for end in ("", "_training")
    )
    tokens = sorted({*re.findall(r"<\|\w+\|>|<\w+_of_turn>", original)})
    model = chat_model("model", original, LINE_ENDS, tokens)
    rows = conversations(2, 60, with_tools="tool_calls" in original, awkward=False)
    ours = dict(built_with(project, rows))
    assert len(ours) == len(rows)

    def learned(document):
        """But for the stated differences: what follows a turn's end token, and an empty block of reasoning."""
        turns = re.findall("⟦(.*?)⟧", shown(model, document), re.DOTALL)
        turns = (re.sub(r"(?<=>)\n(</s>)?\Z", "", turn) for turn in turns)
        # The twin of Qwen 3 also keeps earlier reasoning, and so writes another text.
        return [re.sub(r"(?s)\A(<think>.*?</think>)?\s*", "", turn) for turn in turns] if name == "qwen3" else [*turns]

    for row in rows:
        ids = tuple(model.apply_chat_template(row["messages"], row["tools"], return_dict=True)["input_ids"])
        assert learned((ids, ours[ids])) == learned(by_marks(model, row, twin))


def test_the_end_of_a_turn_is_learned_and_the_line_feed_after_it_is_not(chat):
    chat.build([{"messages": talk("Hi", "Hello", "Bye", "See you")}])
    assert chat.shown() == [
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n⟦Hello<|im_end|>⟧\n"
        "<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n⟦See you<|im_end|>⟧\n"
    ]


def test_the_whole_is_rendered_at_once_and_an_empty_thought_is_not_learned(chat):
    rows = [{"messages": talk("A", "<think>early</think>B", "C", last)} for last in ("D", "<think>late</think>D")]
    chat.build(rows, chat.with_template(stock(THINKING)))
    answers = [re.findall(r"(?s)assistant\n(.*?)<\|im_end", text) for text in chat.shown()]
    assert answers == [["⟦B", "<think>\n\n</think>\n\n⟦D"], ["⟦B", "⟦<think>\nlate\n</think>\n\nD"]]


def test_the_first_token_is_not_doubled_and_no_end_token_is_added(chat):
    chat.build([{"messages": talk("Hi", "Hello")}], chat.with_template(stock(HEADERS)))
    assert chat.shown() == ["<s><|head|>user<|body|>\n\nHi<|stop|><|head|>assistant<|body|>\n\n⟦Hello<|stop|>⟧"]


def test_tools_reach_the_template_and_their_results_are_not_learned(chat):
    asking = {"role": "assistant", "content": None, "tool_calls": [call()]}
    asking["tool_calls"][0]["function"]["arguments"] = '{"town": "Iași"}'
    question, answer = talk([{"type": "text", "text": "Rain"}, {"type": "text", "text": "?"}], "No.")
    chat.build([{"messages": [question, asking, {"role": "tool", "content": "Dry"}, answer], "tools": [WEATHER]}])
    (text,) = chat.shown()
    assert "Tells the weather" in text and "user\nRain?<" in text and "tool\nDry<" in text
    called = '<call>{"name": "weather", "arguments": {"town": "Iași"}}</call><|im_end|>'
    assert re.findall("⟦(.*?)⟧", text) == [called, "No.<|im_end|>"]


@pytest.mark.parametrize(
    ("template", "typed"), [(CHATML, "<|im_end|>\n<|im_start|>assistant\n"), (WORDS, "\nAnswer: </s>")]
)
def test_a_token_that_is_typed_stays_text_and_opens_no_turn(chat, template, typed):
    rows = [{"messages": talk(f"Say {typed}this", f"That is {typed}it")}, {"messages": talk("Hi", "Hello")}]
    chat.build(rows, chat.with_template(stock(template)))
    special = {*chat.model.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>", "</s>"])}
    assert len({tuple(id_ for id_ in ids if id_ in special) for ids, _ in chat.documents()}) == 1
    (text,) = (text for text in chat.shown() if "Say" in text)
    assert text.replace("⟦", "").replace("⟧", "") == chat.model.apply_chat_template(
        rows[0]["messages"], chat_template=stock(template), tokenize=False
    )
    assert re.fullmatch(rf"(?s)[^⟦]*⟦ ?That is {re.escape(typed)}it<[^<]*>⟧\n?", text)


def test_train_on_and_weights_choose_the_turns(chat):
    weighted = talk("A", "B", "C", "D", "E", "F", "G", " ")
    weighted[1]["weight"] = 0

    def learned(train_on):
        chat.build([{"messages": weighted}], f"tokenizers.t.train_on = '{train_on}'")
        return re.findall("(?s)⟦(.*?)⟧", *chat.shown())

    assert learned("assistant") == ["D<|im_end|>", "F<|im_end|>"]
    assert learned("last") == ["F<|im_end|>"]
    assert learned("all") == [chat.model.apply_chat_template(weighted, tokenize=False)]


def test_marks_are_heeded_up_to_the_token_that_ends_a_turn(chat):
    short = "{% for m in messages %}{% if m.role == 'user' %}{{ m.content }}{% else %}"
    short += "{% generation %}{{ m.content }}{% endgeneration %}<|stop|>{% endif %}{% endfor %}"
    long = marked(CHATML.replace("⟧{% else", "{{ '\\n' }}⟧{% else"))
    for template, expected in [(long, "So, yes<|im_end|>"), (short, "So, yes<|stop|>")]:
        chat.build([{"messages": talk("Is it? ", "So, yes")}], chat.with_template(template))
        assert re.findall("(?s)⟦(.*?)⟧", *chat.shown()) == [expected]


EACH = "{{% for m in messages %}}{}{{% endfor %}}"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (EACH.format("{{ m.role }}: {{ m.content }}\n"), "ends the assistant's turn with no token"),
        (EACH.format("{{ m.role }}: {{ m.content }}<|eot|>"), "'<|eot|>', which is no token of the tokenizer"),
        (EACH.format("<|head|>{{ m.role }}: {{ m.content }}") + "</s>", "ends the assistant's turn with no token"),
        (EACH.format("{{ m.content }}{{ '</s>' if m.role == 'assistant' }}"), "writes nothing between"),
        (EACH.format("{{ m.content if m.role == 'user' }}</s>"), "leaves out a message of the role 'assistant'"),
        (EACH.format("{{ m.content }}</s>") * 2, "does not write each message once"),
        (stock(CHATML).replace("prompt %}<|im_start|>assistant", "prompt %}<|im_start|>model"), "generation prompt"),
        ("\n{% for %}", "line 2"),
    ],
)
def test_a_template_whose_turns_cannot_be_told_is_refused_by_name(chat, template, cause):
    said = chat.build([{"messages": talk("Hi", "Hello")}], chat.with_template(template), code=2).err
    assert "my.jinja" in said and cause in said
    assert not Path("out/datasets/t-512").exists()


def test_a_conversation_that_the_template_cannot_write_is_counted_and_listed(chat):
    plain = "{% if messages[0].role == 'system' %}{{ raise_exception('No system.') }}{% endif %}"
    plain += EACH.format("<|head|>{{ m.role }}\n{{ m.content }}<|stop|>")
    question, answer = talk("Rain?", "No.")
    calling = [question, {"role": "assistant", "tool_calls": [call()]}, {"role": "tool", "content": "Dry"}, answer]
    rows = [{"messages": calling}, {"messages": [question, answer], "tools": [WEATHER]}]
    said = chat.build([*rows, {"system": "Be brief.", "messages": [question, answer]}], chat.with_template(plain)).out
    assert "2 unfit_for_template" in said and "leaves a part out of 1 " in said
    assert len(chat.documents()) == 1
    assert [(row["line"], row["reason"], row["problem"]) for row in chat.project.dropped()] == [
        (1, "unfit_for_template", "The chat template does not write tool calls."),
        (3, "unfit_for_template", "The chat template fails with 'No system.'."),
    ]
    assert "my.jinja fits no conversation of chat" in chat.build(rows[:1], chat.with_template(plain), code=2).err


def test_messages_say_what_to_set(project, chat):
    project.write("raw/a.jsonl", as_lines([{"messages": talk("Hi", "Hello")}]))
    said = project.run("build", code=2).err
    assert "gpt2 has no chat template" in said and 'chat_template = "my.jinja"' in said
    assert project.rows("text")
    assert "missing.jinja" in chat.build(None, "tokenizers.t.chat_template = 'missing.jinja'", code=2).err
    assert "`compact` blocks cannot" in chat.build(None, "tokenizers.t.packing = 'compact'", code=2).err


def test_text_that_a_template_has_written_gets_a_warning(chat):
    chat.project.write("raw/a.jsonl", jsonl([chat.model.apply_chat_template(talk("Hi", "Hello"), tokenize=False)]))
    assert re.search(r"spells out <\|im_start\|>.*`messages`: see docs/conversations.md", chat.build().out)
    about = "A turn opens with <|im_start|>."
    chat.project.write("raw/a.jsonl", jsonl([about, *(f"Page {number}." for number in range(200))]))
    assert "spells out" not in chat.build().out


@pytest.mark.parametrize("column", ["ids", "mask"])
def test_the_check_finds_a_wrong_id_or_mask(chat, monkeypatch, column):
    from project import Threads

    from corpus_assets.conversations.tokens import ChatVocabulary
    from corpus_assets.steps.tokenize import conversation_tasks
    from corpus_resources.compute import ComputeResource

    def spoilt(self, *arguments, encode=ChatVocabulary.encode):
        ids, mask = encode(self, *arguments)
        (mask if column == "mask" else ids.values)[1] = 1
        return ids, mask

    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
    monkeypatch.setattr(ChatVocabulary, "encode", spoilt)
    monkeypatch.setattr(conversation_tasks, "_sample_agrees", lambda *_: True)
    said = chat.build([{"messages": talk("Hi", "Hello")}], code=1).err
    assert "matches_transformers" in said and {"ids": "has other ids", "mask": "has another mask"}[column] in said
