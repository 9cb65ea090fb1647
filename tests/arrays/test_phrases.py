"""The quick folding and search equal the plain ones."""

import random

import numpy as np
import pytest

from corpus_assets.arrays import Ragged, offsets_of, phrases
from corpus_assets.arrays.phrases import Phrases, fold, fold_text, unfolded_positions

ALPHABET = "aAbB \n\t\x00\xa0\xadßẞȘșİıΣςΐȺK\u3000\u200b中，ﬁ𐐀𐐨😀"


def rows_of(texts):
    return [row.tobytes() for row in map(texts.__getitem__, range(len(texts)))]


def test_every_character_folds_as_the_plain_way():
    characters = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    assert fold(Ragged.from_texts(characters)).to_bytes().to_pylist() == [*map(fold_text, characters)]


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_are_cut_inside_characters_fold_alike_once_they_are_joined(seed):
    draw = random.Random(seed)
    for _ in range(100):
        text = "".join(draw.choices(ALPHABET, k=draw.randrange(30)))
        data = np.frombuffer(text.encode(), np.uint8)
        cuts = sorted([0, len(data), *(draw.randint(0, len(data)) for _ in range(4))])
        rows = rows_of(fold(Ragged(np.array(cuts), data)))
        joined = np.frombuffer(b"".join(rows), np.uint8)
        assert rows_of(fold(Ragged(offsets_of(np.array([len(joined)])), joined))) == [fold_text(text)]


def test_matches_reach_over_the_parts_that_are_searched_at_a_time(monkeypatch):
    monkeypatch.setattr(phrases, "_SEARCHED_BYTES", 7)
    text, wanted = bytes(random.Random(0).choices(b"ab", k=300)), [b"abba", b"bab", b"aaaaaaaab"]
    found = Phrases(wanted).matches(np.frombuffer(text, np.uint8))
    expected = [(n, at, at + len(one)) for n, one in enumerate(wanted) for at in range(300) if text.startswith(one, at)]
    assert sorted(zip(*found, strict=True)) == expected


def test_positions_lead_back_to_the_characters():
    text = Ragged.from_texts([" Ș ", "\n ßx"])
    assert unfolded_positions(text, np.arange(5)).tolist() == [1, 1, 6, 6, 8]
