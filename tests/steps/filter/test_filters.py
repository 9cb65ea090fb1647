import random
import re
from collections import Counter

import polars as pl
import pyarrow as pa
import pytest
from project import NO_TOKENIZERS
from reference import SENTENCES

from corpus_assets.arrays.ngrams import index_ngrams, shared_ngrams
from corpus_assets.errors import CorpusError
from corpus_assets.steps.filter.gopher import TOKEN
from corpus_assets.steps.filter.limits import in_words
from corpus_assets.steps.filter.rules import judge, measured, reasons_to_drop
from corpus_assets.steps.filter.settings import Filter

ENGLISH = [sentence for sentence in SENTENCES if sentence.isascii()]
WORDS = sorted({word for sentence in ENGLISH for word in re.findall("[a-z]+", sentence)})


def strings(texts):
    return pa.array(texts, pa.large_string())


def reasons(texts, **settings):
    return reasons_to_drop(len(texts), judge(strings(texts), Filter(**settings))).tolist()


def plain_quality(text, tokens):
    words, lines = [token for token in tokens if re.search(r"[^\W_]", token)], text.split("\n")
    yield "word_count", not 50 <= len(words) <= 100_000
    yield "word_length", not 3 <= sum(map(len, words)) / len(words) <= 10
    yield "hashes", text.count("#") > 0.1 * len(tokens)
    yield "ellipses", text.count("...") + text.count("…") > 0.1 * len(tokens)
    yield "bullet_lines", sum(line.strip().startswith(("•", "-")) for line in lines) > 0.9 * len(lines)
    yield "ellipsis_lines", sum(line.strip().endswith(("...", "…")) for line in lines) > 0.3 * len(lines)
    yield "few_letters", sum(any(map(str.isalpha, token)) for token in tokens) < 0.8 * len(tokens)
    yield "stop_words", len({*tokens} & {"the", "be", "to", "of", "and", "that", "have", "with"}) < 2


def plain_repetition(text, tokens):
    for name, separator in (("paragraphs", "\n\n+"), ("lines", "\n+")):
        parts = re.split(separator, text)
        again = [part for index, part in enumerate(parts) if part in parts[:index]]
        yield f"repeated_{name}", len(again) / len(parts) > 0.3 or len("".join(again)) > 0.2 * len(text)
    for n in range(2, 11):
        grams = [tuple(tokens[at : at + n]) for at in range(len(tokens) - n + 1)]
        if n < 5:
            for gram, count in Counter(grams).most_common(1):
                yield "top_ngram", count > 1 and count * len(" ".join(gram)) > [0.20, 0.18, 0.16][n - 2] * len(text)
            continue
        seen, repeated, free = set(), [], 0
        for at, gram in enumerate(grams):
            if at >= free and gram in seen:
                repeated, free = [*repeated, *gram], at + n
            elif at >= free:
                seen.add(gram)
        yield "repeated_ngrams", len("".join(repeated)) > (20 - n) / 100 * len(text)


def page(draw):
    odd = draw.choice(["#", "...", "…", "12", "a", "x" * 40, "red fox", "the", " ".join(draw.sample(WORDS, 8))])
    words = draw.sample(WORDS, 150) + ["the", "of"] * draw.choice([0, 4])
    share, start, end = draw.random() ** 2 / 2, draw.choice(["", "", "", " • "]), draw.choice([".", ".", ".", "… "])
    lines = [
        start + " ".join(odd if draw.random() < share else draw.choice(words) for _ in range(draw.randint(1, 25))) + end
        for _ in range(draw.randint(1, 12))
    ]
    lines += draw.choices(lines, k=draw.choice([0, 0, 1, 3]))
    return draw.choice(["\n", "\n\n", "\n\n\n"]).join(lines).strip()


@pytest.mark.parametrize(
    ("preset", "rules", "count"), [("quality", plain_quality, 8), ("repetition", plain_repetition, 4)]
)
def test_gopher_equals_its_rules_in_plain_python(preset, rules, count):
    draw = random.Random(0)
    texts = [page(draw) for _ in range(1200)]
    tokens = pl.Series(texts).str.extract_all(TOKEN).to_list()
    expected = [
        next((f"gopher_{name}" for name, broken in rules(*one) if broken), "")
        for one in zip(texts, tokens, strict=True)
    ]
    assert reasons(texts, preset=f"gopher-{preset}") == expected
    assert len({*expected}) == count + 1
    for text, reason in {
        reason: (text, reason) for text, reason in zip(texts, expected, strict=True) if reason
    }.values():
        ((name, value),) = measured(strings([text]), [reason], Filter(preset=f"gopher-{preset}"))[0].items()
        assert in_words(reason, Filter(preset="gopher").limits("en"), [])
        if name == "share_of_bullet_lines":
            assert value == 1


def test_gopher_counts_words_and_marks_apart():
    tokens = pl.Series(["Dr. Lee's U.S. web-site (www.a.org/b) costs $1,000.50... -v"]).str.extract_all(TOKEN)[0]
    assert " ".join(tokens) == "Dr. Lee 's U.S. web - site ( www.a.org/b ) costs $ 1,000.50 ... -v"


def test_length_and_patterns():
    texts = ["你", "你好", "four", "five!", "A 1", "b 2"]
    settings = {"min_chars": 2, "max_chars": 4, "drop_matching": "(?i)^a", "keep_matching": r"\d|\p{Han}"}
    assert reasons(texts, **settings) == ["too_short", "", "not_matched", "too_long", "matched", ""]
    assert reasons([], preset="gopher") == []


def test_language():
    texts = [
        "The ferry leaves the harbour \x01\x85\uffff early in the morning.",
        "Satul se trezește devreme, înainte să răsară soarele.",
        "小镇的早晨很安静，人们在河边散步。",
        "這個小鎮的早晨很安靜，人們在河邊散步。",
        "12345",
    ]
    assert reasons(texts, languages=["en", "zh"]) == ["", "language", "", "", "language"]
    with pytest.raises(CorpusError, match="no language 'english'"):
        reasons(texts, languages=["english"])


def test_a_function_of_the_user(tmp_path):
    (tmp_path / "mine.py").write_text("def keep(text): return 1 / len(text) < 1\ndef mute(text): pass")
    assert reasons(["a", "ab"], function=f"{tmp_path}/mine.py:keep") == ["function", ""]
    for function, message in {
        "keep": "failed on '': ZeroDivision",
        "mute": "gave None",
        "other": "Cannot load",
    }.items():
        with pytest.raises(CorpusError, match=message):
            reasons([""], function=f"{tmp_path}/mine.py:{function}")


def test_a_function_may_take_batches(tmp_path):
    code = "import numpy\ndef full(texts): return numpy.full(len(texts), len(texts) == 2)\ndef one(_): return [1]"
    (tmp_path / "mine.py").write_text(code)
    assert reasons([*"abc"], function=f"{tmp_path}/mine.py:full", batch_size=2) == ["", "", "function"]
    with pytest.raises(CorpusError, match="one answer for each of 2 texts"):
        reasons([*"abc"], function=f"{tmp_path}/mine.py:one", batch_size=2)


@pytest.mark.parametrize("n", [1, 3, 4])
def test_overlap_equals_sets_of_words(n):
    draw = random.Random(n)

    def text(longest):
        words = draw.choices(
            ["Red", "red", "fox", "ȘI", "și", "2", "中", "文", "字", "é"][: 10 if longest > 4 else 6],
            k=draw.randint(0, longest),
        )
        return "".join(
            word + draw.choice([" ", ", ", "\n", "。", "-", "\xa0", "_"] + [""] * 9 * (word > "一")) for word in words
        )

    def grams(text):
        words = re.findall(r"[一-鿿]|[^\W_一-鿿]+", text.lower())
        return {tuple(words[at : at + n]) for at in range(len(words) - n + 1)}

    evaluation, texts = [text(4) for _ in range(9)] + ["中文字中"], [text(12) for _ in range(2000)]
    index, too_short = index_ngrams(strings(evaluation), n)
    known = set().union(*map(grams, evaluation))
    expected = [bool(grams(one) & known) for one in texts]
    assert (shared_ngrams(strings(texts), index, n)[0] > 0).tolist() == expected
    assert {*expected} == {True, False}
    assert too_short == sum(not grams(one) for one in evaluation)


@pytest.mark.no_runs
def test_the_card_names_a_source_that_is_exempt_from_the_filter(project):
    project.write("raw/notes/a.txt", "A short note.")
    shared = "preset = 'gopher', thresholds.min_words = 20, score = 'builtins:len', max_score = 3, batch_size = 2"
    exempt = "by_source.notes = { preset = '', score = '' }"
    project.write("corpus.toml", f"filter = {{ {shared}, {exempt} }}\n{NO_TOKENIZERS}")
    project.run("build")
    assert project.texts() + project.texts("valid") == ["A short note."]
    assert re.search(r"filter of notes\W+none", (project.root / "out/datasets/text/README.md").read_text())
