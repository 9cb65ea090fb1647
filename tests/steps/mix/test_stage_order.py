"""The rows of stages, from lengths alone."""

from collections import Counter
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest

from corpus_assets.config import Mix
from corpus_assets.errors import SettingsError
from corpus_assets.steps.mix.documents import times_to_take
from corpus_assets.steps.mix.draws import Draw
from corpus_assets.steps.mix.stages import rows_of_stages


class Planned:
    def __init__(self, lengths, **settings):
        available = {source: int(own.sum()) for source, own in lengths.items()}
        blocks = {source: len(own) for source, own in lengths.items()}
        wanted = Draw("m", "train", Mix.check(settings), SimpleNamespace(size=32), {}, available, blocks)
        self.stages = [*rows_of_stages(lengths, wanted)]
        names = [(source, number) for source, count in blocks.items() for number in range(count)]
        self.rows = [names[block] for stage in self.stages for block in stage.blocks]
        self.first_rows = [*accumulate((len(stage.blocks) for stage in self.stages[:-1]), initial=0)]
        self.orders = wanted.order_names(self.first_rows, [stage.taken for stage in self.stages], available)

    def order_at(self, row):
        return self.orders[np.searchsorted(self.first_rows, row, "right") - 1]


def random_sources(random):
    shortest = random.choice([1, 32])
    return {source: random.integers(shortest, 33, random.integers(20, 300)).astype(np.int32) for source in "abcd"}


def random_stage(random):
    sources = random.choice([*"abcd"], random.integers(1, 5), replace=False)
    weights = {"weights": {str(source): int(random.integers(1, 9)) for source in sources}}
    return {"tokens": int(random.integers(100, 6000))} | [weights, weights, {"temperature": 2}, {}][random.integers(4)]


@pytest.mark.parametrize("seed", range(25))
def test_no_block_repeats_before_its_source_is_used_up(seed):
    random = np.random.default_rng(seed)
    lengths, stages = random_sources(random), [random_stage(random) for _ in range(4)]
    planned = Planned(lengths, stages=stages, max_epochs=1000)
    for source, own in lengths.items():
        blocks = [number for name, number in planned.rows if name == source]
        for start in range(0, len(blocks), len(own)):
            assert len({*blocks[start : start + len(own)]}) == len(blocks[start : start + len(own)])
    for stage, rows in zip(stages, planned.stages, strict=True):
        assert stage["tokens"] <= rows.lengths.sum() < stage["tokens"] + 32
        for source, weight in stage.get("weights", {}).items():
            assert abs(rows.taken[source] - stage["tokens"] * weight / sum(stage["weights"].values())) <= 32


@pytest.mark.parametrize("seed", range(25))
def test_a_change_of_plan_keeps_the_earlier_rows_and_their_name(seed):
    random = np.random.default_rng(seed)
    lengths, stages = random_sources(random), [random_stage(random) for _ in range(3)]
    before = Planned(lengths, stages=stages, max_epochs=500)
    done = int(random.integers(1, len(before.rows)))
    present = np.searchsorted(before.first_rows, done - 1, "right") - 1
    tokens = int(before.stages[present].lengths[: done - before.first_rows[present]].sum())
    changed = [*stages[:present], stages[present] | {"tokens": tokens}, random_stage(random)]
    after = Planned(lengths, stages=changed, max_epochs=1000)
    assert after.rows[:done] == before.rows[:done] and after.first_rows[-1] == done
    assert after.order_at(done - 1) == before.order_at(done - 1)

    # Any change that leaves the name of a row's order has left the rows up to it.
    number = int(random.integers(3))
    for other in [
        Planned(lengths, stages=[*stages[:number], random_stage(random), *stages[number + 1 :]], max_epochs=500),
        Planned(lengths, stages=[stages[0] | {"tokens": stages[0]["tokens"] + 40}, *stages[1:]], max_epochs=500),
        Planned(lengths, stages=stages, max_epochs=500, seed=1),
        Planned(lengths | {"a": lengths["a"][1:]}, stages=stages, max_epochs=500),
        Planned(lengths, **stages[0], max_epochs=500),
    ]:
        rows = range(min(len(other.rows), len(before.rows)))
        alike = max((row + 1 for row in rows if other.order_at(row) == before.order_at(row)), default=0)
        assert other.rows[:alike] == before.rows[:alike]


@pytest.mark.parametrize(
    "plain", [{}, {"weights": {"b": 3, "c": 1}}, {"temperature": 3, "tokens": 2000}, {"max_epochs": 2}]
)
def test_a_first_stage_can_be_the_start_of_a_mix_without_stages(plain):
    lengths = random_sources(np.random.default_rng(0))
    before = Planned({source: lengths[source] for source in plain.get("weights", lengths)}, **plain)
    tokens = int(before.stages[0].lengths[:41].sum())
    last = {"tokens": 30_000, "weights": {"a": 1, "b": 1}}
    after = Planned(lengths, stages=[{"tokens": tokens, "start_of": plain}, last], max_epochs=50)
    assert after.rows[:41] == before.rows[:41] and after.first_rows == [0, 41] and after.orders[0] == before.orders[0]
    of_b = [row for row in after.rows if row[0] == "b"]
    assert len({*of_b[: len(lengths["b"])]}) == len(lengths["b"])

    whole = Planned(lengths, stages=[{"start_of": plain}, last], max_epochs=50)
    assert whole.rows[: whole.first_rows[1]] == before.rows
    with pytest.raises(SettingsError, match="Stage 1 of the mix m cannot be filled: the mix in its `start_of` has"):
        Planned(lengths, stages=[{"tokens": 10**5, "start_of": plain}], max_epochs=500)


@pytest.mark.parametrize("shares", [{}, {"temperature": 2}])
def test_a_stage_without_weights_keeps_its_rows_beside_a_new_source(shares):
    lengths, listed = random_sources(np.random.default_rng(0)), shares | {"sources": [*"abcd"]}
    more = {"_new": np.full(999, 32, np.int32)} | lengths  # the first and the largest
    for before, first in [
        (Planned(lengths, **shares), {"start_of": listed}),
        (Planned(lengths, stages=[shares]), listed),
    ]:
        after = Planned(more, stages=[first, {"weights": {"_new": 1}}])
        assert after.rows[: after.first_rows[1]] == before.rows and after.orders[0] == before.orders[0]


@pytest.mark.parametrize(
    ("first", "cure"),
    [
        ({"weights": {"a": 1}}, "Set `tokens` in stage 1, or"),  # more epochs would all go to that stage
        ({"weights": {"a": 1}, "tokens": 1000}, "Raise `max_epochs` to 1.5, or"),
        ({"start_of": {"weights": {"a": 1}}}, "Raise `max_epochs` to 1.5, or"),
    ],
)
def test_a_refusal_names_a_cure_that_works(first, cure):
    lengths = dict.fromkeys("ab", np.full(100, 10, np.int32))
    stages = [first, {"weights": {"a": 0, "b": 1}}, {"tokens": 500, "weights": {"a": 1}}]
    with pytest.raises(SettingsError, match=f"Stage 3 .*{cure}"):
        Planned(lengths, stages=stages)
    assert len(Planned(lengths, stages=[first | {"tokens": 1000}, *stages[1:]], max_epochs=1.5).stages[2].blocks) == 50


@pytest.mark.parametrize("seed", range(10))
def test_a_run_that_has_used_a_source_up_can_end_its_stage_there(seed):
    lengths, weights = random_sources(np.random.default_rng(seed)), {"weights": {"a": 3, "b": 2, "c": 0}}
    plain = Planned({source: lengths[source] for source in "abc"}, **weights)
    lengths["c"] = lengths["c"][1:]  # it has no share, so it may change
    for before, stage in [(plain, {"start_of": weights}), (Planned(lengths, stages=[weights]), weights)]:
        first = stage | {"tokens": int(before.stages[0].lengths.sum())}
        after = Planned(lengths, stages=[first, {"weights": {"d": 1}}])
        assert after.rows[: after.first_rows[1]] == before.rows and after.orders[0] == before.orders[0]


def test_a_mix_without_stages_has_the_rows_that_it_had_in_every_release():
    lengths = {"a": np.array([5, 9, 2, 7, 7], np.int32), "b": np.array([8, 1, 8], np.int32)}
    rows = Planned(lengths, weights={"a": 2, "b": 1}, max_epochs=2).rows
    assert " ".join(f"{source}{number}" for source, number in rows) == "a1 b0 a3 a0 b2 a4 a2 b1 a4 b0 a1 b1 a3 b2 a2 a0"


def test_a_stage_gets_what_earlier_ones_have_left_and_no_more():
    lengths = {"books": np.full(100, 10, np.int32), "web": np.full(900, 10, np.int32)}
    first, weights = {"tokens": 1395, "weights": {"web": 1, "books": 1}}, {"web": 1, "books": 3}
    problem = "Stage 2 of the mix m .*: books has 1,000 tokens, earlier stages take 700, and 324 are needed.* to 400,"
    with pytest.raises(SettingsError, match=problem):
        Planned(lengths, stages=[first, {"tokens": 432, "weights": weights}])
    for last in [{"tokens": 400, "weights": weights}, {"tokens": 431, "weights": weights}, {"weights": weights}]:
        times = Counter(Planned(lengths, stages=[first, last]).rows)
        assert {*times.values()} == {1} and sum(source == "books" for source, _ in times) == 100
    with pytest.raises(SettingsError, match="would have 300,000,000 blocks"):
        Planned(lengths, stages=[{"tokens": 1000}, {"tokens": 2_999_999_000}], max_epochs=1e6)


@pytest.mark.parametrize("seed", range(10))
def test_no_document_of_an_export_repeats_before_its_source_is_used_up(seed):
    random = np.random.default_rng(seed)
    lengths, order, so_far = random.integers(1, 50, 40), random.permutation(40), np.zeros(40, np.int32)
    for tokens in random.choice([1, 100, 700, 2500], 8):
        times = times_to_take(lengths, int(tokens), order, so_far < so_far.max())
        so_far += times
        assert so_far.max() - so_far.min() <= 1 and times.any() and abs(lengths @ times - tokens) < 50
