"""The order and the shares of a mix, from lengths alone."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from corpus_assets.config import Mix
from corpus_assets.errors import SettingsError
from corpus_assets.steps.mix.order import draw, interleave, largest_drift, shuffled_epochs, take_turns
from corpus_assets.steps.mix.shares import Earlier, token_targets


def targets_of(available, used=(), **settings):
    mix = Mix(**settings)
    return token_targets("The mix", mix, available, mix.max_epochs, Earlier(Counter(used), {}))


def mixed(lengths, **settings):
    """The source and the length of each row, and what was drawn from each source."""
    targets = targets_of({source: int(own.sum()) for source, own in lengths.items()}, **settings)
    drawn = draw(lengths, targets, 0)
    streams = [lengths[source][blocks] for source, blocks in drawn.items()]
    order = interleave(streams)
    return np.repeat(range(len(streams)), [*map(len, streams)])[order], np.concatenate(streams)[order], drawn


def plain_drift(sources, lengths, shares):
    ones = np.ones(500)
    tokens = np.convolve(lengths, ones, "valid")
    return max(
        np.abs(np.convolve(lengths * (sources == at), ones, "valid") / tokens - share).max()
        for at, share in enumerate(shares)
    )


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_of_tokens_and_hold_in_every_stretch(seed):
    random = np.random.default_rng(seed)
    names = [f"s{at}" for at in range(random.choice([2, 3, 10, 40]))]
    lengths = {name: random.integers(random.choice([1, 300, 1024]), 1025, random.integers(50, 4000)) for name in names}
    weights = {name: round(10 ** random.uniform(-2, 1), 3) for name in names}
    sources, sizes, drawn = mixed(lengths, weights=weights, tokens=5_000_000, max_epochs=1000)
    shares = [weight / sum(weights.values()) for weight in weights.values()]
    assert 5_000_000 <= sizes.sum() < 5_001_024
    assert np.abs(np.bincount(sources, sizes, len(names)) - np.multiply(shares, 5e6)).max() < 1024
    assert largest_drift(sources, sizes, shares, 500) == pytest.approx(drift := plain_drift(sources, sizes, shares))
    assert drift < 0.01
    for name, blocks in drawn.items():
        for start in range(0, len(blocks), count := len(lengths[name])):
            assert len({*blocks[start : start + count]}) == len(blocks[start : start + count])


def test_many_small_sources_do_not_fall_due_together():
    lengths = {"large": np.full(20_000, 64)} | {f"s{at}": np.full(10, 64) for at in range(300)}
    sources, sizes, _ = mixed(lengths)
    assert plain_drift(sources, sizes, [20 / 23] + [1 / 2300] * 300) < 0.01


def test_a_weight_of_one_in_ten_thousand_is_spread_over_the_whole():
    lengths = {"web": np.full(100_000, 64), "rare": np.full(50, 64)}
    sources, _, _ = mixed(lengths, weights={"web": 9999, "rare": 1}, tokens=64 * 100_000)
    assert (np.flatnonzero(sources) // 10_000).tolist() == [*range(10)]


def test_each_epoch_has_an_order_of_its_own_with_no_trace_of_the_input():
    epochs = [*shuffled_epochs(20_000, 3, [0, "web"]).reshape(3, -1), shuffled_epochs(20_000, 1, [1, "web"])]
    assert all(np.array_equal(np.sort(epoch), np.arange(20_000)) for epoch in epochs)
    related = np.corrcoef([np.arange(20_000), *epochs, *(np.roll(epoch, 1) for epoch in epochs)]) - np.eye(9)
    assert np.abs(related).max() < 0.03
    assert all(np.bincount(np.diff(epoch) % 20_000).max() < 12 for epoch in epochs)  # a stride would show here


def test_the_order_is_the_same_in_every_release():
    assert shuffled_epochs(8, 1, [[0, "train"], "web"]).tolist() == [5, 6, 4, 7, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("settings", "targets"),
    [
        ({}, [900, 100]),
        ({"max_epochs": 2.5}, [2250, 250]),
        ({"tokens": 100}, [90, 10]),
        ({"temperature": 1}, [900, 100]),
        ({"temperature": 2}, [300, 100]),
        ({"temperature": 0.001}, [900, 0]),
        ({"weights": {"web": 0.1, "ro": 0.3}, "max_epochs": 3}, [100, 300]),
        ({"weights": {"web": 1, "ro": 0}}, [900, 0]),
    ],
)
def test_targets(settings, targets):
    found = targets_of({"web": 900, "ro": 100}, **settings)
    assert [*map(float, found.values())] == pytest.approx(targets)


def test_what_a_refusal_advises_is_enough():
    available, weights = {"web": 900, "ro": 100}, {"web": 2, "ro": 1}
    with pytest.raises(SettingsError, match=r"ro has 100 tokens, and 334 are needed.* to 300, .* to 3\.34,"):
        targets_of(available, weights=weights, tokens=1000)
    assert targets_of(available, weights=weights, tokens=300)["ro"] == 100
    assert targets_of(available, weights=weights, tokens=1000, max_epochs=3.34)["ro"] == Fraction(1000, 3)

    with pytest.raises(
        SettingsError, match=r"ro has 100 tokens, earlier stages take 70, and 100 .* to 90, .* to 1\.7,"
    ):
        targets_of(available, {"ro": 70}, weights=weights, tokens=300)
    assert targets_of(available, {"ro": 70}, weights=weights)["ro"] == 30
    with pytest.raises(SettingsError, match=r"are needed\. Raise `max_epochs`"):
        targets_of(available, {"ro": 100}, weights=weights)


@pytest.mark.parametrize("seed", range(30))
def test_in_turns_each_share_holds_at_every_row_wherever_the_stage_ends(seed):
    random = np.random.default_rng(seed)
    count, shortest = random.choice([1, 2, 3, 10, 40]), random.choice([1, 20, 64])
    streams = [random.integers(shortest, 65, 5000).astype(np.int32) for _ in range(count)]
    weights = [Fraction(10 ** random.uniform(-3, 1)) if seed % 2 else int(random.integers(1, 4)) for _ in streams]
    shares = [Fraction(weight) / sum(weights) for weight in weights]
    turns = take_turns(streams, [share * 100_000 for share in shares])
    lengths = np.zeros(len(turns), np.int64)
    for number, stream in enumerate(streams):
        lengths[turns == number] = stream[: np.count_nonzero(turns == number)]

    ends = np.cumsum(lengths)
    assert ends[-2] < 100_000 <= ends[-1]
    for number, share in enumerate(map(float, shares)):
        assert np.abs(np.cumsum(lengths * (turns == number)) - share * ends).max() <= 64
    assert plain_drift(turns, lengths, [*map(float, shares)]) < 0.01
    rows = random.integers(1, len(turns))
    assert take_turns(streams, [share * int(ends[rows - 1]) for share in shares]).tolist() == turns[:rows].tolist()


def test_the_turns_are_the_same_in_every_release():
    streams = [np.array([5, 9, 2, 7, 7, 7, 3, 9]), np.array([8, 1, 8, 8]), np.array([4, 9, 9])]
    assert take_turns(streams, [Fraction(36), Fraction(18), Fraction(6)]).tolist() == [0, 1, 0, 2, 0, 1, 0, 1, 0, 0, 1]
