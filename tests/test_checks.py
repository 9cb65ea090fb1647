"""Each asset check passes on good output, and fails when the stage before it is at fault."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from project import BY_LINE, SAMPLE

from corpus_assets.stages import tokenize
from corpus_assets.stages.ragged import Ragged, slices
from corpus_assets.steps import clean_corpus, compact_blocks, plans, split_corpus, text_shards
from corpus_resources.compute import ComputeResource


class Threads(ThreadPoolExecutor):
    """Workers that see what a test has patched."""

    size = 1
    stop = release = ThreadPoolExecutor.shutdown


def spoil(monkeypatch, owner, name, change):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(original(*arguments)))


def other_ids(table):
    ids = Ragged.from_arrow(table["ids"])
    return table.set_column(0, "ids", Ragged(ids.offsets, ids.values ^ 1).to_lists())


FAULTS = {
    "clean_corpus counts_add_up": lambda patch: spoil(
        patch, clean_corpus, "_clean", lambda facts: facts | {"rows": facts["rows"] - 1}
    ),
    "clean_corpus matches_ftfy": lambda patch: spoil(
        patch, clean_corpus, "clean_and_compare", lambda pair: (pa.compute.utf8_upper(pair[0]), pair[1])
    ),
    "split_corpus counts_add_up": lambda patch: spoil(
        patch, split_corpus, "_split", lambda facts: facts | {"train": facts["train"] | {"rows": 1}}
    ),
    "split_corpus sides_are_apart": lambda patch: spoil(
        patch, split_corpus, "is_valid", lambda valid: np.arange(len(valid)) % 2 == 0
    ),
    "text_shards counts_add_up": lambda patch: spoil(
        patch, text_shards, "side_records", lambda records: records.take(np.arange(len(records) - 1))
    ),
    "gpt2/tokenized matches_transformers": lambda patch: (
        spoil(patch, tokenize, "tokenize", other_ids),
        spoil(patch, tokenize, "sample_agrees", lambda _: True),
    ),
    "gpt2/block_shards counts_add_up": lambda patch: spoil(
        patch, compact_blocks, "block_ids", lambda ids: slices(ids.values, ids.offsets[:-1] + 1, ids.offsets[1:])
    ),
    "gpt2/block_shards fits_block_size": lambda patch: patch.setattr(plans.Shape, "room", 40),
    "gpt2/block_shards matches_transformers": lambda patch: spoil(
        patch, compact_blocks, "block_ids", lambda ids: Ragged(ids.offsets, ids.values ^ 1)
    ),
}


def test_all_pass_on_the_sample_but_for_the_unknown_rate(project):
    project.run("build", SAMPLE / "raw", "--tokenizer", "google-bert/bert-base-uncased")
    results = project.checks()
    warning = results.pop("bert-base-uncased/tokenized unknown_rate_is_sane")
    assert (warning.passed, warning.severity.value) == (False, "WARN")
    assert warning.metadata["problem"].value.startswith("chinese: ")
    assert {name: result.passed for name, result in results.items()} == {
        name.replace("gpt2", "bert-base-uncased"): True for name in FAULTS
    }


@pytest.mark.parametrize("check", FAULTS)
@pytest.mark.slow
def test_a_fault_fails_its_check_and_is_not_published(project, monkeypatch, check):
    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
    FAULTS[check](monkeypatch)
    project.write("corpus.toml", BY_LINE)
    project.write("raw/a.txt", "The red fox ran far.\nIt was blue by night.\n" * 9)
    asset, name = check.split()
    assert (
        f"The check {name} failed: {asset}"
        in project.run("build", "--block-size", 32, "--packing", "compact", code=1).err
    )
    assert [name for name, result in project.checks().items() if not result.passed] == [check]
    assert asset in {row["asset"] for row in project.status()["stale"]}
    assert not project.rows("gpt2-32" if "gpt2" in asset else "text")
