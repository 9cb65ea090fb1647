"""Each asset check passes on good output, and fails when the step before it is at fault."""

import json
from dataclasses import replace
from functools import wraps

import numpy as np
import pyarrow.compute as pc
import pytest
from project import NO_TOKENIZERS, SAMPLE, Threads
from reference import BERT, book, jsonl

from corpus_assets.arrays.ragged import Ragged, slices
from corpus_assets.engine import StepContext, TokenizerTraits
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.steps.clean import tasks as clean
from corpus_assets.steps.dedup import candidates
from corpus_assets.steps.pack import compact
from corpus_assets.steps.pack.step import BlockSpec
from corpus_assets.steps.pack.tasks import DocumentBlockBuilder
from corpus_assets.steps.split import tasks as split
from corpus_assets.steps.tokenize import document_tokens, row_tokens
from corpus_assets.steps.write import tasks as write
from corpus_resources.compute import ComputeResource

SETTINGS = "split.valid_fraction = 0.3\ntokenizers.gpt2 = {{ block_sizes = [32], exports = ['bin'], packing = '{}' }}\n"


class Saboteur:
    """Spoils what a function returns, in the tasks of the source `bad` alone."""

    def __init__(self, monkeypatch):
        self._patch, self.is_bad = monkeypatch, False
        monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
        compute = StepContext.compute

        def marking(this, tasks, workers=None):
            is_bad = this.partition.source == "bad"
            tasks = tasks if workers else [replace(task, call=self._acting(task.call, is_bad)) for task in tasks]
            return compute(this, tasks, workers)

        monkeypatch.setattr(StepContext, "compute", marking)

    def _acting(self, function, is_bad):
        @wraps(function)
        def acting(*arguments):
            self.is_bad = is_bad
            return function(*arguments)

        return acting

    def spoil(self, owner, name, change):
        original = getattr(owner, name)
        if isinstance(original, property):
            self._patch.setattr(
                owner, name, property(lambda this: (change if self.is_bad else int)(original.fget(this)))
            )
        else:
            self._patch.setattr(
                owner,
                name,
                wraps(original)(lambda *given: change(original(*given)) if self.is_bad else original(*given)),
            )


def flipped(ids):
    return Ragged(ids.offsets, ids.values ^ 1)


def other_ids(table):
    return table.set_column(0, "ids", flipped(Ragged.from_arrow(table["ids"])).to_lists())


def other_block_ids(columns):
    return columns | {"input_ids": flipped(Ragged.from_arrow(columns["input_ids"])).to_lists()}


# The asset and its check, the packing, and what is spoilt.
FAULTS = [
    ("clean_corpus counts_add_up", "concat", [(clean, "clean_chunk", lambda facts: facts | {"rows": 1})]),
    (
        "clean_corpus matches_ftfy",
        "concat",
        [(clean, "clean_and_compare", lambda pair: (pc.utf8_upper(pair[0]), pair[1]))],
    ),
    (
        "split_corpus counts_add_up",
        "concat",
        [(split, "split_chunk", lambda f: f | {"train": f["train"] | {"rows": 1}})],
    ),
    (
        "split_corpus sides_are_apart",
        "concat",
        [(split, "hashes_of", lambda h: np.roll(h, 1) * np.arange(len(h), dtype=h.dtype))],
    ),
    (
        "text_shards counts_add_up",
        "concat",
        [(write, "write_text_shard", lambda shard: shard | {"rows": shard["rows"] - 1})],
    ),
    (
        "gpt2/tokenized matches_transformers",
        "compact",
        [(row_tokens, "tokenize", other_ids), (row_tokens, "sample_agrees", lambda _: True)],
    ),
    (
        "gpt2/tokenized matches_transformers",
        "concat",
        [(document_tokens, "join_rows", flipped), (document_tokens.DocumentTokens, "sample_agrees", lambda _: True)],
    ),
    (
        "gpt2/block_shards counts_add_up",
        "compact",
        [(compact, "block_ids", lambda i: slices(i.values, i.offsets[:-1] + 1, i.offsets[1:]))],
    ),
    ("gpt2/block_shards fits_block_size", "concat", [(BlockSpec, "budget", lambda budget: budget + 8)]),
    ("gpt2/block_shards matches_transformers", "compact", [(compact, "block_ids", flipped)]),
    ("gpt2/block_shards matches_transformers", "concat", [(DocumentBlockBuilder, "columns", other_block_ids)]),
]


@pytest.mark.slow
def test_all_pass_on_the_sample_but_for_the_unknown_rate(project):
    project.run("build", SAMPLE / "raw", "--tokenizer", BERT)
    results = {name: result for name, result in project.checks().items() if not name.endswith("up_to_date")}
    warning = results.pop("bert-base-uncased/tokenized unknown_rate_is_sane")
    assert (warning.passed, warning.severity.value) == (False, "WARN")
    assert warning.metadata["problem"].value.startswith("chinese: ")
    assert {name: result.passed and result.metadata["compared"].value > 0 for name, result in results.items()} == {
        name.replace("gpt2", "bert-base-uncased"): True for name, _, _ in FAULTS
    }


@pytest.mark.parametrize(
    ("check", "packing", "faults"), FAULTS, ids=[f"{check} {packing}" for check, packing, _ in FAULTS]
)
@pytest.mark.slow
def test_a_fault_fails_its_check_and_only_the_good_source_is_published(project, monkeypatch, check, packing, faults):
    saboteur = Saboteur(monkeypatch)
    for fault in faults:
        saboteur.spoil(*fault)
    project.write("corpus.toml", SETTINGS.format(packing))
    project.write("raw/bad/a.jsonl", jsonl(["The red fox ran far.", "It was blue by night."] * 9))
    project.write("raw/good/a.jsonl", jsonl(f"The ferry leaves at {hour}." for hour in range(18)))
    asset, name = check.split()
    assert f"The check {name} failed: {asset} for 'bad'" in project.run("build", code=1).err
    failed = {name for name in project.failed_checks() if not name.endswith("up_to_date")}
    assert {check} <= failed <= {check, f"gpt2/tokenized {name}"}  # wrong blocks blame the tokens
    assert {row["source"] for row in project.status()["stale"]} == {"bad"}
    dataset = "gpt2-32" if "gpt2" in asset else "text"
    assert project.rows(dataset, "train", "good") and not project.rows(dataset, "train", "bad")
    if name == "matches_transformers":
        assert [path.name for path in project.root.glob("out/bin/gpt2/*")] == ["good"]


@pytest.mark.slow
def test_a_fault_in_the_middle_of_a_long_document_is_seen(project, monkeypatch):
    def after_the_first_block(columns):
        ids = Ragged.from_arrow(columns["input_ids"])
        return columns | {"input_ids": Ragged(ids.offsets, np.append(ids.values[:64], ids.values[64:] ^ 1)).to_lists()}

    Saboteur(monkeypatch).spoil(DocumentBlockBuilder, "columns", after_the_first_block)
    project.write("corpus.toml", "split.valid_fraction = 0\ntokenizers.gpt2.block_sizes = [64]")
    project.write("raw/bad/a.txt", book(0, 50_000, "wrapped"))
    assert "block 1 of train has other ids" in project.run("build", code=1).err


@pytest.mark.slow
def test_the_reference_is_the_tokenizer_as_transformers_gave_it(project, monkeypatch):
    """A fault in freezing is shared by every engine, and by the Rust tokenizer that they are compared with."""
    project.write("raw/a.txt", "red fox")
    project.run("build", "raw", "-o", "good")
    (saved,) = project.root.glob("good/store/tokenizers/*.traits.json")
    monkeypatch.setattr(
        Tokenizers,
        "traits",
        lambda *_: TokenizerTraits(**json.loads(saved.read_text()) | {"prefix": [7]}),
    )
    assert "matches_transformers failed" in project.run("build", "raw", code=1).err


def test_a_text_in_a_train_and_a_valid_source_fails_if_it_is_not_dropped(project, monkeypatch):
    Saboteur(monkeypatch)
    monkeypatch.setattr(candidates, "are_alike", lambda sketches, *_: np.zeros(len(sketches), bool))
    for source in ("seen", "val"):
        project.write(f"raw/{source}/a.jsonl", jsonl(["red fox", source]))
    project.write("corpus.toml", "split = { train = ['seen'], valid = ['val'] }\n" + NO_TOKENIZERS)
    assert "sides_are_apart failed: split_corpus for 'seen': 1 documents" in project.run("build", code=1).err


@pytest.mark.slow
def test_work_that_failed_is_never_used_though_the_sample_moves(project, monkeypatch):
    def write(count):
        project.write("raw/bad/a.jsonl", jsonl(f"line {number:03}" for number in range(count)))

    project.write("corpus.toml", "compute.chunk_mb = 0.0002\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS)
    with monkeypatch.context() as patch:
        Saboteur(patch).spoil(clean, "clean_and_compare", lambda p: (pc.replace_substring(p[0], "099", "x"), p[1]))
        for count in (100, 113, 300):
            write(count)
            assert "a.jsonl, line 100, is not as ftfy" in project.run("build", code=1).err
    assert not project.texts()
    project.run("build")
    assert project.texts() == [f"line {number:03}" for number in range(300)]
    assert "up to date" in project.run("build").out
