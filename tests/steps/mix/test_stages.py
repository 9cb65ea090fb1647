"""Stages as a user builds them, trains on them and changes them."""

import json
import shutil
from collections import Counter
from copy import deepcopy
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest
from reference import book, jsonl

from corpus_assets import CorpusError, Loader

BASE = "raw = 'raw'\nsplit.valid_fraction = 0.1\nshards.size_mb = 0.02\ntokenizers.gpt2.block_sizes = [32]\n"
MIX = "out/datasets/pretrain"
MAIN, LAST = "weights = { web = 6, books = 3 }", "weights = { web = 3, books = 7 }"


def write_sources(project, web=200, books=150):
    for source, count in {"web": web, "books": books}.items():
        texts = (f"{source} {at}: {book(f'{source}{at}', 300, 'sentences')}" for at in range(count))
        project.write(f"raw/{source}/a.jsonl", jsonl(texts))


def build(project, *stages, settings="", keys="", code=0):
    listed = ", ".join(f"{{ {stage} }}" for stage in stages)
    project.write(
        "corpus.toml", f"{BASE}{settings}\n[mix.pretrain]\n{keys}\n" + (f"stages = [{listed}]" * bool(stages))
    )
    return project.run("build", code=code)


def mix_rows(project, split="train"):
    return project.rows("pretrain", split, ".")


def names_of(rows):
    return [(row["source"], row["id"]) for row in rows]


def names_in(batches):
    return [name for batch in batches for name in names_of(batch)]


def resumed(state, path=MIX, batch_size=1):
    loader = Loader(path, batch_size)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def test_stages_are_one_dataset_that_can_change_in_mid_run(project):
    write_sources(project)
    summary = build(project, f"tokens = 24_000, {MAIN}", f"tokens = 6e3, {LAST}").out
    rows, stages = mix_rows(project), project.status()["datasets"]["pretrain"]["stages"]
    assert len({*names_of(rows)}) == len(rows) and len([*Path(MIX).glob("data/train-*")]) > 3
    ((_, metadata),) = project.materializations("pretrain")
    card, report = Path(MIX, "README.md").read_text(), Path("out/report.html").read_text()
    edges = [*(stage["first_row"] for stage in stages), len(rows)]
    due = [{"books": 8000, "web": 16_000}, {"books": 4200, "web": 1800}]
    for number, ((first, end), tokens) in enumerate(zip(pairwise(edges), due, strict=True), 1):
        for source in tokens:
            taken = sum(len(row["input_ids"]) for row in rows[first:end] if row["source"] == source)
            cells = [str(number), f"{first:,}", source, f"{taken:,}"]
            assert abs(taken - tokens[source]) <= 32
            assert " ".join(cells) in " ".join(summary.split()) and " | ".join(cells) in card
            assert f'>{cells[1]}<td data-label="source">{source}<td data-label="tokens taken">{taken:,}<' in report
            shown = dict(zip(["stage", "first row", "source", "tokens taken"], cells, strict=True))
            assert any(shown.items() <= record.data.items() for record in metadata["stages"].records)
    assert not project.failed_checks() and "pretrain shares_hold" in project.checks()

    loader = Loader(MIX, 10)
    seen = names_in(islice(loader, 80))
    state, tokens = loader.state_dict(), sum(len(row["input_ids"]) for row in rows[edges[1] : 800])
    assert (loader.stage(), loader.stage_tokens()) == (2, tokens)
    assert (loader.stage(7), loader.stage_tokens(7)) == (1, sum(len(row["input_ids"]) for row in rows[:70]))
    validation = Loader(MIX, 4, "validation").state_dict()

    project.write("raw/new/a.jsonl", jsonl(book(seed, 300, "wrapped") for seed in range(30)))
    project.write(f"{MIX}/README.md", f"{card}\nMy own words.\n")
    build(project, f"tokens = 24_000, {MAIN}", f"tokens = {tokens}, {LAST}", "tokens = 900, weights = { new = 1 }")
    rest = names_in(resumed(state))
    assert seen + rest == names_of(mix_rows(project)) and {source for source, _ in rest} == {"new"}
    assert mix_rows(project)[:800] == rows[:800]
    Loader(MIX, 4, "validation").load_state_dict(validation)
    card = Path(MIX, "README.md").read_text()
    assert card.count("| stage |") == 1 and card.endswith("My own words.\n")


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_state_whose_earlier_rows_have_changed_is_refused(project):
    write_sources(project)
    first, last = f"tokens = 3200, {MAIN}", f"tokens = 3200, {LAST}"
    build(project, first, last)
    early, late = (Loader(MIX, 10).state_dict(step) for step in (5, 15))
    for stages, keys, takes_early, problem in [
        (
            [first, f"tokens = 1500, {LAST}", first],
            "",
            True,
            "it has done 150 rows, and its stage, 2, now ends after 14",
        ),
        ([first], "", True, "may change only after"),
        ([f"tokens = 3300, {MAIN}", last], "", True, "may change only after"),
        ([first, first], "", True, "may change only after"),
        ([last, last], "", False, "may change only after"),
        ([first, last], "seed = 1", False, "may change only after"),
        ([], f"tokens = 6400\n{MAIN}", False, "may change only after"),
    ]:
        build(project, *stages, keys=keys)
        for state in [late] if takes_early else [late, early]:
            with pytest.raises(CorpusError, match=problem):
                resumed(state)
        assert not takes_early or resumed(early).step == 50

    build(project, first.replace("6", "2").replace("books = 3", "books = 1"), last, keys="max_epochs = 2")
    assert resumed(late).step == 150
    write_sources(project, books=151)
    build(project, first, last)
    for path in (MIX, "out/datasets/gpt2-32"):
        with pytest.raises(CorpusError, match="saved for other data"):
            resumed(early, path)


@pytest.mark.slow
@pytest.mark.no_runs
def test_a_run_that_began_without_stages_gets_some_from_snapshot_to_snapshot(project):
    write_sources(project)
    settings = "tokenizers.gpt2.packing = 'best-fit'\ntokenizers.gpt2.shard_format = 'jsonl'"
    build(project, settings=settings, keys=MAIN)
    project.run("snapshot", "pretrain", "runs/first")
    loader = Loader("runs/first", 7)
    seen, state, tokens = names_in(islice(loader, 60)), loader.state_dict(), loader.stage_tokens()
    whole = seen + names_in(loader)
    finished = loader.state_dict()
    assert finished["row"] == 0 and names_in(resumed(finished, batch_size=7)) == whole

    last = f"tokens = 30_000, {LAST}"
    build(project, f"tokens = {tokens}, start_of = {{ {MAIN} }}", last, settings=settings, keys="max_epochs = 4")
    project.run("snapshot", "pretrain", "runs/second")
    assert seen + names_in(resumed(state, "runs/second")) == names_of(mix_rows(project))
    assert project.status()["datasets"]["pretrain"]["stages"][1]["first_row"] == 420
    project.run("build", "-c", "runs/second/corpus.toml")
    assert project.published("runs/second-rebuilt/datasets/pretrain/data") == project.published("runs/second/data")

    # A run that has come to its end goes on into a new stage, and does not begin again.
    build(project, f"start_of = {{ {MAIN} }}", last, settings=settings, keys="max_epochs = 4")
    assert whole + names_in(resumed(finished)) == names_of(mix_rows(project))


@pytest.mark.slow
@pytest.mark.no_runs
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True}])
def test_workers_resume_after_a_change_of_plan(project, options):
    from torch.utils.data import DataLoader
    from torchdata.stateful_dataloader import StatefulDataLoader

    def stateful(state=None):
        batches = StatefulDataLoader(Loader(MIX, 4), batch_size=None, **options)
        batches.load_state_dict(state or {})
        return batches

    write_sources(project)
    build(project, f"tokens = 3300, {MAIN}")
    batches, loader = stateful(), Loader(MIX, 4)
    start, middle = names_in(islice(batches, 10)), batches.state_dict()
    batches = stateful()
    whole, finished = names_in(batches), batches.state_dict()
    *_, last_step = (deepcopy(batches.state_dict()) for _ in batches)
    assert names_in(DataLoader(loader, batch_size=None, **options)) == whole
    after_workers, tokens = loader.state_dict(0), loader.stage_tokens(10)

    # After a resume from another global batch, the steps end at other rows.
    loader = resumed(Loader(MIX, 3).state_dict(2), batch_size=4)
    steps = enumerate(DataLoader(loader, batch_size=None, **options), loader.step + 1)
    *_, shifted_last = (loader.state_dict(step) for step, _ in steps)
    shifted_end = loader.state_dict(0)
    assert (shifted_last["row"], shifted_end["row"], shifted_end["ended_at"]) == (102, 0, 102)

    if options:
        build(project, f"tokens = 3300, {MAIN}", f"tokens = 200, {LAST}")
        with pytest.raises(CorpusError, match="Add more rows"):
            names_in(stateful(finished))

    # A run that has come to its end goes on into a new stage, and only then begins again.
    build(project, f"tokens = 3300, {MAIN}", f"tokens = 3200, {LAST}")
    rows = names_in(Loader(MIX, 4))
    saved_at_once = stateful(finished).state_dict()
    for batches in (*map(stateful, [last_step, finished, saved_at_once]), resumed(after_workers, batch_size=4)):
        assert whole + names_in(batches) == names_in(batches) == rows != whole
    build(project, f"tokens = {tokens}, {MAIN}", f"tokens = 3200, {LAST}")
    assert start + names_in(stateful(middle)) == names_in(Loader(MIX, 4))


@pytest.mark.parametrize("shard_format", ["parquet", pytest.param("jsonl", marks=pytest.mark.slow)])
@pytest.mark.no_runs
def test_the_rows_of_one_source(project, shard_format):
    write_sources(project)
    project.write("raw/held/a.jsonl", jsonl(book(seed, 300, "wrapped") for seed in range(3)))
    settings = f"split.valid = ['held']\ntokenizers.gpt2.shard_format = '{shard_format}'"
    build(project, f"tokens = 3000, {MAIN}", "tokens = 99, weights = { web = 1, held = 0 }", settings=settings)
    rows = mix_rows(project, "valid")
    Path(shutil.copytree(MIX, "copy"), "dataset.json").unlink()
    for path in (MIX, "copy"):
        assert Loader(path, 1, "validation").sources() == ["books", "held", "web"]
        for source in ("books", "held", "web"):
            loaders = [Loader(path, 5, "validation", rank, 3, source=source) for rank in range(3)]
            steps = [batch for step in zip(*loaders, strict=True) for batch in step]
            assert names_in(steps) == [name for name in names_of(rows) if name[0] == source]
            assert loaders[0].sources() == [source]

    web = Loader(MIX, 1, source="web")
    assert names_in(web) == [name for name in names_of(mix_rows(project)) if name[0] == "web"]
    assert Loader("out/datasets/gpt2-32", 1).sources() == ["books", "web"]
    for attempt, message in [
        (lambda: Loader(MIX, 1, source="held"), "no source 'held' in the train split .* It has: books, web"),
        (lambda: web.load_state_dict(Loader(MIX, 1).state_dict()), "saved for other data"),
        (web.stage, "Only the whole train split of a mix"),
        (web.stage_tokens, "Only the whole train split of a mix"),
    ]:
        with pytest.raises(CorpusError, match=message):
            attempt()


@pytest.mark.slow
def test_refusals_name_the_stage_and_keep_the_mix(project):
    write_sources(project, books=30)
    first = f"tokens = 12_000, {MAIN}"
    build(project, first)
    published = project.published()
    for stages, keys, message in [
        (
            [first, f"tokens = 9000, {LAST}"],
            "",
            "Stage 2 of the mix pretrain cannot be filled with max_epochs = 1: books",
        ),
        ([first, "tokens = 9, weights = { wbe = 1 }"], "", "stage 2: there is no source 'wbe'"),
        ([], "sources = ['wbe']", "mix.pretrain.sources: there is no source 'wbe'"),
        ([f"{first}, sources = ['web']"], "", "leave `sources` out"),
        ([first, "tokens = 0"], "", "mix.pretrain.stages.tokens"),
        ([first, "wieghts = {}"], "", "did you mean 'weights'"),
        ([first, "max_epochs = 2"], "", "it belongs under [mix.NAME]"),
        ([first, "start_of = {}"], "", "only the first stage"),
        ([f"{first}, start_of = {{}}"], "", "inside that"),
        (["start_of = { max_epochs = 2 }"], "", "counts over all stages"),
        ([first], MAIN, "each stage has its own"),
        ([], "stages = []", "at least 1"),
    ]:
        assert message in " ".join(build(project, *stages, keys=keys, code=2).err.split())
        assert project.published() == published

    project.write("corpus.toml", f"{BASE}mix.pretrain.stages = [{{ {first} }}, {{ tokens = 9, {LAST} }}]")
    planned, built = project.run("build", "--dry-run").out, project.run("build").out
    assert "first row" in planned and planned[planned.index("The mix") :].strip() in built
    assert "Stage 2 of pretrain has no block of web" in built


@pytest.mark.slow
@pytest.mark.no_runs
def test_exports_keep_the_stages_apart_after_any_history(project):
    indexed = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    write_sources(project)
    settings = "tokenizers.gpt2.exports = ['megatron', 'bin']"
    build(project, settings=settings)
    build(project, f"tokens = 18_000, {MAIN}", f"tokens = 9000, {LAST}", settings=settings)
    project.assert_as_fresh("--workers", 1)
    flat = [id_ for row in mix_rows(project) for id_ in row["input_ids"]]
    assert np.fromfile("out/bin/pretrain/train.bin", np.uint16).tolist() == flat

    def documents(prefix):
        dataset = indexed.IndexedDataset(f"out/megatron/{prefix}")
        return [tuple(dataset[at].tolist()) for at in range(len(dataset))]

    first, last, books = (
        documents("pretrain/train-stage-1"),
        documents("pretrain/train-stage-2"),
        documents("gpt2/books/train"),
    )
    assert {*Counter(first + last).values()} == {1} and not Path("out/megatron/pretrain/train.bin").exists()
    assert sum(map(len, {*first} & {*books})) == pytest.approx(6000, rel=0.05)
    assert sum(map(len, {*last} & {*books})) == pytest.approx(6300, rel=0.05)

    opening = project.texts("train", "books")[books.index(last[0])][:30]
    (hit,) = (hit for hit in project.found(opening) if hit["dataset"] == "megatron/pretrain")
    line = int(opening.split()[1].strip(":")) + 1
    assert hit == {
        "dataset": "megatron/pretrain",
        "split": "train-stage-2",
        "row": 0,
        "file": "books/a.jsonl",
        "line": line,
    }

    tiny = "tokens = 1, sources = ['web']"  # a block, where the shortest document has two
    said = " ".join(build(project, tiny, tiny, settings=settings).out.split())
    assert "takes of web for train-stage-1," in said and "takes of web for train-stage-2," in said
    assert Loader(MIX, 1, "validation").sources() == ["web"]
