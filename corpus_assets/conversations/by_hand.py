"""Noticing plain text that is conversations which someone has run a chat template over."""

import polars as pl

from corpus_assets.arrays import Ragged

_LEAST_SHARE = 0.01  # of the documents; a crawl has a few pages about chat templates
_START_CHARACTERS = 512  # a template opens a turn at once


def spelled_turn_token(documents: Ragged, tokens: list[str]) -> str | None:
    """Return one of these tokens, if enough documents begin with text that spells one out."""
    starts = pl.Series(documents.to_strings()).str.head(_START_CHARACTERS)
    spelling = starts.filter(starts.str.contains_any(tokens))
    if not len(spelling) or len(spelling) < _LEAST_SHARE * len(documents):
        return None
    return str(spelling[:1].str.extract_many(tokens)[0][0])
