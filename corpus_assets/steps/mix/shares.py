"""How many tokens a mix takes from each source. Fractions keep it exact, so a source that is used up ends evenly."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

from corpus_assets.config.mix import Blend
from corpus_assets.errors import SettingsError


class Earlier(NamedTuple):
    """What the stages before one have taken."""

    used: Counter[str]  # tokens, by source
    open_ended: Mapping[str, int]  # by source, the number of a stage that takes more as `max_epochs` grows


def source_shares(subject: str, stage: Blend, available: Mapping[str, int]) -> dict[str, Fraction]:
    """Return the share of each source that has one. The `subject` names the mix or the stage in a refusal."""
    weights = _weights(stage, available)
    if not (whole := sum(weights.values())):
        raise SettingsError(f"{subject} cannot be filled: no source has a train block.")
    shares = {source: weight / whole for source, weight in weights.items() if weight}
    if empty := [source for source in shares if not available[source]]:
        raise SettingsError(
            f"{subject} cannot be filled: {empty[0]} has 0 train tokens, and {float(shares[empty[0]]):.4%} of "
            "it is needed from there. With the weight 0, it gives only its validation blocks."
        )
    return shares


def token_targets(
    subject: str, stage: Blend, available: Mapping[str, int], max_epochs: float, earlier: Earlier, slack: int = 0
) -> dict[str, Fraction]:
    """Return the tokens to take from each source, given those that it has and that `earlier` stages have used.

    A stage that asks for less than `slack` more than there is gets what there is.

    >>> stage, available = Blend(weights={"web": 3, "books": 1}), {"books": 100, "web": 900}
    >>> [*map(int, token_targets("The mix", stage, available, 1, Earlier(Counter(books=20), {})).values())]
    [80, 240]
    """
    shares, epochs, used = source_shares(subject, stage, available), Fraction(str(max_epochs)), earlier.used
    left = {source: available[source] * epochs - used[source] for source in shares}
    most = max(min(left[source] / share for source, share in shares.items()), Fraction())
    takes_all = not stage.tokens or most < stage.tokens < most + slack
    tokens = most if takes_all and most else Fraction(stage.tokens or 1)
    targets = {source: shares.get(source, 0) * tokens for source in available}
    if short := [source for source in shares if targets[source] > left[source]]:
        needs = "; ".join(_need(source, available[source], used[source], targets[source]) for source in short)
        enough = ceil(100 * max((used[source] + targets[source]) / available[source] for source in short)) / 100
        open_ended = max(earlier.open_ended.get(source, 0) for source in short)
        room = f"set `tokens` in stage {open_ended}" if open_ended else f"raise `max_epochs` to {enough}"
        cure = f"Lower `tokens` to {floor(most):_}, {room}" if most >= 1 else room.capitalize()
        raise SettingsError(
            f"{subject} cannot be filled with max_epochs = {max_epochs:g}: {needs}. {cure}, or change the weights."
        )
    return targets


def _need(source: str, available: int, used: int, target: Fraction) -> str:
    earlier = f" earlier stages take {used:,}," if used else ""
    return f"{source} has {available:,} tokens,{earlier} and {ceil(target):,} are needed"


def _weights(stage: Blend, available: Mapping[str, int]) -> dict[str, Fraction]:
    if stage.weights:
        return {source: Fraction(str(stage.weights.get(source, 0))) for source in available}
    sizes = {source: tokens for source, tokens in available.items() if stage.includes(source)}
    if stage.temperature in (None, 1):
        return {source: Fraction(tokens) for source, tokens in sizes.items()}
    largest = max([1, *sizes.values()])  # the powers of sizes themselves could overflow
    return {source: Fraction((tokens / largest) ** (1 / stage.temperature)) for source, tokens in sizes.items()}
