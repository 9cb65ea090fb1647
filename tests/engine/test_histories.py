"""Whatever a user does between builds, OUT ends in the bytes of a fresh build, and their own files stay.

`HISTORIES=300 pytest -m slow tests/engine/test_histories.py` runs more of them. Dagster's bookkeeping takes four
fifths of the time and writes no published file, so only every fifth history goes through its runs.
"""

import multiprocessing
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest
from project import Threads, freeze_here, without_dagster
from reference import LINE_ENDS, book, jsonl, tokenizer

from corpus_assets.cli import build
from corpus_assets.cli.main import main
from corpus_assets.engine import workers
from corpus_resources import pool
from corpus_resources.compute import ComputeResource

pytestmark = pytest.mark.slow

SETTINGS = {
    "split.valid_fraction": [0, 0.1, 0.5],
    "split.valid": [[], ["c"]],
    "split.train": [[], ["b"]],
    "clean.uncurl_quotes": ["false", "true"],
    "filter.min_chars": [0, 60],
    "dedup.method": ["'none'", "'exact'", "'minhash'"],
    "read.record": ["'auto'", "'line'"],
    "compute.chunk_mb": [0.01, 16],
    "tokenizers.t.packing": ["'compact'", "'concat'", "'best-fit'"],
    "tokenizers.t.shard_format": ["'parquet'", "'jsonl'"],
    "tokenizers.t.exports": [[], ["bin"], ["megatron"]],
}
OWN_FILES = [
    "datasets/text/data/a/train-900.json.gz",
    "datasets/text/data/mine/train-000.json.gz",
    "datasets/t-64/data/b/valid-900.parquet",
    "datasets/t-32/notes.md",
    "bin/t/a/train.idx",
    "megatron/t/b/notes/train.bin",
    "report.html",
]


def speed_up(set_attribute, seed):
    """Worker processes would take long to start."""
    if seed % 5:
        without_dagster(set_attribute)
    set_attribute(ComputeResource, "pool", lambda *_: Threads(2))
    set_attribute(pool.Pool, "warm_up", lambda *_: None)
    set_attribute(workers, "_extra", [Threads(1)])


def dying_build(folder, seed, changes):
    """Kill this process at the Nth change of a name under OUT, which is how everything comes to be seen."""

    def count(event, arguments):
        nonlocal changes
        if event in ("os.rename", "os.remove", "os.rmdir", "os.link") and "/out/" in str(arguments):
            changes -= 1
            if changes < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(folder)
    speed_up(setattr, seed)
    build._freeze_tokenizers = freeze_here
    sys.argv, sys.stdout = ["corpus-assets", "build"], Path(os.devnull).open("w")  # noqa: SIM115
    sys.addaudithook(count)
    main()


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    tokenizer(LINE_ENDS).save_pretrained(folder := tmp_path_factory.mktemp("model"))
    return folder


class History:
    def __init__(self, project, seed, model):
        self.project, self.seed, self.draw, self.mine = project, seed, random.Random(seed), {}
        self.settings = {"shards.size_mb": 0.01, "tokenizers.t.name": f"'{model}'", "tokenizers.t.block_sizes": [64]}
        for source in "aabc":
            self.add(source)
        self.set(3)

    def text(self):
        return book(
            self.draw.randrange(3), self.draw.choice([99, 900, 25_000]), self.draw.choice(["play", "sentences"])
        )

    def file(self):
        return self.draw.choice(sorted(Path("raw").glob("*/*")))

    def add(self, source=None):
        name, text = f"raw/{source or self.draw.choice('abc')}/{self.draw.randrange(10**6)}", self.text()
        ending = self.draw.choice([".txt", ".md", ".jsonl"])
        self.project.write(name + ending, jsonl(text.split("\n")) if ending == ".jsonl" else text + "\n")

    def edit(self):
        times = (file := self.file()).stat()
        file.write_bytes(file.read_bytes().replace(b" the ", b" one ", 1))
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))

    def append(self):
        file, text = self.file(), self.text()
        file.write_text(file.read_text() + (jsonl([text]) if file.suffix == ".jsonl" else text + "\n"))

    def delete(self):
        if (file := self.file()).parent.name != "a" or len([*file.parent.iterdir()]) > 1:
            file.unlink()

    def rename(self):
        file = self.file()
        file.rename(file.with_stem(str(self.draw.randrange(10**6))))

    def set(self, count=2):
        self.settings |= {key: self.draw.choice(SETTINGS[key]) for key in self.draw.sample(sorted(SETTINGS), count)}
        self.project.write("corpus.toml", "".join(f"{key} = {value}\n" for key, value in self.settings.items()))

    def leave_own_files(self):
        for name in self.draw.sample(OWN_FILES, 3):
            self.mine[self.project.write(f"out/{name}", name)] = name

    def damage(self):
        ours = sorted({*Path("out").resolve().glob("datasets/*/data/*/*")} - {*self.mine})
        for shard in self.draw.sample(ours, min(len(ours), 1)):
            shard.unlink() if self.draw.random() < 0.5 else shard.write_bytes(b"oops")

    def delete_the_store(self):
        shutil.rmtree("out/store")
        self.kill()

    def build_with_flags(self):
        flags = [["--block-size", 32], ["--block-size", 32, "--source", "a"], ["--packing", "best-fit"], ["--prune"]]
        chosen, has_c = self.draw.choice(flags), any(Path("raw/c").iterdir())
        # With its valid source away, a build of one source is refused.
        self.project.run("build", *(chosen if has_c else chosen[:2]))

    def kill(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "corpus_assets.orchestration.update", "corpus_assets.engine.runner"])
        (
            child := context.Process(target=dying_build, args=(self.project.root, self.seed, self.draw.randrange(150)))
        ).start()
        child.join(120)
        assert child.exitcode in (0, -signal.SIGKILL)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", "11"))))
def test_any_history(project, monkeypatch, model, seed):
    speed_up(monkeypatch.setattr, seed)
    monkeypatch.setenv(
        "PYTHONPATH", f"{Path(__file__).parent}{os.pathsep}{Path(__file__).parents[1] / 'support'}"
    )  # for the fork server
    history = History(project, seed, model)
    project.run("build")
    changes = [history.add, history.edit, history.append, history.delete, history.rename, history.set, history.damage]
    builds = [history.kill, history.kill, history.build_with_flags, history.delete_the_store]
    history.leave_own_files()
    for _ in range(2):
        for change in history.draw.sample(changes, 3):
            change()
        history.draw.choice(builds)()
    project.run("build", "--prune")

    assert {path: path.read_text() for path in history.mine} == history.mine
    for path in history.mine:
        path.unlink()
    project.assert_as_fresh()
    assert project.status()["stale"] == [] and not [*Path("out/store/scratch").iterdir()]
