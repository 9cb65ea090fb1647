"""The asset checks: which box has which. `steps.checks` runs them, before a partition is kept."""

from typing import Any

MOST_UNKNOWN = 0.01
UNKNOWN_RATE = "unknown_rate_is_sane"  # the one check that only warns

_DESCRIPTIONS = {
    "counts_add_up": "What came in is what went out, plus what was dropped.",
    "matches_ftfy": "Sampled records equal plain `ftfy.fix_text` of their raw lines.",
    "sides_are_apart": "No document is in both train and valid.",
    "matches_transformers": "Sampled rows have the ids that transformers gives for their text.",
    "fits_block_size": "No block is over its size.",
    UNKNOWN_RATE: f"At most {MOST_UNKNOWN:.0%} of the tokens are unknown.",
}
_OF_BOX = {
    "clean_corpus": ["counts_add_up", "matches_ftfy"],
    "split_corpus": ["counts_add_up", "sides_are_apart"],
    "text_shards": ["counts_add_up"],
    "tokenized": ["matches_transformers", UNKNOWN_RATE],
    "block_shards": ["counts_add_up", "fits_block_size", "matches_transformers"],
}


def checks_of(box: str) -> dict[str, str]:
    return {name: _DESCRIPTIONS[name] for name in _OF_BOX.get(box, [])}


def unknown_problem(branch: str, counts: dict[str, Any]) -> str | None:
    if counts["unknown_tokens"] <= MOST_UNKNOWN * counts["tokens"]:
        return None
    return (
        f"{counts['unknown_tokens'] / counts['tokens']:.1%} of the tokens of {branch} are unknown (UNK). Change its "
        "`name`. If its vocabulary lacks only curly quotes, set `uncurl_quotes = true` under [clean]."
    )
