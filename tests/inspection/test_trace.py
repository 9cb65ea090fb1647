"""Every row leads back to the raw lines whose text it holds."""

import gzip
import json
import random
import shutil

import pytest
from project import NO_TOKENIZERS
from reference import BERT, GPT2, jsonl, tokenizer

from corpus_assets.inspection.origins import StoredOrigins
from corpus_assets.inspection.trace import trace
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import saved_settings

pytestmark = pytest.mark.no_runs


@pytest.fixture
def lines(project):
    """Raw files in which each line repeats a word of its own. Gives the place of each word."""
    draw, places = random.Random(0), {}
    vocabulary = tokenizer(GPT2).get_vocab()
    words = [w for w in sorted(tokenizer(BERT).get_vocab()) if w.isalpha() and {w, "Ġ" + w} <= vocabulary.keys()]
    draw.shuffle(words)
    for name in ["a/1.txt", "a/2.jsonl", "a/3.txt.gz", "a/4.txt", "b/5.txt"]:
        content = [] if "jsonl" in name else ["a title"]
        while len(content) < (3 if name == "a/4.txt" else 90):
            places[word := words.pop()] = {"file": name, "line": len(content) + 1}
            text = " ".join([word] * draw.choice([1, 2, 3, 40]))
            content += [jsonl([text]).strip() if "jsonl" in name else text] + [""] * (draw.random() < 0.2)
        data = "\r\n".join(content).encode()
        project.write(f"raw/{name}", gzip.compress(data) if name.endswith(".gz") else data)
    return places


@pytest.mark.parametrize("document", ["auto", "record", "lines:3"])
@pytest.mark.slow
def test_every_row_of_every_packing(project, lines, document):
    project.write(
        "corpus.toml",
        f"""
        read = {{ skip_lines = 1, document = "{document}" }}
        split.valid_fraction = 0.2
        shards.size_mb = 0.002
        compute.chunk_mb = 0.001
        tokenizers.compact = {{ block_sizes = [16], packing = "compact" }}
        tokenizers.concat = {{ block_sizes = [16], packing = "concat" }}
        tokenizers.fit = {{ block_sizes = [16], packing = "best-fit", name = "{BERT}" }}
        """,
    )
    project.run("build")
    shutil.rmtree(project.root / "raw")
    corpus = open_corpus(saved_settings(None))
    for dataset, name in [("text", GPT2), ("compact-16", GPT2), ("concat-16", GPT2), ("fit-16", BERT)]:
        for split, rows in project.load(dataset).items():
            for number in range(0, len(rows), 3):
                row = rows[number]
                text = row.get("text") or " ".join(tokenizer(name).batch_decode([[id_] for id_ in row["input_ids"]]))
                expected = [lines[word] for word in dict.fromkeys(text.split()) if word in lines]
                (found,) = trace(StoredOrigins(corpus, dataset), split, str(number))
                # A block may hold nothing of a document but its first or last template token.
                bare = sum(length == 1 for length in row.get("seq_lengths", []))
                bare += text.endswith("\n")  # or of a line but the line feeds before it
                assert [place for place in found if place in expected] == expected
                assert 0 < len(found) <= len(expected) + bare


@pytest.mark.slow
def test_equal_files_renames_and_mistakes(project):
    for name in "ab":
        project.write(f"raw/{name}.txt", "red fox\n\nblue\n")
    project.write("corpus.toml", "compute.chunk_mb = 0.000014\nread.record = 'line'")
    project.run("build")
    assert project.run("trace", "gpt2-1024", "train", 0).out.split() == ["a.txt:1", "a.txt:3", "b.txt:1", "b.txt:3"]
    (project.root / "raw/b.txt").rename(project.root / "raw/c.txt")
    project.run("build")
    assert json.loads(project.run("trace", "text", "train", 3, "--json").out) == [{"file": "c.txt", "line": 3}]
    for arguments, message in [
        (["gpt2-8", "train", 0], "The datasets are: text, gpt2-1024"),
        (["text", "test", 0], "train and validation"),
        (["text", "train", 4], "has 4 rows"),
        (["text", "valid", 0], "validation of text has 0 rows"),
    ]:
        assert message in project.run("trace", *arguments, code=2).err

    project.write("raw/a.txt", "green\n")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    assert "Run `build` first" in project.run("trace", "gpt2-1024", "train", 0, code=1).err
