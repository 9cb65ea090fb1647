"""`find` reads the published files, and agrees with a plain scan of them."""

import gzip
import json
import random
import shutil
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import tokenizers
from project import NO_TOKENIZERS
from reference import BERT, BERT_CHINESE, GPT2, LINE_ENDS, XLMR, book, jsonl, tokenizer
from transformers import PreTrainedTokenizerFast

from corpus_assets.arrays import Ragged
from corpus_assets.arrays.phrases import Phrases, fold, fold_text
from corpus_assets.search import pieces

pytestmark = pytest.mark.no_runs

PHRASE = "Zorbina Quillfeather of 12 Marmalade Row"
FILLER = [f"The ferry leaves pier {number} at {number % 12} o'clock." for number in range(40)]
EVERY_FORM = f"""
split.valid_fraction = 0
shards.size_mb = 0.0005
compute.chunk_mb = 0.001
mix.m.blocks = "concat-8"
mix.n.blocks = "fit-8"
tokenizers.concat = {{ block_sizes = [8], exports = ["bin", "megatron"] }}
tokenizers.fit = {{ block_sizes = [8], packing = "best-fit", shard_format = "jsonl" }}
tokenizers.compact = {{ block_sizes = [8], name = "{BERT}" }}
tokenizers.marked = {{ block_sizes = [64], name = "{BERT_CHINESE}", wwm = "vocab" }}
"""
MODELS = {"compact": BERT, "marked": BERT_CHINESE}


def plain_scan(phrase):
    """The folders whose text or decoded ids have the phrase. It uses nothing of the product."""
    streams = defaultdict(list)
    for path in sorted(Path("out").glob("[dbm]*/**/*")):
        top = "/".join(path.parts[1:3])
        if path.suffix == ".bin":
            streams[top] += [{"id": 0, "input_ids": np.fromfile(path, np.uint16).tolist()}]
        elif path.suffix == ".parquet":
            streams[top] += pq.read_table(path).to_pylist()
        elif path.suffix == ".gz":
            streams[top] += map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    holders = set()
    for top, rows in streams.items():
        rows.sort(key=lambda row: (row.get("source", ""), row["id"] * ("source" in row)))
        model = tokenizer(MODELS.get(top.split("/")[1].split("-")[0], GPT2))
        size = len(model)
        ids = [id_ for row in rows for id_ in row.get("input_ids", ()) if id_ < size]
        text = model.decode(ids, skip_special_tokens=True) + "".join(row.get("text", "") for row in rows)
        if "".join(phrase.lower().split()) in "".join(text.lower().split()):
            holders.add(top)
    return holders


@pytest.mark.slow
def test_a_planted_phrase_is_in_every_form_until_it_is_denied(project):
    planted = "Write to " + PHRASE.upper().replace(" OF ", "\nof  ") + " or 王小明先生 today."
    project.write("raw/a/1.jsonl", jsonl(FILLER[:20]))
    project.write("raw/b/2.jsonl", jsonl([*FILLER[20:26], planted, *FILLER[26:]]))
    project.write("corpus.toml", EVERY_FORM)
    project.run("build")
    datasets = ["text", "concat-8", "fit-8", "compact-8", "marked-64", "m", "n"]
    everywhere = {*datasets, "bin/concat/b", "megatron/concat/b", "bin/m", "megatron/m"}
    for phrase in (PHRASE, "王小明"):
        hits = project.found(phrase)
        assert sorted(hit["dataset"] for hit in hits) == sorted(everywhere)
        assert {(hit["split"], hit["file"], hit["line"]) for hit in hits} == {("train", "b/2.jsonl", 7)}
    rows = {hit["dataset"]: hit["row"] for hit in project.found(PHRASE)}
    assert (rows["text"], rows["megatron/concat/b"]) == (26, 6)
    for dataset in datasets:
        assert {"file": "b/2.jsonl", "line": 7} in project.traced(dataset, "train", rows[dataset])
    assert len(plain_scan("Quillfeather")) >= 9
    told = project.run("find", PHRASE).out
    assert "text train 26  b/2.jsonl:7" in told and "RAW still holds it: b/2.jsonl:7." in told

    project.write("list.txt", PHRASE)
    project.write("corpus.toml", "filter.deny = ['list.txt']\n" + EVERY_FORM)
    project.run("build")
    outcome = project.run("find", PHRASE, "--json")
    assert outcome.out == "" and plain_scan("Quill") == set() and len(plain_scan("ferry")) == 11
    assert "RAW still holds it: b/2.jsonl:7." in outcome.err and "store, still holds it" in outcome.err
    assert "Zorbina" not in outcome.err

    project.write("raw/b/2.jsonl", jsonl(FILLER[20:]))
    project.run("build", "--prune")
    told = project.run("find", PHRASE).out
    assert "RAW does not hold it" in told and "The store's text does not hold it" in told


@pytest.mark.parametrize("seed", range(6))
def test_the_edges_of_shuffled_pieces_give_every_phrase_that_is_cut(seed):
    draw = random.Random(seed)
    for _ in range(40):
        text = "".join(draw.choices(["aȘ", "a", "aș ", "b\xa0", "王"], [9, 9, 9, 1, 1], k=150))
        start = draw.randrange(100)
        phrase, data = fold_text(text[start : start + draw.choice([3, 9, 40])]), text.encode()
        cuts = sorted({0, len(data), *draw.sample(range(len(data)), draw.choice([3, 15, 90]))})
        ends = [*accumulate(len(one.encode()) for one in text)]
        owners = [at for at, one in enumerate(text) for _ in fold_text(one)]
        expected = set()
        for at in (at for at in range(len(owners)) if fold_text(text).startswith(phrase, at)):
            first, last = [0, *ends][owners[at]], ends[owners[at + len(phrase) - 1]] - 1
            rows = np.searchsorted(cuts, [first, last], "right") - 1
            expected |= {rows[0]} if rows[0] < rows[1] else set()

        phrases, rows = Phrases([phrase]), np.arange(len(cuts) - 1)
        edges = pieces.edges_of(fold(Ragged(np.array(cuts), np.frombuffer(data, np.uint8))), phrases)
        table = pl.DataFrame({"source": 0, "start": rows, "end": rows + 1, "row": rows, "offset": 0, "length": 1})
        table, middle = table.with_columns(edges), draw.randrange(1, len(rows))
        assert {*pieces.across(table.sample(fraction=1, shuffle=True, seed=0), phrases)["row"]} == expected
        halves = table[:middle], table[middle:]
        parts = [*halves, pl.concat(pieces.near_the_ends(half, phrases) for half in halves)]
        assert {row for part in parts for row in pieces.across(part, phrases)["row"]} == expected


@pytest.mark.parametrize("name", [GPT2, BERT, LINE_ENDS, pytest.param(XLMR, marks=pytest.mark.slow)])
def test_phrases_of_a_book_are_found_at_their_lines(project, name):
    tokenizer(name).save_pretrained("model")
    lines = [f"Ștefan Núñez{at} {line} end{at}." for at, line in enumerate(book(0, 40_000, "sentences").split("\n"))]
    project.write("raw/book.txt", "\n".join(lines))
    branch = "name = 'model', block_sizes = [48]"
    project.write(
        "corpus.toml",
        f"""
        compute.chunk_mb = 0.01
        split.valid_fraction = 0
        tokenizers.t = {{ {branch}, packing = "concat", exports = ["bin"] }}
        tokenizers.f = {{ {branch}, packing = "best-fit" }}
        """,
    )
    project.run("build")
    passage = project.texts()[0].count("\n")
    for at in (passage, len(lines) - 2):
        hits = project.found(f"END{at}. ștefan núñez{at + 1}")
        assert sorted(hit["dataset"] for hit in hits) == ["bin/t/main", "f-48", "t-48", "text"]
        assert {hit["line"] for hit in hits} <= {at + 1, at + 2}
    counts = pl.DataFrame(project.found("ȘTEFAN Núñez")).group_by("dataset").agg(pl.col("line").n_unique())
    assert counts["line"].to_list() == [len(lines)] * 4


def test_a_tokenizer_that_falls_back_on_bytes_and_one_that_lacks_the_script(project):
    tokens = ["<unk>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "n", "▁a"]
    model = tokenizers.models.BPE({token: id_ for id_, token in enumerate(tokens)}, [("▁", "a")], byte_fallback=True)
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>").save_pretrained("model")
    project.write("raw/a.jsonl", jsonl(["Doamna ana Șerban.", "ᚠᚢᚦ ᚨᚱᚲ"]))
    bert = f"{{ name = '{BERT}', packing = 'concat', block_sizes = [4] }}"
    project.write("corpus.toml", f"tokenizers.t = {{ name = 'model', block_sizes = [4] }}\ntokenizers.b = {bert}")
    project.run("build")
    assert [hit["dataset"] for hit in project.found("Ana șerban")] == ["b-4", "t-4", "text"]
    assert project.found("ᚷᚹ") == [] == project.found("</s>")


def test_halves_in_two_documents_are_no_hit_and_kept_columns_are_searched(project):
    rows = [{"text": "She is Ana", "by": "Ion Popa"}, {"text": "Pop is music.", "note": "Eva Marin"}]
    project.write("raw/a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.write("raw/b.csv", "text,note\nHello.,Eva Marin\n")
    project.write("corpus.toml", "read.keep_columns = ['by']\ntokenizers.t = { block_sizes = [4], exports = ['bin'] }")
    project.run("build")
    assert project.found("Ana Pop") == []
    assert project.found("ion popa") == [{"dataset": "text", "split": "train", "row": 0, "file": "a.jsonl", "line": 1}]
    assert "RAW still holds it: a.jsonl:2; b.csv:2." in project.run("find", "Eva Marin").out
    assert "The phrase is empty" in project.run("find", " ", code=2).err
    assert "not valid UTF-8" in project.run("find", "Zo\udceb", code=2).err


def test_a_nested_column_is_searched_without_its_escapes(project):
    rows = [{"text": "A page.", "authors": {"name": 'Ana\n"Nana" Pop'}}, {"text": "Another page."}]
    project.write("raw/a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    settings = "read.keep_columns = ['authors']\n" + NO_TOKENIZERS
    project.write("corpus.toml", settings)
    project.run("build")
    assert len(project.found('Ana "Nana" Pop')) == 1
    project.write("list.txt", 'Ana "Nana" Pop')
    project.write("corpus.toml", "filter.deny = ['list.txt']\n" + settings)
    project.run("build")
    assert project.texts() == ["Another page."]


def test_a_block_that_joins_the_halves_is_a_hit_and_is_explained(project):
    project.write("raw/a.jsonl", jsonl(["She is Ana", "Pop is music."]))
    project.run("build", "--packing", "compact")
    told = project.run("find", "Ana Pop").out
    assert "gpt2-1024 train 0  a.jsonl:1" in told and "may join it from two documents" in told


def test_snapshots_are_named_and_are_searched_as_they_were_cleaned(project):
    project.write("raw/a.jsonl", jsonl(["Scris de Ştefan."]))
    project.write("corpus.toml", "clean.replace.'Ş' = 'Ș'\n" + NO_TOKENIZERS)
    project.run("build")
    for folder in ("out/runs/first", "gone"):
        project.run("snapshot", "text", folder)
    shutil.rmtree("gone")
    assert f"a search of its own: {project.root}/out/runs/first.\n" in project.run("find", "Ştefan").out
    assert project.found("Ştefan", "out/runs/first") == project.found("Ştefan") != []


def test_without_the_store_text_is_searched_and_ids_are_not_passed_over(project):
    assert "Nothing has been built" in project.run("find", PHRASE, code=2).err
    project.write("raw/a.jsonl", jsonl([PHRASE]))
    project.run("build")
    assert "is a dataset, and no snapshot" in project.run("find", PHRASE, "out/datasets/text", code=2).err
    shutil.rmtree("out/store")
    outcome = project.run("find", PHRASE, code=1)
    assert "text train 0  (its origin is no longer known)" in outcome.out and "OUT has no store" in outcome.out
    assert "datasets/gpt2-1024: its tokenizer is no longer in the store" in outcome.err
    assert not Path("out/store").exists()


def test_raw_is_searched_as_it_is_now_and_as_cleaning_reads_it(project):
    project.write("raw/a.txt", "At the cafÃ© Zorba.\n")
    project.write("raw/b.html", "<html><body><nav>Ana Pop</nav><p>A long and quiet page about ferries.</p>")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    project.write("raw/new/c.txt.gz", gzip.compress(b"One.\nAna\nPop\n"))
    assert "RAW still holds it: a.txt:1." in project.run("find", "café zorba").out
    assert "RAW still holds it: b.html; new/c.txt.gz:2." in project.run("find", "Ana Pop").out
    shutil.rmtree("raw")
    assert "Not all of RAW was searched" in project.run("find", "Zorba").out


def test_the_files_decide_and_what_cannot_be_read_is_named(project):
    project.write("raw/a/1.jsonl", jsonl([PHRASE, *FILLER]))
    project.write("raw/b/1.jsonl", jsonl(FILLER[:3]))
    project.write("corpus.toml", "tokenizers.old = { block_sizes = [16], exports = ['bin'] }")
    project.run("build")
    shutil.copytree("out/datasets/old-16", "out/datasets/mine")
    project.write("list.txt", PHRASE)
    project.write("corpus.toml", "filter.deny = ['list.txt']\n" + NO_TOKENIZERS)
    project.run("build")
    hits = project.found(PHRASE)
    assert [(hit["dataset"], hit["file"]) for hit in hits] == [("mine", None), ("old-16", None), ("bin/old/a", None)]
    shutil.rmtree("out/datasets/mine")
    project.run("build", "--prune")
    assert project.found(PHRASE) == []

    shard = Path("out/datasets/text/data/b/train-000.json.gz")
    shard.write_bytes(gzip.compress(json.dumps({"id": 0, "text": PHRASE}).encode()))
    assert [hit["dataset"] for hit in project.found(PHRASE)] == ["text"]
    shard.write_bytes(shard.read_bytes()[:20])
    outcome = project.run("find", PHRASE, code=1)
    assert f"{shard.relative_to('out')}: it is missing or damaged" in outcome.err and "is not in" not in outcome.out


def test_a_source_with_older_settings_is_searched_though_no_card_names_it(project):
    for source in "ab":
        project.write(f"raw/{source}/1.jsonl", jsonl([f"{PHRASE}, in {source}."]))
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    project.write("corpus.toml", "split.seed = 1\n" + NO_TOKENIZERS)
    project.run("build", "--source", "a")
    assert [hit["dataset"] for hit in project.found(PHRASE)] == ["text", "datasets/text/data/b"]
