"""Text with no split point goes through gigatoken in windows, and gets the ids that transformers gives the whole."""

import base64
import random
from string import ascii_lowercase

import pytest
from reference import GPT2, SMOLLM, frozen, ids_of

from corpus_assets.arrays import Ragged
from corpus_assets.steps.tokenize.engines import giga, long_words

UNITS = [
    ascii_lowercase,
    "ACGT",
    "a",
    "01",
    "\n",
    " \n",
    "-=",
    ["'s", "'", "l", "!"],
    "中国的人😀",
    "éș\U000323b0",
    "a\x04",
]


def long_text(draw):
    runs = ["".join(draw.choices(draw.choice(UNITS), k=draw.choice([3, 300, 3000]))) for _ in range(8)]
    return "".join([*runs, base64.b64encode(draw.randbytes(1500)).decode()])


@pytest.mark.parametrize("name", [GPT2, SMOLLM])
@pytest.mark.parametrize(("window", "overlap"), [(600, 300), (128, 48)])
def test_windows_give_the_ids_of_the_whole(monkeypatch, name, window, overlap):
    monkeypatch.setattr(giga, "_LONG_BYTES", 1000)
    monkeypatch.setattr(long_words, "WINDOW_BYTES", window)
    monkeypatch.setattr(long_words, "OVERLAP_BYTES", overlap)
    draw = random.Random(window)
    texts = [*(long_text(draw) for _ in range(30)), *["short"] * 70]
    found = frozen(name)[1].encode(Ragged.from_texts(texts)).to_lists().to_pylist()
    assert found == [ids_of(name, text) for text in texts]


@pytest.mark.parametrize("units", UNITS[:-1])
def test_no_call_gets_more_than_a_window(monkeypatch, units):
    engine, sizes = frozen(GPT2)[1], []
    encode = engine._encode_whole
    monkeypatch.setattr(engine, "_encode_whole", lambda text: sizes.append(len(text)) or encode(text))
    monkeypatch.setattr(giga, "_LONG_BYTES", 30_000)
    text = "".join(random.Random(0).choices(units, k=50_000))
    assert engine.encode_one(text.encode()).tolist() == ids_of(GPT2, text)
    assert max(sizes) < long_words.WINDOW_BYTES + 4


def test_bytes_that_the_vocabulary_lacks_are_skipped_as_transformers_skips_them():
    engine = frozen(SMOLLM)[1]
    texts = [f"t{character}he 1" for character in [*map(chr, range(0x80)), "\U0004fffe", "\U0008ffff"]]
    skipped = ids_of(SMOLLM, "t") + ids_of(SMOLLM, "he")
    assert ids_of(SMOLLM, "t\x04he") == skipped
    assert engine.encode(Ragged.from_texts(texts)).to_lists().to_pylist() == [ids_of(SMOLLM, text) for text in texts]
    assert engine.encode_spans(Ragged.from_texts(["t\x04he"])).values.tolist() == skipped
