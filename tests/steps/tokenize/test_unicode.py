"""Every engine gives transformers' ids for every Unicode scalar, whatever stands beside it."""

import unicodedata
from functools import cache

import numpy as np
import pytest
import tokenizers
from reference import BERT, GPT2, SMOLLM, XLMR, engines, ids_of, tokenizer
from tokenizers import normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from corpus_assets import pack
from corpus_assets.arrays.ragged import Ragged
from corpus_assets.config import Branch
from corpus_assets.steps.tokenize.engines import engines_of
from corpus_assets.steps.tokenize.freezing.freeze import freeze

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
# The patterns that these tokenizers publish.
PATTERNS = {
    "GPT-2": None,
    "Qwen 2 with NFC": rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "o200k": rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
}


@cache
def revealing(name):
    """A byte-level BPE that merges every byte with the ASCII beside it, so that its ids show where words were cut."""
    alphabet, beside = sorted(pre_tokenizers.ByteLevel.alphabet()), "aA1.'ĠĊ"
    merges = sorted({pair for one in beside for other in alphabet for pair in [(one, other), (other, one)]})
    merges.sort(key=lambda pair: all(part in beside for part in pair))
    vocabulary = {token: id_ for id_, token in enumerate([*alphabet, *map("".join, merges)])}
    model = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    model.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not PATTERNS[name])
    if PATTERNS[name]:
        words = pre_tokenizers.Split(tokenizers.Regex(PATTERNS[name]), "isolated")
        model.pre_tokenizer = pre_tokenizers.Sequence([words, model.pre_tokenizer])
    if "NFC" in name:
        model.normalizer = normalizers.NFC()
    model.decoder = tokenizers.decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=model, eos_token="</s>")


def in_contexts(character):
    """Where Unicode has nothing, neighbours are alike, so each takes one context in turn."""
    contexts = [
        "a_a",
        "A_A",
        "a_A",
        "1_1",
        "._.",
        "a _ a",
        "_'s",
        "a\n_\na",
        "e_\u0323",
        "e\u0301_",
        "_\u0301",
        "__",
        "中_中",
    ]
    if unicodedata.category(character) in ("Cn", "Co") and ord(character) >= 0x20000:
        contexts = [contexts[ord(character) % len(contexts)]]
    return " ".join(contexts).replace("_", character)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PATTERNS, SMOLLM, BERT, XLMR])
def test_every_scalar(name):
    plain = revealing(name) if name in PATTERNS else tokenizer(name)
    definition, traits = freeze(plain, Branch())
    assert traits.engine == {BERT: "nanotoken", XLMR: "word cache"}.get(name, "gigatoken")
    engine, wrong = engines_of(definition, traits)(traits.engine), []
    codes = np.delete(np.arange(0x110000), np.s_[0xD800:0xE000])
    for batch in np.array_split(codes, 64):
        texts = [in_contexts(chr(code)) for code in batch]
        found = engine.encode(Ragged.from_texts(texts)).to_lists().to_pylist()
        expected = plain.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        wrong += [hex(code) for code, ids, row in zip(batch, found, expected, strict=True) if ids != row.ids]
    assert not wrong


@pytest.mark.parametrize("padding", ["", "red fox " * 99])
def test_new_letters_and_marks_go_to_transformers(padding):
    texts = [f"{padding}\U000323b0's", f"{padding}\u0628\u0897\u064e", *["It’s 😀 中"] * 99]
    assert ids_of(GPT2, texts[0])[-2:] == [6, 82]
    for plain in (tokenizer(GPT2), revealing("Qwen 2 with NFC")):
        for size in (64, 4096):
            blocks = pack(texts, plain, size).to_pylist()
            assert [block["input_ids"] for block in blocks] == plain([block["text"] for block in blocks])["input_ids"]
    assert engines(GPT2)[1]("gigatoken").encode_one(texts[0].encode()).tolist() == ids_of(GPT2, texts[0])
