"""Lines of a rewritten text lead back to those that they came from."""

import random

import pytest

from corpus_assets.inspection.aligning import original_lines


@pytest.mark.parametrize("seed", range(30))
def test_after_lines_are_removed_and_edited(seed):
    draw = random.Random(seed)
    verses = [" ".join(f"{draw.getrandbits(20):x}" for _ in range(5)) + draw.choice(["", "[1]"]) for _ in range(30)]
    old = draw.choices([*verses, *["", "A refrain"] * 5], k=60)
    goes = {"", *draw.sample(verses, 15)} if seed % 2 else {*draw.sample(verses, 15)}
    kept = {at: line.replace("[1]", "") for at, line in enumerate(old) if line not in goes}
    found = original_lines("\n".join(old), "\n".join(kept.values()))
    assert [one for one, line in zip(found, kept.values(), strict=True) if line] == [at for at in kept if kept[at]]


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("One. Two.\nThree. Four.", "One.\nTwo.\nThree.\nFour.", [0, 0, 1, 1]),
        ("red fox\nblue jay\nend", "RED FOX\nBLUE JAY\nend", [0, 1, 2]),
        ("a\nb", "a\nnew\nb", [0, 0, 1]),
        ("Key:\n--BEGIN--\nVk1pzWxNJEkNVCRA3VtBdeUbAJF9\nBye", "Key:\n<SECRET>\nBye", [0, 1, 3]),
        ("Key:\nBEGIN\nAAAA\nEND\nBye", "Key:\nBEGIN\nBye", [0, 1, 4]),
    ],
)
def test_after_other_changes(old, new, lines):
    assert original_lines(old, new) == lines
