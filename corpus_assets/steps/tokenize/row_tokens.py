"""The tokens of `compact` packing, in a form from which blocks of any size can be put together exactly.

The ids of a block are not those of its rows end to end: under byte-level BPE, a row's first word has one id at the
start of a block and another after a space. So the token table holds, for each row (see `arrays.joined`):

- `ids`, the tokens of its gap and its text, and their `count`. They form one stream, and a block is a slice of it;
- `opening`, the tokens of its first word alone, which replace the first `first_word` ids at a block's start;
- `stop_bytes` and `stop_tokens`, its *checkpoints*: split points in a long row, as positions in text and stream;
- `gap`, `bytes` and `opens`, so that planning need not read the text.

If a tokenizer looks across spaces, `opening` is the whole row, and the stream is only an estimate.
"""

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Joined, Ragged, offsets_of, slices
from corpus_assets.engine.traits import EngineName, SplitPoints, TokenizerTraits
from corpus_assets.steps.tokenize.engines import Engine, Engines
from corpus_assets.steps.tokenize.sampling import LONGEST_WORD_BYTES, SAMPLE_BYTES, checked, sampled_rows
from corpus_assets.steps.tokenize.split_points import ends_of_first_words, next_split_points

# Cutting a long record tokenizes again only the text since the last checkpoint. Changing this distance moves a few
# cuts, because their search starts at the checkpoints, and inside a word a longer text may have fewer tokens.
CHECKPOINT_BYTES = 96
_LONG_RECORD_BYTES = 384


def tokenize(text: Joined, engine: Engine, traits: TokenizerTraits) -> pa.Table:
    """Return the token table of the text. No row may be empty or end in white space."""
    starts, ends, splits = text.starts, text.ends, traits.splits_between(text.has_lines)
    first_word_ends = ends_of_first_words(text.values, starts, ends, traits)
    checkpoints = _checkpoints(text.values, starts, ends, traits.split_points)

    edges = np.concatenate([text.rows.offsets, first_word_ends, checkpoints.values])
    order, tokens_before = edges.argsort(kind="stable"), np.empty_like(edges)
    spans = (engine.encode_spans if splits else engine.encode)(Ragged(edges[order], text.values))
    tokens_before[order] = spans.offsets
    offsets, after_first_words, checkpoint_tokens = np.split(tokens_before, [len(text) + 1, 2 * len(text) + 1])

    ids = Ragged(offsets, spans.values)
    opening = engine.encode(slices(text.values, starts, first_word_ends))
    return pa.table(
        {
            "ids": ids.astype(traits.id_type).to_lists(),
            "opening": opening.astype(traits.id_type).to_lists(),
            "first_word": (after_first_words - offsets[:-1]).astype(np.int32),
            "count": ids.lengths.astype(np.int32),
            "stop_bytes": checkpoints.astype(np.int32).to_lists(),
            "stop_tokens": Ragged(checkpoints.offsets, checkpoint_tokens.astype(np.int32)).to_lists(),
            "gap": text.gaps.astype(np.int32),
            "bytes": (ends - starts).astype(np.int32),
            "opens": text.opens,
        }
    )


def tokenize_checked(text: Joined, load: Engines, traits: TokenizerTraits) -> tuple[pa.Table, EngineName]:
    return checked(
        lambda engine: tokenize(text, engine, traits),
        lambda tokens, reference: sample_agrees(tokens, text, reference, traits),
        load,
        traits.engine,
    )


def planning_columns(tokens: pa.Table) -> pa.Table:
    return tokens.drop_columns(["ids", "stop_bytes", "stop_tokens"])


def record_lengths(tokens: pa.Table) -> Array:
    """Return how many tokens each record has when it is tokenized alone."""
    opening = Ragged.from_arrow(tokens["opening"])
    lengths: Array = opening.lengths + tokens["count"].to_numpy() - tokens["first_word"].to_numpy()
    return lengths


def sample_agrees(tokens: pa.Table, text: Joined, reference: Engine, traits: TokenizerTraits) -> bool:
    """Return whether a few runs of records, spread over the table, have the ids that `reference` gives their text."""
    columns = tokens.select(["opening", "ids", "stop_bytes", "stop_tokens"]).columns
    opening, ids, checkpoint_bytes, checkpoint_tokens = map(Ragged.from_arrow, columns)
    first_word, run = tokens["first_word"].to_numpy(), 8 if traits.splits_between(text.has_lines) else 1
    for first in sampled_rows(len(text)):
        start = text.rows.offsets[first] + text.gaps[first]
        last = first + max(int((text.ends[first : first + run] - start < SAMPLE_BYTES).sum()), 1)
        end, token_end = text.ends[last - 1], ids.offsets[last]
        checkpoints = checkpoint_bytes[first][: SAMPLE_BYTES // CHECKPOINT_BYTES]
        if end - start > SAMPLE_BYTES and traits.splits_at_spaces and len(checkpoints):
            end, token_end = checkpoints[-1], checkpoint_tokens[first][len(checkpoints) - 1]
        if end - start > LONGEST_WORD_BYTES and traits.splits_at_spaces:
            continue
        found = np.concatenate([opening[first], ids.values[ids.offsets[first] + first_word[first] : token_end]])
        if not np.array_equal(found, reference.encode_one(text.values[start:end].tobytes())):
            return False
    return True


def _checkpoints(text: Array, starts: Array, ends: Array, kind: SplitPoints) -> Ragged:
    """Return the first split point of every CHECKPOINT_BYTES of each long record, counted from that record's start."""
    counts = np.where(ends - starts > _LONG_RECORD_BYTES, (ends - starts - 1) // CHECKPOINT_BYTES, 0)
    grid = np.repeat(starts - offsets_of(counts)[:-1] * CHECKPOINT_BYTES, counts)
    grid += np.arange(1, len(grid) + 1) * CHECKPOINT_BYTES
    limits = np.minimum(grid + CHECKPOINT_BYTES, np.repeat(ends, counts))
    checkpoints = next_split_points(text, grid, limits, kind)
    checkpoints = checkpoints[checkpoints < limits]
    return Ragged(np.searchsorted(checkpoints, np.append(0, ends)), checkpoints)
