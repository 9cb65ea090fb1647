"""What belongs together, and the packings and exports that work on whole documents."""

import json
import random
import struct
from itertools import accumulate, chain, groupby, pairwise

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from project import NO_TOKENIZERS
from reference import (
    BERT_CHINESE,
    GPT2,
    ROBERTA,
    SENTENCES,
    T5,
    XLMR,
    awkward_records,
    check_compact,
    frozen,
    ids_of,
    jsonl,
    plain_clean,
    tokenizer,
)  # fmt: skip

from corpus_assets.arrays.joined import Joined
from corpus_assets.arrays.ragged import Ragged
from corpus_assets.steps.export.step import bin_type, megatron_type
from corpus_assets.steps.pack import packers as pack
from corpus_assets.steps.tokenize.document_tokens import DocumentTokens, Neighbours


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        (GPT2, [445, 21831, 50256]),
        (ROBERTA, [0, 2050, 23602, 2]),
        (T5, [1131, 3, 20400, 1]),
        (BERT_CHINESE, [101, 9276, 10872, 102]),
        (XLMR, [0, 4842, 6, 147797, 2]),
    ],
)
def test_a_documents_tokens(name, ids):
    traits, engine = frozen(name)
    text = Joined.of(Ragged.from_texts(["red fox", "red", "fox"]), " ", np.array([True, True, False]))
    documents = DocumentTokens(text, engine, traits, Neighbours())
    assert documents.ids.to_lists().to_pylist() == [ids, ids]
    assert documents.outline()["start"].to_pylist()[:2] == [0, len(ids)]


class Spoilt:
    """An engine that gets one word wrong."""

    def __init__(self, engine, wrong):
        self.encode, self.encode_one = self._spoilt(engine.encode, wrong), engine.encode_one
        self.encode_spans = self._spoilt(engine.encode_spans, wrong)

    def _spoilt(self, encode, wrong):
        def spoilt(texts):
            ids = encode(texts)
            return Ragged(ids.offsets, np.where(ids.values == wrong, wrong + 1, ids.values))

        return spoilt


@pytest.mark.parametrize("splits_at_lines", [True, False])
@pytest.mark.parametrize("word", ["The", " fox", " night"])
def test_the_sample_of_a_chunk_of_documents_sees_a_wrong_token(word, splits_at_lines):
    traits, engine = frozen(GPT2)
    traits = traits.model_copy(update={"splits_at_lines": splits_at_lines})
    yes, records = np.ones(2, bool), Ragged.from_texts(["The red fox\nran by night"] * 2)
    text = Joined.of_lines(records, " ", yes, yes, np.zeros(2, int), yes)
    (wrong,) = engine.encode_one(word.encode())
    assert DocumentTokens(text, engine, traits, Neighbours()).sample_agrees(engine)
    assert not DocumentTokens(text, Spoilt(engine, wrong), traits, Neighbours()).sample_agrees(engine)


def planned(packer, lengths, size, batch):
    batches = (np.array(lengths[start : start + batch]) for start in range(0, len(lengths), batch))
    rows = pa.concat_tables(packer(batches, size)).to_pylist()
    return [list(zip(row["starts"], row["seq_lengths"], strict=True)) for row in rows]


def plain_best_fit(lengths, size):
    """The fill of each block."""
    bins = []
    for piece in sorted(min(size, length - done) for length in lengths for done in range(0, length, size))[::-1]:
        fitting = [index for index, used in enumerate(bins) if used + piece <= size]
        if fitting:
            bins[max(fitting, key=bins.__getitem__)] += piece
        else:
            bins.append(piece)
    return bins


@pytest.mark.parametrize("seed", range(20))
def test_packers_equal_their_plain_versions(seed):
    draw = random.Random(seed)
    size = draw.choice([1, 5, 16, 100])
    lengths = [draw.randint(1, draw.choice([3, size, 3 * size])) for _ in range(draw.randint(1, 300))]
    owners = [document for document, length in enumerate(lengths) for _ in range(length)]

    blocks = planned(pack.concat, lengths, size, draw.randint(1, 50))
    cuts = range(0, len(owners), size)
    assert [[n for _, n in block] for block in blocks] == [
        [len(list(run)) for _, run in groupby(owners[cut : cut + size])] for cut in cuts
    ]
    assert [start for start, _ in chain(*blocks)] == [0, *accumulate(n for _, n in chain(*blocks))][:-1]

    blocks = planned(pack.best_fit, lengths, size, draw.randint(1, 50))
    assert sorted(sum(n for _, n in block) for block in blocks) == sorted(plain_best_fit(lengths, size))
    assert sorted(chain(*blocks)) == [
        (start + done, min(size, length - done))
        for start, length in zip([0, *accumulate(lengths)], lengths, strict=False)
        for done in range(0, length, size)
    ]


def test_best_fit_windows_do_not_depend_on_batches(monkeypatch):
    monkeypatch.setattr(pack, "WINDOW_TOKENS", 1)
    lengths = random.Random(0).choices(range(1, 14), k=2000)
    blocks = planned(pack.best_fit, lengths, 10, 7)
    assert blocks == planned(pack.best_fit, lengths, 10, 2000)
    assert sum(n for _, n in chain(*blocks)) == sum(lengths)
    assert max(block[-1][0] - block[0][0] for block in blocks) < 64 * 10 + 14


@pytest.mark.no_runs
def test_cases(project):
    project.write("raw/long/a.txt", "one two three four five six\nred fox\nblue\n")
    project.write("raw/short/a.txt", "\nred fox\nblue\n")
    project.write(
        "corpus.toml",
        """
        read.record = "line"
        tokenizers.concat = { packing = "concat", block_sizes = [5], exports = ["megatron", "bin"] }
        tokenizers.best = { packing = "best-fit", block_sizes = [6], reserve_tokens = 1, shard_format = "jsonl" }
        """,
    )
    project.run("build")
    assert project.load("concat-5", "long")["train"].to_list() == [
        {"id": 0, "input_ids": [505, 734, 1115, 1440, 1936], "seq_lengths": [5], "source": "long"},
        {"id": 1, "input_ids": [2237, 50256, 445, 21831, 50256], "seq_lengths": [2, 3], "source": "long"},
        {"id": 2, "input_ids": [17585, 50256], "seq_lengths": [2], "source": "long"},
    ]
    assert list(project.load("best-6", "long")["train"]["seq_lengths"]) == [[5], [2, 3], [2]]
    files = project.published()
    assert files["megatron/concat/short/train.bin"].hex() == "bd01475550c4b14450c4"
    assert files["bin/concat/short/train.bin"].hex() == "bd01475550c4b14450c4"
    index = files["megatron/concat/short/train.idx"]
    assert struct.unpack("<9sQBQQ2i2q3q", index) == (b"MMIDIDX\0\0", 1, 8, 2, 3, 3, 2, 0, 6, 0, 1, 2)
    assert "megatron/concat/short/valid.bin" not in files
    assert (
        project.status()["exports"]["bin/concat"].items() >= {"documents": 5, "tokens": 17, "dtype": "uint16"}.items()
    )

    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build", "--prune")
    assert {name.split("/")[1] for name in project.published()} == {"text"}


def test_export_types():
    assert [megatron_type(size) for size in (65_499, 65_500)] == ["uint16", "int32"]
    assert [bin_type(size) for size in (65_536, 65_537)] == ["uint16", "uint32"]


def is_valid(document):
    return xxhash.xxh3_64_intdigest("\n".join(document).encode(), 0) < 0.3 * 2**64


@pytest.mark.slow
@pytest.mark.no_runs
def test_documents_across_chunks_and_shards(project):
    records = [text for record in awkward_records(8, 400) if (text := plain_clean(record))]
    edges = [0, *sorted(random.Random(0).sample(range(1, len(records)), 90)), len(records)]
    documents = [records[a:b] for a, b in pairwise(edges)]
    rows = [{"text": text, "book": number // 2, "url": number} for number, d in enumerate(documents) for text in d]
    project.write("raw/a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    settings = f"""
        read.document = "column:url"
        split.valid_fraction = 0.3
        shards.size_mb = 0.01
        tokenizers.concat = {{ packing = "concat", block_sizes = [50], exports = ["megatron"] }}
        tokenizers.within = {{ within_document = true, block_sizes = [90] }}
        [tokenizers.best]
        name = "{ROBERTA}"
        packing = "best-fit"
        block_sizes = [300]
        joiner = ""
        exports = ["bin"]
        """
    project.write("corpus.toml", "compute.chunk_mb = 0.004" + settings)
    project.run("build")
    files = project.published()
    for split in ("train", "valid"):
        chosen = [document for document in documents if is_valid(document) == (split == "valid")]
        assert project.texts(split) == list(chain(*chosen))

        expected = [[*ids_of(GPT2, " ".join(document)), 50256] for document in chosen]
        blocks = project.rows("concat-50", split)
        assert [id_ for block in blocks for id_ in block["input_ids"]] == list(chain(*expected))
        assert {len(block["input_ids"]) for block in blocks[:-1]} == {50}
        assert np.frombuffer(files[f"megatron/concat/main/{split}.bin"], "<u2").tolist() == list(chain(*expected))
        offsets = np.frombuffer(files[f"megatron/concat/main/{split}.idx"], "<i8", len(chosen), 34 + 4 * len(chosen))
        assert offsets.tolist() == [0, *accumulate(2 * len(ids) for ids in expected)][:-1]

        expected = [ids_of(ROBERTA, "".join(document)) for document in chosen]
        found = []
        for block in project.rows("best-300", split):
            assert len(block["input_ids"]) == sum(block["seq_lengths"]) <= 300
            found += [part.tolist() for part in np.split(block["input_ids"], np.cumsum(block["seq_lengths"])[:-1])]
        assert sorted(found) == sorted(ids[cut : cut + 300] for ids in expected for cut in range(0, len(ids), 300))
        assert np.frombuffer(files[f"bin/best/main/{split.removesuffix('id')}.bin"], "<u2").tolist() == list(
            chain(*expected)
        )

        blocks = project.rows("within-90", split)
        for document in chosen:
            sizes = [*accumulate(len("".join(block["text"].split())) for block in blocks)]
            count = sizes.index(len("".join("".join(document).split()))) + 1
            check_compact(blocks[:count], document, GPT2, 90)
            blocks = blocks[count:]
    project.write("corpus.toml", settings)
    project.run("build", "-o", "whole")
    assert project.published("whole") == files


def plain_documents(lines, rule):
    documents = [[]]
    for line in lines:
        if text := line.strip():
            documents[-1].append(plain_clean(text))
        if (rule == "blank-line" and not text) or (
            rule == "lines:4" and text and xxhash.xxh64_intdigest(text.encode()) % 4 == 0
        ):
            documents.append([])
    return [document for document in documents if document]


@pytest.mark.parametrize("rule", ["lines:4", "blank-line", "file"])
@pytest.mark.no_runs
def test_rules_for_documents(project, rule):
    draw = random.Random(1)
    documents = []
    for number in range(12):
        lines = draw.choices([*SENTENCES, *[" ", ""] * 10], k=draw.choice([1, 3, 150]))
        project.write(
            f"raw/{number:02}" + [".txt", ".jsonl"][number % 2], ["\r\n".join(lines), jsonl(lines)][number % 2]
        )
        documents += plain_documents(lines, rule)
    settings = f"read.document = '{rule}'\nsplit.valid_fraction = 0.3\ncompute.chunk_mb = 0.001\n"
    project.write("corpus.toml", settings + NO_TOKENIZERS)
    project.run("build")
    assert project.status()["sources"]["main"]["documents"] == len(documents)
    assert project.texts("valid") == [text for document in documents if is_valid(document) for text in document]
    assert project.texts("train") == [text for document in documents if not is_valid(document) for text in document]


@pytest.mark.no_runs
def test_mistakes(project):
    project.write("a.jsonl", '{"text": "a", "url": 1}\n{"text": "b"}\n')
    project.write("corpus.toml", "read.document = 'column:url'\n" + NO_TOKENIZERS)
    assert "line 2: it has no key 'url'" in project.run("build", "a.jsonl", code=1).err
    project.write("corpus.toml", "read.document = 'lines'")
    assert "'lines:N'" in project.run("build", "a.jsonl", code=2).err
    tokenizer(GPT2).backend_tokenizer.save(str(project.write("bare/tokenizer.json", "")))
    project.write("bare/tokenizer_config.json", '{"tokenizer_class": "PreTrainedTokenizerFast"}')
    project.write("corpus.toml", "tokenizers.bare = { name = 'bare', exports = ['bin'] }")
    assert "has no end token" in project.run("build", "a.jsonl", code=2).err


@pytest.mark.slow
@pytest.mark.no_runs
def test_warnings_name_the_setting(project):
    project.write("raw/a.jsonl", jsonl(["“words” " * 200]))
    project.write("corpus.toml", f"[tokenizers.zh]\nname = '{BERT_CHINESE}'\nblock_sizes = [513]")
    project.run("build")
    warnings = project.status()["warnings"]
    assert len(warnings) == 3
    for warning, setting in zip(warnings, ["uncurl_quotes", "block_sizes", "valid_fraction"], strict=True):
        assert setting in warning


@pytest.mark.no_runs
def test_hub_settings_without_the_hub_are_pointed_out(project):
    project.write("raw/a.txt", "One line.")
    project.write("corpus.toml", "hub.revision = 'v2'\n[tokenizers]")
    assert "[hub] has no effect" in project.run("build").out
