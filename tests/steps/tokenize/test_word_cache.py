"""The word cache, its hash table and its model, and nanotoken, against transformers."""

import json
import random
from itertools import count
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from reference import BERT, BERT_CHINESE, T5, XLMR, awkward_records, check_compact, engines, frozen, tokenizer
from tokenizers import Tokenizer, models, pre_tokenizers

from corpus_assets.arrays.ragged import Ragged
from corpus_assets.engine.traits import UNSPELLABLE
from corpus_assets.steps.pack.compact import pack_records
from corpus_assets.steps.tokenize.engines import ENGINES, Transformers, word_cache
from corpus_assets.steps.tokenize.engines.hash_table import KEY, HashTable
from corpus_assets.steps.tokenize.engines.normalizing import fast_normalizer, stands_alone
from corpus_assets.steps.tokenize.engines.pruned_unigram import PrunedUnigram
from corpus_assets.steps.tokenize.engines.vectorized import Vectorized
from corpus_assets.steps.tokenize.engines.word_cache import WordCache
from corpus_assets.steps.tokenize.freezing.probing import same_ids

SCRIPTS = [(0, 0x80), (0x80, 0x600), (0x600, 0x1200), (0x2000, 0x3400), (0x4E00, 0x5000), (0xE000, 0x110000)]


def by_the_model(plain, texts):
    """With the plain tokenizer's `encode` out of reach, so that the model itself must answer."""

    class OnlyForNothing:
        tokenizer, model_spec = plain.tokenizer, plain.model_spec

        def encode(self, words):
            assert not len(words)
            return plain.encode(words)

    return Vectorized(OnlyForNothing()).encode(Ragged.from_texts(texts)).to_lists().to_pylist()


def made_tokenizer(draw):
    pieces = sorted({"".join(draw.choices("abc▁", [4, 4, 1, 1], k=draw.randint(1, 4))) for _ in range(40)})
    scored = [(piece, -draw.choice([0.1, 0.2, 0.3, 0.6, 25])) for piece in pieces]  # paths tie, and rounding decides
    made = Tokenizer(models.Unigram([(UNSPELLABLE, 0), *scored], 0))
    made.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    return made


def made_texts(draw):
    return ["".join(draw.choices("abcx▁ #", [9, 9, 2, 1, 1, 2, 1], k=draw.randrange(20))) for _ in range(1000)]


@pytest.mark.parametrize("name", [BERT, BERT_CHINESE, T5, XLMR])
def test_the_models_equal_transformers(name):
    draw, plain = random.Random(name), engines(name)[1]("transformers")
    noise = [
        "".join(chr(draw.randrange(*draw.choice(SCRIPTS[:scripts]))) for _ in range(draw.randrange(9)))
        for scripts in draw.choices(range(1, len(SCRIPTS) + 1), k=4000)
    ]
    runs = [start + character * times for start in ("", " 1") for character in "0a哈.-▁ " for times in range(1, 110, 3)]
    texts = [*noise, *runs, *(word for text in awkward_records(0, 100) for word in text.split(" "))]
    expected = tokenizer(name)(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    assert plain.encode(Ragged.from_texts(texts)).to_lists().to_pylist() == expected
    if name in (T5, XLMR):
        assert by_the_model(plain, texts) == expected
    else:
        assert engines(name)[1]("nanotoken").encode(Ragged.from_texts(texts)).to_lists().to_pylist() == expected


@pytest.mark.parametrize("seed", range(8))
def test_the_models_equal_transformers_on_made_vocabularies(seed):
    made, texts = made_tokenizer(draw := random.Random(seed)), made_texts(draw)
    assert by_the_model(Transformers(made.to_str()), texts) == [row.ids for row in made.encode_batch(texts)]


@pytest.mark.parametrize("seed", range(8))
def test_an_abridged_vocabulary_gives_the_ids_of_the_whole(seed):
    made, texts = made_tokenizer(draw := random.Random(seed)), made_texts(draw)
    pruned = PrunedUnigram(json.loads(made.to_str()))
    expected = [made.encode(text).ids for text in texts]
    assert [pruned.encode_one(text.encode()).tolist() for text in texts] == expected
    pruned.expect_many_calls()
    assert [pruned.encode_one(text.encode()).tolist() for text in texts] == expected


def test_the_vocabulary_is_whole_again_for_cutting_many_long_records(monkeypatch):
    monkeypatch.setattr("corpus_assets.steps.pack.cut._MANY_BYTES", 1000)
    traits, shared = engines(XLMR)
    plain = shared("transformers")
    own = PrunedUnigram(json.loads(plain.tokenizer.to_str()) | {"model": plain.model_spec()})
    for words, is_whole in [(200, False), (2000, True)]:
        records = [" ".join(["fox"] * words)]
        blocks = pack_records(Ragged.from_texts(records), " ", lambda name: ENGINES[name](own, traits), traits, 14)
        check_compact(blocks.to_pylist(), records, XLMR, 16)
        assert (own.tokenizer.get_vocab_size() > 100_000) == is_whole
    assert own.spell([4842, 6, 147797]) == ["red", " ", "fox"]


def test_only_a_large_vocabulary_with_no_token_to_spell_is_abridged():
    assert [type(engines(name)[1]("transformers")) for name in (XLMR, T5)] == [PrunedUnigram, Transformers]
    spec = json.loads(made_tokenizer(random.Random(0)).to_str())
    spec["model"]["vocab"] += [[str(number), -9] for number in range(100_000)]
    assert PrunedUnigram.suits(spec)
    assert not PrunedUnigram.suits(spec | {"added_tokens": [{"id": 1, "content": "<br>"}]})


def test_an_abridged_vocabulary_spells_its_ids():
    assert engines(XLMR)[1]("transformers").spell([4842, 6, 147797, 4842]) == ["red", " ", "fox", " red"]


def test_blank_words_have_no_tokens():
    assert by_the_model(Transformers(made_tokenizer(random.Random(0)).to_str()), [" \t"] * 2000) == [[]] * 2000


@pytest.mark.parametrize(
    "change",
    [
        lambda spec: spec["model"].update(byte_fallback=True),
        lambda spec: spec["model"].update(unk_id=1),
        lambda spec: spec["pre_tokenizer"]["pretokenizers"][1].update(prepend_scheme="first"),
        lambda spec: spec.update(pre_tokenizer=None),
    ],
)
def test_another_kind_of_tokenizer_is_left_to_transformers(change):
    spec = json.loads(made_tokenizer(random.Random(0)).to_str())
    change(spec)
    assert Vectorized(Transformers(json.dumps(spec))).model is None


def test_a_very_long_word_keeps_its_place():
    plain = engines(T5)[1]("transformers")
    words = Ragged.from_texts(["red", "fox" * 9000, *map(str, range(2000))])
    assert same_ids(Vectorized(plain).encode(words), plain.encode(words))


@pytest.mark.parametrize("limits", [{}, {"_MOST_WORDS": 100, "_SLOT_BITS": 9}, {"_MOST_IDS": 700}])
def test_the_cache_tells_words_apart_and_may_forget_them(monkeypatch, limits):
    for name, value in (limits | {"_BATCH_BYTES": 600}).items():
        monkeypatch.setattr(word_cache, name, value)
    plain = engines(T5)[1]("transformers")
    alike = [" " + "x" * length + end for length in range(12, 19) for end in ("", "\0", "a", "b", "é")]
    texts = Ragged.from_texts([*awkward_records(6, 150), *alike, "x9" * 900, *alike])
    assert same_ids(WordCache(plain, frozen(T5)[0]).encode(texts), plain.encode(texts))


def test_the_cache_keeps_no_word_whose_ids_it_did_not_get(monkeypatch):
    plain, texts = engines(T5)[1]("transformers"), Ragged.from_texts(["the red quokka"])
    cache = WordCache(plain, frozen(T5)[0])
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Vectorized, "encode", Mock(side_effect=MemoryError))
        cache.encode(texts)
    assert cache.encode(texts).values.tolist() == [8, 1131, 546, 1825, 1258]


def test_slots_equal_a_dictionary():
    draw, table, known = np.random.default_rng(0), HashTable(8), {}
    for size in (0, 1, 30, 400, 400):
        pairs = draw.integers(1, 16, (size, 2))
        keys = [*map(tuple, pairs.tolist())]
        missing = table.find(pairs.view(KEY).ravel())[1]
        assert sorted(missing.tolist()) == [row for row, key in enumerate(keys) if key not in known]
        slots, new = table.add(pairs.view(KEY).ravel())
        assert sorted(keys[row] for row in new) == sorted({*keys} - {*known})
        assert slots.tolist() == [known.setdefault(key, slot) for key, slot in zip(keys, slots.tolist(), strict=True)]
    assert len({*known.values()}) == len(known) > 200


def test_normalizing_by_character_equals_the_normalizer():
    normalizer, draw = Tokenizer.from_pretrained(XLMR).normalizer, random.Random(5)  # transformers 5.0 swaps it
    joining = "\r\n\u0301\u200d\u0600\u0e33\uff9e\u1100\u1161한😀🏽🇷🇴\uffff"
    groups = ["aÉΣﬁ…， \t\0\x01\xad中\uf900ｶ", joining, [*map(chr, range(0xD800))]]
    texts = ["".join(draw.choice(draw.choice(groups)) for _ in range(draw.randrange(7))) for _ in range(20_000)]
    assert fast_normalizer(normalizer) != normalizer.normalize_str
    assert [*map(fast_normalizer(normalizer), texts)] == [*map(normalizer.normalize_str, texts)]


def test_a_character_that_stands_alone_is_a_grapheme():
    alone = pl.Series(["".join(filter(stands_alone, map(chr, range(0x32000))))])
    assert not alone.str.extract_all(r"[\p{gcb=CR}\p{gcb=EX}\p{gcb=ZWJ}\p{gcb=RI}\p{gcb=PP}\p{gcb=SM}]")[0].to_list()
    assert not alone.str.contains(r"[\p{gcb=L}\p{gcb=V}\p{gcb=T}]")[0]


@pytest.mark.parametrize("seed", range(8))
def test_nanotoken_equals_transformers_on_made_vocabularies(seed):
    draw = random.Random(seed)
    pieces = ["".join(draw.choices("abc▁", [4, 4, 1, 1], k=draw.randint(1, 4))) for _ in range(40)]
    tokens = dict.fromkeys(["[UNK]", *(draw.choice(["", "##"]) + piece for piece in pieces), "##a"])
    made = Tokenizer(models.WordPiece(dict(zip(tokens, count())), unk_token="[UNK]", max_input_chars_per_word=6))
    made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    plain, texts = Transformers(made.to_str()), Ragged.from_texts(made_texts(draw))
    assert same_ids(ENGINES["nanotoken"](plain, frozen(BERT)[0]).encode(texts), plain.encode(texts))
