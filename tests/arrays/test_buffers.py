"""The vectorised helpers against plain Python."""

import gzip
import io
import json
import random
import re
import sys
import tracemalloc
from itertools import compress

import numpy as np
import pyarrow as pa
import pytest
from reference import awkward_records

from corpus_assets.arrays import utf8 as words
from corpus_assets.arrays.ragged import Ragged, join_rows, joined_text, offsets_of, slices, stack
from corpus_assets.arrays.utf8 import HAN, WHITESPACE, blank_bytes, is_character, word_ends
from corpus_assets.steps.tokenize.split_points import is_lone_space, is_split_point, next_split_points
from corpus_assets.steps.write.formats import write_jsonl


def as_bytes(text):
    return np.frombuffer(text.encode(), np.uint8)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32])
def test_slices_and_join_rows(dtype):
    draw = np.random.default_rng(0)
    for size, count in [(0, 0), (0, 3), (9, 0), (1, 4), (200, 50)]:
        values = draw.integers(0, 250, size).astype(dtype)
        starts, ends = np.sort(draw.integers(0, size + 1, (2, count)), axis=0)
        rows = [values[start:end].tolist() for start, end in zip(starts, ends, strict=True)]
        found = slices(values, starts, ends)
        assert found.to_lists().to_pylist() == rows
        joined = join_rows(found, found.take(np.arange(count)[::-1]))
        assert joined.to_lists().to_pylist() == [a + b for a, b in zip(rows, rows[::-1], strict=True)]


@pytest.mark.parametrize("joiner", ["", " ", "\n—"])
def test_joined_text(joiner):
    draw = np.random.default_rng(0)
    for count in (0, 1, 2, 50):
        texts, wanted = awkward_records(count, count), draw.random(count) < 0.5
        joined = joined_text(Ragged.from_texts(texts), joiner, wanted).to_strings().to_pylist()
        assert joined == [joiner + text for text in compress(texts, wanted)]


@pytest.mark.parametrize("texts", [[], [""], ["", "abcdefghij", "", "a", "bc", "", "defg", ""]])
@pytest.mark.parametrize("size", [1, 4, 100])
def test_batches_hold_every_row_once(texts, size):
    batches = [*Ragged.from_texts(texts).batches(size)]
    assert stack(batches).to_strings().to_pylist() == texts
    assert all(batch.offsets[-2] < size for batch in batches if len(batch) and batch.lengths[-1])


def test_a_slice_of_an_arrow_array_is_viewed_from_its_start():
    assert Ragged.from_arrow(pa.array([[1], [2, 3], [4]])[1:2]).values.tolist() == [2, 3]
    assert Ragged.from_arrow(pa.array(["a", "bc", "d"], pa.large_string())[1:]).offsets.tolist() == [0, 2, 3]


def test_character_classes_over_all_of_unicode():
    text = "".join(chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    data = as_bytes(text)
    assert "".join(filter(str.isspace, text)) == WHITESPACE
    assert set(data[blank_bytes(data)].tobytes().decode()) == {*WHITESPACE, *map(chr, range(32))}
    found = [
        data[start : start + 4].tobytes().decode(errors="ignore")[0]
        for start in np.flatnonzero(is_character(data, HAN))
    ]
    assert found == [chr(code) for low, high in HAN for code in range(low, high + 1)]


def test_seams_are_lone_spaces():
    text = " ".join(awkward_records(0, 100))
    expected = [len(text[: match.start()].encode()) for match in re.finditer(r"(?<=\S) (?=\S)", text)]
    assert np.flatnonzero(is_split_point(as_bytes(text), "spaces")).tolist() == expected


@pytest.mark.parametrize("kind", ["spaces", "han", "clauses"])
def test_tiles_change_no_seam(monkeypatch, kind):
    text = as_bytes(" ".join(awkward_records(1, 100)) + "a\u3000 美，𠮷 b,\nc" * 40)
    whole = is_split_point(text, kind, ",\n")
    monkeypatch.setattr(words, "TILE_BYTES", 37)
    assert np.array_equal(is_split_point(text, kind, ",\n"), whole)


@pytest.mark.parametrize("kind", ["spaces", "han", "clauses"])
@pytest.mark.parametrize(
    "text",
    ["", "美", "a b", "美，𠮷 b\u3000 c\xa0 " * 9, "x" * 700 + " y,z\nw", " ".join(awkward_records(2, 30))],
    ids=len,
)
def test_the_next_seam_is_that_of_the_whole_text(kind, text):
    data = as_bytes(text)
    seams, starts = [*is_split_point(data, kind), True], np.arange(len(data) + 1)
    ends = np.random.default_rng(0).integers(starts, len(data) + 1)
    expected = [min(seams.index(True, start), end) for start, end in zip(starts, ends, strict=True)]
    assert next_split_points(data, starts, ends, kind).tolist() == expected


def test_a_far_seam_is_found_without_a_copy_of_the_text():
    data = as_bytes("ACGT" * 3_000_000 + " x")
    tracemalloc.start()
    found = next_split_points(data, np.array([0]), np.array([len(data)]), "spaces")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == [12_000_000]
    assert peak < len(data)


def test_one_position_is_a_lone_space_where_the_whole_text_has_a_seam():
    data = as_bytes(" " + " ".join(awkward_records(3, 100)) + "\u3000 a \x85 𠮷 𠮷 \x01 b ")
    assert [is_lone_space(data.data, at) for at in range(len(data))] == is_split_point(data, "spaces").tolist()


def test_words_end_in_a_range_as_they_do_in_the_whole_text():
    text = "\u3000".join(awkward_records(4, 100))
    edges = offsets_of(np.array([len(character.encode()) for character in text]))
    whole = edges[[match.end() for match in re.finditer(r"[^\s\0- ]+", text)]]
    starts, ends = np.sort(np.random.default_rng(0).choice(edges, (2, 50)), axis=0)
    expected = [whole[(start < whole) & (whole < end)].tolist() for start, end in zip(starts, ends, strict=True)]
    assert word_ends(as_bytes(text), starts, ends, None).to_lists().to_pylist() == expected


def test_gzip_bytes_do_not_depend_on_batches():
    texts = random.Random(0).choices([*awkward_records(0, 500), '"\\\0\x7f\u2028'], k=20_000)
    table = pa.table({"id": range(len(texts)), "text": texts})
    files = [io.BytesIO(), io.BytesIO()]
    write_jsonl(files[0], [table])
    write_jsonl(files[1], [table[start : start + 777] for start in range(0, len(table), 777)])
    data = files[0].getvalue()
    assert data == files[1].getvalue()
    assert data[3:8] == bytes(5)  # no name, no time
    lines = gzip.decompress(data)
    assert len(lines) > 3 << 20
    assert "的".encode() in lines
    assert [*map(json.loads, lines.splitlines())] == table.to_pylist()
