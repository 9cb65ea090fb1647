import random
import re
import sys
import tomllib
import unicodedata
from os.path import commonprefix

import ftfy
import polars as pl
import pyarrow as pa
import pytest
from ftfy import badness, chardata
from reference import SENTENCES, plain_clean

from corpus_assets import clean
from corpus_assets.arrays.utf8 import WHITESPACE
from corpus_assets.steps.clean import repair
from corpus_assets.steps.clean.find_code import code_by_look
from corpus_assets.steps.clean.prefilter import PreFilter
from corpus_assets.steps.clean.repair import clean_and_compare, clean_one
from corpus_assets.steps.clean.settings import Clean

SUSPECTS = sorted({*badness.BADNESS_RE.pattern, *map(chr, chardata.LIGATURES), *map(chr, range(0x100)), *WHITESPACE})
PIECES = [
    *"&#10; &#13; &#x301; &Atilde;&copy; &rsquo;".split(),
    *"&amp; &lt; &#x41; &amp;amp; &nbsp; < <b> “ ” ’ ʼ ＆ａｍｐ； ， ｶﾞ".split(),
    *"e\u0301 \u0323\u0307 \u1100\u1161 가\u11a8".split(),
    *["\n", "\n", "\r\n", "\r", " ", " ", "a", "\x1b[0m", "\ufeff", "\u212b", "\U0002f800", "😀", "Ã ", "œ", "é”²"],
]
SWITCHES = [name for name, value in Clean() if isinstance(value, bool) and name != "conversations"]


def damaged_text(draw):
    def piece():
        kind = draw.random()
        if kind < 0.1:
            sentence = draw.choice(SENTENCES)[:30]
            return sentence.encode().decode(draw.choice(chardata.CHARMAP_ENCODINGS))
        return draw.choice(SUSPECTS if kind < 0.5 else PIECES)

    return "".join(piece() for _ in range(draw.choice([0, 1, 2, 3, 4, 10])))


@pytest.mark.parametrize("seed", range(12))
def test_equals_ftfy_under_any_options(seed):
    draw = random.Random(seed)
    options = {}
    if seed > 1:
        options = {name: draw.random() < 0.6 for name in SWITCHES}
        options["unescape_html"] = draw.choice(["auto", True, False])
        options["normalization"] = [None, "NFC", "NFD", "NFKC", "NFKD"][seed % 5]
        options["max_decode_length"] = draw.choice([7, 10**6, 10**6])
    texts = [damaged_text(draw) for _ in range(3000)]
    expected = [plain_clean(text, **options) for text in texts]
    assert repair.clean(pa.array(texts), Clean(**options), "prose").to_pylist() == expected
    code = code_by_look(pl.Series([text.strip() for text in texts]))
    differing = {row for row, text in enumerate(clean(texts, **options)) if text != expected[row]}
    assert differing <= code.keys() and len(code) < 30


@pytest.mark.parametrize("markup", ["none", "code", "markdown", "rst", "tex"])
def test_text_that_keeps_its_lines_and_code_equals_the_plain_way(markup):
    draw, marks = random.Random(0), ["\n```\n", "`", "``", "\n\n    ", "::\n\n ", "\\verb|", " „Î”", " “Ã”", "", ""]
    texts = ["".join(damaged_text(draw) + draw.choice(marks) for _ in range(4)) + "." for _ in range(1500)]
    texts = texts[:400] if markup == "none" else texts  # the plain way of finding code by its look is slow
    texts = [re.sub(r"\A\s*\n", "", text) for text in texts]
    for settings in (Clean(), Clean(uncurl_quotes=True, replace={"a": " "})):
        cleaned = clean_and_compare(pa.array(texts), settings, markup, indented=True)[0]
        assert cleaned.to_pylist() == [clean_one(text, settings, markup, indented=True) for text in texts]


@pytest.mark.parametrize(
    "seed", [0, 7, *(pytest.param(seed, marks=pytest.mark.slow) for seed in [*range(8, 20), 34, 38])]
)
def test_the_toml_that_the_report_shows_turns_the_change_off(seed):
    draw, options = random.Random(seed), {}
    if seed > 1:
        options = {name: draw.random() < 0.7 for name in SWITCHES}
        options |= {"normalization": draw.choice(["NFC", "NFD", "NFKC"]), "unescape_html": draw.choice(["auto", True])}
    table = {"by_source": {"a b": options}} if seed % 2 else options
    settings, checked = Clean.check(table), 0
    for _ in range(30):
        texts = [draw.choice([" ", " and so on " * 5]).join(damaged_text(draw) for _ in range(3)) for _ in range(12)]
        for change in clean_and_compare(pa.array(texts), settings.of("a b"))[1]:
            off = tomllib.loads(settings.turning_off(change["options"], ["a b"]))["clean"]
            own = table.get("by_source", {}).get("a b", {}) | off.get("by_source", {}).get("a b", {})
            after = Clean.check(table | off | {"by_source": {"a b": own}}).of("a b")
            # What follows the last change is left out: with some fixes off, ftfy may find another repair there.
            same_end = commonprefix([change["before"][::-1], change["after"][::-1]])[::-1]  # noqa: RUF071
            shown = change["before"].removesuffix(same_end).removesuffix("…").strip()
            records = [text for text in texts if shown in text]
            assert change["before"] != change["after"] and any(shown in clean_one(text, after) for text in records)
            checked += 1
    assert checked > 200


def test_replacements_are_turned_off_by_an_empty_table():
    (change,) = clean_and_compare(pa.array(["aş"]), settings := Clean(replace={"ş": "ș"}))[1]
    assert settings.turning_off(change["options"], ["a"]) == "[clean]\nreplace = {}"


@pytest.mark.parametrize("encoding", chardata.CHARMAP_ENCODINGS)
def test_lines_of_mojibake_equal_ftfy(encoding):
    lines = [*SENTENCES, "é", "“à” &amp;eacute;", "한국 \u2028 ﬁ", "Ã©"]
    once = [line.encode().decode(encoding) for line in lines]
    texts = [*once, *(line.encode().decode(encoding) for line in once), "\r\n".join(once), *("é " + x for x in once)]
    assert clean(texts) == [*map(plain_clean, texts)]


@pytest.mark.parametrize("piece_bytes", [7, 100])
def test_long_texts_are_fixed_in_pieces_as_ftfy_fixes_them_whole(monkeypatch, piece_bytes):
    monkeypatch.setattr(repair, "_PIECE_BYTES", piece_bytes)
    draw = random.Random(piece_bytes)
    texts = ["\n".join(draw.choice([damaged_text(draw), "a &amp; b"]) for _ in range(20)) for _ in range(30)]
    found = clean_and_compare(pa.array(texts), Clean())[0].to_pylist()
    assert found == [clean_one(text, Clean()) for text in texts]


@pytest.mark.parametrize(("line", "expected"), [("Â«ouiÂ»", "«oui»"), ("litera „Î”", "litera „Î”")])
def test_a_capital_before_a_quote_sends_no_other_line_to_ftfy(monkeypatch, line, expected):
    seen, fix = [], repair._fix
    monkeypatch.setattr(repair, "_fix", lambda text, config: seen.append(text) or fix(text, config))
    assert clean([f"red fox\n{line}\ncafÃƒÂ©"]) == [f"red fox\n{expected}\ncafé"]
    assert seen and not any("fox" in text for text in seen)


def test_gate_stops_all_that_ftfy_calls_bad():
    draw = random.Random(0)
    alphabet = [*{*badness.BADNESS_RE.pattern} - {*map(chr, range(0x80))}, *"a A_.²½\u0301中" * 8]
    alphabet.sort()
    texts = ["".join(draw.choices(alphabet, k=3)) for _ in range(100_000)]
    _, rows = PreFilter(ftfy.TextFixerConfig()).apply(pa.array(texts, pa.large_string()))
    assert {row for row, text in enumerate(texts) if badness.is_bad(text)} <= set(rows.tolist())


def test_gate_stops_every_pair_that_composes():
    characters = map(chr, range(sys.maxunicode + 1))
    texts = [apart for character in characters if (apart := unicodedata.normalize("NFD", character)) != character]
    assert clean(texts) == [*map(plain_clean, texts)]


def test_gate_passes_ordinary_text():
    texts = ["It’s a “ﬁne” day — isn’t it?", "Știință și artă", "他问：下雨了吗？", "a & b\r\nc", "हिन्दी"]
    _, rows = PreFilter(ftfy.TextFixerConfig()).apply(pa.array(texts, pa.large_string()))
    assert rows.tolist() == []


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("他问：下雨了吗？（没有，真的！）", {}, "他问：下雨了吗？（没有，真的！）"),
        ("真的？", {"fix_character_width": True}, "真的?"),
        ("￣a", {"fix_character_width": True}, "\u0304a"),
        ("litera „Î” e rară", {"uncurl_quotes": True}, 'litera "Î" e rară'),
        ("a &amp;&amp; b", {"unescape_html": False}, "a &amp;&amp; b"),
        ("Ştiinţă şi artă", {}, "Ştiinţă şi artă"),
        ("Ştiinţă şi artă", {"replace": {"Ş": "Ș", "ş": "ș", "ţ": "ț"}}, "Știință și artă"),
        ("“ab a. b", {"replace": {"a": "b", "ab": "$1", "b": "", "“": " "}}, "$1 b."),
        ("litera „Î” și „Â”", {}, "litera „Î” și „Â”"),
        ("—„Î”, zise:„Î” *„Â”*", {}, "—„Î”, zise:„Î” *„Â”*"),
        ("cafÃ© e „bună”", {}, "café e „bună”"),
        ("„cafÃ©” are „litera\nÎ”, ca “IRMÃ”.", {}, "„café” are „litera\nÎ”, ca “IRMÃ”."),
        ("“Ã”timo” é", {}, "“Ôtimo” é"),
        ("Â«ouiÂ» â€œÃ”â€\x9d", {}, "«oui» “Ô”"),
        ("他说：“走吧。” It’s", {}, "他说：“走吧。” It’s"),
        ("他说：“走吧。” It’s", {"uncurl_quotes": True}, '他说："走吧。" It\'s'),
        ("a &lt; b\n<p>\nc &lt; d", {}, "a < b\n<p>\nc &lt; d"),
        ("\ufeff cafÃ© \x1f", {}, "café"),
    ],
)
def test_cases(text, options, expected):
    assert clean([text], **options) == [expected]
    assert clean_one(text, Clean(**options)) == expected


def test_settings_offer_every_option_of_ftfy():
    expected = ftfy.TextFixerConfig(fix_character_width=False, uncurl_quotes=False, explain=False)._asdict()
    assert Clean().model_dump(exclude={"replace", "conversations", "by_source"}) == expected
