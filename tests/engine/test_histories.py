"""Whatever a user does, each build gives a fresh build's bytes, leaks nothing, and `status` tells the truth.

`HISTORIES=300 pytest -m slow tests/engine/test_histories.py` runs more of them. Builds go through the command line,
Dagster's runs and worker processes. Most share this process, to save the imports; one history in 25 starts its own.
"""

import gzip
import json
import multiprocessing
import os
import re
import shutil
import signal
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from chats import CHATML, chat_model, stock
from histories import ADDRESS, FILE_MARK, PAGE_MARK, History, marks_in, text_in
from project import Threads, freeze_here, without_dagster
from reference import LINE_ENDS, tokenizer

from corpus_assets import Loader
from corpus_assets.cli import build
from corpus_assets.cli.main import main
from corpus_assets.cli.start_up import freeze_tokenizers
from corpus_assets.engine import workers
from corpus_resources import pool
from corpus_resources.compute import ComputeResource

pytestmark = pytest.mark.slow

KILL, TRAIN = ["kill"], ["train-tokenizer"]
BUILDS = [[], [], [], ["--prune"], ["--prune"], ["--block-size", 32], ["--source", "a"], KILL, KILL, TRAIN]


def dying_build(folder, changes):
    """Kill this process at the Nth change of a name under OUT. Its workers are threads, so that theirs count too."""

    def count(event, arguments):
        nonlocal changes
        if event in ("os.rename", "os.remove", "os.rmdir", "os.link") and "/out/" in str(arguments):
            changes -= 1
            if changes < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(folder)
    ComputeResource.pool, pool.Pool.warm_up, workers._extra = lambda *_: Threads(2), lambda *_: None, [Threads(1)]
    build.freeze_tokenizers = freeze_here
    sys.argv = ["corpus-assets", "build"]
    sys.stdout = sys.stderr = Path("killed.log").open("w")  # noqa: SIM115
    sys.addaudithook(count)
    main()


def kill_a_build(folder, changes):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "corpus_assets.orchestration.update", "corpus_assets.building"])
    child = context.Process(target=dying_build, args=(folder, changes))
    child.start()
    child.join(120)
    assert child.exitcode in (0, 1, 2, -signal.SIGKILL) and "Traceback" not in Path("killed.log").read_text()


def top_of(name):
    return "/".join(name.split("/")[:2])


def text_of(name, data):
    """The text of a shard or an export, from its ids if it has those."""
    if name.endswith(".bin"):
        return tokenizer(LINE_ENDS).decode(np.frombuffer(data, np.uint16).tolist())
    if name.endswith(".parquet"):
        rows = pq.read_table(f"out/{name}").to_pylist()
    else:
        rows = [*map(json.loads, gzip.decompress(data).splitlines())]
    ids = [id_ for row in rows for id_ in row.get("input_ids", ())]
    return "\n".join(row.get("text", "") + str(row.get("messages")) for row in rows) + tokenizer(LINE_ENDS).decode(ids)


class Watch:
    """Runs the builds of a history, and asserts what must hold after each step."""

    def __init__(self, project, monkeypatch, history, run):
        self.project, self.monkeypatch, self.history, self.run = project, monkeypatch, history, run
        self.read_as_valid = None  # the shared pages of `c` when a build last read it as the valid source
        self.is_settled = False  # whether the last build had no flag that `status` would go by
        self.snapshots = {}  # by folder, the dataset and the origins of its rows

    def build(self, flags):
        print("build", *flags, file=self.log)
        if flags in (KILL, TRAIN):
            if flags == KILL:
                kill_a_build(self.project.root, self.history.draw.randrange(150))
            else:
                self.train()
            self.is_settled = False
            self.assert_leftovers_are_told()
            return
        was_current, before = self.is_settled and self.says_up_to_date(), self.published()
        outcome = self.run("build", *flags, code=None)
        print(outcome.code, outcome.out, outcome.err, file=self.log)
        assert "failed:" not in outcome.err  # a check
        self.is_settled = flags in ([], ["--prune"])
        assert {path: path.read_text() for path in self.history.own_files} == self.history.own_files
        self.assert_leftovers_are_told()
        if "--source" in flags:
            return
        assert not (was_current and not flags) or self.published() == before
        self.assert_as_fresh(outcome, flags)

    def train(self):
        """Train a tokenizer, which builds the text alone. It must be that of a fresh OUT."""
        for folder in ("fresh", "trained"):
            shutil.rmtree(folder, ignore_errors=True)
        flags = ["--like", self.history.settings["tokenizers.t.name"].strip("'"), "--sample-mb", 0.02]
        codes = [self.run(*TRAIN, f"trained/{out}", "-o", out, *flags, code=None).code for out in ("out", "fresh")]
        assert bool(codes[0]) == bool(codes[1])
        assert self.project.published("trained/out") == self.project.published("trained/fresh")

    def published(self):
        return {name: data for name, data in self.project.published().items() if data != name.encode()}

    def texts(self, split=""):
        """The text of each dataset and export."""
        texts = defaultdict(str)
        for name, data in self.published().items():
            if data and re.search(rf"/{split}[\w-]*\.(bin|parquet|json\.gz)$", name):
                texts[top_of(name)] += text_of(name, data)
        return texts

    def holders_of_what_was_taken_out(self):
        gone = [*self.history.deleted_marks, *self.history.denied_marks]
        gone += [ADDRESS] if self.history.settings.get("redact") else []
        return {top for top, text in self.texts().items() if any(mark in text for mark in gone)}

    def says_up_to_date(self):
        return "Everything is up to date" in self.project.run("status", code=None).out

    def assert_leftovers_are_told(self):
        assert not (self.holders_of_what_was_taken_out() and self.says_up_to_date())

    def assert_as_fresh(self, outcome, flags):
        shutil.rmtree("fresh", ignore_errors=True)
        with self.monkeypatch.context() as patch:
            without_dagster(patch.setattr)
            patch.setattr(build, "freeze_tokenizers", freeze_here)
            afresh = self.project.run("build", "-o", "fresh", *flags, code=None)
        assert bool(outcome.code) == bool(afresh.code), afresh
        self.assert_no_leak(flags)
        if outcome.code:
            assert not self.says_up_to_date()
            return
        fresh, status = self.project.published("fresh"), self.project.status()
        tops = {*map(top_of, fresh)}
        ours = {name: data for name, data in self.published().items() if "--prune" in flags or top_of(name) in tops}
        assert ours == fresh
        assert not status["stale"] and not status["failed"]
        assert status["sources"] == self.project.status("fresh")["sources"] or "--prune" not in flags
        assert "--prune" not in flags or self.says_up_to_date()
        if "--prune" in flags:
            self.assert_find_agrees()
            self.assert_ranks_get_their_rows(status)
            self.take_a_snapshot(status)

    def assert_find_agrees(self):
        """A plain scan misses a mark that is cut between blocks, and so may find less."""
        texts = self.texts()
        mark = self.history.draw.choice(sorted(marks_in("raw", f"{FILE_MARK}|{PAGE_MARK}")))
        hits = self.project.found(mark.lower())
        found = {top_of(hit["dataset"] if "/" in hit["dataset"] else f"datasets/{hit['dataset']}") for hit in hits}
        assert found >= {top for top, text in texts.items() if mark in text}
        assert bool(hits) == (mark in texts["datasets/text"])
        assert all(mark in text_in(Path("raw", hit["file"])) for hit in hits)

    def assert_ranks_get_their_rows(self, status):
        for dataset in sorted(status["datasets"].keys() - {"text"}):
            shards = sorted(Path("out/datasets", dataset).glob("data/**/train-*.parquet"))
            rows = [row for shard in shards for row in pq.read_table(shard).to_pylist()]
            if len(rows) >= 3:
                got = [row for (row,) in Loader(f"out/datasets/{dataset}", 1, rank=2, world_size=3)]
                assert json.loads(json.dumps(got, default=np.ndarray.tolist)) == rows[2::3]

    def take_a_snapshot(self, status):
        dataset, folder = self.history.draw.choice(sorted(status["datasets"])), f"runs/{len(self.snapshots)}"
        self.project.run("snapshot", dataset, folder)
        shutil.copytree("raw", f"{folder}-raw")
        self.snapshots[folder] = dataset, self.project.traced(dataset, "train", ":")

    def assert_snapshots_stand_alone(self):
        shutil.rmtree("out")
        for folder, (dataset, traced) in self.snapshots.items():
            assert self.project.traced(folder, "train", ":") == traced
            with self.monkeypatch.context() as patch:
                without_dagster(patch.setattr)
                patch.setattr(build, "freeze_tokenizers", freeze_here)
                self.project.run("build", f"{folder}-raw", "-c", f"{folder}/corpus.toml")
            assert self.project.published(f"{folder}/data") == self.project.published(
                f"{folder}-rebuilt/datasets/{dataset}/data"
            )

    def unnamed(self):
        """What `status` names as left until a prune. It names nothing if a refused build found no store."""
        status = json.loads(self.project.run("status", "--json", code=None).out or '{"leftovers": [], "orphans": []}')
        folders = [row["folder"] for row in status["leftovers"] if not row["in_settings"]]
        return {*map(top_of, [*folders, *status["orphans"]])}

    def assert_no_leak(self, flags):
        unnamed = self.unnamed()
        assert self.holders_of_what_was_taken_out() <= (set() if "--prune" in flags else unnamed)
        if "--prune" in flags:
            assert not self.project.files_with(*self.history.deleted_marks)
        held_out = self.held_out()
        leaking = {top for top, text in self.texts("train").items() if held_out & {*re.findall(PAGE_MARK, text)}}
        assert leaking <= unnamed

    def held_out(self):
        if not self.history.settings.get("split.valid"):
            self.read_as_valid = None
            return set()
        pages = marks_in("raw/c", PAGE_MARK)
        if "c" not in self.history.failing_sources:
            self.read_as_valid = pages
        return pages if self.read_as_valid is None else pages & self.read_as_valid


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    chat_model(folder := tmp_path_factory.mktemp("model"), stock(CHATML))
    return folder


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", "8"))))
def test_any_history(project, monkeypatch, model, seed):
    monkeypatch.setattr(build, "freeze_tokenizers", freeze_tokenizers)
    folders = Path(__file__).parent, Path(__file__).parents[1] / "support"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))  # for the fork server
    history = History(project, seed, model)
    watch = Watch(project, monkeypatch, history, project.spawn if seed % 25 == 5 else project.run)
    with Path("history.log").open("w", buffering=1) as watch.log:
        watch.build([])
        history.leave_own_files()
        for flags in [*history.draw.sample(BUILDS, 2), ["--prune"]]:
            for change in history.change():
                print(change, history.settings, file=watch.log)
                watch.assert_leftovers_are_told()
            watch.build(flags)
        if history.failing_sources:
            history.mend()
            watch.build(["--prune"])
    assert not [*Path("out/store/scratch").iterdir()]
    watch.assert_snapshots_stand_alone()
