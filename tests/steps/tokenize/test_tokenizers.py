import copy
import json
import sys

import ftfy
import pytest
from reference import (
    BERT,
    GPT2,
    PHRASES,
    ROBERTA,
    SENTENCES,
    SMOLLM,
    T5,
    XLMR,
    awkward_records,
    frozen,
    ids_of,
    tokenizer,
)
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from tokenizers.trainers import BpeTrainer
from transformers import LlamaTokenizer

from corpus_assets.arrays.joined import Joined
from corpus_assets.arrays.ragged import Ragged
from corpus_assets.config import Branch
from corpus_assets.errors import SettingsError
from corpus_assets.steps.tokenize.engines import engines_of
from corpus_assets.steps.tokenize.freezing.freeze import freeze
from corpus_assets.steps.tokenize.freezing.probing import same_ids
from corpus_assets.steps.tokenize.row_tokens import sample_agrees, tokenize


def encode(name, text, **settings):
    return frozen(name, **settings)[1].encode_one(text.encode()).tolist()


def refrozen(changed, **settings):
    definition, traits = freeze(changed, Branch(**settings))
    return traits, engines_of(definition, traits)(traits.engine)


@pytest.mark.parametrize("name", [GPT2, ROBERTA, BERT, T5, XLMR, SMOLLM, PHRASES])
def test_the_chosen_engine_equals_transformers(name):
    traits, engine = frozen(name)
    texts = [
        "",
        " a ",
        "a\n",
        "\nb",
        "a",
        ",b",
        'It ends.\nA well-kept "word," too?!\n\nU.S.',
        *awkward_records(1, 400),
    ]
    expected = [ids_of(name, text) for text in texts]
    for rows in engine.encode(Ragged.from_texts(texts)), [engine.encode_one(text.encode()) for text in texts]:
        assert [[*traits.prefix, *rows[row], *traits.suffix] for row in range(len(texts))] == expected


def test_a_bpe_that_gigatoken_refuses_runs_on_the_word_cache():
    changed = copy.deepcopy(tokenizer(SMOLLM))
    steps = [pre_tokenizers.Digits(individual_digits=True), changed.backend_tokenizer.pre_tokenizer]
    changed.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    (traits, engine), texts = refrozen(changed), awkward_records(1, 400)
    assert (traits.engine, traits.extra_split_points) == ("word cache", ',.;:!?"-\n')
    expected = changed(texts, split_special_tokens=True)["input_ids"]
    assert engine.encode(Ragged.from_texts(texts)).to_lists().to_pylist() == expected


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        (XLMR, "red fox", [4842, 6, 147797]),
        (T5, "-------", [3, 18, 14817, 14817]),  # the last bit of a score decides where the single dash goes
        (GPT2, "a<|endoftext|>b", [64, 27, 91, 437, 1659, 5239, 91, 29, 65]),
        (BERT, "a [SEP] b", [1037, 1031, 19802, 1033, 1038]),
    ],
)
def test_cases(name, text, ids):
    assert encode(name, text) == ids


@pytest.mark.parametrize("name", [GPT2, ROBERTA, BERT, T5, XLMR])
def test_literal_special_tokens_stay_text(name):
    specials = set(tokenizer(name).all_special_ids) - {tokenizer(name).unk_token_id if name == T5 else None}
    for token in tokenizer(name).all_special_tokens:
        assert not specials & set(encode(name, f"{token} a {token}b"))


@pytest.mark.parametrize("name", [T5, XLMR])
def test_cleaned_text_cannot_spell_the_new_name_of_a_special_token(name):
    definition, _ = freeze(tokenizer(name), Branch(name=name))
    for token in json.loads(definition)["added_tokens"]:
        for spelled in (token["content"], "".join(f"&#{ord(character)};" for character in token["content"])):
            text = ftfy.fix_text(f"a {spelled} b")
            assert encode(name, text) == tokenizer(name)(text, add_special_tokens=False)["input_ids"]


def test_special_tokens_can_be_parsed():
    assert encode(GPT2, "a<|endoftext|>b", parse_special_tokens=True) == [64, 50256, 65]


def test_truncation_and_padding_are_switched_off():
    changed = copy.deepcopy(tokenizer(BERT))
    changed.backend_tokenizer.enable_truncation(4)
    changed.backend_tokenizer.enable_padding(length=64)
    assert refrozen(changed)[1].encode_one(b"a b c d e f").tolist() == [1037, 1038, 1039, 1040, 1041, 1042]


@pytest.mark.parametrize("name", [GPT2, T5])
def test_added_tokens_keep_their_ids_behind_added_special_ones(name):
    changed = copy.deepcopy(tokenizer(name))
    changed.add_special_tokens({"pad_token": "<filler>"})
    changed.add_tokens(["zzyzx"])
    ids = refrozen(changed)[1].encode_one(b"<filler> zzyzx").tolist()
    assert ids[-1] == changed.convert_tokens_to_ids("zzyzx")
    assert changed.pad_token_id not in ids


@pytest.mark.parametrize("token", ["New York", AddedToken("<br>", rstrip=True)])
def test_an_added_token_that_spans_a_space_turns_the_shortcuts_off(token):
    changed = copy.deepcopy(tokenizer(GPT2))
    changed.add_tokens([token])
    assert not refrozen(changed)[0].splits_at_spaces


def test_real_tokenizers_take_the_fast_paths():
    assert frozen(GPT2)[0].engine == frozen(ROBERTA)[0].engine == "gigatoken"
    assert all(frozen(name)[0].splits_at_joiner for name in (GPT2, ROBERTA, BERT, T5, XLMR))
    assert [frozen(name)[0].engine for name in (BERT, T5, XLMR)] == ["nanotoken", "word cache", "word cache"]
    assert [frozen(name)[0].split_points for name in (GPT2, BERT, XLMR)] == ["clauses", "han", "spaces"]
    assert not frozen(PHRASES)[0].splits_at_spaces
    assert frozen(XLMR)[0].extra_split_points == "\n"


@pytest.mark.parametrize(
    ("name", "token", "text"),
    [(BERT, "node.js", "in node.js, too"), (BERT, "foo\u037ebar", "x foo;bar"), (SMOLLM, "a\nb\nc", "x a\nb\nc")],
)
def test_there_is_no_seam_inside_an_added_token(name, token, text):
    changed = copy.deepcopy(tokenizer(name))
    changed.add_tokens([token])
    ids = refrozen(changed)[1].encode(Ragged.from_texts([text])).values.tolist()
    assert ids == changed(text, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize(("options", "start"), [({}, " "), ({}, "\n"), ({"add_prefix_space": True}, "")])
def test_spans_of_one_text_have_the_ids_that_they_have_alone(options, start):
    _, engine = refrozen(type(tokenizer(GPT2)).from_pretrained(GPT2, **options))
    first, *rest = awkward_records(4, 200)
    spans = Ragged.from_texts([start + first, *(" " + text for text in rest)])
    assert same_ids(engine.encode_spans(spans), engine.encode(spans))


@pytest.mark.parametrize("name", [GPT2, BERT])
@pytest.mark.parametrize("texts", [[], [""], ["", "", "a", ""], ["a ", " ", " b", "\x01", "c\n", "\n"]])
def test_texts_in_one_call_stay_apart(name, texts):
    engine = frozen(name)[1]
    rows = engine.encode(Ragged.from_texts(texts)).to_lists().to_pylist()
    assert rows == [engine.encode_one(text.encode()).tolist() for text in texts]


def test_gigatoken_takes_a_tokenizer_with_added_tokens_and_a_prefix_space():
    changed = type(tokenizer(GPT2)).from_pretrained(GPT2, add_prefix_space=True)
    changed.add_tokens(["zzyzx"])
    (traits, engine), texts = refrozen(changed), ["zzyzx", "", "a", "a zzyzx", " b"]
    assert traits.engine == "gigatoken"
    assert engine.encode(Ragged.from_texts(texts)).to_lists().to_pylist() == changed(texts)["input_ids"]


def test_gigatoken_takes_a_tokenizer_like_llamas():
    made, bytes_ = Tokenizer(models.BPE()), [f"<0x{byte:02X}>" for byte in range(256)]
    made.pre_tokenizer = pre_tokenizers.Metaspace()
    made.train_from_iterator(SENTENCES, BpeTrainer(vocab_size=1500, special_tokens=["<unk>", "<s>", "</s>", *bytes_]))
    model = json.loads(made.to_str())["model"]
    llama = LlamaTokenizer(vocab=model["vocab"], merges=[*map(tuple, model["merges"])])
    (traits, engine), texts = refrozen(llama), awkward_records(7, 50)
    assert traits.engine == "gigatoken"
    rows = engine.encode(Ragged.from_texts(texts)).to_lists().to_pylist()
    assert rows == llama(texts, add_special_tokens=False)["input_ids"]


def test_works_without_gigatoken(monkeypatch):
    monkeypatch.setitem(sys.modules, "gigatoken", None)
    traits, engine = refrozen(tokenizer(GPT2))
    assert traits.engine != "gigatoken"
    assert engine.encode_one(b"red fox").tolist() == [445, 21831]


def test_a_tokenizer_with_dropout_is_refused():
    changed = copy.deepcopy(tokenizer(GPT2))
    changed.backend_tokenizer.model.dropout = 0.3
    with pytest.raises(SettingsError, match="dropout"):
        refrozen(changed)


def test_the_sample_finds_an_engine_that_disagrees():
    traits, engine = frozen(GPT2)
    records = Joined.of(Ragged.from_texts(awkward_records(2, 20, longest=9000)), " ")
    assert sample_agrees(tokenize(records, engine, traits), records, engine, traits)
    assert not sample_agrees(tokenize(records, frozen(ROBERTA)[1], traits), records, engine, traits)


@pytest.mark.parametrize(("token", "seams"), [("😀", "han"), ("é", "han"), ("音乐", "spaces")])
def test_only_an_added_token_with_chinese_in_it_rules_out_whole_word_masking(token, seams):
    changed = copy.deepcopy(tokenizer(BERT))
    changed.add_tokens([token])
    assert refrozen(changed)[0].split_points == seams
