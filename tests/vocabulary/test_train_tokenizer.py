"""`train-tokenizer`, with real tokenizers to be like."""

import json
import random
import re
import tomllib
from pathlib import Path

import pytest
import tokenizers
from reference import (
    BERT,
    GPT2,
    LINE_ENDS,
    PREFIXED,
    ROBERTA,
    SMOLLM,
    T5,
    XLMR,
    awkward_records,
    book,
    documents_in,
    jsonl,
    tokenizer,
)
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from corpus_assets.vocabulary import folder

pytestmark = pytest.mark.no_runs

SPLIT = "split.valid_fraction = 0.2\n"


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """The command starts a process to import transformers, which takes seconds. `Project.spawn` tests that way."""
    monkeypatch.setattr("corpus_assets.cli.train_tokenizer.load_like", folder._load)


def write_sources(project, settings=""):
    project.write("raw/web/a.jsonl", jsonl(book(seed, 900, "sentences") for seed in range(60)))
    project.write("raw/zh/a.txt", book(1, 100_000, "chinese"))
    project.write("corpus.toml", SPLIT + settings)


def train(project, name, *flags, size=600, code=0):
    return project.run("train-tokenizer", name, "--vocab-size", size, *flags, code=code)


def figures(printed):
    return {name: [*map(float, cells.split())] for name, cells in re.findall(r"(?m)^(\w+) +([\d. ]+)$", printed)}


def test_a_byte_level_bpe_from_raw_files_to_blocks(project):
    write_sources(project, "tokenizers.mine.name = 'tokenizers/mine'")  # before it is there
    printed = train(project, "tokenizers/mine", "--like", GPT2).out
    assert [*project.status()["datasets"]] == ["text"] and "has 600 entries." in printed
    assert tomllib.loads(printed[printed.index("[tokenizers") :]) == {
        "tokenizers": {"mine": {"name": "tokenizers/mine"}}
    }
    mine = AutoTokenizer.from_pretrained("tokenizers/mine")
    assert (len(mine), mine.eos_token, mine.model_max_length) == (600, "<|endoftext|>", 1024)
    texts = [*awkward_records(0, 200), "".join(map(chr, range(0x800))), "a , b . I 'm"]
    assert mine.batch_decode(mine(texts, verbose=False)["input_ids"]) == texts

    def bytes_per_token(model, texts):
        return sum(len(text.encode()) for text in texts) / sum(map(len, model(texts)["input_ids"]))

    for source in ("web", "zh"):
        valid, size = project.texts("valid", source), sum(len(text.encode()) for text in project.texts("train", source))
        expected = [size / 1e6, bytes_per_token(tokenizer(GPT2), valid), bytes_per_token(mine, valid)]
        assert figures(printed)[source] == pytest.approx(expected, abs=0.0051)

    summary = project.run("build").out
    texts = project.texts("train", "web")
    assert documents_in(project.rows("mine-1024", "train", "web")) == [[*ids, 0] for ids in mine(texts)["input_ids"]]
    assert "run by gigatoken" in summary
    assert re.search(rf"(?m)^web +train .* {bytes_per_token(mine, texts):.2f}$", summary)
    assert project.status()["sources"]["web"]["bytes_per_token"]["mine"]["train"] == bytes_per_token(mine, texts)

    files = project.published("tokenizers")
    assert "never replaced" in train(project, "tokenizers/mine", code=2).err
    assert project.published("tokenizers") == files and str(project.root).encode() not in b"".join(files.values())


@pytest.mark.slow
def test_it_learns_from_the_train_split_alone_after_filters_and_redaction(project):
    def pages(word, count=9):
        return [f"{f'{word} ' * 50}{book(seed, 200, 'sentences')}" for seed in range(count)]

    project.write("raw/web/a.jsonl", jsonl(pages("Qkept") + pages("Qdenied") + pages("qmail@example.org")))
    project.write("raw/held/a.jsonl", jsonl(["Qheld " * 500]))
    project.write("denied.txt", "qdenied")
    project.write("corpus.toml", "split.valid = ['held']\nfilter.deny = ['denied.txt']\n[redact]")
    project.write("raw/web/b.dat", b"\0")
    outcome = train(project, "mine", size=5000)
    printed = outcome.out
    assert "27 records of web: 9 denied." in outcome.err and "Passed over web/b.dat" in outcome.err
    vocabulary = json.loads(Path("mine/tokenizer.json").read_text())["model"]["vocab"]
    assert {word for word in ("Qkept", "Qdenied", "Qheld", "qmail") if f"Ġ{word}" in vocabulary} == {"Qkept"}
    assert (
        "no validation text" in printed and f"has {len(vocabulary):,} entries, since the sample has too few" in printed
    )

    Path("raw/web/a.jsonl").write_text(jsonl(pages("Qnew")))
    train(project, "newer", size=5000)
    assert "ĠQnew" in (newer := Path("newer/tokenizer.json").read_text()) and "Qkept" not in newer


@pytest.mark.slow
def test_the_same_corpus_gives_the_same_files_whatever_its_chunks_threads_and_history(project, monkeypatch):
    write_sources(project, "compute.chunk_mb = 0.01")
    project.run("build")
    project.write("raw/web/b.jsonl", jsonl([book(1, 40_000, "wrapped"), "语" * 9000]))
    train(project, "first", "--sample-mb", 0.08)
    train(project, "other", "--sample-mb", 0.08, "--seed", 1)
    project.write("corpus.toml", SPLIT)
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    monkeypatch.setenv("RAYON_NUM_THREADS", "3")
    project.spawn("train-tokenizer", "second", "--vocab-size", 600, "--sample-mb", 0.08, "-o", "fresh")
    assert project.published("first") == project.published("second") != project.published("other")


def like_llama_3(path):
    """It has a sequence of post-processors, and special tokens after the vocabulary."""
    model, processors = (
        tokenizers.Tokenizer.from_str(tokenizer(LINE_ENDS).backend_tokenizer.to_str()),
        tokenizers.processors,
    )
    model.add_tokens(["<think>", "unneeded"])
    model.add_special_tokens(["<|begin|>"])
    template = processors.TemplateProcessing(
        "<|begin|> $A", special_tokens=[("<|begin|>", model.token_to_id("<|begin|>"))]
    )
    model.post_processor = processors.Sequence([processors.ByteLevel(), template])
    chat = "{% for turn in messages %}<|begin|><think>{{ turn.content }}{% endfor %}"
    PreTrainedTokenizerFast(
        tokenizer_object=model, bos_token="<|begin|>", eos_token="</s>", chat_template=chat
    ).save_pretrained(path)
    return str(path)


@pytest.mark.parametrize(
    "name", [BERT, *(pytest.param(name, marks=pytest.mark.slow) for name in [ROBERTA, SMOLLM, T5, XLMR, "llama"])]
)
def test_all_but_the_vocabulary_is_kept_and_a_build_has_transformers_ids(project, name):
    name = like_llama_3(project.root / name) if name == "llama" else name
    like = tokenizer(name)
    write_sources(project, "tokenizers.mine = { name = 'mine', packing = 'concat', block_sizes = [64] }")
    project.write(
        "raw/tags/a.jsonl", jsonl(f"{at} {' '.join(like.all_special_tokens[:9])} a</s>b" for at in range(300))
    )
    train(project, "mine", "--like", name, size=900)
    mine = AutoTokenizer.from_pretrained("mine")

    old, new = (json.loads(one.backend_tokenizer.to_str()) for one in (like, mine))
    assert all(old[part] == new[part] for part in ("normalizer", "pre_tokenizer", "decoder"))
    assert old["model"]["type"] == new["model"]["type"] and sorted(mine.get_vocab().values()) == [*range(len(mine))]
    assert 300 < len(mine) <= 900 and {*mine.all_special_tokens} == {*like.all_special_tokens}
    for attribute in ("special_tokens_map", "chat_template", "model_max_length", "model_input_names", "padding_side"):
        assert getattr(mine, attribute) == getattr(like, attribute)

    def template(model):
        ids = model("the", "the")["input_ids"]
        return model.convert_ids_to_tokens([id_ for id_ in ids if id_ in model.all_special_ids])

    assert template(mine) == template(like)
    assert mine.encode("\u0b85").count(mine.unk_token_id) == (old["model"]["type"] != "BPE")
    assert ("<think>" in mine.get_vocab(), "unneeded" in mine.get_vocab()) == ("llama" in name, False)

    project.run("build")
    expected = mine(project.texts("train", "web"), verbose=False)["input_ids"]
    built = documents_in(project.rows("mine-64", "train", "web"))
    assert [ids[: len(own)] for ids, own in zip(built, expected, strict=True)] == expected


@pytest.mark.slow
def test_the_sample_goes_by_size_or_by_the_weights_of_a_mix(project):
    draw = random.Random(0)
    words = book(0, 3000, "sentences").split()
    for source, count in {"large": 9000, "small": 3000, "other": 3000}.items():
        project.write(f"raw/{source}/a.jsonl", jsonl(" ".join(draw.choices(words, k=20)) for _ in range(count)))
    stages = "[{ tokens = 300, weights = { large = 1, small = 2 } }, { tokens = 100, weights = { small = 1 } }]"
    project.write("corpus.toml", f"mix.plain.weights = {{ large = 1, small = 3 }}\nmix.staged.stages = {stages}")

    def sampled(name, *flags):
        return {source: row[0] for source, row in figures(train(project, name, *flags).out).items()}

    assert sampled("a", "--sample-mb", 0.5) == pytest.approx({"large": 0.3, "small": 0.1, "other": 0.1}, abs=0.021)
    by_weight = sampled("b", "--sample-mb", 0.2, "--mix", "staged")
    assert by_weight == pytest.approx({"large": 0.05, "small": 0.15, "other": 0}, abs=0.011)
    small = sum(map(len, project.texts("train", "small"))) / 1e6
    assert sampled("c", "--mix", "plain") == pytest.approx({"large": small / 3, "small": small, "other": 0}, abs=0.02)


@pytest.mark.slow
def test_refusals_write_nothing(project, monkeypatch):
    write_sources(project, "mix.m.weights = { wbe = 1 }")
    project.write("file", "mine")
    tokenizer(PREFIXED).save_pretrained("llama-2")
    for arguments, size, message in [
        (["raw/mine"], 600, "is in RAW"),
        (["out/datasets/mine"], 600, "Builds write to"),
        (["file"], 600, "is in use"),
        (["file/mine"], 600, "is no folder"),
        (["s3://bucket/mine"], 600, "on this machine"),
        (["mine", "--mix", "n"], 600, "The settings name: m"),
        (["mine", "--mix", "m"], 600, "there is no source 'wbe'"),
        (["mine", "--like", "raw"], 600, "Cannot load the tokenizer"),
        (["mine", "--like", "llama-2"], 600, "cannot be trained here"),
        (["mine"], 256, "special tokens take 257"),
        (["mine", "--like", BERT], 50, "too small"),
        (["mine", "--like", T5], 120, "too small"),
    ]:
        assert message in " ".join(train(project, *arguments, size=size, code=2).err.split())
    project.write("corpus.toml", "split.valid = ['web', 'zh']")
    assert "The sample has no text" in train(project, "mine", code=1).err
    assert {path.name for path in project.root.iterdir()} == {"corpus.toml", "file", "llama-2", "out", "raw"}
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    assert "the current folder" in train(project, ".", "-o", "../out", code=2).err
