import json
import random

import numpy as np
import pyarrow as pa
import pytest
from project import BY_LINE, NO_TOKENIZERS, Threads
from reference import SENTENCES, jsonl

from corpus_assets.config.dedup import Dedup
from corpus_assets.steps.base import key_ranges
from corpus_assets.steps.dedup import candidates, signatures
from corpus_assets.steps.dedup.signatures import are_alike, sign, similarity
from corpus_assets.storage import Disk
from corpus_resources.compute import ComputeResource

WORDS = sorted(
    {word.lower() for sentence in SENTENCES if sentence.isascii() for word in sentence.split() if word.isalpha()}
)
CHARACTERS = sorted({character for sentence in SENTENCES for character in sentence if "一" < character < "龥"})
MINHASH = Dedup(method="minhash")


def jaccard(*texts):
    one, other = ({text[at : at + 5] for at in range(len(text) - 4)} for text in texts)
    return len(one & other) / len(one | other)


def pair(draw, share):
    """A text in English or Chinese, and a copy with about this share of it changed."""
    units, gap = draw.choice([(WORDS, " "), (CHARACTERS, "")])
    text = draw.choices(units, k=draw.choice([40, 100, 600]))
    return gap.join(text), gap.join(draw.choice(units) if draw.random() < share else unit for unit in text)


def test_sketches_estimate_jaccard_and_keys_find_what_is_similar():
    draw = random.Random(0)
    pairs = [pair(draw, draw.choice([0.01, 0.02, 0.1, 0.4])) for _ in range(2000)]
    ones, others = (sign(pa.array(texts, pa.large_string()), MINHASH) for texts in zip(*pairs, strict=True))
    true, estimate = np.array([jaccard(*texts) for texts in pairs]), similarity(ones.sketches, others.sketches)
    assert abs((estimate - true).mean()) < 0.005
    assert (estimate - true).std() < 0.045
    shares_a_key = np.bincount(ones.rows[np.isin(ones.keys, others.keys)], minlength=len(pairs)) > 0
    found = shares_a_key & are_alike(ones.sketches, others.sketches, MINHASH.threshold)
    assert found[(true >= 0.9) & (true < 1)].mean() > 0.98
    assert min((true < 0.5).sum(), ((true >= 0.9) & (true < 1)).sum()) > 200
    assert not found[true < 0.5].any()


def test_a_signature_depends_on_its_own_text_alone():
    texts = ["a", "ab", "abcde", "abcdef", "😀 x\0", "red fox " * 99, *SENTENCES]
    together = sign(pa.array(texts, pa.large_string()), MINHASH)
    for row, text in enumerate(texts):
        alone = sign(pa.array([text], pa.large_string()), MINHASH)
        assert (alone.keys == together.keys[together.rows == row]).all()
        assert (alone.sketches == together.sketches[row]).all()
    assert len({*together.keys[together.rows < 5]}) == 5 * MINHASH.bands


@pytest.mark.no_runs
@pytest.mark.parametrize("shingle", [3, 5, 12])
def test_a_long_text_is_signed_in_windows_as_it_would_be_whole(monkeypatch, shingle):
    draw, settings = random.Random(shingle), Dedup(method="minhash", shingle_chars=shingle)
    alphabets = ["ab", "aB \n\0中😀İ", "x" + " \u3000" * 40, SENTENCES]
    texts = ["".join(draw.choices(draw.choice(alphabets), k=draw.choice([3, 40, 900]))) for _ in range(60)]

    def signed():
        found = sign(pa.array(texts, pa.large_string()), settings)
        return sorted(zip(found.rows.tolist(), found.keys.tolist(), strict=True)), found.sketches.tolist()

    whole = signed()
    monkeypatch.setattr(signatures, "_LONG_BYTES", 30)
    monkeypatch.setattr(signatures, "_BATCH_BYTES", 101)
    assert signed() == whole


def test_texts_in_a_small_alphabet_stay_apart_and_their_near_copies_go(project):
    draw = random.Random(0)
    shapes = [
        ("ACGT", 3000, ""),
        ("01", 1500, ""),  # at 300, the edit leaves a similarity of 0.83, where bands miss some pairs
        ("ACGT", 2000, " "),
        ("0123456789", 300_000, ""),
        (CHARACTERS, 900, ""),
    ]
    texts = [
        gap.join(draw.choices(units, k=size)) for units, size, gap in shapes for _ in range(12 if size < 9999 else 2)
    ]
    copies = [text[: len(text) // 2] + text[len(text) // 2 + 2 :] for text in texts]
    project.write("raw/a.jsonl", jsonl(texts + copies))
    project.write("corpus.toml", "dedup.method = 'minhash'\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build")
    assert project.texts() == texts


@pytest.mark.parametrize("method", ["exact", "minhash"])
@pytest.mark.no_runs
def test_the_first_in_corpus_order_is_kept_across_chunks_ranges_and_sources(project, monkeypatch, method):
    monkeypatch.setattr(key_ranges, "KEYS_IN_MEMORY", 40 if method == "exact" else 700)
    draw, kept, dropped, firsts = random.Random(1), [], [], {}
    originals = [pair(draw, 0)[0] for _ in range(70)]
    for source in "abc":
        chosen = draw.choices(originals, k=50)
        texts = [text + draw.choice(["", "", "!"]) for text in chosen]
        project.write(f"raw/{source}/1.jsonl", jsonl(texts))
        for line, (original, text) in enumerate(zip(chosen, texts, strict=True), 1):
            place = {"file": f"{source}/1.jsonl", "line": line}
            if (first := firsts.setdefault(text if method == "exact" else original, place)) == place:
                kept.append(text)
            else:
                dropped.append((place["file"], line, text, first))
    project.write("raw/empty/1.txt", "\n")
    project.write(
        "corpus.toml", f"dedup.method = '{method}'\ncompute.chunk_mb = 0.02\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS
    )
    project.run("build")
    assert project.texts() == kept
    reason = {"exact": "duplicate", "minhash": "near_duplicate"}[method]
    assert [
        (r["file"], r["line"], r["text"], r["duplicate_of"]) for r in project.dropped("--reason", reason)
    ] == dropped
    assert sum(source["dropped"].get(reason, 0) for source in project.status()["sources"].values()) == len(dropped)


@pytest.mark.slow
@pytest.mark.no_runs
def test_reads_grow_in_proportion_to_the_corpus(project, monkeypatch):
    """Each read is a request on S3. Every chunk has copies of documents in many others."""
    monkeypatch.setattr(key_ranges, "KEYS_IN_MEMORY", 300)
    monkeypatch.setattr(candidates, "_ROWS_MAPPED", 50)
    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
    monkeypatch.setattr(Threads, "size", 3)
    reads, totals = [], []
    for owner, name in [(pa, "memory_map"), (Disk, "read_range")]:
        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, plain=plain: reads.append(given) or plain(*given))
    settings = "dedup = { method = 'minhash', max_line_repeats = 9 }\ncompute.chunk_mb = 0.005\n"
    project.write("corpus.toml", settings + "split.valid_fraction = 0\n" + NO_TOKENIZERS)
    for count in (150, 600):
        draw = random.Random(count)
        texts = [draw.randbytes(100).hex() for _ in range(count)]
        project.write(f"raw{count}/a.jsonl", jsonl(texts + draw.sample(texts, count)))
        reads.clear()
        project.run("build", f"raw{count}", "-o", f"out{count}")
        totals.append(len(reads))
        assert project.texts(out=f"out{count}") == texts
    assert 3 < totals[1] / totals[0] < 4.6


@pytest.mark.slow
def test_a_source_is_built_again_only_if_its_duplicates_change(project):
    def made(asset):
        return [key for key, _ in project.materializations(asset)]

    for source, text in {"a": "one", "b": "two\nsix", "c": "three\nten"}.items():
        project.write(f"raw/{source}/1.txt", text)
    project.write("corpus.toml", "dedup.method = 'exact'\nsplit.valid_fraction = 0\n" + BY_LINE + NO_TOKENIZERS)
    project.run("build")
    project.write("raw/a/1.txt", "one\nten")
    assert ("duplicates", "b") in project.would_run()
    project.run("build")
    assert project.texts() == ["one", "ten", "two", "six", "three"]
    assert (made("signatures")[3:], sorted(made("text_shards")[3:])) == (["a"], ["a", "c"])

    project.write("raw/a/2.jsonl", "{oops")
    project.write("raw/c/2.txt", "one\nnew")
    project.run("build", code=1)
    assert project.texts("train", "c") == ["three", "new"]
    assert {row["source"] for row in project.status()["stale"]} == {"a"}

    (project.root / "raw/a").rename(project.root / "gone")
    project.run("build")
    assert project.texts("train", "c") == ["three", "ten", "one", "new"]
    project.assert_as_fresh()


@pytest.mark.slow
def test_filters_decontamination_and_dedup_take_whole_documents(project):
    passages = [
        "The red fox ran.\nIt was late.",
        "No.\nOh.",
        "She asked: WHAT colour\nis the fox?",
        "The red fox ran.\nIt was late.",
        "buy cheap pills\nhere and now",
        "The red fox ran.\nIt was early.",
    ]
    project.write("raw/a.txt", "\n\n".join(passages))
    project.write("mine.py", "from my_words import BAD\ndef keep(text): return BAD not in text")
    project.write("my_words.py", "BAD = 'pills'")
    project.write("eval/d.data", "")
    project.write(
        "eval/a.json",
        json.dumps([{"id": 1, "ask": {"choices": ["What colour is the fox"]}}, {"id": "dev-1-a", "ask": "Why?"}]),
    )
    project.write("eval/b.csv", "who ran so very far,nobody\n")
    project.write(
        "corpus.toml",
        """
        read.document = "blank-line"
        tokenizers.gpt2.packing = "compact"
        split.valid_fraction = 0
        filter = { min_chars = 10, by_source.main.function = "mine.py:keep" }
        dedup = { method = "exact", against = ["eval"], against_words = 4 }
        """,
    )
    said = project.run("build").out
    assert "1 of 3 evaluation records have no text of 4 words" in said
    assert "were not read: d.data" in said
    dropped = {"empty": 5, "too_short": 2, "contaminated": 2, "duplicate": 2, "function": 2}
    main = project.status()["sources"]["main"]
    assert (main["records_read"], main["records_kept"], main["dropped"]) == (17, 4, dropped)
    assert [row["text"] for row in project.rows("gpt2-1024")] == [" ".join(passages[::5]).replace("\n", " ")]
    assert [place["line"] for place in json.loads(project.run("trace", "gpt2-1024", "train", 0, "--json").out)] == [
        1,
        2,
        16,
        17,
    ]
    assert [(r["line"], r["reason"], r.get("text")) for r in project.dropped()][:3] == [
        (3, "empty", None),
        (4, "too_short", "No."),
        (5, "too_short", "Oh."),
    ]
    assert project.materializations("filtered_out")[0][1]["dropped_function"] == 2
    assert all(f"dropped: {reason}" in (project.root / "out/report.html").read_text() for reason in dropped)
    assert str(project.root) not in (project.root / "out/datasets/text/README.md").read_text()

    project.write("eval/c.txt", "it was, after all, nothing")
    project.run("build")
    assert [len(project.materializations(asset)) for asset in ("filtered_out", "contaminated", "split_corpus")] == [
        1,
        2,
        1,
    ]
    project.write("mine.py", "def keep(text): return False")
    assert "No record is left" in project.run("build", code=1).err
    assert len(project.texts()) == 4
