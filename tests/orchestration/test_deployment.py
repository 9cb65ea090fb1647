"""The graph in a Dagster that is not ours, and the settings that lead off this machine."""

import logging
import shutil
import subprocess
import sys
from importlib import util
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
from project import NO_TOKENIZERS
from servers import assets, graphql, kill, serving, wait_for
from services import DATABASE_PASSWORD, SECRET_KEY, postgres, quietly

import corpus_assets
from corpus_assets.errors import SettingsError
from corpus_resources.storage import StorageResource

EXAMPLE = Path(__file__).parents[2] / "examples" / "deployment"


def test_definitions_merge_with_a_teams_own_and_take_its_resources(project):
    @dg.asset(partitions_def=dg.DynamicPartitionsDefinition(name="source"), required_resource_keys={"storage"})
    def raw_text(): ...

    job = dg.define_asset_job("update", [raw_text])
    theirs = dg.Definitions([raw_text], jobs=[job], resources={"storage": 1}, executor=dg.multiprocess_executor)
    project.write("elsewhere/a.txt", "red fox")
    storage = StorageResource(raw="elsewhere", out="there")
    ours = corpus_assets.definitions(project.write("one.toml", NO_TOKENIZERS), storage=storage)
    second = corpus_assets.definitions(project.write("two.toml", 'dagster.prefix = "news"'))
    merged = dg.Definitions.merge(theirs, ours, second)
    dg.Definitions.validate_loadable(merged)
    (project.root / "home").mkdir()
    with dg.DagsterInstance.local_temp(str(project.root / "home"), {"telemetry": {"enabled": False}}) as instance:
        instance.add_dynamic_partitions("source", ["theirs"])
        assert merged.resolve_job_def("corpus_update").execute_in_process(instance=instance).success
        assert instance.get_materialized_partitions(dg.AssetKey(["corpus", "text_shards"])) == {"main"}
        assert instance.get_dynamic_partitions("source") == ["theirs"]
    assert project.texts(out="there") == ["red fox"]
    assert project.status("there")["stale"] == []
    with pytest.raises(SettingsError, match=r"no resource 'dask'.*compute"):
        corpus_assets.definitions("one.toml", dask=1)


def test_importing_the_definitions_leaves_the_hosts_dask_log_alone(project):
    corpus_assets.definitions(project.write("one.toml", NO_TOKENIZERS))
    assert logging.getLogger("distributed.client").filters == []


def test_dagsters_databases_stay_off_a_network_disk(project, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=f"{project.root}/out", fstype="nfs4"),
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    monkeypatch.setenv("XDG_STATE_HOME", str(project.root / "state"))
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    assert not [*project.root.glob("out/**/*.db")] and [
        *project.root.glob("state/*/out-*/dagster_home/history/runs.db")
    ]


def test_no_process_of_the_tests_looks_for_cloud_metadata():
    script = "import os; print(os.environ['AWS_EC2_METADATA_DISABLED'], os.environ['AWS_ENDPOINT_URL'])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).startswith("true http://127.0.0.1:")


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ('raw = "s3://key:hunter2@bucket/raw"', []),
        ("", ["-o", "s3://key:hunter2/x@bucket/out"]),
        ("", ["https://host/file?token=hunter2"]),
        ("", ["--scheduler", "tls://me:hunter2@host:8786"]),
        ('tokenizers.gpt2.options = { token = "hunter2" }', []),
        ('hub.token = "hunter2"', []),
    ],
)
def test_a_secret_in_the_settings_is_refused_and_not_repeated(project, settings, flags):
    project.write("corpus.toml", settings)
    said = project.run("build", *flags, code=2).err
    assert ("environment" in said or "should be a path" in said) and "hunter2" not in said
    assert not (project.root / "out").exists()


@pytest.mark.parametrize(
    ("extra", "settings"),
    [
        ("s3", 'out = "s3://bucket/out"'),
        ("dask", 'compute.scheduler = "inproc://none"'),
        ("postgres", 'dagster.home = "."'),
    ],
)
def test_a_missing_extra_is_named(project, monkeypatch, extra, settings):
    find, absent = util.find_spec, ("s3fs", "distributed", "dagster_postgres")
    monkeypatch.setattr(util, "find_spec", lambda name, *more: None if name in absent else find(name, *more))
    shutil.copy(EXAMPLE / "dagster.yaml", project.root)
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", f"{settings}\n{NO_TOKENIZERS}")
    assert f"the extra `{extra}`" in project.run("build", code=2).err


@pytest.mark.slow
def test_on_postgres_the_sensor_takes_a_new_object_through_to_the_shards(project, bucket, monkeypatch):
    home = shutil.copytree(EXAMPLE, project.root / "deployment")
    settings = (home / "corpus.toml").read_text().replace("s3://my-bucket", bucket.url)
    (home / "corpus.toml").write_text("schedule.settle_seconds = 1\n" + settings)
    bucket.write("raw/a/1.txt", project.write("raw/a/1.txt", "red fox").read_bytes())
    assert "DAGSTER_POSTGRES_URL" in project.spawn("build", "-c", home / "corpus.toml", code=1).err
    with postgres() as database:
        monkeypatch.setenv("DAGSTER_POSTGRES_URL", database)
        monkeypatch.setenv("DAGSTER_HOME", str(home))
        project.spawn("build", "-c", home / "corpus.toml")
        programs = Path(sys.executable).parent
        daemon = quietly(programs / "dagster-daemon", "run", cwd=home)
        try:
            with serving(programs / "dagster-webserver", "--host", "127.0.0.1", cwd=home) as (url, _):
                assert assets(url)["corpus/gpt2/block_shards"]["partitionStats"]["numMaterialized"] == 1
                assert "model" in assets(url)
                bucket.write("raw/b/2.txt", project.write("raw/b/2.txt", "blue cafÃ©").read_bytes())
                query = (
                    '{ runsOrError(filter: {pipelineName: "corpus_update"}) { ... on Runs { results { status } } } }'
                )
                wait_for(lambda: graphql(url, query)["runsOrError"]["results"] == [{"status": "SUCCESS"}] * 2, 300)
                assert assets(url)["corpus/gpt2/block_shards"]["partitionStats"]["numMaterialized"] == 2
        finally:
            kill(daemon)
        stored = subprocess.run(["pg_dump", database], capture_output=True, check=True).stdout
        published = bucket.published()
        (home / "list.txt").write_text("RED FOX")
        (home / "corpus.toml").write_text("filter.deny = ['list.txt']\n" + settings)
        project.spawn("build", "-c", home / "corpus.toml")
        after_deny = subprocess.run(["pg_dump", database], capture_output=True, check=True).stdout
    assert b"red fox" in stored and b"red fox" not in after_deny
    project.run("build")
    assert published == project.published()
    assert b"clean_corpus" in stored and not list(home.rglob("*.db"))
    logs = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    for data in [stored, *logs, *bucket.files("out/").values()]:
        assert SECRET_KEY.encode() not in data and DATABASE_PASSWORD.encode() not in data
