"""What a user has taken out is gone."""

import shutil
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
from crawls import tarred
from project import NO_TOKENIZERS
from reference import GPT2, book, jsonl, tokenizer

BLOCKS = "split.valid_fraction = 0\ntokenizers.gpt2 = { block_sizes = [32], exports = ['bin', 'megatron'] }\n"
MIX = "mix.all.temperature = 2\n"
MIXED = {"datasets/all", "bin/all", "megatron/all"}
PLAIN = {"datasets/text", "datasets/gpt2-32", "bin/gpt2", "megatron/gpt2"}


def write(project, name, word):
    project.write(f"raw/{name}.jsonl", jsonl(f"{word} {book(seed, 200, 'sentences')}" for seed in range(10)))


@pytest.fixture
def built(project):
    for name, word in {"a/1": "Apple", "a/2": "Apricot", "b/1": "Banana ana@example.ro", "c/1": "Cherry"}.items():
        write(project, name, word)
    project.write("corpus.toml", BLOCKS + MIX)
    project.run("build")
    return project


def holders(project, word):
    """The datasets and exports that have a word, in their text or in their ids."""
    found = {"datasets/text"} if word in " ".join(project.texts()) else set()
    for folder in Path("out/datasets").iterdir():
        rows = project.rows(folder.name) + project.rows(folder.name, "train", ".")
        if word in tokenizer(GPT2).decode([id_ for row in rows for id_ in row.get("input_ids", ())]):
            found.add(f"datasets/{folder.name}")
    for file in Path("out").glob("[bm]*/**/train.bin"):
        if word in tokenizer(GPT2).decode(np.fromfile(file, np.uint16)):
            found.add("/".join(file.parts[1:3]))
    return found


def named_by_status(project):
    said = " ".join(project.run("status").out.split())
    folders = {row["folder"] for row in project.status()["leftovers"]}
    assert all(f"Warning: {folder} has" in said for folder in folders)
    assert not (folders and "Everything is up to date" in said)
    return folders


@pytest.mark.parametrize(
    "marks", [pytest.param("", marks=pytest.mark.no_runs), pytest.param("runs", marks=pytest.mark.slow)]
)
def test_a_deleted_source_leaves_the_mix_though_another_fails(built, marks):
    shutil.rmtree("raw/b")
    assert named_by_status(built) == holders(built, "Banana") == PLAIN | MIXED
    built.write("raw/c/2.jsonl", "{bad")
    built.run("build", code=1)
    assert holders(built, "Banana") == named_by_status(built) == set()
    assert holders(built, "Apple") == holders(built, "Cherry") == PLAIN | MIXED
    assert {*built.load("all")["train"]["source"]} == {"a", "c"}
    Path("raw/c/2.jsonl").unlink()
    built.run("build")
    built.assert_as_fresh()


@pytest.mark.slow
@pytest.mark.no_runs
@pytest.mark.parametrize(
    ("word", "settings"),
    [
        ("Apricot", ""),
        ("ana@example.ro", "redact = {}"),
        ("Banana", "clean.replace.Banana = 'X'"),
        ("Banana", "filter.by_source.b.drop_matching = 'Banana'"),
    ],
)
def test_a_source_that_fails_keeps_nothing_that_was_taken_out(built, word, settings):
    source, other = ("b", "Apple") if settings else ("a", "Banana")
    built.write("corpus.toml", BLOCKS + MIX + settings)
    built.write(f"raw/{source}/3.jsonl", "{bad")
    if not settings:
        Path("raw/a/2.jsonl").unlink()
    said = " ".join(built.run("build", code=1).out.split())
    assert f"datasets/text is removed for {source}: it had text that is now taken out" in said
    assert holders(built, word) == set() and holders(built, other) == PLAIN | MIXED
    assert built.load("text")["train"].num_rows == len(built.texts())
    built.run("build", "--prune", code=1)
    assert settings or not built.files_with(word)
    Path(f"raw/{source}/3.jsonl").unlink()
    built.run("build")
    built.assert_as_fresh()


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_source_that_only_fails_keeps_its_output(built):
    before = built.published()
    Path("raw/a/2.jsonl").rename("raw/a/renamed.jsonl")
    built.write("raw/a/3.jsonl", "{bad")
    built.run("build", code=1)
    assert built.published() == before and not named_by_status(built)


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_member_of_an_archive_and_an_emptied_file_count_as_deleted(built):
    built.write("raw/a/3.tar", tarred({"x.jsonl": jsonl(["Damson"]), "y.jsonl": jsonl(["Elder"])}))
    built.run("build")
    built.write("raw/a/3.tar", tarred({"y.jsonl": "{bad"}))
    built.write("raw/b/1.jsonl", "")
    built.write("raw/b/2.jsonl", "{bad")
    assert holders(built, "Damson") >= PLAIN
    built.run("build", code=1)
    assert holders(built, "Damson") == holders(built, "Banana") == set()


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_mix_goes_if_no_source_is_left_for_it(built):
    for source in "abc":
        built.write(f"raw/{source}/3.jsonl", "{bad")
    built.write("corpus.toml", f"{BLOCKS}{MIX}[redact]")
    assert "datasets/all is removed" in built.run("build", code=1).out
    assert not built.published()


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_mix_that_names_a_deleted_source_goes_with_it(built):
    built.write("corpus.toml", BLOCKS + "mix.all.weights = { a = 1, b = 1 }")
    built.run("build")
    shutil.rmtree("raw/b")
    outcome = built.run("build", code=2)
    assert "there is no source 'b'" in outcome.err and "datasets/all is removed" in outcome.out
    assert holders(built, "Banana") == set() and holders(built, "Apple") == PLAIN


@pytest.mark.no_runs
@pytest.mark.parametrize(
    "change", ["source", *(pytest.param(one, marks=pytest.mark.slow) for one in ("file", "edit", "redact"))]
)
def test_what_the_settings_no_longer_name_stays_and_is_told_until_it_is_pruned(built, change):
    word = {"source": "Banana", "file": "Apricot", "edit": "Apricot", "redact": "ana@example.ro"}[change]
    built.write("corpus.toml", f"split.valid_fraction = 0\n{NO_TOKENIZERS}" + "[redact]" * (change == "redact"))
    if change == "source":
        shutil.rmtree("raw/b")
    if change == "file":
        Path("raw/a/2.jsonl").unlink()
    if change == "edit":
        write(built, "a/2", "Another and longer word")
    unnamed = (PLAIN | MIXED) - {"datasets/text"}
    for _ in range(2):
        said = " ".join(built.run("build").out.split())
        assert "up to date" not in said and all(f"Warning: {folder} has" in said for folder in unnamed)
        assert holders(built, word) == named_by_status(built) == unnamed
    built.run("build", "--prune")
    assert not holders(built, word) and "Everything is up to date" in built.run("status").out
    assert change == "redact" or not built.files_with(word)


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_build_of_one_source_leaves_the_others_and_a_mistake_removes_nothing(built):
    before = built.published()
    Path("raw/a/2.jsonl").unlink()
    shutil.rmtree("raw/b")
    built.run("build", "--source", "c")
    assert holders(built, "Apricot") == holders(built, "Banana") == named_by_status(built) == PLAIN | MIXED
    write(built, "b/1", "Banana")
    built.write("corpus.toml", BLOCKS + MIX + "filter.drop_matching = '.'")
    assert "No record is left" in built.run("build", code=1).err
    assert built.published() == before


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_misspelt_valid_source_removes_nothing(built):
    before = built.published()
    built.write("corpus.toml", f"{BLOCKS}{MIX}split.valid = ['cc']")
    assert "The valid source 'cc' is not in RAW" in built.run("build", code=1).err
    assert built.published() == before


@pytest.mark.slow
@pytest.mark.no_runs
def test_without_the_store_a_source_that_fails_may_hold_anything(built):
    shutil.rmtree("out/store")
    Path("raw/a/2.jsonl").unlink()
    built.write("raw/a/3.jsonl", "{bad")
    built.run("build", code=1)
    assert not holders(built, "Apricot") and holders(built, "Banana") == PLAIN


@pytest.mark.slow
@pytest.mark.no_runs
def test_without_the_store_a_mistake_in_a_mix_keeps_no_deleted_text(built):
    shutil.rmtree("out/store")
    Path("raw/a/2.jsonl").unlink()
    built.write("corpus.toml", BLOCKS + "mix.all.weights = { aa = 1 }")
    assert "there is no source 'aa'" in built.run("build", code=2).err
    assert not holders(built, "Apricot") and holders(built, "Apple") == PLAIN


@pytest.mark.slow
def test_a_prune_clears_the_history_though_the_store_and_all_datasets_are_gone(project):
    project.write("raw/a/1.jsonl", "{Cherry")
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build", code=1)
    shutil.rmtree("out/store")
    write(project, "a/1", "Apple")
    project.run("build", "--prune")
    assert not project.files_with("Cherry")


def test_after_a_prune_nothing_under_out_has_a_deleted_text(project):
    write(project, "a/1", "Apple")
    write(project, "b/1", "Banana")
    project.write("raw/c/1.jsonl", "{Cherry")
    project.write("corpus.toml", f"filter.min_chars = 200\n{NO_TOKENIZERS}")
    project.run("build", "--prune", code=1)
    assert all(any("dagster_home" in name for name in project.files_with(word)) for word in ("Banana", "Cherry"))
    shutil.rmtree("raw/b")
    shutil.rmtree("raw/c")
    project.run("build")
    assert "Dagster's records" in project.run("build", "--prune").out
    assert project.files_with("Banana") == project.files_with("Cherry") == []

    write(project, "a/2", "Apricot")
    project.run("build")
    assert "Dagster's records" not in project.run("build", "--prune").out
    assert len(project.materializations("text_shards")) == 1

    write(project, "a/1", "Another and longer word")
    project.run("build", "--prune")
    assert not project.files_with("Apple")


@pytest.mark.slow
def test_a_prune_clears_values_from_the_history_and_leaves_a_teams_own_runs(project):
    project.write("home/dagster.yaml", "telemetry:\n  enabled: false\n")
    settings = f"dagster.home = 'home'\n{NO_TOKENIZERS}"
    write(project, "a/1", "ana@example.ro")
    project.write("corpus.toml", settings)
    project.run("build")

    def logged():
        runs = instance.get_runs()
        return str([instance.all_logs(run.run_id) for run in runs]), {run.job_name for run in runs}

    with dg.DagsterInstance.from_config("home") as instance:
        dg.materialize([dg.asset(name="theirs", key_prefix="corpus")(lambda: None)], instance=instance)
        assert "ana@example.ro" in logged()[0]
        project.write("corpus.toml", settings + "[redact]")
        project.run("build", "--prune")
        logs, jobs = logged()
        assert "ana@example.ro" not in logs and "<EMAIL>" in logs and len(jobs) == 2
        assert instance.get_latest_materialization_event(dg.AssetKey(["corpus", "theirs"]))


@pytest.mark.no_runs
def test_a_card_says_that_there_are_rules_and_never_what_they_match(project):
    write(project, "a/1", "Ana Pop and Dan Ilie")
    write(project, "b/1", "Apple")
    rules = """
        clean = { replace = { "Ana Pop" = "X" }, by_source.b.replace = { "Eva Sas" = "Y" } }
        [filter]
        drop_matching = "Ion Dinu"
        keep_matching = "Dan Ilie|Apple"
        by_source.b.drop_matching = "Ada Lupu"
    """
    project.write("corpus.toml", BLOCKS + MIX + rules)
    project.run("build")
    cards = {path: path.read_text() for path in Path("out/datasets").glob("*/README.md")}
    assert len(cards) == 3
    for card in cards.values():
        assert "replace" in card and "drop_matching" in card
        assert not [name for name in ("Ana Pop", "Eva Sas", "Ion Dinu", "Dan Ilie", "Ada Lupu") if name in card]
    project.write("corpus.toml", BLOCKS + MIX + rules.replace("Ion Dinu", "Another Name"))
    project.run("build")
    assert {path: path.read_text() for path in cards} == cards  # not even a hash tells of them


@pytest.mark.no_runs
def test_a_pruned_size_stays_gone(project):
    for size, name in ((64, "1"), (128, "2")):
        write(project, f"a/{name}", f"Apple {name}")
        write(project, f"b/{name}", f"Banana {name}")
        project.write("corpus.toml", f"dedup.method = 'exact'\ntokenizers.gpt2.block_sizes = [{size}]")
        project.run("build", "--prune")
    assert "Everything is up to date" in project.run("build").out
    assert [*project.status()["datasets"]] == ["text", "gpt2-128"]
