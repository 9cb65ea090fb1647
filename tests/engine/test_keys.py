"""A task cannot read a setting that is not in its key."""

import json
from pathlib import Path

import pytest
from project import NO_TOKENIZERS

from corpus_assets import pipeline
from corpus_assets.config.split import Split
from corpus_assets.engine import Step
from corpus_assets.steps.base import FilterStep

pytestmark = pytest.mark.no_runs


def test_skipping_bad_records_after_a_failure_keeps_documents_whole(project):
    rows = [json.dumps({"id": line // 20, "text": f"line {line} of {line // 20}"}) for line in range(6000)]
    rows[75::150] = ["{bad"] * 40
    project.write("raw/a.jsonl", "\n".join(rows) + "\n")
    settings = "read.document = 'column:id'\ncompute.chunk_mb = 0.005\nsplit.valid_fraction = 0.5\n"
    project.write("corpus.toml", settings + NO_TOKENIZERS)
    project.run("build", code=1)
    project.write("corpus.toml", f"{settings}read.on_bad_record = 'skip'\n{NO_TOKENIZERS}")
    project.run("build")
    train, valid = ({text.split()[-1] for text in project.texts(split)} for split in ("train", "valid"))
    assert len(train | valid) == 300 and not train & valid
    project.assert_as_fresh()


def test_a_pattern_that_leaves_a_source_its_files_does_not_read_it_again(project):
    for name in ("a/1.txt", "b/1.txt", "b/draft.txt"):
        project.write(f"raw/{name}", f"red fox {name}")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    project.write("corpus.toml", f"read.exclude = ['draft*']\n{NO_TOKENIZERS}")
    assert {source for _, source in project.would_run()} == {"b"}


class Peeking(FilterStep):
    name = "peeking"
    description = "A step that reads the seed, which it has not named."

    def run(self, context):
        context.settings[Split].seed  # noqa: B018
        return super().run(context)


def test_a_step_that_reads_a_setting_outside_its_key_fails(project, monkeypatch):
    monkeypatch.setattr(pipeline, "STEPS", [*pipeline.STEPS[:2], Peeking(), *pipeline.STEPS[2:]])
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    with pytest.raises(LookupError, match="'seed' is not in this step's cache key"):
        project.run("build")


class Standalone(Step):
    name = "standalone"
    description = "A step that reads no other, and lists no files."

    def run(self, context):
        return context.manifest([], {}, {})


def test_a_step_with_no_inputs_need_not_list_files(project, monkeypatch):
    monkeypatch.setattr(pipeline, "STEPS", [*pipeline.STEPS, Standalone()])
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    assert project.status()["stale"] == [] and Path("out/store/manifests/standalone").is_dir()
