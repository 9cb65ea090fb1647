"""Tasks that hold a huge document take turns."""

import threading
import time

import pytest
from project import NO_TOKENIZERS, Threads
from reference import jsonl

from corpus_assets.steps.clean import tasks
from corpus_assets.steps.clean.tasks import clean_chunk
from corpus_resources.compute import ComputeResource


@pytest.mark.no_runs
def test_only_half_the_workers_hold_a_huge_document(project, monkeypatch):
    running, most, lock = [], [0], threading.Lock()

    def watched(output, slices, *settings):
        with lock:
            running.append(size := slices[0]["bytes"])
            most.append(sum(size > 1000 for size in running))
        time.sleep(0.1)
        running.remove(size)
        return clean_chunk(output, slices, *settings)

    monkeypatch.setattr(tasks, "clean_chunk", watched)
    monkeypatch.setattr(Threads, "size", 4)
    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(4))
    monkeypatch.setattr("corpus_assets.engine.context._LARGE_BYTES", 1000)
    texts = [f"text {number}" + " and more" * 200 * (number % 2) for number in range(12)]
    for source in "ab":
        project.write(f"raw/{source}/1.jsonl", jsonl(source + text for text in texts))
    project.write("corpus.toml", "compute.chunk_mb = 0.0001\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build", "raw")
    assert max(most) == 2 and project.texts("train") == [source + text for source in "ab" for text in texts]
