"""A folder in which a test runs the command line, as a user would, and looks at what it left."""

import gzip
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import datasets
import pyarrow.parquet as pq
import pytest
from reference import GPT2, documents_in, tokenizer

from corpus_assets.building import carry_out
from corpus_assets.cli import build
from corpus_assets.cli.main import main
from corpus_assets.orchestration import instance, update
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.definitions import make_definitions
from corpus_assets.request import Request
from corpus_assets.steps.tokenize.loading import default_loader, freeze_tokenizer
from corpus_resources.compute import ComputeResource

SAMPLE = Path(__file__).parents[2] / "corpus_assets" / "sample"
NO_TOKENIZERS = "[tokenizers]\n"
BY_LINE = "read.record = 'line'\n"


@dataclass
class Outcome:
    code: int
    out: str
    err: str


class Threads(ThreadPoolExecutor):
    """Workers that see what a test has patched."""

    size = 1

    def shutdown(self, wait=True, kill_workers=False):
        super().shutdown(wait)

    stop = release = shutdown


_frozen = {}


def freeze_here(corpus, branches):
    """`build` starts a process to import transformers, which takes seconds. `Project.spawn` tests that way."""
    for branch in branches:
        key = branch.model_dump_json(exclude={"block_sizes", "packing", "exports", "wwm"})
        load = default_loader(branch)
        if key not in _frozen or Path(branch.name).is_relative_to(Path.cwd()):
            freeze_tokenizer(corpus.tokenizers, branch, load)
            traits = corpus.tokenizers.traits(branch)
            _frozen[key] = (
                corpus.tokenizers.definition(traits),
                traits,
                corpus.tokenizers.text(corpus.tokenizers.original(branch)),
                corpus.tokenizers.configuration(branch),
            )
        corpus.tokenizers.put(branch, *_frozen[key])


def without_dagster(set_attribute):
    """Have builds carry out their plans with no Dagster run around them, which is most of the time of a small one."""

    def run_build(names, corpus, plan, tell, progress):
        compute = ComputeResource(**corpus.settings.compute.model_dump(include={"workers", "scheduler"}))
        list(carry_out(corpus, plan, lambda: compute.pool(corpus.useful_workers), progress))

    set_attribute(update, "run_build", run_build)
    set_attribute(build, "_clear_history", lambda *_: None)
    set_attribute(instance, "open_instance", lambda _: nullcontext())


class Project:
    def __init__(self, root, monkeypatch, capsys):
        self.root, self._monkeypatch, self._capsys = root, monkeypatch, capsys
        monkeypatch.setattr("corpus_assets.cli.build.freeze_tokenizers", freeze_here)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, *arguments, code=0):
        self._monkeypatch.setattr(sys, "argv", ["corpus-assets", *map(str, arguments)])
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        outcome = Outcome(stop.value.code, *self._capsys.readouterr())
        assert code in (None, outcome.code), outcome
        return outcome

    def spawn(self, *arguments, code=0):
        """As `run`, in a process of its own: libraries read the environment only once."""
        done = subprocess.run(
            [sys.executable, "-m", "corpus_assets", *map(str, arguments)], capture_output=True, text=True
        )
        outcome = Outcome(done.returncode, done.stdout, done.stderr)
        assert code in (None, outcome.code) and "Traceback" not in outcome.err, outcome.err
        return outcome

    def status(self, out="out"):
        return json.loads(self.run("status", "--json", "-o", out).out)

    def dropped(self, *flags):
        return [*map(json.loads, self.run("dropped", *flags).out.split("\n")[:-1])]

    def found(self, phrase, *flags):
        return [*map(json.loads, self.run("find", phrase, "--json", *flags).out.splitlines())]

    def traced(self, *arguments):
        return json.loads(self.run("trace", *arguments, "--json").out)

    def would_run(self, *arguments):
        """The assets and sources that --dry-run lists."""
        rows = [line.split() for line in self.run("build", "--dry-run", *arguments).out.splitlines()[2:]]
        return {(row[0], row[1]) for row in rows if len(row) > 2 and row[1] != "would"}

    def rows(self, dataset, split="train", source="*", out="out"):
        rows = []
        for path in sorted((self.root / out / "datasets" / dataset / "data").glob(f"{source}/{split}-*")):
            if path.suffix == ".parquet":
                rows += pq.read_table(path).to_pylist()
            else:
                rows += map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        return rows

    def texts(self, *where, **options):
        return [row["text"] for row in self.rows("text", *where, **options)]

    def decoded(self, dataset="gpt2-1024", *where, name=GPT2, **options):
        """The text of each document in the blocks, without its end token."""
        return [tokenizer(name).decode(ids[:-1]) for ids in documents_in(self.rows(dataset, *where, **options))]

    def load(self, dataset, *config):
        return datasets.load_dataset(str(self.root / "out/datasets" / dataset), *config, cache_dir=self.root / "cache")

    def published(self, out="out"):
        folder = self.root / out
        files = (path for path in folder.rglob("*") if path.is_file())
        names = (path.relative_to(folder) for path in files)
        return {
            name.as_posix(): (folder / name).read_bytes()
            for name in names
            if name.parts[0] not in ("store", "dagster_home", "report.html", "written.json")
        }

    def files_with(self, *words, out="out"):
        """The files under OUT, but for tokenizers, that have one of these words, as it is or compressed."""

        def content(path):
            data = path.read_bytes()
            if data.startswith(b"PAR1"):
                return str(pq.read_table(path).to_pydict()).encode()
            return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data

        found = []
        for path in (self.root / out).rglob("*"):
            with suppress(FileNotFoundError, IsADirectoryError):
                data = content(path)
                if any(word.encode() in data for word in words):
                    found.append(path.relative_to(self.root / out).as_posix())
        return [name for name in found if not name.startswith("store/tokenizers/")]

    def definitions(self):
        request = Request.from_flags()
        return make_definitions(GraphContext(request, request.settings()))

    def instance(self):
        return dg.DagsterInstance.from_config(str(self.root / "out/dagster_home"))

    def materializations(self, asset):
        with self.instance() as instance:
            records = instance.fetch_materializations(dg.AssetKey(asset.split("/")), 100, ascending=True).records
        events = [record.asset_materialization for record in records]
        return [(event.partition, {name: entry.value for name, entry in event.metadata.items()}) for event in events]

    def checks(self):
        """The latest result of each check that has run."""
        return dict(self._check_results())

    def failed_checks(self):
        return {name for name, result in self._check_results() if not result.passed}

    def _check_results(self):
        with self.instance() as instance:
            kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
            runs = instance.get_runs(ascending=True)
            events = [entry.dagster_event for run in runs for entry in instance.all_logs(run.run_id, kind)]
        results = [event.event_specific_data for event in events]
        return [(f"{result.asset_key.to_user_string()} {result.check_name}", result) for result in results]

    def assert_as_fresh(self, *flags):
        shutil.rmtree(self.root / "fresh", ignore_errors=True)
        with self._monkeypatch.context() as patch:
            without_dagster(patch.setattr)
            self.run("build", "-o", "fresh", *flags)
        assert self.published() == self.published("fresh")
        assert Path("out/written.json").read_text() == Path("fresh/written.json").read_text()

    def chunks(self):
        return {path.name: path.stat().st_mtime_ns for path in (self.root / "out/store/chunks").iterdir()}
