"""C4's and FineWeb's rules, and how the presets follow a language."""

import random
import re

import pyarrow as pa
import pytest
from project import NO_TOKENIZERS
from reference import SENTENCES, jsonl

from corpus_assets.steps.filter import fineweb
from corpus_assets.steps.filter.c4.lines import Lines
from corpus_assets.steps.filter.gopher import tokens_in
from corpus_assets.steps.filter.limits import FINEWEB
from corpus_assets.steps.filter.rules import judge, languages_of, reasons_to_drop
from corpus_assets.steps.filter.settings import Filter

PROSE = {
    "en": """The ferry leaves the harbour at six, and most of its passengers sleep through the crossing.
It’s an old boat that was built for a calmer sea[1]. Nobody has found the money to replace it.
On the island, a bus waits beside the pier with its engine running. The driver knows every face.
By noon the market has closed, and the gulls have the square to themselves.""",
    "ro": """Satul se trezește devreme, înainte să răsară soarele de după dealuri.
Bunica s-a dus la fântână și ne-a adus apă rece într-o găleată de lemn. N-am uitat gustul ei.
Pe drumul care coboară spre râu, oamenii își mână vitele și vorbesc despre vreme.
„Anul acesta a fost secetos”, mi-a spus un vecin. Seara, toți se întorc acasă cu pas domol.""",
    "zh": """小镇的早晨很安静，人们在河边散步，孩子们背着书包去学校。
街角的面包店六点就开门了，老板认识每一位顾客。他总是笑着和大家打招呼。
到了中午，市场上摆满了新鲜的蔬菜和水果，农民们从附近的村子赶来。
傍晚时分，太阳慢慢落到山后面。老人们坐在桥头下棋，一直到天黑才回家。""",
}
POLICIES = ["terms of use", "privacy policy", "cookie policy", "uses cookies", "use of cookies", "use cookies"]
ODD = ["[1]", "[]", "[edit]", "JavaScript", "{", "Lorem ipsum", "x" * 1000, "é" * 1001, "Privacy Policy", "use cookies"]
WORDS = sorted({word for sentence in SENTENCES if sentence.isascii() for word in re.findall("[a-z]{4,}", sentence)})


def strings(texts):
    return pa.array(texts, pa.large_string())


def page(draw):
    def line():
        words = [draw.choice(ODD if draw.random() < 0.02 else WORDS) for _ in range(draw.choice([1, 2, 3, 5, 14]))]
        end = draw.choice([".", ".", ". ", "", "...", "?", '"', ".[2]", ". Then more!"])
        return draw.choice(["", "", " ", "\xa0"]) + draw.choice([" ", " ", "\t", "\u2003"]).join(words) + end

    lines = [line() for _ in range(draw.randint(1, 14))]
    return draw.choice(["\n", "\n", "\n\n", "\r\n", "\u2028"]).join(lines + draw.choice([[], [], lines[:1]])).strip()


def plain_c4(text, needs_end_mark):
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if len(line.split()) >= 3 and max(map(len, line.split())) <= 1000]
    lines = [re.sub(r"\[(\d*|edit|citation needed)\]", "", line) for line in lines]
    if needs_end_mark:
        lines = [line for line in lines if line.endswith((*".?!\"'",)) and not line.endswith("...")]
    has_filler = any("lorem ipsum" in line.lower() for line in lines)
    lines = [line for line in lines if "javascript" not in line.lower()]
    kept = [line for line in lines if not any(policy in line.lower() for policy in POLICIES)]
    return has_filler, any("{" in line for line in lines), "\n".join(kept).strip()


@pytest.mark.parametrize("needs_end_mark", [True, False])
def test_c4_equals_its_rules_in_plain_python(needs_end_mark):
    draw = random.Random(0)
    texts = [page(draw) for _ in range(1000)]
    lines = Lines(strings(texts), "en", needs_end_mark)
    found = [*zip(*(verdict.is_broken for verdict in lines.verdicts()), lines.kept().to_pylist(), strict=True)]
    assert found == [plain_c4(text, needs_end_mark) for text in texts]
    assert len({one[:2] for one in found}) == 4


def test_c4_counts_sentences():
    texts = ["We left at six. It rained! Did it? Yes.", "Dr. Lee met J. Roe in the U.S. on 1.5 days.\nNo end mark here"]
    assert Lines(strings(texts), "en", False).sentences().amounts.tolist() == [4, 2]
    assert Lines(strings(["他走了。“真的吗？”她问。"]), "zh", True).sentences().amounts.tolist() == [3]


def test_fineweb_equals_its_rules_in_plain_python():
    draw = random.Random(1)
    texts = [page(draw) for _ in range(1000)] + [" ".join(WORDS) + "\nThe end."]

    def plain(text, tokens):
        lines = [line for line in text.split("\n") if line.strip()]
        repeated = [line for at, line in enumerate(lines) if line in lines[:at]]
        return (
            sum(line[-1] in ".?!" for line in lines) / len(lines) < 0.12,
            sum(len(line) <= 30 for line in lines) / len(lines) > 0.67,
            len("".join(repeated)) / len(text.replace("\n", "")) > 0.01,
            text.count("\n") / tokens > 0.3,
        )

    measures = fineweb.measures(strings(texts), "en", Filter(preset="fineweb").limits("en"))
    broken = [measure.breaks(limit) for measure, limit in zip(measures, FINEWEB, strict=True)]
    assert [*zip(*broken, strict=True)] == [*map(plain, texts, tokens_in(strings(texts), "en")[1].lengths)]
    assert all(0 < one.sum() < len(texts) for one in broken)


@pytest.mark.parametrize(
    ("language", "text", "tokens"),
    [
        ("en", "It’s UTF-8, 2-3 or 60–80 in /bin/.", "It ’s UTF-8 , 2 - 3 or 60–80 in /bin/ ."),
        ("ro", "S-a dus într-o zi - azi.", "S- a dus într- o zi - azi ."),
        ("zh", "我们喜欢音乐。", "我们 喜欢 音乐 。"),
    ],
)
def test_tokens_follow_the_language(language, text, tokens):
    distinct, indices = tokens_in(strings([text]), language)
    assert " ".join(distinct.gather(indices[0])) == tokens


@pytest.mark.parametrize("preset", ["gopher", "c4", "fineweb"])
def test_prose_passes_in_its_own_language_and_junk_does_not(preset):
    texts = [*PROSE.values(), "这是的，" * 80, "și în din 1 2 3 " * 40]
    assert languages_of(strings(texts), [*PROSE]).tolist() == [*PROSE, "zh", "ro"]
    reasons = reasons_to_drop(len(texts), judge(strings(texts), Filter(preset=preset), [*PROSE]))
    assert [*map(bool, reasons)] == [False, False, False, True, True]
    assert reasons_to_drop(1, judge(strings([PROSE["zh"]]), Filter(preset=preset), ["en"]))[0]


def test_a_build_rewrites_english_and_follows_each_sources_language(project):
    menu = "Home\nThis site uses cookies, as all do.\n"
    project.write("raw/en/a.jsonl", jsonl([menu + PROSE["en"]] * 9 + [PROSE["zh"], PROSE["en"] + "\nif (a) { b }"]))
    project.write("raw/both/a.jsonl", jsonl([PROSE["ro"], "首页\n" + PROSE["zh"], "太短了，是的。"]))
    project.write("corpus.toml", "filter.preset = 'fineweb'\nsplit.valid_fraction = 0.0\n" + NO_TOKENIZERS)
    said = " ".join(project.run("build").out.split())
    assert "of 'en' looks Chinese" in said and "'both' looks" not in said
    assert project.texts("train", "en") == [PROSE["en"].replace("[1]", "")] * 9
    assert project.texts("train", "both") == [PROSE["ro"], "首页\n" + PROSE["zh"]]  # FineWeb-2 removes no lines
    assert [(one["source"], one["line"], one["reason"]) for one in project.dropped()] == [
        ("both", 3, "gopher_word_count"),
        ("en", 10, "gopher_word_count"),
        ("en", 11, "c4_curly_bracket"),
    ]


@pytest.mark.slow
def test_changes_of_preset_and_language_end_as_a_fresh_build(project):
    project.write("raw/a/a.jsonl", jsonl(["Home\n" + PROSE["en"]] * 9 + ["首页\n" + PROSE["zh"]]))
    project.write("raw/b/book.txt", "\n\n".join(f"{at}\n{PROSE['ro']}" for at in range(40)))
    project.write("raw/held/a.jsonl", jsonl(["Home\nstays whole"]))
    for rules in ("preset = 'fineweb'", "preset = 'c4', by_source.a.languages = ['en', 'zh']"):
        project.write("corpus.toml", f"filter = {{ {rules} }}\nsplit.valid = ['held']\n{NO_TOKENIZERS}")
        project.run("build")
    assert project.texts("train", "a")[-1] == PROSE["zh"] and project.texts("valid") == ["Home\nstays whole"]
    assert not re.search(r"\d", "".join(project.texts("train", "b")))
    project.assert_as_fresh()
