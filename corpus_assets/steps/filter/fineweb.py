"""The four rules that FineWeb (Penedo et al., 2024) adds to Gopher's and C4's."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
import pyarrow as pa

from corpus_assets.arrays import WHITESPACE
from corpus_assets.steps.filter.gopher import tokens_in
from corpus_assets.steps.filter.limits import SHORT_LINE, Limit
from corpus_assets.steps.filter.measures import Measure, edges_around


def measures(texts: pa.Array, language: str, limits: Mapping[str, list[Limit]]) -> Iterator[Measure]:
    """Yield the four measures of the texts. Blank lines do not count as lines."""
    whole, line = pl.Series(texts), pl.col("line")
    lines = pl.DataFrame({"line": whole.str.split("\n")}).with_row_index("text").explode("line")
    owners, ends, lengths, repeats = (
        lines.filter(line.str.strip_chars(WHITESPACE) != "")
        .select(
            "text",
            line.str.tail(1).str.contains(r"\p{Sentence_Terminal}").alias("ends"),
            line.str.len_chars(),
            ~pl.struct("text", "line").is_first_distinct().alias("repeats"),
        )
        .to_numpy()
        .T
    )
    count, ending, short, repeated = (
        np.bincount(owners, of, len(texts)) for of in (None, ends, lengths <= SHORT_LINE, repeats * lengths)
    )
    line_feeds = whole.str.count_matches("\n", literal=True).to_numpy()
    yield Measure("share_of_lines_with_an_end_mark", ending, np.maximum(count, 1))
    yield Measure("share_of_short_lines", short, count)
    yield Measure("share_of_characters_in_duplicate_lines", repeated, whole.str.len_chars().to_numpy() - line_feeds)
    # Most texts have so many words after a space that they lie in the first bar. Only the others are tokenized.
    (limit,) = limits["line_feeds_per_token"]
    tokens = whole.str.count_matches(" [a-z]").to_numpy().astype(int)
    is_open = line_feeds > edges_around(limit)[0] * tokens
    if is_open.any():
        tokens[is_open] = tokens_in(texts.filter(is_open), language)[1].lengths
    yield Measure(limit.measure, np.where(is_open | (line_feeds == 0), line_feeds, -np.inf), tokens)
