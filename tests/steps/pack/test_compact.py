import random

import pytest
from reference import BERT, BERT_CHINESE, GPT2, PHRASES, ROBERTA, T5, XLMR, awkward_records, check_compact, frozen

from corpus_assets.arrays.ragged import Ragged
from corpus_assets.errors import SettingsError
from corpus_assets.steps.pack import cut
from corpus_assets.steps.pack.compact import pack_records


def pack(texts, name, size, joiner=" ", batch=7, **settings):
    traits, engine = frozen(name, **settings) if joiner == " " else frozen(name, joiner=joiner, **settings)
    room = size - traits.template_length
    return pack_records(Ragged.from_texts(texts), joiner, lambda _: engine, traits, room, batch).to_pylist()


@pytest.mark.parametrize("size", [40, 200])
@pytest.mark.parametrize(
    ("name", "joiner"),
    [
        *[(name, " ") for name in (GPT2, ROBERTA, BERT, BERT_CHINESE, T5, XLMR, PHRASES)],
        *[(GPT2, "\n"), (GPT2, "\n\n"), (GPT2, " | "), (GPT2, ""), (BERT_CHINESE, "")],
    ],
)
def test_blocks_are_exact_full_and_complete(name, joiner, size):
    records = awkward_records(size, 150)
    check_compact(pack(records, name, size, joiner), records, name, size, joiner)


@pytest.mark.parametrize("name", [GPT2, BERT])
@pytest.mark.parametrize("size", [40, 300])
def test_shortcuts_change_no_block(name, size):
    records = awkward_records(3, 80, longest=400)
    assert pack(records, name, size, batch=1000) == pack(records, name, size, engine="transformers")


@pytest.mark.parametrize("name", [GPT2, BERT, XLMR])
@pytest.mark.slow
def test_records_cut_in_step_treat_long_words_as_the_search_does(name, monkeypatch):
    rng = random.Random(7)
    long_words = [f"{part * times}." * 2 for part in ("information", "我们,", "zq-") for times in (6, 9, 14, 30)]
    records = [" ".join(rng.choices(["red", "foxes", *long_words], [200, 200] + [1] * 12, k=300)) for _ in range(40)]
    in_step = pack(records, name, 100, batch=1000)
    monkeypatch.setattr(cut, "_MOST_ROUNDS", 0)
    assert in_step == pack(records, name, 100, batch=1000)


def test_a_record_is_tokenized_in_its_place():
    assert pack(["red", "ness"], GPT2, 5) == [{"text": "red ness", "input_ids": [445, 299, 408]}]


def test_later_records_join_the_last_piece():
    blocks = pack(["one two three four five six", "red fox", "blue"], GPT2, 5)
    assert [block["text"] for block in blocks] == ["one two three four five", "six red fox blue"]


def test_a_long_record_opens_a_block_and_is_cut_between_words():
    blocks = pack(["a", "one two three antidisestablishmentarianism\nfour"], GPT2, 5)
    assert [block["text"] for block in blocks] == ["a", "one two three", "antidisestablishmentarianism", "\nfour"]


@pytest.mark.parametrize("name", [GPT2, BERT, XLMR])
@pytest.mark.parametrize("ending", ["\x01", ".", " a", "\na", "中", " 中."])
def test_the_last_record_may_overflow_by_its_last_character(name, ending):
    for words in range(124, 130):
        records = [" ".join(["word"] * words) + ending]
        check_compact(pack(records, name, 128), records, name, 128)


def test_a_word_that_fits_nowhere_fills_the_block_before():
    blocks = pack(["a 我们喜欢音乐"], BERT_CHINESE, 6)
    assert [block["text"] for block in blocks] == ["a 我们喜", "欢音乐"]


def test_a_character_that_fits_nowhere_is_an_error():
    with pytest.raises(SettingsError, match="larger block size"):
        pack(["𠮷"], GPT2, 2)
