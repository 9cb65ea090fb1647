"""How many tokens a mix takes from each source. Fractions keep it exact, so a source that is used up ends evenly."""

from collections.abc import Mapping
from fractions import Fraction
from math import ceil, floor

from corpus_assets.config import Mix
from corpus_assets.errors import SettingsError


def token_targets(name: str, mix: Mix, available: Mapping[str, int]) -> dict[str, Fraction]:
    """Return the tokens to take from each source, given those that it has. Refuse a mix that cannot be filled.

    >>> targets = token_targets("m", Mix(weights={"web": 3, "books": 1}), {"books": 100, "web": 900})
    >>> {source: int(tokens) for source, tokens in targets.items()}
    {'books': 100, 'web': 300}
    """
    weights, epochs = _weights(mix, available), Fraction(str(mix.max_epochs))
    if not (whole := sum(weights.values())):
        raise SettingsError(f"The mix {name} cannot be filled: no source has a train block.")
    shares = {source: weight / whole for source, weight in weights.items() if weight}
    if empty := [source for source in shares if not available[source]]:
        raise SettingsError(
            f"The mix {name} cannot be filled: {empty[0]} has 0 train tokens, and {float(shares[empty[0]]):.4%} of "
            "the mix is needed from it. With the weight 0, it gives only its validation blocks."
        )
    most = min(available[source] * epochs / share for source, share in shares.items())
    targets = {source: shares.get(source, 0) * Fraction(mix.tokens or most) for source in available}
    if short := [source for source in shares if targets[source] > available[source] * epochs]:
        needs = "; ".join(
            f"{one} has {available[one]:,} tokens, and {ceil(targets[one]):,} are needed" for one in short
        )
        enough = ceil(100 * max(targets[source] / available[source] for source in short)) / 100
        raise SettingsError(
            f"The mix {name} cannot be filled with max_epochs = {mix.max_epochs:g}: {needs}. "
            f"Lower `tokens` to {floor(most):_}, raise `max_epochs` to {enough}, or change the weights."
        )
    return targets


def _weights(mix: Mix, available: Mapping[str, int]) -> dict[str, Fraction]:
    if mix.weights:
        return {source: Fraction(str(mix.weights[source])) for source in available}
    if mix.temperature in (None, 1):
        return {source: Fraction(tokens) for source, tokens in available.items()}
    largest = max(1, *available.values())  # the powers of sizes themselves could overflow
    return {source: Fraction((tokens / largest) ** (1 / mix.temperature)) for source, tokens in available.items()}
