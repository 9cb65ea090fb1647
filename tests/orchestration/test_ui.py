import os
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from project import NO_TOKENIZERS, SAMPLE
from reference import BERT, jsonl
from servers import assets, browser_page, free_port, graphql, kill, serving, wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def built(url, asset):
    return assets(url)[asset]["partitionStats"]["numMaterialized"]


def ui(project, *arguments, terminal=None):
    return serving(sys.executable, "-m", "corpus_assets", "ui", *arguments, cwd=project.root, stderr=terminal)


@pytest.fixture
def terminal(tmp_path):
    with (tmp_path / "terminal.log").open("w") as file:
        yield file


def updates(url):
    """The runs of the job `update` that the UI or a trigger launched, latest first."""
    query = '{ runsOrError(filter: {pipelineName: "update"}) { ... on Runs { results { id status tags { key } } } } }'
    found = graphql(url, query)["runsOrError"]["results"]
    return [run for run in found if {"key": "corpus-assets/command"} not in run["tags"]]


def runs(url):
    return graphql(url, "{ runsOrError { ... on Runs { results { id jobName status } } } }")["runsOrError"]["results"]


def last_cron_tick(url):
    query = """{ repositoriesOrError { ... on RepositoryConnection { nodes {
        schedules { scheduleState { ticks(limit: 1) { skipReason } } } } } } }"""
    return str(graphql(url, query)["repositoriesOrError"])


def run_processes(server):
    """Those of runs, and their workers."""
    found = []
    for process in server.children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * any(word in " ".join(process.cmdline()) for word in ("spawn_main", "LokyProcess"))
    return found


def launch_a_backfill(page, url):
    page.goto(f"{url}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Launch backfill").click()


def test_dagster_dev_materializes_the_sample_with_nothing_typed(project):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, project.root)
    with serving(sys.executable, "-m", "dagster", "dev", cwd=project.root) as (url, server), browser_page() as page:
        wait_for(lambda: assets(url)["raw_text"]["partitionKeys"] == ["chinese", "english", "romanian"], 10)
        launch_a_backfill(page, url)
        wait_for(lambda: built(url, "gpt2/block_shards") == 6 and built(url, "text_shards") == 3, 400)
        wait_for(lambda: not run_processes(server), 30)
    assert project.status("out-sample")["stale"] == []
    project.run("build", "-c", SAMPLE / "corpus.toml", "-o", "out")
    assert project.published("out-sample") == project.published("out")


def test_ui_shows_what_build_did_listens_on_loopback_and_ends_all_its_processes(project):
    project.run("build", SAMPLE / "raw", "-o", "there", "--block-size", 32)
    with ui(project, "-o", "there") as (url, server):
        assert [built(url, asset) for asset in assets(url)] == [3] * 7
        processes = server.children(recursive=True)
        sockets = [one for process in processes for one in process.net_connections() if one.status == "LISTEN"]
        assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
        assert "Choose another --port" in project.run("ui", "-o", "there", "--port", url.split(":")[-1], code=2).err
        assert "Another `corpus-assets ui`" in project.run("ui", "-o", "there", "--port", free_port(), code=2).err
        server.terminate()
        assert server.wait(30) == 0
        assert not psutil.wait_procs(processes, 5)[1]


def test_no_process_outlives_a_killed_ui(project):
    (project.root / "raw").mkdir()
    with ui(project) as (_, server):
        processes = server.children(recursive=True)
        server.kill()
        assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(processes, 15)[1])


def launch_a_new_size(page, url, size, sources):
    page.goto(f"{url}/jobs")
    page.get_by_role("link", name="gpt2_by_size").click()
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="Add a partition").first.click()
    page.get_by_role("dialog").last.get_by_role("textbox").fill(size)
    page.get_by_role("button", name="Save").click()
    for keys in ([size], sources):
        page.get_by_text("Select a partition or create one").first.click()
        for key in keys:
            page.get_by_role("menuitem").filter(has=page.get_by_text(key, exact=True)).click()
        page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name=re.compile("Launch")).last.click()


def choose_partition(page, key):
    page.get_by_role("button", name="sort_by_alpha").wait_for()  # until the keys are loaded, the field is a stand-in
    page.get_by_placeholder("Partition").click()
    page.get_by_role("menuitem", name=key).click()
    page.get_by_text(f"partition: {key}").wait_for()  # its tags come with its config


def launch_with_bert(page):
    page.get_by_text("openai-community/gpt2").wait_for()
    with page.expect_response(lambda response: BERT in (response.request.post_data or "")):  # the edit is validated
        page.evaluate(
            "name => { const editor = [...document.querySelectorAll('.CodeMirror')].at(-1).CodeMirror;"
            " editor.setValue(editor.getValue().replace('openai-community/gpt2', name)) }",
            BERT,
        )
    page.get_by_role("button", name=re.compile("(Launch Run|Materialize)$")).last.click()


def checks_not_green(url):
    query = """{ assetNodes { assetKey { path } assetChecksOrError { ... on AssetChecks {
        checks { name executionForLatestMaterialization { status } } } } } }"""
    return {
        ("/".join(node["assetKey"]["path"]), check["name"]): check["executionForLatestMaterialization"]
        for node in graphql(url, query)["assetNodes"]
        for check in node["assetChecksOrError"]["checks"]
        if check["executionForLatestMaterialization"] != {"status": "SUCCEEDED"}
    }


def backfills(url):
    query = "{ partitionBackfillsOrError { ... on PartitionBackfills { results { status } } } }"
    return [one["status"] for one in graphql(url, query)["partitionBackfillsOrError"]["results"]]


def test_a_backfill_of_a_size_that_cannot_work_fails_with_our_message_and_changes_nothing(project, terminal):
    project.write("raw/a/1.txt", "red fox")
    project.write("raw/b/1.txt", "blue")
    project.write("corpus.toml", "schedule.watch = false\ntokenizers.gpt2.block_sizes = [16]")
    project.run("build")
    before = project.published()
    with ui(project, terminal=terminal) as (url, _), browser_page() as page:
        for count, size in enumerate(("abc", "99999999"), 1):
            launch_a_new_size(page, url, size, ["a", "b"])
            wait_for(lambda count=count: backfills(url) == ["COMPLETED_FAILED"] * count)
            wait_for(lambda: assets(url)["gpt2/block_shards"]["partitionKeys"] == ["16|a", "16|b"])
            assert not checks_not_green(url)
        assert [built(url, asset) for asset in assets(url)] == [2] * 7
    printed = Path(terminal.name).read_text()
    assert "not 'abc'" in printed and "Block size 99999999 cannot work" in printed
    assert 'File "' not in printed
    assert project.published() == before


def test_another_tokenizer_for_one_partition_leaves_the_checks_of_the_first_as_they_were(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("corpus.toml", "schedule.watch = false\ntokenizers.gpt2.block_sizes = [1024]")
    project.run("build")
    project.write("raw/b/1.txt", "blue")
    project.run("build")
    with ui(project) as (url, _), browser_page() as page:
        page.goto(f"{url}/jobs")
        page.get_by_role("link", name="gpt2_by_size").click()
        page.get_by_role("button", name="Materialize all").click(modifiers=["Shift"])
        choose_partition(page, "1024|a")
        launch_with_bert(page)
        wait_for(lambda: "bert-base-uncased/block_shards" in assets(url) and runs(url)[0]["status"] == "SUCCESS")
        assert not [asset for asset, _ in checks_not_green(url) if not asset.startswith("bert")]
    datasets = {folder.name for folder in (project.root / "out/datasets").iterdir()}
    assert datasets == {"text", "gpt2-1024", "bert-base-uncased-512"}


def test_a_block_size_is_added_and_backfilled_for_one_source_by_clicks(project):
    project.run("build", "-c", SAMPLE / "corpus.toml", "-o", "out")
    with ui(project, "-c", SAMPLE / "corpus.toml", "-o", "out") as (url, _), browser_page() as page:
        launch_a_new_size(page, url, "48", ["english"])
        wait_for(lambda: built(url, "gpt2/block_shards") == 7)

        page.goto(f"{url}/assets/gpt2/block_shards?view=partitions&partition=48%7Cenglish")
        page.get_by_text("464 26450 5667 262 39720").wait_for()
        query = """{ assetNodeOrError(assetKey: {path: ["gpt2", "block_shards"]}) {
            ... on AssetNode { staleStatusByPartition(partitions: ["48|english", "128|english", "48|chinese"]) } } }"""
        assert graphql(url, query)["assetNodeOrError"]["staleStatusByPartition"] == ["FRESH", "FRESH", "MISSING"]
        page.goto((project.root / "out/report.html").as_uri())
        page.get_by_role("cell", name="gpt2-48 (partial)").wait_for()
    assert project.load("gpt2-48")["train"].to_list() == project.rows("gpt2-48", "train", "english") != []
    assert project.status()["stale"] == []
    assert len(project.materializations("gpt2/tokenized")) == 3


def test_the_daemon_follows_files_and_settings_with_no_click(project):
    settings = "schedule.settle_seconds = 2\ntokenizers.gpt2.block_sizes = {}"
    project.write("corpus.toml", settings.format([16]))
    (project.root / "raw").mkdir()
    with ui(project) as (url, _):

        def wait_for_runs(*statuses):
            wait_for(lambda: [run["status"] for run in reversed(updates(url))] == [*statuses])

        project.write("incoming/a/1.txt", "red fox")
        project.write("incoming/b/2.jsonl", "{oops")
        (project.root / "incoming").rename(project.root / "raw")
        wait_for_runs("FAILURE")
        assert project.decoded("gpt2-16") == ["red fox"]
        project.write("raw/a/3.txt", "blue")
        wait_for_runs("FAILURE", "SUCCESS")
        assert project.decoded("gpt2-16") == ["red fox", "blue"]

        shutil.rmtree(project.root / "raw/b")
        wait_for_runs("FAILURE", "SUCCESS", "SUCCESS")
        project.write("corpus.toml", settings.format([16, 2]))
        wait_for_runs("FAILURE", "SUCCESS", "SUCCESS", "SUCCESS")
    project.assert_as_fresh()


def test_nothing_is_built_while_the_settings_have_a_mistake_and_the_browser_shows_it(project):
    settings = f"schedule.settle_seconds = 1\nsplit.valid_fraction = 0\n{NO_TOKENIZERS}"
    project.write("corpus.toml", settings)
    project.write("raw/a/1.txt", "red fox")
    project.run("build")
    with ui(project) as (url, _), browser_page() as page:
        project.write("corpus.toml", f"{settings}[redact]\nkinds = ['emial']")
        project.write("raw/a/2.txt", "Write to ana@example.ro")
        wait_for(lambda: not assets(url))
        page.goto(f"{url}/deployment/locations")
        page.get_by_text("View Error").first.click()
        page.get_by_text("not 'emial'").first.wait_for()
        time.sleep(15)  # three ticks
        assert not updates(url) and project.texts() == ["red fox"]
        project.write("corpus.toml", f"{settings}[redact]")
        wait_for(lambda: project.texts() == ["red fox", "Write to <EMAIL>"])


def test_the_daemon_takes_text_out_and_a_prune_beside_it_clears_the_history(project):
    project.write("corpus.toml", "schedule.settle_seconds = 1\nsplit.valid = ['val']\nmix.all = {}")
    for source in ("a", "gone", "val"):
        project.write(f"raw/{source}/1.jsonl", jsonl([f"{source} wrote {source.upper()}WORD"]))
    with ui(project) as (url, _):

        def is_idle():
            return all(run["status"] in ("SUCCESS", "FAILURE") for run in runs(url))

        def mixed():
            with suppress(OSError):
                return {row["source"] for row in project.rows("all", "train", ".")}

        wait_for(lambda: mixed() == {"a", "gone"})
        project.write("raw/val/2.jsonl", "{oops")
        shutil.rmtree(project.root / "raw/gone")
        wait_for(lambda: mixed() == {"a"})
        project.write("raw/val/2.jsonl", jsonl(["mended"]))
        wait_for(lambda: not project.status()["stale"] and is_idle())
        assert project.files_with("GONEWORD")
        project.run("build", "--prune")
        assert not project.files_with("GONEWORD")
        wait_for(lambda: built(url, "text_shards") == 2)


def test_updates_by_the_sensor_leave_no_process_behind(project):
    """`UPDATES=20 pytest -m slow -n0 -s -k leave_no_process` makes more of them, and prints the memory."""
    project.write("corpus.toml", "schedule.settle_seconds = 0")
    project.write("raw/first.txt", "red fox")
    project.run("build")
    with ui(project) as (url, server):
        seen = []
        for number in range(1, int(os.environ.get("UPDATES", "2")) + 1):
            project.write(f"raw/{number}.txt", f"fox {number}")
            wait_for(lambda done=["SUCCESS"] * number: [run["status"] for run in updates(url)] == done)
            wait_for(lambda: not run_processes(server), 20)
            processes = [one for one in server.children(recursive=True) if one.status() != psutil.STATUS_ZOMBIE]
            seen.append((len(processes), sum(one.memory_info().rss for one in processes) // 10**6))
        print("processes and MB:", seen)
        assert seen[-1][0] == seen[0][0]


def test_a_cron_run_that_is_terminated_ends_its_workers_and_is_not_started_again(project):
    project.write("raw/a.txt", "".join(f"cafÃƒÂ© number {number}\n" for number in range(1_000_000)))
    project.write(
        "corpus.toml", "compute.chunk_mb = 1\nschedule = { cron = '* * * * *', settle_seconds = 1 }\n" + NO_TOKENIZERS
    )
    with ui(project) as (url, server):
        wait_for(lambda: list(project.root.glob("out/store/chunks/*.arrow")), 200)
        workers = [one for one in server.children(recursive=True) if "LokyProcess" in " ".join(one.cmdline())]
        graphql(url, f'mutation {{ terminateRun(runId: "{updates(url)[0]["id"]}") {{ __typename }} }}')
        assert workers
        assert not psutil.wait_procs(workers, 10)[1]
        wait_for(lambda: updates(url)[0]["status"] == "CANCELED", 30)
        wait_for(lambda: "main was stopped" in last_cron_tick(url))
        assert len(updates(url)) == 1
        assert {run["status"] for run in runs(url)} == {"CANCELED"}


def test_a_cron_run_that_is_terminated_before_it_builds_waits_for_a_change_and_takes_one_line(project, terminal):
    project.write("raw/news/1.txt", "red fox")
    project.write("corpus.toml", "schedule = { cron = '* * * * *', settle_seconds = 30 }\n" + NO_TOKENIZERS)
    with ui(project, terminal=terminal) as (url, _), browser_page() as page:
        wait_for(lambda: [run["status"] for run in updates(url)] == ["STARTED"])
        page.goto(f"{url}/runs/{updates(url)[0]['id']}")
        page.get_by_text("STEP_START").wait_for()
        page.get_by_role("button", name="Terminate").click()
        page.get_by_role("button", name="Terminate 1 run").click()
        wait_for(lambda: "news was stopped" in last_cron_tick(url))
        (project.root / "raw").rename(project.root / "away")
        wait_for(lambda: "Error" in last_cron_tick(url))
        (run,) = updates(url)
    printed = Path(terminal.name).read_text()
    assert f"Run {run['id'][:8]} was terminated." in printed and len(printed.splitlines()) == 2
    assert not project.published()


def test_a_bad_source_fails_alone_in_a_backfill_and_every_page_agrees(project):
    for source, line in (("a", jsonl(["red fox"])), ("b", "{oops"), ("c", jsonl(["blue"]))):
        project.write(f"raw/{source}/1.jsonl", line)
    project.write("corpus.toml", "schedule.watch = false\ntokenizers.gpt2.block_sizes = [16]")
    backfill = """{ partitionBackfillsOrError { ... on PartitionBackfills { results { id assetBackfillData {
        assetBackfillStatuses { ... on AssetPartitionsStatusCounts {
            assetKey { path } numPartitionsMaterialized numPartitionsFailed } } } } } } }"""
    with ui(project) as (url, _), browser_page() as page:
        wait_for(lambda: len(assets(url)["gpt2/block_shards"]["partitionKeys"]) == 3)
        launch_a_backfill(page, url)
        wait_for(lambda: backfills(url) == ["COMPLETED_FAILED"], 300)
        (result,) = graphql(url, backfill)["partitionBackfillsOrError"]["results"]
        for counts in result["assetBackfillData"]["assetBackfillStatuses"]:
            asset = "/".join(counts["assetKey"]["path"])
            expected = (3, 0) if asset == "raw_text" else (2, 1)
            assert (counts["numPartitionsMaterialized"], counts["numPartitionsFailed"]) == expected, asset
            assert built(url, asset) == expected[0], asset
        (failed,) = (run for run in runs(url) if run["status"] == "FAILURE")
        page.goto(f"{url}/runs/{failed['id']}")
        page.get_by_text(re.compile(r"Failure: \S+b/1.jsonl, line 1: .* Each line must hold")).first.wait_for()
        assert project.decoded("gpt2-16") == ["red fox", "blue"]

        project.write("raw/b/1.jsonl", jsonl(["mended"]))
        page.goto(f"{url}/runs/b/{result['id']}")
        page.get_by_role("button", name="expand_more").last.click()
        page.get_by_role("menuitem", name=re.compile("from failure", re.IGNORECASE)).click()
        wait_for(lambda: backfills(url) == ["COMPLETED_SUCCESS", "COMPLETED_FAILED"], 300)
        assert [built(url, asset) for asset in assets(url)] == [3] * 7
    assert project.decoded("gpt2-16") == ["red fox", "mended", "blue"]


def test_another_tokenizer_in_the_launchpad_gets_its_own_dataset_and_a_second_run_is_queued(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("corpus.toml", "schedule.settle_seconds = 0\ntokenizers.gpt2.block_sizes = [16]")
    project.run("build")
    before = project.published()
    with ui(project) as (url, _), browser_page() as page:
        page.goto(f"{url}/jobs")
        page.get_by_role("link", name="update").click()
        page.get_by_role("tab", name="Launchpad").click()
        launch_with_bert(page)
        wait_for(lambda: updates(url))
        parameters = f'{{parentRunId: "{updates(url)[0]["id"]}", strategy: ALL_STEPS}}'
        again = f"mutation {{ launchRunReexecution(reexecutionParams: {parameters}) {{ __typename }} }}"
        wait_for(lambda: updates(url)[0]["status"] == "STARTED")
        graphql(url, again)
        time.sleep(3)
        assert [run["status"] for run in updates(url)] == ["QUEUED", "STARTED"]
        wait_for(lambda: [run["status"] for run in updates(url)] == ["SUCCESS"] * 2)
        assert before.items() <= project.published().items()
        project.write("raw/b/2.txt", "blue")
        wait_for(lambda: "bert-base-uncased/block_shards" in assets(url))
        wait_for(lambda: built(url, "bert-base-uncased/block_shards") == 2 == built(url, "gpt2/block_shards"))
    assert [row["text"] for row in project.rows("bert-base-uncased-16")] == ["red fox", "blue"]
    assert project.decoded("gpt2-16") == ["red fox", "blue"]


def test_a_deployed_daemon_that_is_killed_in_a_build_finishes_it_after_a_restart(project, monkeypatch):
    project.write("raw/a.txt", "".join(f"cafÃƒÂ© number {number}\n" for number in range(300_000)))
    project.write("corpus.toml", "compute.chunk_mb = 1\nschedule.settle_seconds = 0\n" + NO_TOKENIZERS)
    project.write("defs.py", "import corpus_assets\ndefs = corpus_assets.definitions('corpus.toml')")
    monkeypatch.setenv(
        "DAGSTER_HOME", str(project.write("home/dagster.yaml", (ROOT / "dagster.yaml").read_text()).parent)
    )
    for sign in ("out/store/chunks/*.arrow", "out/datasets/text/README.md"):
        daemon = psutil.Popen([Path(sys.executable).with_name("dagster-daemon"), "run", "-f", "defs.py"])
        try:
            assert not project.published()
            wait_for(lambda sign=sign: list(project.root.glob(sign)), 300)
        finally:
            kill(daemon)
    assert "\n".join(project.texts() + project.texts("valid")).count("café") == 300_000
