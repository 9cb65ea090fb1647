"""The sensors and the schedule, tick by tick, on a real instance. test_ui.py has them under a real daemon."""

import errno
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import dagster as dg
import pytest
from project import NO_TOKENIZERS, Threads, without_dagster
from reference import jsonl

from corpus_assets.engine import attempts
from corpus_assets.orchestration import queue, sync, triggers
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import saved_settings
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

    def sync(self):
        """Run the sensor `partitions` as the daemon would, and return its events."""
        result = self.ask("partitions")
        for request in result.dynamic_partitions_requests:
            if isinstance(request, dg.AddDynamicPartitionsRequest):
                self.instance.add_dynamic_partitions(request.partitions_def_name, request.partition_keys)
            else:
                for key in request.partition_keys:
                    self.instance.delete_dynamic_partition(request.partitions_def_name, key)
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        return result.asset_events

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
        assert problem in daemon.ask("cron").skip_message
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
@pytest.mark.parametrize(("size", "message"), [("abc", "not 'abc'"), ("0", "not '0'"), ("99999999", "from 1 to")])
def test_a_size_that_cannot_work_is_refused_and_then_dropped(project, size, message):
    project.write("raw/a.txt", "red fox")
    project.run("build", "raw")
    before = project.published(), project.chunks()
    with project.instance() as instance:
        daemon = Daemon(project, instance)
        instance.add_dynamic_partitions("block_size_gpt2", [size, "48"])
        daemon.sync()
        job = project.definitions().resolve_job_def("gpt2_by_size")
        with pytest.raises(dg.Failure, match=message):
            job.execute_in_process(instance=instance, partition_key=f"{size}|main")
        assert all(result.passed for result in daemon.sync())
        assert instance.get_dynamic_partitions("block_size_gpt2") == ["1024", "48"]
    assert (project.published(), project.chunks()) == before and not project.failed_checks()


@pytest.mark.slow
def test_a_later_settings_file_is_seen(project):
    project.write("raw/a.txt", "red fox")
    project.run("build", "raw")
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
        return {event.asset_key.path[-1]: event.passed for event in daemon.sync()}

    assert marks() == {}, "the build has recorded every check"
    project.write("corpus.toml", "split.seed = 1\n" + NO_TOKENIZERS)
    assert marks() == {row["asset"]: False for row in project.status()["stale"]} != {}
    assert marks() == {}


def test_materializing_an_asset_builds_its_stale_inputs_and_nothing_else(project, daemon):
    project.write("raw/a/1.txt", "red cat")
    project.write("raw/b/2.txt", "blue")
    job = project.definitions().resolve_job_def("by_source")
    job.execute_in_process(instance=daemon.instance, partition_key="a", asset_selection=[dg.AssetKey("split_corpus")])
    stale = {(row["asset"], row["source"]) for row in project.status()["stale"]}
    assert {asset for asset, source in stale if source == "a"} == {"text_shards"} and ("raw_text", "b") in stale
    assert [len(project.materializations(asset)) for asset in ("raw_text", "split_corpus", "text_shards")] == [2, 2, 1]


@pytest.mark.slow
def test_a_run_that_is_terminated_before_it_begins_waits_for_a_change(project, daemon):
    project.write("raw/b/2.txt", "blue")
    (request,) = daemon.ask("cron").run_requests
    job = project.definitions().resolve_job_def("update")
    daemon.instance.report_run_canceled(daemon.instance.create_run_for_job(job, run_config=request.run_config))
    for trigger in ("cron", "raw_files"):
        assert daemon.ask(trigger).skip_message.startswith("b was stopped.")
    project.write("raw/b/2.txt", "blue sky")
    assert daemon.tick("cron") == ["b"]


def test_a_tick_says_of_a_stopped_or_deleted_source_what_is_so(project, daemon):
    for source in "bc":
        project.write(f"raw/{source}/2.txt", "blue")
    shutil.rmtree("raw/a")
    corpus = open_corpus(saved_settings(None))
    with suppress(KeyboardInterrupt), attempts.Attempts(corpus).building(["b"]):
        raise KeyboardInterrupt
    attempts.Attempts(corpus).stop()
    with ThreadPoolExecutor(1) as other, corpus.store.lock(), attempts.Attempts(corpus).building(["a", "c"]):
        said = other.submit(daemon.ask, "raw_files").result().skip_message
    assert said.splitlines() == [
        "a is gone from RAW, and the removal of its output is under way.",
        "b was stopped. To go on, launch the job `update`.",
        "c is being built.",
    ]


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
    assert (request.tags["sources"], request.tags["reason"]) == ("b", "b: never built (raw_text)")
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
    launch("a")
    assert project.texts() == ["red cat"]
    updated, built = daemon.instance.get_runs()
    assert (updated.tags["sources"], updated.tags["reason"], built.job_name) == ("a", "a: files changed", "update")
    with pytest.raises(dg.Failure, match=r"There is no source 'z'\. The sources are: a, b"):
        launch("z")


@pytest.mark.slow
def test_the_sensor_reports_what_no_run_has_recorded(project, daemon, monkeypatch):
    def report():
        daemon.sync()
        return {source: metadata["text_bytes"] for source, metadata in project.materializations("clean_corpus")}

    without_dagster(monkeypatch.setattr)
    monkeypatch.setattr(sync, "_MOST_EVENTS", 3)
    project.write("raw/a/1.txt", "a red cat")
    project.write("raw/b/2.txt", "blue")
    project.run("build")
    assert [report() for _ in range(4)][-1] == {"a": 9, "b": 4}
    report()
    assert daemon.sync() == []


@pytest.mark.slow
def test_one_small_change_with_dedup_is_one_run_that_records_all_that_it_built(project, daemon):
    project.write("raw/news/1.txt", "blue")
    project.write("raw/web/1.txt", "green")
    project.write("corpus.toml", "schedule.settle_seconds = 0\ndedup.method = 'exact'\nmix.all = {}")
    project.run("build")
    before = len(daemon.instance.get_runs())
    project.write("raw/news/2.txt", "grey")
    assert daemon.tick() == ["news"]
    run, *earlier = daemon.instance.get_runs()
    assert (len(earlier), run.tags["reason"]) == (before, "news: files changed")
    events = [entry.dagster_event for entry in daemon.instance.all_logs(run.run_id) if entry.dagster_event]
    built = {(event.asset_key.to_user_string(), event.partition) for event in events if event.is_step_materialization}
    assert built >= {("raw_text", "news"), ("duplicates", "web"), ("gpt2/block_shards", "1024|news"), ("all", None)}
    assert ("gpt2/block_shards", "1024|web") not in built
    checks = [event.event_specific_data for event in events if event.event_type_value == "ASSET_CHECK_EVALUATION"]
    specs = project.definitions().resolve_asset_graph().asset_check_keys
    assert {check.asset_check_key for check in checks if check.passed} == specs
    assert daemon.sync() == []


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
