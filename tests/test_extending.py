"""A user's own steps, and a new format. The files are those of examples/extensions."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import dagster as dg
import pytest
from project import NO_TOKENIZERS, Threads
from pydantic import create_model
from reference import book, jsonl
from shouting import Shouting
from stage_directions import WithoutDirections
from subtitles import SUBTITLES

import corpus_assets
from corpus_assets import engine, pipeline
from corpus_assets.config import Section
from corpus_assets.config.plug_ins import load_class
from corpus_assets.engine import Dep, Step
from corpus_assets.errors import CorpusError
from corpus_assets.steps.base import DropStep, FilterStep, RewriteStep, TextStep
from corpus_assets.steps.clean import tasks
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.read.formats import FORMATS
from corpus_assets.steps.read.step import RawText
from corpus_resources.compute import ComputeResource

EXAMPLES = Path(__file__).parents[1] / "examples/extensions"
CUES = ["The ferry is late.", "[music]", "GET OFF THE PIER", "It leaves [horn] at six.", "The ferry is late."]
SETTINGS = (
    "steps = ['shouting.py:Shouting', 'stage_directions:WithoutDirections']\n"
    "split.valid_fraction = 0\ndedup.method = 'exact'\ncapitals.max_share = {}\ntokenizers.gpt2.block_sizes = [64]"
)


@pytest.fixture
def register():
    steps, formats = [*pipeline.STEPS], [*FORMATS]

    def before_dedup(*new):
        at = [step.name for step in pipeline.STEPS].index("signatures")
        pipeline.STEPS[at:at] = new

    yield before_dedup
    pipeline.STEPS[:], FORMATS[:] = steps, formats


def subtitles(cues):
    return "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(cues, 1))


def inputs_of(project, asset):
    (spec,) = (spec for spec in project.definitions().resolve_all_asset_specs() if spec.key.path == [asset])
    return {dep.asset_key.to_user_string(): dep.partition_mapping for dep in spec.deps}


@pytest.mark.slow
def test_a_format_a_filter_and_a_rewrite_get_lineage_counts_dropped_trace_and_caching(project, register):
    shutil.copytree(EXAMPLES, project.root, dirs_exist_ok=True)
    FORMATS.append(SUBTITLES)
    project.write("raw/film/a.srt", subtitles(CUES))
    project.write("corpus.toml", SETTINGS.format(0.5))
    assert "subtitles" in project.run("build").out
    assert project.texts() == project.decoded("gpt2-64") == ["The ferry is late.", "It leaves at six."]

    assert [*inputs_of(project, "shouting")] == ["clean_corpus"]
    assert [*inputs_of(project, "without_directions")] == ["clean_corpus", "shouting"]
    assert [*inputs_of(project, "split_corpus")] == ["without_directions", "duplicates"]

    film = project.status()["sources"]["film"]
    assert (film["records_read"], film["records_kept"]) == (5, 2)
    assert film["dropped"] == {"shouting": 1, "emptied_by_without_directions": 1, "duplicate": 1}
    assert project.materializations("shouting")[0][1]["dropped_shouting"] == 1
    assert project.checks()["without_directions counts_add_up"].passed
    assert "| capitals | {'max_share': 0.5} |" in Path("out/datasets/text/README.md").read_text()

    page = Path("out/report.html").read_text("utf-8")
    assert "are capitals. Under [capitals]: max_share = 0.5." in page and "<p>GET OFF THE PIER" in page
    assert "after the step without_directions. The text without notes" in page

    dropped = project.dropped()
    assert [(row["file"], row["line"], row["reason"]) for row in dropped] == [
        ("film/a.srt", 7, "emptied_by_without_directions"),
        ("film/a.srt", 11, "shouting"),
        ("film/a.srt", 19, "duplicate"),
    ]
    assert dropped[2]["duplicate_of"] == {"file": "film/a.srt", "line": 3}
    assert project.run("trace", "gpt2-64", "train", 0).out == "film/a.srt:3\nfilm/a.srt:15\n"

    assert "Everything is up to date" in project.run("build").out
    project.write("corpus.toml", SETTINGS.format(0.6))  # the same documents are dropped
    assert not {"raw_text", "clean_corpus"} & {asset for asset, _ in project.would_run()}
    project.run("build")
    assert project.materializations("shouting")[-1][1]["chunks_computed"] == 1
    assert sum(metadata["chunks_computed"] for _, metadata in project.materializations("gpt2/tokenized")) == 1

    FORMATS[-1] = replace(SUBTITLES, revision=2)
    assert ("raw_text", "film") in project.would_run()


def test_a_step_is_off_until_its_table_is_set_and_its_mistakes_are_named(project, register):
    register(Shouting())
    FORMATS.append(SUBTITLES)
    project.write("corpus.toml", NO_TOKENIZERS)
    assert [*inputs_of(project, "split_corpus")] == ["clean_corpus"]
    project.write("raw/a.srt", subtitles(CUES[:1]) + "2\nno times\n")
    assert "a.srt, line 5: a cue needs" in project.run("build", code=1).err
    project.write("corpus.toml", "capitals.max_shar = 0.5")
    assert "did you mean 'max_share'" in project.run("build", code=2).err


@pytest.mark.slow
def test_a_filter_leaves_a_valid_source_whole_unless_it_has_its_own_settings(project, register):
    register(Shouting())
    project.write("raw/a/a.jsonl", jsonl(["LOUD", "quiet"]))
    project.write("raw/held/a.jsonl", jsonl(["LOUDER"]))
    project.write("corpus.toml", "capitals.max_share = 0.5\nsplit.valid = ['held']\n" + NO_TOKENIZERS)
    project.run("build")
    assert (project.texts(), project.texts("valid")) == (["quiet"], ["LOUDER"])
    project.write("corpus.toml", "capitals.by_source.held.max_share = 0.5\nsplit.valid = ['held']\n" + NO_TOKENIZERS)
    project.run("build")
    assert (project.texts(), project.texts("valid")) == (["LOUD", "quiet"], [])


class Unchanged(RewriteStep):
    name, description = "unchanged", "The same text, with white space around it."

    def rewrite(self, texts, settings):
        return [f"\n{text} \n" for text in texts.to_pylist()]


class EveryThird(FilterStep):
    name, description = "every_third", "Passages of some lengths."

    def reasons(self, texts, settings):
        return ["" if len(text) % 3 else "third" for text in texts.to_pylist()]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_rewrite_that_changes_nothing_changes_no_byte_of_passages(project, register, seed):
    register(EveryThird())
    project.write("raw/a.txt", book(seed, 120_000, ["play", "wrapped", "sentences"][seed]))
    project.write(
        "corpus.toml", "compute.chunk_mb = 0.01\nsplit.valid_fraction = 0.2\ntokenizers.gpt2.block_sizes = [64]"
    )

    def outcome():
        project.run("build")
        traces = [json.loads(project.run("trace", "gpt2-64", "train", row, "--json").out) for row in (0, 99)]
        return project.published(), project.dropped(), traces

    before = outcome()
    register(Unchanged())
    assert before[1] and outcome() == before


@pytest.mark.slow
def test_files_and_reasons_stay_current_behind_a_rewrite(project, register):
    register(WithoutDirections())
    project.write("raw/a/old.jsonl", jsonl(["red fox", "ok", "red fox"]))
    settings = "split.valid_fraction = 0\ndedup.method = 'exact'\nfilter.{}\n" + NO_TOKENIZERS
    project.write("corpus.toml", settings.format("min_chars = 5"))
    project.run("build")
    Path("raw/a/old.jsonl").rename("raw/a/new.jsonl")
    project.write("corpus.toml", settings.format("drop_matching = '^ok$'"))
    project.run("build")
    assert project.run("trace", "text", "train", 0).out == "a/new.jsonl:1\n"
    assert project.dropped()[1]["duplicate_of"] == {"file": "a/new.jsonl", "line": 1}
    assert project.status()["sources"]["a"]["dropped"] == {"matched": 1, "duplicate": 1}


@pytest.mark.slow
def test_a_step_can_be_removed_and_a_new_revision_of_a_format_reads_evaluation_files_again(project, register):
    register(Shouting())
    FORMATS.append(SUBTITLES)
    project.write("raw/a.jsonl", jsonl(["LOUD", "quiet"]))
    project.write("exam.srt", subtitles(CUES))
    settings = "split.valid_fraction = 0\ndedup.against = ['exam.srt']\n" + NO_TOKENIZERS
    project.write("corpus.toml", "capitals.max_share = 0.5\n" + settings)
    project.run("build")
    pipeline.STEPS[:] = [step for step in pipeline.STEPS if step.name != "shouting"]
    project.write("corpus.toml", settings)
    project.run("build")
    assert project.texts() == ["LOUD", "quiet"]
    FORMATS[-1] = replace(SUBTITLES, revision=2)
    assert ("contaminated", "main") in project.would_run()


MINE = """
from corpus_assets.steps.base import Answer, FilterStep, RewriteStep


class Mine(FilterStep):
    name, description = "mine", "Mine."

    def {}
"""


def with_step(project, method, name="mine.py:Mine"):
    project.write("mine.py", MINE.format(method))
    project.write("raw/a.jsonl", jsonl(["red", "blue"]))
    project.write("corpus.toml", f"steps = ['{name}']\nsplit.valid_fraction = 0\n{NO_TOKENIZERS}")


@pytest.mark.no_runs
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("['']", "The step mine must give one string for each of 2 texts"),
        ("[True, False]", "not [True, False]"),
        ("open('words.txt')", 'The step mine failed: FileNotFoundError.*\n  File ".*mine.py", line 8'),
        ("1 / 0", 'The step mine failed: ZeroDivisionError.*\n  File ".*mine.py", line 8'),
    ],
)
def test_a_fault_in_a_step_is_one_message(project, answer, message):
    with_step(project, f"reasons(self, texts, settings): return {answer}")
    said = project.run("build", code=1).err
    assert message in said or re.search(message, said)


COLD = "\n    def reasons(self, texts, settings): return ['', 'cold']"


@pytest.mark.no_runs
@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("reason(self, texts, settings): pass", "needs a method `reasons` or `judge`"),
        ("judge(self, records, settings): return ['', '']", "must return an `Answer`"),
        (
            "judge(self, records, settings): return Answer({'reason': ['', ''], 'n': [1]})",
            "2 values of one type as 'n'",
        ),
        (f"explain(self, reason, settings): 1 / 0{COLD}", "The step mine failed: ZeroDivisionError"),
    ],
)
def test_a_fault_in_any_method_names_the_step(project, method, message):
    with_step(project, method)
    assert message in project.run("build", code=1).err


@pytest.mark.no_runs
def test_a_fault_in_measure_is_told_by_dropped(project):
    with_step(project, f"measure(self, texts, reasons, settings): 1 / 0{COLD}")
    project.run("build")
    assert "The step mine failed: ZeroDivisionError" in project.run("dropped", code=1).err


TALLY = """
from corpus_assets.engine import Dep, Step, Task, bind
from corpus_assets.steps.base import TextStep


def count(output, rows):
    return {"rows": rows}


class Tally(Step):
    name, description = "tally", "Counts, and no table."
    deps = (Dep(TextStep),)

    def run(self, context):
        chunks = context.input(TextStep).parts
        parts = context.compute(Task("count", bind(count, chunk["rows"]), chunk["key"]) for chunk in chunks)
        return context.manifest(parts, {"counted": sum(part["rows"] for part in parts)}, {})
"""


def test_a_step_need_not_write_a_table(project):
    with_step(project, "unused(self): pass", "tally.py:Tally")
    project.write("tally.py", TALLY)
    project.run("build")
    assert dict(project.materializations("tally"))["main"]["counted"] == 2


@pytest.mark.no_runs
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.py:Mine", "gone.py was not found. Check `steps`"),
        ("mine.py:Other", "module 'mine' has no attribute 'Other'"),
        ("mine.py:Answer", "is no step"),
        ("mine.py:FilterStep", "needs a `description`, and a `name`"),
        ("mine.py", "should be 'file.py:Class'"),
    ],
)
def test_a_step_that_cannot_be_loaded_builds_nothing(project, name, message):
    with_step(project, "reasons(self, texts, settings): return ['', '']", name)
    assert message in project.run("build", code=2).err
    assert not Path("out").exists()


@pytest.mark.no_runs
def test_an_edit_of_a_steps_file_runs_it_again_and_a_table_gives_columns_and_counts(project):
    with_step(project, "reasons(self, texts, settings): return ['', 'cold']")
    project.run("build")
    assert project.texts() == ["red"]
    answer = "Answer({'reason': ['warm', ''], 'line_number': records['line'].to_pylist()}, {'seen': len(records)})"
    with_step(project, f"judge(self, records, settings): return {answer}")
    project.run("build")
    assert project.texts() == ["blue"]
    assert [(row["reason"], row["measured"]) for row in project.dropped()] == [("warm", {"line_number": 0})]
    assert "| steps | &#91;'Mine'&#93; |" in Path("out/datasets/text/README.md").read_text()
    project.assert_as_fresh()


@pytest.mark.no_runs
def test_a_module_beside_the_settings_is_found_from_another_folder(project):
    project.write("there/ours/__init__.py", "")
    project.write("there/ours/words.py", "COLD = 'blue'")
    project.write("there/ours/rules.py", "from .words import COLD\ndef keep(text): return text != COLD")
    project.write("there/raw/a.jsonl", jsonl(["red", "blue"]))
    project.write(
        "there/corpus.toml", f"filter.function = 'ours.rules:keep'\nsplit.valid_fraction = 0\n{NO_TOKENIZERS}"
    )
    project.run("build", "-c", "there/corpus.toml")
    assert project.texts(out="there/out") == ["red"]


@pytest.mark.slow
def test_a_step_given_to_definitions_holds_for_every_command_until_it_is_taken_out(project):
    def update(*steps):
        definitions = corpus_assets.definitions("corpus.toml", steps=steps)
        with project.instance() as instance:
            definitions.resolve_job_def("corpus_update").execute_in_process(instance=instance)
        return definitions

    project.write("raw/a.jsonl", jsonl(["LOUD", "quiet"]))
    project.write("corpus.toml", f"split.valid_fraction = 0\n{NO_TOKENIZERS}")
    project.run("build")
    project.write("corpus.toml", f"capitals.max_share = 0.5\nsplit.valid_fraction = 0\n{NO_TOKENIZERS}")
    spec = (
        update(Shouting).resolve_assets_def(["corpus", "shouting"]).get_asset_spec(dg.AssetKey(["corpus", "shouting"]))
    )
    assert spec.metadata["dagster/code_references"].code_references[0].file_path == str(EXAMPLES / "shouting.py")
    assert project.texts() == ["quiet"] and project.status()["stale"] == []
    project.write("raw/b.jsonl", jsonl(["LOUDER"]))
    project.spawn("build")
    assert project.texts() == ["quiet"] and [row["reason"] for row in project.dropped()] == ["shouting"] * 2
    project.write("corpus.toml", f"split.valid_fraction = 0\n{NO_TOKENIZERS}")
    update()
    assert project.texts() == ["LOUD", "quiet", "LOUDER"] and project.status()["stale"] == []
    with pytest.raises(CorpusError, match="takes classes"):
        corpus_assets.definitions("corpus.toml", steps=[Shouting()])


@pytest.mark.slow
def test_a_step_given_to_definitions_outlives_the_store_and_moves_with_the_project(project):
    with_step(project, "reasons(self, texts, settings): return ['', 'cold']")
    project.write("corpus.toml", f"split.valid_fraction = 0\n{NO_TOKENIZERS}")
    definitions = corpus_assets.definitions("corpus.toml", [load_class(f"{project.root}/mine.py:Mine", FilterStep)])
    with dg.instance_for_test() as instance:
        definitions.resolve_job_def("corpus_update").execute_in_process(instance=instance)
    shutil.rmtree("out/store")
    project.run("build")
    assert project.texts() == ["red"]

    shutil.copytree(project.root, "copy")
    project.write("copy/mine.py", MINE.format("reasons(self, texts, settings): return ['warm', '']"))
    project.run("build", "-c", "copy/corpus.toml")
    assert '"warm"' in project.run("dropped", "-o", "copy/out").out
    Path("mine.py").unlink()
    assert "OUT has that step from `definitions`" in project.run("build", code=2).err


class Nosy(Step):
    name, description = "nosy", "It reads a step that it has not declared."
    deps = (Dep(RawText),)

    def run(self, context):
        return context.input(CleanCorpus)


@pytest.mark.no_runs
def test_reading_an_input_that_was_not_declared_is_an_error(project, register):
    register(Nosy())
    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    with pytest.raises(LookupError, match=r"nosy reads CleanCorpus\. Name that in its `deps`"):
        project.run("build")


def test_each_built_in_filter_and_rewriter_stands_on_the_base_that_users_get():
    on_text = [step for step in pipeline.STEPS if isinstance(step, DropStep | TextStep)]
    others = [step.name for step in on_text if not isinstance(step, FilterStep | RewriteStep)]
    assert others == ["clean_corpus", "duplicates"]


@pytest.mark.parametrize(
    ("above", "base", "fields", "message"),
    [
        ("signatures", Shouting, {"name": "filtered_out"}, "the name of another"),
        ("signatures", Shouting, {"section": create_model("Bare", __base__=Section)}, "a `table` of its own"),
        ("signatures", Shouting, {"section": Clean}, "a `table` of its own"),
        (
            "signatures",
            Shouting,
            {"section": create_model("Needy", __base__=Shouting.section, n=(int, ...))},
            "a default",
        ),
        ("duplicates", Shouting, {}, "above Signatures"),
        ("contaminated", WithoutDirections, {}, "below Contaminated"),
    ],
)
def test_a_mistake_in_the_registry_is_refused(register, above, base, fields, message):
    at = [step.name for step in pipeline.STEPS].index(above)
    pipeline.STEPS.insert(at, type("Mistaken", (base,), fields)())
    with pytest.raises(CorpusError, match=message):
        pipeline.check_settings({})


class Share(Step):
    name, description = "share", "Each source's share of all records."
    deps = (Dep(TextStep, all_sources=True),)

    def run(self, context):
        records = {source: one.counts["records_kept"] for source, one in context.input_of_all_sources(TextStep).items()}
        return context.manifest([], {"share": records[context.partition.source] / sum(records.values())}, {})


@pytest.mark.slow
def test_a_step_over_all_sources_runs_again_when_another_source_changes(project, register):
    register(Share())
    project.write("corpus.toml", "dedup.method = 'exact'\n" + NO_TOKENIZERS)
    assert inputs_of(project, "share") == {"clean_corpus": dg.AllPartitionMapping()}
    assert inputs_of(project, "duplicates") == {"clean_corpus": None, "signatures": dg.AllPartitionMapping()}
    project.write("raw/a/a.jsonl", jsonl(["red"]))
    for texts, share in ((["blue"], 0.5), (["blue", "green", "grey"], 0.25)):
        project.write("raw/b/a.jsonl", jsonl(texts))
        project.run("build")
        assert dict(project.materializations("share"))["a"]["share"] == share
    assert project.status()["stale"] == []


def test_a_new_setting_at_its_default_and_a_renamed_function_keep_the_cache(project, monkeypatch):
    class Extended(Clean):
        shout: bool = False

    def renamed(*arguments):
        raise AssertionError("the chunk is cached")

    project.write("raw/a.txt", "red fox")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    chunks = project.chunks()
    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(1))
    monkeypatch.setattr(CleanCorpus, "section", Extended)
    monkeypatch.setattr(tasks, "clean_chunk", renamed)
    assert project.would_run() == set()
    next(project.root.glob("out/store/manifests/clean_corpus/*")).unlink()
    project.run("build")
    assert project.chunks() == chunks
    project.write("corpus.toml", "clean.shout = true\n" + NO_TOKENIZERS)
    assert ("clean_corpus", "main") in project.would_run()


def test_the_engine_names_no_step():
    source = "".join(path.read_text() for path in Path(engine.__file__).parent.glob("*.py"))
    assert not re.findall("|".join(f'"{step.name}"' for step in pipeline.STEPS), source)
    assert not re.findall("(?i)mix", source)


def test_listing_the_steps_imports_no_heavy_library():
    code = "import sys, corpus_assets.cli.inspect; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    heavy = {"dagster", "mammoth", "numpy", "polars", "pyarrow", "pypdfium2"}
    assert "corpus_assets.pipeline" in modules and not heavy & {*modules}


def test_the_docs_show_these_files():
    root = Path(__file__).parents[1]
    shown = re.findall(r"(?s)```python\n(.*?)```", (root / "docs/extending.md").read_text("utf-8"))
    assert shown == [path.read_text() for path in sorted((root / "examples/extensions").glob("*.py"))]
