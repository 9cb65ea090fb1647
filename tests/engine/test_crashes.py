"""Builds that are killed, stopped, crowded or out of space, as real processes."""

import random
import shutil
import signal
import subprocess
import sys
from collections import defaultdict

import dagster as dg
import psutil
import pytest
from project import BY_LINE, NO_TOKENIZERS
from reference import SENTENCES, jsonl
from servers import wait_for

pytestmark = pytest.mark.slow

SMALL = "compute.chunk_mb = 0.002\nshards.size_mb = 0.004\ntokenizers.gpt2.block_sizes = [64]\n"
# Kills its own process at the Nth change of a name under OUT, which is how everything comes to be seen.
DYING_BUILD = """
import os, sys
from corpus_assets.cli.main import main
left, place = int(sys.argv.pop(1)), sys.argv.pop(1)
def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.link") and place in str(arguments):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


def start(*arguments, **options):
    command = [sys.executable, "-m", "corpus_assets", "build", *arguments]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def build_until(changes, place="/out/"):
    """Whether it was killed."""
    result = subprocess.run([sys.executable, "-c", DYING_BUILD, str(changes), place, "build"], capture_output=True)
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    return bool(result.returncode)


def partitions(files):
    folders = defaultdict(dict)
    for name, content in files.items():
        if "/data/" in name:
            folders[name.rpartition("/")[0]][name] = content
    return folders


def assert_old_or_new(files, *versions):
    for folder in partitions(files) | partitions(versions[0]):
        assert partitions(files).get(folder) in [partitions(version).get(folder) for version in versions], folder


def test_a_kill_at_each_step_of_publishing_leaves_old_or_new(project):
    draw = random.Random(1)
    settings = "shards.size_mb = 0.0002\nsplit.valid_fraction = 0\n" + BY_LINE + NO_TOKENIZERS
    for source in "abc":
        project.write(f"raw/{source}/1.txt", "\n".join(draw.sample(SENTENCES, 5)))
    project.write("corpus.toml", settings)
    project.run("build")
    old = project.published()
    (project.root / "out").rename(project.root / "old")
    project.write("raw/a/1.txt", "little is left")
    shutil.rmtree(project.root / "raw/c")
    project.write("corpus.toml", "clean.uncurl_quotes = true\n" + settings)
    project.run("build", "-o", "fresh")
    new = project.published("fresh")

    for changes in range(100):
        subprocess.run(["cp", "-a", "old", "out"], check=True)
        killed = build_until(changes, "/out/datasets/")
        assert_old_or_new(project.published(), old, new)
        loaded = project.load("text")["train"]["text"]
        assert ("little is left" in loaded) <= (len(loaded) <= 6), "the card mixes old and new settings"
        project.run("build")
        assert project.published() == new
        assert not list(project.root.glob("out/store/scratch/*"))
        shutil.rmtree(project.root / "out")
        if not killed:
            break
    assert 3 < changes < 99


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_workers_and_the_next_build_resumes(project, how):
    project.write("raw/a.txt", "".join(f"cafÃƒÂ© number {number}\n" for number in range(200_000)))
    project.write("corpus.toml", "compute.chunk_mb = 0.1\n" + NO_TOKENIZERS)
    build = start()
    wait_for(lambda: len(list(project.root.glob("out/store/chunks/*.arrow"))) > 3)
    workers = build.children(recursive=True)
    build.send_signal(how)
    build.wait(5)
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(workers, 3)[1])
    if how != signal.SIGKILL:
        assert (build.returncode, "Traceback" in build.stderr.read()) == (130, False)
    project.run("build")
    ((_, metadata),) = project.materializations("clean_corpus")
    assert min(metadata["chunks_reused"], metadata["chunks_computed"]) >= 3
    assert sum(text.count("\n") + 1 for text in project.texts() + project.texts("valid")) == 200_000
    with project.instance() as instance:
        assert all(run.is_finished for run in instance.get_runs())


@pytest.mark.parametrize("status", ["NOT_STARTED", "STARTED", "CANCELING"])
def test_a_run_that_was_killed_at_any_stage_is_closed_by_the_next_build(project, status):
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    with project.instance() as instance:
        tags = instance.get_runs()[0].tags
        killed = instance.add_run(dg.DagsterRun("by_source", status=dg.DagsterRunStatus[status], tags=tags))
        project.write("raw/b.txt", "blue")
        project.run("build")
        assert instance.get_run_by_id(killed.run_id).is_finished


def test_terminate_in_the_ui_ends_a_run_that_no_launcher_started(project):
    project.write("raw/a.txt", "".join(f"cafÃƒÂ© number {number}\n" for number in range(1_000_000)))
    project.write("corpus.toml", "compute.chunk_mb = 0.5\n" + NO_TOKENIZERS)
    build = start()
    wait_for(lambda: list(project.root.glob("out/store/chunks/*.arrow")))
    with project.instance() as instance:
        (run,) = wait_for(lambda: instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])))
        assert not instance.run_launcher.terminate(run.run_id)
        assert build.wait(10) == 130
        assert instance.get_run_by_id(run.run_id).status.value == "CANCELED"
    assert "stopped: main" in project.run("status").out


def test_two_builds_at_once(project):
    project.write("raw/a.jsonl", jsonl(SENTENCES))
    builds = [start("--block-size", size) for size in ("32", "64")]
    assert [build.wait(120) for build in builds] == [0, 0]
    project.assert_as_fresh("--block-size", 32, "--block-size", 64)


def test_a_full_disk(project):
    disk = project.root / "out"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("it takes root to mount a small disk")
    try:
        draw = random.Random(0)
        project.write("raw/a.txt", "red fox")
        project.write("corpus.toml", "compute.chunk_mb = 0.2\n" + NO_TOKENIZERS)
        project.run("build")
        old = project.published()
        project.write("raw/a.txt", "".join(f"{draw.getrandbits(256):x}\n" for _ in range(50_000)))
        for free in (0, 100_000, 1_000_000, 2_000_000, 1_800_000):
            (disk / "store/filler").unlink(missing_ok=True)
            (disk / "store/filler").write_bytes(bytes(shutil.disk_usage(disk).free - free))
            build = start()
            said = build.communicate(timeout=120)[1]
            assert (build.returncode, "Traceback" in said, "disk is full" in said) == (1, False, True), said
            assert said.count("disk is full") == 1 and str(disk) in said and "SQL" not in said, said
            assert project.published() == old
        (disk / "store/filler").unlink()
        project.run("build")
        project.assert_as_fresh()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
