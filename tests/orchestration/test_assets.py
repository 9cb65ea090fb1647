"""The assets in runs that Dagster launches: their resources, checks and metadata, and a team's asset after them."""

import shutil
from pathlib import Path

import dagster as dg
import pyarrow.parquet as pq
import pytest
from project import NO_TOKENIZERS, Threads
from reference import BERT, GPT2, jsonl, tokenizer

import corpus_assets
from corpus_assets.orchestration import private_api
from corpus_assets.steps.clean import tasks
from corpus_resources.compute import ComputeResource
from corpus_resources.tokenizer import TokenizerResource

pytestmark = pytest.mark.slow

SETTINGS = "split.valid_fraction = 0\ntokenizers.gpt2.block_sizes = [16]\n"


def launch(project, job, resources=None, **options):
    with project.instance() as instance:
        config = {"resources": {key: {"config": value} for key, value in (resources or {}).items()}}
        return project.definitions().resolve_job_def(job).execute_in_process(config, instance, **options)


@pytest.fixture
def built(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("corpus.toml", SETTINGS)
    project.run("build")
    return project.published()


@pytest.mark.parametrize(("job", "options"), [("update", {}), ("by_source", {"partition_key": "a"})])
def test_another_tokenizer_in_a_run_gets_its_own_dataset_which_is_kept_up_to_date(project, built, job, options):
    launch(project, job, {"tokenizer_gpt2": {"name": BERT}}, **options)
    assert built.items() <= project.published().items()
    assert [row["input_ids"] for row in project.rows("bert-base-uncased-16")] == [
        tokenizer(BERT)("red fox")["input_ids"]
    ]
    assert project.status()["stale"] == []

    project.write("raw/b/2.txt", "blue")
    project.run("build")
    assert [row["text"] for row in project.rows("bert-base-uncased-16")] == ["red fox", "blue"]
    assert project.definitions().resolve_assets_def(dg.AssetKey(["bert-base-uncased", "block_shards"]))
    project.run("build", "--prune")
    project.assert_as_fresh()


def test_a_tokenizer_that_cannot_be_loaded_is_not_kept(project, built):
    with pytest.raises(dg.Failure, match="Cannot load the tokenizer"):
        launch(project, "update", {"tokenizer_gpt2": {"name": str(project.root / "raw")}})
    assert "up to date" in project.run("build").out and project.published() == built


class WithFox(TokenizerResource):
    def load(self):
        loaded = super().load()
        loaded.add_tokens(["red fox"])
        return loaded


def test_a_swapped_resource_is_loaded_by_its_own_code_and_stays_until_it_is_taken_out(project, built):
    def update(**resources):
        job = corpus_assets.definitions("corpus.toml", **resources).resolve_job_def("corpus_update")
        with project.instance() as instance:
            job.execute_in_process(instance=instance)
        return project.rows("gpt2-16")[0]["input_ids"]

    assert update(tokenizer_gpt2=WithFox(name=GPT2)) == [50257, 50256]
    assert project.status()["stale"] == [] and "up to date" in project.run("build").out
    project.run("build", "--tokenizer", GPT2)
    assert project.published() == built
    update(tokenizer_gpt2=WithFox(name=GPT2))
    shutil.rmtree("out/store/tokenizers")
    assert "has to be loaded by the resource WithFox" in project.run("build", code=2).err
    assert update() == [*tokenizer(GPT2)("red fox")["input_ids"], 50256]


def test_a_segmenter_set_in_a_run_stays_until_corpus_toml_sets_another(project):
    settings = "split.valid_fraction = 0\ntokenizers.zh = { name = 'google-bert/bert-base-chinese', wwm = 'sidecar' }\n"
    project.write("raw/a.txt", "我们喜欢音乐")
    project.write("corpus.toml", settings)
    project.run("build")
    launch(project, "update", {"segmenter": {"words": ["我们喜欢"]}})
    assert "up to date" in project.run("build").out
    assert project.rows("zh-512")[0]["segment_info"] == [-1, 0, 1, 1, 1, 0, 1, -1]
    project.write("corpus.toml", settings + "segmenter.words = ['喜欢音乐']")
    project.run("build")
    assert project.rows("zh-512")[0]["segment_info"] == [-1, 0, 1, 0, 1, 1, 1, -1]
    project.write("corpus.toml", settings)
    project.run("build")
    assert project.rows("zh-512")[0]["segment_info"] == [-1, 0, 1, 0, 1, 0, 1, -1]
    with pytest.raises(dg.Failure, match="Cannot read `words_file`"):
        launch(project, "update", {"segmenter": {"words_file": "nope.txt"}})
    assert "up to date" in project.run("build").out


def test_a_tried_tokenizer_takes_no_name_that_out_has_and_gets_the_size_of_its_run(project, built):
    for folder, name in (("v1", GPT2), ("v2", BERT)):
        tokenizer(name).save_pretrained(project.root / folder / "tok")
    for more in ("tokenizers.tok = { name = 'v1/tok', block_sizes = [16] }", ""):
        project.write("corpus.toml", SETTINGS + more)
        project.run("build")
    before = project.published()
    with project.instance() as instance:
        instance.add_dynamic_partitions("block_size_gpt2", ["64"])
    launch(project, "gpt2_by_size", {"tokenizer_gpt2": {"name": "v2/tok"}}, partition_key="64|a")
    assert before.items() <= project.published().items()
    (added,) = project.root.glob("out/datasets/tok-*-64")
    assert project.rows(added.name)[0]["input_ids"] == tokenizer(BERT)("red fox")["input_ids"]
    shutil.rmtree("v2")
    assert "`build --prune` ends that" in project.run("build", code=2).err
    project.run("build", "--prune")
    assert project.published() == built


def test_a_check_stays_red_while_another_source_passes_and_runs_alone(project, monkeypatch):
    def result():
        return project.checks()["clean_corpus matches_ftfy"]

    def check_alone():
        key = dg.AssetCheckKey(dg.AssetKey("clean_corpus"), "matches_ftfy")
        job = (
            project.definitions()
            .resolve_job_def("by_source")
            .get_subset(asset_selection=set(), asset_check_selection={key})
        )
        with project.instance() as instance:
            return job.execute_in_process(instance=instance, raise_on_error=False).success

    for source in ("bad", "good"):
        project.write(f"raw/{source}/a.jsonl", jsonl([source]))
    project.write("corpus.toml", NO_TOKENIZERS)
    with monkeypatch.context() as patch:
        patch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
        patch.setattr(tasks, "clean_one", lambda text, *_: text.replace("bad", "worse"))
        project.run("build", code=1)
    project.write("raw/good/a.jsonl", jsonl(["better"]))
    assert launch(project, "by_source", partition_key="good").success
    assert not result().passed and result().metadata["failed_sources"].value == "bad"
    assert [row.data["compared"] for row in result().metadata["by_partition"].records] == [None, 1]
    assert not check_alone()
    project.run("build")
    assert check_alone() and result().passed and result().metadata["compared"].value == 2


def test_assets_carry_standard_metadata(project, built):
    project.write("raw/b/2.jsonl", jsonl(["blue", "green"]))
    project.run("build")
    _, last = project.materializations("text_shards")[-1]
    assert (last["dagster/partition_row_count"], last["dagster/row_count"]) == (2, 3)
    assert Path(last["dagster/uri"]) == project.root / "out/datasets/text/data/b"
    lineage = project.materializations("gpt2/block_shards")[-1][1]["dagster/column_lineage"].deps_by_column
    assert lineage["input_ids"] == [dg.TableColumnDep(dg.AssetKey(["gpt2", "tokenized"]), "ids")]
    for spec in project.definitions().resolve_all_asset_specs():
        (reference,) = spec.metadata["dagster/code_references"].code_references
        assert "def run(" in Path(reference.file_path).read_text().splitlines()[reference.line_number - 1]
        assert project.materializations(spec.key.to_user_string())[-1][1]["dagster/partition_row_count"] > 0
    assert [row.data["line"] for row in project.materializations("clean_corpus")[-1][1]["sample"].records] == [1, 2]


def test_a_teams_asset_takes_the_shards_as_an_input(project, built):
    @dg.asset(ins={"shards": dg.AssetIn(["corpus", "gpt2", "block_shards"])}, io_manager_key="memory")
    def blocks(shards):
        return pq.read_table(shards["train"]).to_pylist()

    theirs = dg.Definitions(
        [blocks], jobs=[dg.define_asset_job("train", [blocks])], resources={"memory": dg.mem_io_manager}
    )
    merged = dg.Definitions.merge(theirs, corpus_assets.definitions("corpus.toml"))
    with project.instance() as instance:
        for name, keys in (("corpus_source", ["a"]), ("corpus_block_size_gpt2", ["16", "64"])):
            instance.add_dynamic_partitions(name, keys)
        result = merged.resolve_job_def("train").execute_in_process(instance=instance)
    assert result.output_for_node("blocks") == project.rows("gpt2-16")


def test_a_teams_asset_takes_the_blocks_of_one_size(project):
    def taking(size):
        @dg.asset(ins={"shards": dg.AssetIn(["corpus", "gpt2", "block_shards"], metadata={"block_size": size})})
        def blocks(shards):
            assert pq.read_table(shards["train"]).to_pylist() == project.rows(f"gpt2-{size}")

        theirs = dg.Definitions([blocks], jobs=[dg.define_asset_job("train", [blocks])])
        merged = dg.Definitions.merge(theirs, corpus_assets.definitions("corpus.toml"))
        with project.instance() as instance:
            for name, keys in (("corpus_source", ["a"]), ("corpus_block_size_gpt2", ["2", "16"])):
                instance.add_dynamic_partitions(name, keys)
            return merged.resolve_job_def("train").execute_in_process(instance=instance).success

    project.write("raw/a/1.txt", "red fox")
    project.write("corpus.toml", SETTINGS.replace("[16]", "[2, 16]"))
    project.run("build")
    assert taking(2) and taking(16)
    with pytest.raises(dg.Failure, match=r"no blocks of size 8. Its sizes are: \[2, 16\]"):
        taking(8)


def test_a_teams_eager_asset_follows_a_build_and_an_update(project):
    @dg.asset(deps=[["corpus", "text_shards"]], automation_condition=dg.AutomationCondition.eager())
    def model(): ...

    def is_requested():
        nonlocal cursor
        result = dg.evaluate_automation_conditions(merged, instance, dg.AssetSelection.assets(model), cursor=cursor)
        cursor = result.cursor
        if result.total_requested:
            instance.report_runless_asset_event(dg.AssetMaterialization("model"))
        return bool(result.total_requested)

    project.write("home/dagster.yaml", "telemetry: {enabled: false}")
    project.write("corpus.toml", "dagster.home = 'home'\n" + NO_TOKENIZERS)
    project.write("raw/a/1.txt", "red fox")
    merged, cursor = dg.Definitions.merge(dg.Definitions([model]), corpus_assets.definitions("corpus.toml")), None
    with private_api.open_instance(project.root / "home") as instance:
        is_requested()
        project.run("build")
        assert is_requested() and not is_requested()
        project.write("raw/b/2.txt", "blue")
        merged.resolve_job_def("corpus_update").execute_in_process(instance=instance)
        assert is_requested() and not is_requested()


def test_a_tried_tokenizer_gets_no_size_above_its_positions_and_the_checks_stay(project):
    project.write("raw/a/1.txt", "red fox")
    project.write("corpus.toml", SETTINGS.replace("16", "1024"))
    project.run("build")
    project.write("raw/a/1.txt", "red cat")
    launch(project, "gpt2_by_size", {"tokenizer_gpt2": {"name": BERT}}, partition_key="1024|a")
    assert [*project.status()["datasets"]] == ["text", "bert-base-uncased-512", "gpt2-1024"]
    assert project.decoded() == ["red fox"] and project.checks()["gpt2/block_shards matches_transformers"].passed
    assert "gpt2/block_shards up_to_date" in project.failed_checks()
    groups = {spec.key.to_user_string(): spec.group_name for spec in project.definitions().resolve_all_asset_specs()}
    assert [groups[key] for key in ("raw_text", "gpt2/tokenized", "bert-base-uncased/tokenized")] == [
        "corpus",
        "gpt2",
        "bert_base_uncased",
    ]


def test_only_one_module_calls_what_dagster_does_not_mark_as_public():
    names = [
        name for name in dir(dg.DagsterInstance) if not getattr(getattr(dg.DagsterInstance, name), "_is_public", False)
    ]
    for path in Path(corpus_assets.__file__).parent.rglob("*.py"):
        used = [name for name in names if f"instance.{name}(" in path.read_text()]
        assert bool(used) == (path == Path(private_api.__file__)), (path, used)
