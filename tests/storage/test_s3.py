"""RAW and OUT on a real S3 server, and chunks on a real Dask cluster."""

import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from project import BY_LINE, NO_TOKENIZERS, SAMPLE
from reference import SENTENCES, book
from servers import kill, wait_for
from services import ACCESS_KEY, SECRET_KEY, dask_cluster, gateway, unreliable

from corpus_assets import CorpusError, Loader

pytestmark = pytest.mark.slow

EVERYTHING = """
compute.chunk_mb = 0.05
shards.size_mb = 0.1
split.valid_fraction = 0.1
filter.min_chars = 12
read.by_source.big.record = "line"
dedup = { method = "minhash", against = ["%s"] }
tokenizers.gpt2 = { block_sizes = [16], exports = ["megatron"] }
tokenizers.bert = { name = "google-bert/bert-base-multilingual-cased", block_sizes = [64], wwm = "vocab" }
mix.all = { blocks = "gpt2-16", temperature = 2, max_epochs = 2 }
"""
SMALL = "shards.size_mb = 0.0002\nsplit.valid_fraction = 0\n" + BY_LINE + NO_TOKENIZERS
# Kills its own process before the Nth change to a published object.
DYING_BUILD = """
import os, sys
from corpus_assets.cli.main import main
from corpus_assets.storage.bucket import Bucket
left, changing = int(sys.argv.pop(1)), Bucket._changing
def counting(bucket, name):
    global left
    if name.startswith("datasets/") and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
    return changing(bucket, name)
Bucket._changing, Bucket.each = counting, lambda bucket, function, items: [*map(function, items)]
main()
"""


def start(*arguments):
    command = [sys.executable, "-m", "corpus_assets", "build", *map(str, arguments)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(build):
    said = build.communicate(timeout=400)[1]
    assert build.returncode == 0, said


@pytest.fixture
def local_bytes(project, bucket):
    """A corpus that takes every box, in the bucket; and what a build of it on a disk gives."""
    draw, words = random.Random(0), " ".join(SENTENCES).split()
    lines = [" ".join(draw.choices(words, k=draw.randint(1, 20))) for _ in range(3000)]
    shutil.copytree(SAMPLE / "raw", project.root / "raw")
    project.write("raw/big/plain.txt", "\ufeff" + "\n".join(lines[:2000]))
    project.write("raw/odd [1] %41+#?/packed.txt.gz", gzip.compress("\n".join(lines[1900:2500]).encode()))
    pq.write_table(pa.table({"text": lines[2500:]}), project.root / "raw/big/table.parquet")
    project.write("raw/big/.hidden/a.txt", "unseen")
    bucket.copy_in(project.root / "raw", "raw")
    bucket.write("exam.txt", project.write("exam.txt", max(lines, key=len)).read_bytes())
    project.write("corpus.toml", EVERYTHING % "exam.txt")
    project.run("build")
    assert project.status()["sources"]["big"]["dropped"].keys() >= {"contaminated", "too_short"}
    project.write(
        "corpus.toml", f'raw = "{bucket.url}/raw/"\nout = "{bucket.url}/out"' + EVERYTHING % f"{bucket.url}/exam.txt"
    )
    return project.published()


def test_s3_gives_the_bytes_of_a_disk_and_every_command_works_on_it(project, bucket, local_bytes):
    said = project.spawn("build")
    loading = next(line for line in said.out.splitlines() if "load_dataset" in line)
    for dataset, sources in [("all", "."), ("bert-64", "*")]:
        read = [row["input_ids"].tolist() for (row,) in Loader(f"{bucket.url}/out/datasets/{dataset}", 1)]
        assert read == [row["input_ids"] for row in project.rows(dataset, "train", sources)]
    cache = {"HF_DATASETS_CACHE": str(project.root / "cache")}
    loaded = subprocess.check_output([sys.executable, "-c", f"{loading}; print(data.num_rows)"], env=os.environ | cache)
    rows = {"train": len(project.rows("all", "train", ".")), "validation": len(project.rows("all", "valid", "."))}
    assert loaded.decode().strip() == str(rows)
    assert bucket.published() == local_bytes
    before = bucket.times()
    assert "up to date" in project.spawn("build").out
    assert bucket.times() == before
    (project.root / "corpus.toml").unlink()
    for command in (["trace", "gpt2-16", "train", 40], ["trace", "all", "train", 40], ["dropped", "--source", "big"]):
        local = project.run(*command).out.replace(str(project.root / "exam.txt"), f"{bucket.url}/exam.txt")
        assert project.spawn(*command, "-o", f"{bucket.url}/out").out == local != ""
    status = json.loads(project.spawn("status", "--json", "-o", f"{bucket.url}/out").out)
    assert (status["sources"], status["stale"]) == (project.status()["sources"], [])
    state = [path.read_bytes() for path in (project.root / "state").rglob("*") if path.is_file()]
    assert any(b"clean_corpus" in data for data in state)
    for data in [*state, *bucket.files("out/").values(), (said.out + said.err).encode()]:
        assert SECRET_KEY.encode() not in data and ACCESS_KEY.encode() not in data


def test_dask_gives_the_same_bytes_though_a_worker_is_killed_and_s3_restarts(project, seaweed, bucket, local_bytes):
    def tables():
        return sum(name.endswith(".arrow") for name in bucket.times("out/store/chunks/"))

    with dask_cluster(project.root, threads=(1, 1, 2)) as (address, processes):
        build = start("--scheduler", address)
        wait_for(lambda: tables() > 2)
        kill(processes[1])
        so_far = tables()
        wait_for(lambda: tables() > so_far + 5)
        assert build.poll() is None
        seaweed.stop()
        seaweed.start()
        assert build.poll() is None
        finish(build)
    assert bucket.published() == local_bytes


def test_changes_reach_the_bucket_and_only_our_own_objects_go(project, bucket):
    raw, out = f"{bucket.url}/raw", f"{bucket.url}/raw/out"
    project.write("corpus.toml", SMALL)
    for number in range(1001):  # more than a page of a listing
        project.write(f"raw/many/{number:04}.txt", f"{number}")
    project.write("raw/a/1.txt", "\n".join(SENTENCES))
    project.write("raw/b/1.txt", "red fox")
    bucket.copy_in(project.root / "raw", "raw")
    project.spawn("build", raw, "-o", out)
    bucket.write("raw/out/datasets/text/data/b/notes.txt", "mine")
    bucket.write("raw/out/datasets/text/data/many/train-000.json.gz", "damaged")
    bucket.write("raw/a/1.txt", project.write("raw/a/1.txt", "little is left").read_bytes())
    bucket.delete("raw/b/1.txt")
    shutil.rmtree(project.root / "raw/b")
    assert "Passed over out: an output folder" in project.spawn("build", raw, "-o", out).out
    project.run("build")
    assert len(project.texts()) == 1002
    assert bucket.published("raw/out") == project.published() | {"datasets/text/data/b/notes.txt": b"mine"}
    assert len(bucket.times("raw/out/store/chunks/")) == len(project.chunks())


def test_a_publish_that_is_killed_at_any_step_is_finished_by_the_next_build(project, bucket):
    project.write("corpus.toml", f'out = "{bucket.url}/out"\n' + SMALL)
    versions = []
    for number, texts in enumerate([SENTENCES[:14], SENTENCES[14:19]]):
        project.write("raw/a.txt", "\n".join(texts))
        project.run("build", "-o", f"local-{number}")
        versions.append((texts, project.published(f"local-{number}")))
    project.spawn("build")
    mixed = 0
    for changes in range(100):  # back and forth, so that shards are both added and removed
        (texts, new), old = versions[changes % 2], bucket.published()
        project.write("raw/a.txt", "\n".join(texts))
        if not subprocess.run(
            [sys.executable, "-c", DYING_BUILD, str(changes), "build"], capture_output=True
        ).returncode:
            break
        seen = bucket.published()
        assert all(data in (old.get(name), new.get(name)) for name, data in seen.items())
        assert seen["datasets/text/README.md"] == old["datasets/text/README.md"]
        mixed += seen != old
        project.spawn("build")
        assert bucket.published() == new
    assert mixed >= 2


DYING_SNAPSHOT = """
import os, sys
from corpus_assets.cli.main import main
from corpus_resources.s3 import S3
upload = S3.upload
def dying(client, path, url):
    if url.endswith("/dataset.json"):
        os.kill(os.getpid(), 9)
    upload(client, path, url)
S3.upload = dying
main()
"""


def test_snapshots_to_and_from_s3_and_one_that_is_killed(project, bucket):
    project.write("raw/a.txt", "\n".join(SENTENCES))
    project.write("corpus.toml", BY_LINE + "tokenizers.t = { block_sizes = [8], exports = ['bin'] }")
    bucket.copy_in(project.root / "raw", "raw")
    project.spawn("build")
    project.spawn("build", f"{bucket.url}/raw", "-o", f"{bucket.url}/out")
    killed = subprocess.run([sys.executable, "-c", DYING_SNAPSHOT, "snapshot", "text", f"{bucket.url}/up"])
    assert killed.returncode == -9 and {*bucket.files("up/")}.isdisjoint(["README.md", "dataset.json"])
    assert "There is no snapshot" in project.spawn("trace", f"{bucket.url}/up", "train", 0, code=2).err

    places = {f"{bucket.url}/up": "out", f"{bucket.url}/across": f"{bucket.url}/out", "down": f"{bucket.url}/out"}
    traced, hits = project.traced("t-8", "train", ":"), project.found(SENTENCES[1])
    rows = [row["input_ids"].tolist() for (row,) in Loader("out/datasets/t-8", 1)]
    assert project.spawn("find", SENTENCES[1], "-o", f"{bucket.url}/out", "--json").out.count("\n") == len(hits) == 3
    for folder, out in places.items():
        project.spawn("snapshot", "t-8", folder, "-o", out)
        assert json.loads(project.spawn("trace", folder, "train", ":", "--json").out) == traced
        assert json.loads(project.spawn("find", SENTENCES[1], folder, "--json").out) == hits[0]
        assert [row["input_ids"].tolist() for (row,) in Loader(folder, 1)] == rows
        assert "is in use" in project.spawn("snapshot", "t-8", folder, "-o", out, code=2).err
    assert bucket.files("up/").keys() == bucket.files("across/").keys()
    bucket.write("mine/notes.txt", b"mine")
    assert "is in use" in project.spawn("snapshot", "t-8", f"{bucket.url}/mine", code=2).err


def test_a_part_that_fails_is_sent_again_alone_and_progress_is_no_outage(project, seaweed, bucket, monkeypatch):
    """Every part fails once, and all of them together take longer than an outage may."""
    script = """
import sys
from pathlib import Path
from corpus_resources import s3
s3.S3._retry.__defaults__, s3._BLOCK_BYTES, s3._LARGEST_COPY = (1,), 3 << 20, 10 << 20
s3.s3().upload(Path("big"), sys.argv[1] + "/one")
s3.s3().copy(sys.argv[1] + "/one", sys.argv[1] + "/two")
print(-(-2 * 10**12 // s3._part_bytes(2 * 10**12)))
"""
    project.write("big", data := random.Random(0).randbytes(40 << 20))
    with unreliable(seaweed.environment["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        assert int(subprocess.check_output([sys.executable, "-c", script, bucket.url], timeout=120)) <= 10_000
    assert bucket.files() == {"one": data, "two": data}
    assert [*proxy.tries.values()] == [2] * 14


BLOCKS = "shards.size_mb = 0.0002\nsplit.valid_fraction = 0\ntokenizers.gpt2.block_sizes = [16]\n" + BY_LINE


def ids_in(batches):
    return [row["input_ids"].tolist() for (row,) in batches]


@pytest.mark.no_runs
def test_builds_and_the_loader_follow_a_bucket_to_its_region(project, seaweed, bucket, monkeypatch):
    redirected = []

    def other_regions(request):
        """It names no other address, so a client that follows it comes back here."""
        if "/eu-west-1/" in request.headers["Authorization"]:
            return None
        redirected.append(request.path)
        return 301, "PermanentRedirect", {"x-amz-bucket-region": "eu-west-1"}

    project.write("corpus.toml", BLOCKS)
    project.write("raw/a.txt", "\n".join(SENTENCES))
    project.run("build")
    with gateway(seaweed.environment["AWS_ENDPOINT_URL"], other_regions) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        project.spawn("build", "-o", f"{bucket.url}/out")
        assert redirected and bucket.published() == project.published()
        redirected.clear()
        loader = Loader(f"{bucket.url}/out/datasets/gpt2-16", 1)
        assert ids_in(loader) == [row["input_ids"] for row in project.rows("gpt2-16")] and len(redirected) == 1


@pytest.mark.no_runs
def test_the_loader_waits_out_an_outage_but_no_refusal(project, seaweed, bucket, monkeypatch):
    away_until, refused = 0, []

    def while_away(request):
        if time.monotonic() > away_until:
            return None
        refused.append(request.path)
        return 503, "SlowDown", {}

    project.write("corpus.toml", BLOCKS)
    project.write("raw/a.txt", "\n".join(SENTENCES))
    project.run("build")
    bucket.copy_in(project.root / "out/datasets/gpt2-16", "blocks")
    with gateway(seaweed.environment["AWS_ENDPOINT_URL"], while_away) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        away_until = time.monotonic() + 2
        loader = Loader(f"{bucket.url}/blocks", 1)
        batches = iter(loader)
        first = next(batches)
        refused.clear()
        away_until = time.monotonic() + 2
        assert ids_in([first, *batches]) == [row["input_ids"] for row in project.rows("gpt2-16")] and refused
        server.refuse = lambda _: (403, "AccessDenied", {})
        for attempt in (lambda: [*loader], lambda: Loader(f"{bucket.url}/blocks", 1)):
            with pytest.raises(CorpusError, match=r"Cannot read .*ACCESS_DENIED"):
                attempt()


@pytest.mark.no_runs
def test_one_of_64_ranks_downloads_a_small_part(project, seaweed, bucket, monkeypatch):
    fetched = []

    def count(request):
        if request.command == "GET" and request.path.endswith(".parquet"):
            first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
            fetched.append(last + 1 - first)

    project.write("raw/a.txt", book(0, 12_000_000, "sentences"))
    project.run("build", "raw")
    bucket.copy_in(dataset := project.root / "out/datasets/gpt2-1024", "blocks")
    with gateway(seaweed.environment["AWS_ENDPOINT_URL"], count) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        loader = Loader(f"{bucket.url}/blocks", 8, rank=9, world_size=64)
        ids = [row["input_ids"].tolist() for rows in loader for row in rows]
    rows = [row["input_ids"] for row in project.rows("gpt2-1024")]
    assert ids and ids == [row for start in range(0, len(rows) - 511, 512) for row in rows[start + 72 : start + 80]]
    assert 0 < sum(fetched) < sum(shard.stat().st_size for shard in dataset.glob("data/*/train-*")) / 4


def test_a_server_that_refuses_checksums_takes_a_build_and_other_faults_are_not_laid_to_the_keys(
    project, seaweed, bucket, monkeypatch
):
    def checksums(request):
        """As Google Cloud Storage is reported to answer."""
        has_checksum = any("checksum" in name.lower() for name in request.headers)
        return (403, "SignatureDoesNotMatch", {}) if has_checksum else None

    project.write("corpus.toml", SMALL)
    project.write("raw/a.txt", "\n".join(SENTENCES))
    project.run("build")
    with gateway(seaweed.environment["AWS_ENDPOINT_URL"], checksums) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        project.spawn("build", "-o", f"{bucket.url}/out")
        assert bucket.published() == project.published()
        with monkeypatch.context() as patch:
            patch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
            assert "SignatureDoesNotMatch" in project.spawn("build", "-o", f"{bucket.url}/other", code=1).err
        server.refuse = lambda request: request.command == "PUT" and (400, "InvalidArgument", {})
        said = project.spawn("build", "-o", f"{bucket.url}/other", code=1).err
        assert "InvalidArgument" in said and "AWS_SECRET_ACCESS_KEY" not in said


def test_an_out_in_the_bucket_hides_no_source_and_verify_reads_it(project, bucket):
    project.write("corpus.toml", SMALL)
    for source in "ab":
        bucket.write(f"raw/{source}/1.txt", "red fox")
    raw, out = f"{bucket.url}/raw", f"{bucket.url}/out"
    assert "lies in RAW and holds 1.txt" in project.spawn("build", raw, "-o", f"{raw}/b", code=2).err
    bucket.write("out/datasets/text/data/a/train-001.json.gz", "mine")
    project.spawn("build", raw, "-o", out)
    before = bucket.published()
    bucket.write("out/datasets/text/data/a/train-000.json.gz", "damaged")
    assert "data/a/train-000.json.gz" in project.spawn("status", "--verify", "-o", out, code=1).err
    project.spawn("build", raw, "-o", out)
    assert bucket.published() == before and before["datasets/text/data/a/train-001.json.gz"] == b"mine"


def test_builds_on_two_machines_take_turns(project, bucket, monkeypatch):
    project.write("raw/a.txt", "".join(f"cafÃƒÂ© number {number}\n" for number in range(20_000)))
    project.write("corpus.toml", f'out = "{bucket.url}/out"\ncompute.chunk_mb = 0.05\n' + NO_TOKENIZERS)
    first = start()
    wait_for(lambda: bucket.times("out/store/lock"))
    first.send_signal(signal.SIGSTOP)
    monkeypatch.setenv("XDG_STATE_HOME", str(project.root / "elsewhere"))
    second = start()
    assert "Waiting for another build" in second.stderr.readline()
    time.sleep(3)
    assert second.poll() is None
    first.send_signal(signal.SIGCONT)
    finish(first), finish(second)
    assert not list(project.root.glob("elsewhere/*/*/dagster_home")), "the second found nothing to do"
    assert not bucket.times("out/store/lock")


def test_a_lease_lapses_and_its_holder_then_writes_nothing(project, bucket):
    script = """
import sys, time
from pathlib import Path
from corpus_assets.storage import lease
from corpus_assets.storage import open_store
lease.LAPSE_SECONDS, lease.RENEW_SECONDS = 7, 1.5
store = open_store(sys.argv[1])
other = lease.Lease(sys.argv[1] + "/store/lock", Path("elsewhere"))
assert not other.is_held_elsewhere()
with store.lock():
    time.sleep(9)
    store.write("renewed", b"")
    print(other.is_held_elsewhere())
    store._lease._ended.set()
    with other:
        store.write("lost", b"")
"""
    (project.root / "elsewhere/store/scratch").mkdir(parents=True)
    bucket.write("first", "x")  # the server's first write to a bucket can outlast so short a lease
    done = subprocess.run([sys.executable, "-c", script, f"{bucket.url}/out"], capture_output=True, text=True)
    assert (done.stdout, "lost its lock" in done.stderr) == ("True\n", True), done.stderr
    assert {"out/renewed", "out/lost"} & bucket.times().keys() == {"out/renewed"}


def test_a_wrong_address_or_key_is_named(project, bucket, monkeypatch):
    project.write("corpus.toml", NO_TOKENIZERS)
    assert "no bucket 'absent'" in project.spawn("build", "s3://absent/raw", code=1).err
    assert "holds no data file" in project.spawn("build", f"{bucket.url}/raw", code=1).err
    assert "over the raw data" in project.spawn("build", f"{bucket.url}/a", "-o", f"{bucket.url}/a/", code=2).err
    bucket.write("bad.jsonl", '{"text": "a"}\n{oops')
    assert f"{bucket.url}/bad.jsonl, line 2" in project.spawn("build", f"{bucket.url}/bad.jsonl", code=1).err
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    said = project.spawn("build", f"{bucket.url}/raw", code=1).err
    assert "AWS_SECRET_ACCESS_KEY" in said and "a-wrong-secret" not in said
    monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["NO_SERVER"])
    assert "S3 does not answer" in project.spawn("build", f"{bucket.url}/raw", code=1).err


def test_dask_on_a_shared_disk_names_bad_data_and_a_lost_scheduler(project):
    project.write("corpus.toml", "compute.chunk_mb = 0.1\n" + NO_TOKENIZERS)
    project.write("raw/a.jsonl", '{"text": "a"}\n{oops')
    with dask_cluster(project.root) as (address, processes):
        assert "a.jsonl, line 2" in project.spawn("build", "--scheduler", address, code=1).err
        (project.root / "raw/a.jsonl").unlink()
        project.write("raw/a.txt", "".join(f"cafÃƒÂ© number {number}\n" for number in range(300_000)))
        build = start("--scheduler", address)
        wait_for(lambda: list(project.root.glob("out/store/chunks/*.arrow")))
        kill(processes[0])
        said = build.communicate(timeout=120)[1]
        assert (build.returncode, "Lost the Dask scheduler" in said, "Traceback" in said) == (1, True, False), said
    project.run("build", "--workers", 2)
    project.assert_as_fresh()


@pytest.mark.parametrize("library", ["ftfy", "gigatoken"])
def test_a_dask_worker_with_another_version_is_refused(project, library):
    project.write(f"other/{library}-0.1.dist-info/METADATA", f"Name: {library}\nVersion: 0.1\n")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.write("raw/a.txt", "red fox")
    with dask_cluster(project.root, [1], env=os.environ | {"PYTHONPATH": str(project.root / "other")}) as (address, _):
        assert f"has {library} 0.1" in project.spawn("build", "--scheduler", address, code=1).err


def test_dask_workers_run_a_plug_in_as_it_now_is_or_refuse(project, monkeypatch):
    def write_filter(folder, word):
        project.write(f"{folder}/mine/__init__.py", "")
        project.write(f"{folder}/mine/rules.py", f"def keep(text): return {word!r} in text")

    project.write(
        "corpus.toml", "filter.function = 'mine.rules:keep'\nsplit.valid_fraction = 0.0\n" + BY_LINE + NO_TOKENIZERS
    )
    project.write("raw/a.txt", "apple one\npear one")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "here"))
    write_filter("there", "apple")
    with dask_cluster(project.root, [1], env=os.environ | {"PYTHONPATH": str(project.root / "there")}) as (address, _):
        for word in ("apple", "pear"):
            write_filter("here", word)
            if word == "pear":
                assert "the same file" in project.spawn("build", "--scheduler", address, code=1).err
            write_filter("there", word)
            project.spawn("build", "--scheduler", address)
            assert project.texts() == [f"{word} one"]
