"""The sensors and the schedule, tick by tick, on a real instance. test_ui.py has them under a real daemon."""

import errno
import json
import shutil
import time
from types import SimpleNamespace

import dagster as dg
import pytest
from project import NO_TOKENIZERS, Threads
from reference import jsonl

from corpus_assets.engine import attempts
from corpus_assets.errors import CorpusError
from corpus_assets.orchestration import queue, sync, triggers, update
from corpus_assets.steps.clean import tasks
from corpus_resources.compute import ComputeResource


class Daemon:
    def __init__(self, project, instance):
        self.project, self.instance, self.cursors = project, instance, {}

    def ask(self, name):
        definitions = self.project.definitions()
        where = {
            "instance": self.instance,
            "repository_def": definitions.get_repository_def(),
            "resources": definitions.resources,
        }
        if name == "cron":
            with dg.build_schedule_context(**where) as context:
                return definitions.resolve_schedule_def(name).evaluate_tick(context)
        with dg.build_sensor_context(cursor=self.cursors.get(name), **where) as context:
            result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        return result

    def run(self, request):
        job = self.project.definitions().resolve_job_def("update")
        job.execute_in_process(request.run_config, self.instance, raise_on_error=False)
        return sorted(request.run_config["ops"]["run_what_is_stale"]["config"]["sources"])

    def tick(self, name="raw_files"):
        """The sources of the run that it started."""
        return [source for request in self.ask(name).run_requests for source in self.run(request)]


@pytest.fixture
def daemon(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("corpus.toml", "schedule = { settle_seconds = 0, cron = '0 3 * * *' }\n" + NO_TOKENIZERS)
    project.run("build")
    with project.instance() as instance:
        yield Daemon(project, instance)


@pytest.mark.parametrize("trigger", ["raw_files", "cron"])
@pytest.mark.slow
def test_work_follows_changes(project, daemon, trigger):
    project.write("raw/b|c/2.txt", "blue")
    assert daemon.tick(trigger) == ["b|c"]
    assert daemon.tick(trigger) == []
    project.write("raw/a/1.txt", "red cat")
    assert daemon.tick(trigger) == ["a"]
    project.write("raw/d/3.jsonl", "{oops")
    project.write("raw/e/4.txt", "green")
    assert daemon.tick(trigger) == ["d", "e"]
    assert project.texts() == ["red cat", "blue", "green"]
    assert "d waits for its files or settings to change. " in daemon.ask(trigger).skip_message
    project.write("raw/d/3.jsonl", jsonl(["mended"]))
    shutil.rmtree(project.root / "raw/a")
    assert daemon.tick(trigger) == ["a", "d"]
    assert daemon.instance.get_dynamic_partitions("source") == ["b%7Cc", "d", "e"]
    project.assert_as_fresh()

    before = project.published()
    shutil.rmtree(project.root / "raw")
    for problem in ("no file or folder", "holds no data file"):
        assert problem in daemon.ask("raw_files").skip_message
        assert problem in daemon.ask("partitions").asset_events[0].metadata["problem"].value
        with pytest.raises(CorpusError, match=problem):
            daemon.tick("cron")
        (project.root / "raw").mkdir(exist_ok=True)
    assert project.published() == before


@pytest.mark.slow
def test_a_renamed_source_goes_even_if_it_settles_before_its_successor(project, daemon):
    (project.root / "raw/a").rename(project.root / "raw/b")
    (request,) = daemon.ask("raw_files").run_requests
    project.write("raw/b/2.txt", "blue")
    daemon.run(request)
    assert [daemon.tick() for _ in range(3)] == [["b"], ["a"], []]
    assert project.texts() == ["red fox", "blue"]


@pytest.mark.slow
def test_a_bad_source_fails_alone_in_a_ranged_run(project, daemon):
    project.write("raw/b/2.jsonl", "{oops")
    daemon.instance.add_dynamic_partitions("source", ["b"])
    definitions, shards = project.definitions(), dg.AssetKey("text_shards")
    tags = {"dagster/asset_partition_range_start": "a", "dagster/asset_partition_range_end": "b"}
    definitions.resolve_job_def("by_source").execute_in_process(
        instance=daemon.instance, tags=tags, raise_on_error=False
    )
    assert "b failed" in (project.root / "out/report.html").read_text()

    def states():
        found = daemon.instance.get_status_by_partition(
            shards, ["a", "b"], definitions.resolve_assets_def(shards).partitions_def
        )
        return [state.value for state in found.values()]

    assert states() == ["MATERIALIZED", "FAILED"]


@pytest.mark.slow
def test_a_mistyped_size_is_dropped_and_a_later_settings_file_is_seen(project):
    project.write("raw/a.txt", "red fox")
    project.run("build", "raw")
    with project.instance() as instance:
        instance.add_dynamic_partitions("block_size_gpt2", ["1k", "48"])
        (request,) = Daemon(project, instance).ask("partitions").dynamic_partitions_requests
    assert request == dg.DeleteDynamicPartitionsRequest("block_size_gpt2", ["1k"])
    project.write("corpus.toml", "split.seed = 1")
    assert "split_corpus" in project.run("status").out


@pytest.mark.slow
def test_a_copy_has_to_settle(project, daemon, monkeypatch):
    project.write("corpus.toml", "schedule.settle_seconds = 10\n" + NO_TOKENIZERS)

    def ask_at(second):
        with monkeypatch.context() as patch:
            patch.setattr("corpus_assets.orchestration.triggers.time", type("Clock", (), {"time": lambda: second}))
            return daemon.ask("raw_files").run_requests

    project.write("raw/b/2.txt", "bl")
    project.write("raw/c/3.txt", "green")
    assert not ask_at(0)
    project.write("raw/b/2.txt", "blue")
    assert not ask_at(9)
    (first,) = ask_at(10)
    assert not ask_at(11), "a run that has been asked for is not asked for again"
    assert daemon.run(first) == ["c"]
    (second,) = ask_at(21)
    project.write("raw/b/2.txt", "blue sky")
    daemon.run(second)
    assert project.texts() == ["red fox", "green"]


def test_the_marks_say_what_status_says(project, daemon):
    def marks():
        return {event.asset_key.path[-1]: event.passed for event in daemon.ask("partitions").asset_events}

    assert marks() == dict.fromkeys(["raw_text", "clean_corpus", "split_corpus", "text_shards"], True)
    assert marks() == {}
    project.write("corpus.toml", "split.seed = 1\n" + NO_TOKENIZERS)
    assert marks() == {row["asset"]: False for row in project.status()["stale"]} != {}


def test_an_asset_with_a_stale_input_says_what_to_run(project, daemon):
    project.write("raw/a/1.txt", "red cat")
    job = project.definitions().resolve_job_def("by_source")
    with pytest.raises(dg.Failure, match=r"raw_text for 'a' is not up to date: its raw files changed\. Materialize"):
        job.execute_in_process(
            instance=daemon.instance, partition_key="a", asset_selection=[dg.AssetKey("text_shards")]
        )
    assert len(project.materializations("text_shards")) == 1


@pytest.mark.slow
def test_a_passing_fault_is_tried_again_after_pauses_that_double(project, daemon, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device", "somewhere")

    def pause():
        (attempt,) = json.loads((project.root / "out/store/attempts.json").read_text()).values()
        return attempt["retry_at"] - now[0]

    now = [time.time()]
    for module in (attempts, triggers):
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | {"time": lambda: now[0]}))
    project.write("raw/b/2.txt", "blue")
    with monkeypatch.context() as patch:
        patch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
        patch.setattr(tasks, "clean_chunk", full_disk)
        for seconds in (30, 60, 120):
            assert daemon.tick() == ["b"] and pause() == seconds
            now[0] += seconds - 1
            message = daemon.ask("raw_files").skip_message
            assert "b is tried again from" in message and "the disk is full" in message
            now[0] += 1
    assert daemon.tick() == ["b"]
    assert project.texts() == ["red fox", "blue"]


@pytest.mark.parametrize("trigger", ["raw_files", "cron"])
@pytest.mark.slow
def test_a_tick_starts_no_run_for_work_that_is_queued(project, daemon, trigger):
    project.write("raw/b/2.txt", "blue")
    (request,) = daemon.ask("cron").run_requests
    assert (request.tags["sources"], request.tags["reason"]) == ("b", "raw_text: never built")
    job = project.definitions().resolve_job_def("update")
    daemon.instance.create_run_for_job(job, run_config=request.run_config)
    assert daemon.ask(trigger).skip_message == "b has a run in the queue."
    project.write("raw/c/3.txt", "green")
    assert daemon.tick(trigger) == ["c"]


@pytest.mark.slow
def test_update_takes_the_names_of_sources_and_its_runs_say_what_they_are_for(project, daemon):
    def launch(*sources):
        config = {"ops": {"run_what_is_stale": {"config": {"sources": [*sources]}}}}
        job = project.definitions().resolve_job_def("update")
        return job.execute_in_process(config, daemon.instance, tags={"dagster/sensor_name": "raw_files"})

    project.write("raw/a/1.txt", "red cat")
    project.write("raw/b/2.txt", "blue")
    parent = launch("a")
    assert project.texts() == ["red cat"]
    child, updated = daemon.instance.get_runs(limit=2)
    for run in (child, updated):
        assert (run.tags["sources"], run.tags["reason"]) == ("a", "raw_text: its raw files changed")
    assert (child.tags["dagster/sensor_name"], child.tags["corpus-assets/update"]) == ("raw_files", parent.run_id)
    with pytest.raises(dg.Failure, match=r"There is no source 'z'\. The sources are: a, b"):
        launch("z")


@pytest.mark.slow
def test_the_sensor_reports_what_a_build_of_many_partitions_left_out(project, daemon, monkeypatch):
    def report():
        for event in daemon.ask("partitions").asset_events:
            daemon.instance.report_runless_asset_event(event)
        return {source: metadata["text_bytes"] for source, metadata in project.materializations("clean_corpus")}

    monkeypatch.setattr(update, "_MOST_REPORTED", 7)
    monkeypatch.setattr(sync, "_MOST_EVENTS", 3)
    project.write("raw/a/1.txt", "a red cat")
    project.write("raw/b/2.txt", "blue")
    assert "these 8 partitions" in project.run("build").err
    assert len(daemon.instance.get_runs()) == 1
    assert [report() for _ in range(3)][-1] == {"a": 9, "b": 4}
    report()
    assert not [event for event in daemon.ask("partitions").asset_events if isinstance(event, dg.AssetMaterialization)]


@pytest.mark.slow
def test_a_killed_backfill_run_holds_its_source_only_until_it_is_found_dead(project, daemon, monkeypatch):
    project.write("raw/a/1.txt", "red cat")
    job = project.definitions().resolve_job_def("by_source")
    run = daemon.instance.create_run_for_job(job, tags={"dagster/partition": "a"})
    daemon.instance.report_engine_event("It is about to start.", run)
    daemon.ask("partitions")
    assert daemon.ask("raw_files").skip_message == "a has a run in the queue."
    monkeypatch.setitem(queue.SILENT_SECONDS, run.status, 0)
    daemon.ask("partitions")
    assert daemon.instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.FAILURE
    assert daemon.tick() == ["a"]


@pytest.mark.slow
def test_a_mix_follows_its_sources_and_its_settings(project, daemon):
    def mixed():
        return sorted(row["source"] for row in project.rows("all", "train", "."))

    settings = "schedule = { settle_seconds = 0, cron = '0 3 * * *' }\nsplit.valid_fraction = 0\n[mix.all]\n"
    project.write("corpus.toml", settings)
    project.run("build")
    project.write("raw/b/2.txt", "blue")
    assert (daemon.tick(), daemon.tick(), mixed()) == (["b"], [], ["a", "b"])
    project.write("corpus.toml", settings + "max_epochs = 2")
    assert (daemon.tick("cron"), daemon.tick("cron"), mixed()) == (["mix/all"], [], ["a", "a", "b", "b"])
    project.write("corpus.toml", settings + "tokens = 1000")
    assert (daemon.tick(), daemon.tick(), len(mixed())) == (["mix/all"], [], 4)
    assert "cannot be filled" in daemon.ask("raw_files").skip_message

    project.write("corpus.toml", settings)
    project.write("raw/c/3.jsonl", "{oops")
    assert (daemon.tick(), daemon.tick(), len(mixed())) == (["c"], [], 4)
    shutil.rmtree(project.root / "raw/c")
    shutil.rmtree(project.root / "raw/a")
    daemon.tick()
    assert (daemon.tick(), mixed()) == ([], ["b"])
    project.write("corpus.toml", settings + "max_epochs = 3")
    assert project.definitions().resolve_job_def("mixes").execute_in_process(instance=daemon.instance).success
    assert mixed() == ["b"] * 3
    project.assert_as_fresh()
