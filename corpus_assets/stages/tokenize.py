"""Tokenizing a text once, in a form from which blocks of any size can be put together exactly.

The ids of a block are not those of its rows end to end: under byte-level BPE, a row's first word is one thing at the
start of a block and another after a space. So each row (see `joined`) has

- `ids`, the tokens of its gap and its text, and their `count`. They form one stream, and a block is a slice of it;
- `opening`, the tokens of its first word alone, which replace the first `first_word` ids at a block's start;
- `stop_bytes` and `stop_tokens`, seams inside a long row, as positions in the joined text and in the stream;
- `gap`, `bytes` and `opens`, so that planning need not read the text.

Where a tokenizer looks across spaces, `opening` is the whole row, and the stream serves as an estimate.
Where it looks across a gap, the tokens of whole documents are kept too, as `document` (see `documents`).
"""

import numpy as np
import pyarrow as pa

from corpus_assets.errors import CorpusError
from corpus_assets.stages.engines import Engine, Engines
from corpus_assets.stages.joined import Joined
from corpus_assets.stages.profile import EngineName, Profile, Seams
from corpus_assets.stages.ragged import Array, Ragged, offsets_of, slices
from corpus_assets.stages.words import next_seams

# Cutting a long record tokenizes again only the text since the last stop. Changing this moves a few cuts: their search
# starts from the stops, and inside a word a longer text may have fewer tokens.
STOP_BYTES = 96
_LONG_RECORD_BYTES = 384
_SAMPLES, _SAMPLE_BYTES = 6, 1024


def tokenize(text: Joined, engine: Engine, profile: Profile) -> pa.Table:
    """The table described above. No row is empty, or ends in white space."""
    starts, ends, splits = text.starts, text.ends, profile.splits_between(text.has_lines)
    first_word_ends = next_seams(text.values, starts + 1, ends, profile.seams) if profile.splits_at_seams else ends
    stops = _stops(text.values, starts, ends, profile.seams)

    edges = np.concatenate([text.rows.offsets, first_word_ends, stops.values])
    order, tokens_before = edges.argsort(kind="stable"), np.empty_like(edges)
    spans = (engine.encode_spans if splits else engine.encode)(Ragged(edges[order], text.values))
    tokens_before[order] = spans.offsets
    offsets, after_first_words, stop_tokens = np.split(tokens_before, [len(text) + 1, 2 * len(text) + 1])

    ids = Ragged(offsets, spans.values)
    opening = engine.encode(slices(text.values, starts, first_word_ends))
    return pa.table(
        {
            "ids": ids.astype(profile.id_type).to_lists(),
            "opening": opening.astype(profile.id_type).to_lists(),
            "first_word": (after_first_words - offsets[:-1]).astype(np.int32),
            "count": ids.lengths.astype(np.int32),
            "stop_bytes": stops.astype(np.int32).to_lists(),
            "stop_tokens": Ragged(stops.offsets, stop_tokens.astype(np.int32)).to_lists(),
            "gap": text.gaps.astype(np.int32),
            "bytes": (ends - starts).astype(np.int32),
            "opens": text.opens,
        }
    )


def tokenize_checked(text: Joined, load: Engines, profile: Profile) -> tuple[pa.Table, EngineName]:
    """By the profile's engine or, if a sample of its ids is wrong, by transformers."""
    names: list[EngineName] = [profile.engine, "transformers"]
    for name in dict.fromkeys(names):
        tokens = tokenize(text, load(name), profile)
        if sample_agrees(tokens, text, load("transformers"), profile):
            return tokens, name
    raise CorpusError(
        "This tokenizer looks across the spaces of this text, so blocks cannot be put together from its "
        'records. Set `engine = "transformers"` in its table in corpus.toml.'
    )


def outline(tokens: pa.Table) -> pa.Table:
    """All that planning reads."""
    return tokens.drop_columns(["ids", "stop_bytes", "stop_tokens"])


def record_lengths(tokens: pa.Table) -> Array:
    """How many tokens each record has on its own."""
    opening = Ragged.from_arrow(tokens["opening"])
    lengths: Array = opening.lengths + tokens["count"].to_numpy() - tokens["first_word"].to_numpy()
    return lengths


def sample_agrees(tokens: pa.Table, text: Joined, reference: Engine, profile: Profile) -> bool:
    """Whether some runs of records, spread over the table, have the ids that `reference` gives their text."""
    opening, ids = Ragged.from_arrow(tokens["opening"]), Ragged.from_arrow(tokens["ids"])
    stop_bytes, stop_tokens = (Ragged.from_arrow(tokens["stop_bytes"]), Ragged.from_arrow(tokens["stop_tokens"]))
    first_word, run = tokens["first_word"].to_numpy(), 8 if profile.splits_between(text.has_lines) else 1
    for first in range(0, len(text), len(text) // _SAMPLES + 1):
        start = text.rows.offsets[first] + text.gaps[first]
        last = first + max(int((text.ends[first : first + run] - start < _SAMPLE_BYTES).sum()), 1)
        end, token_end, stops = text.ends[last - 1], ids.offsets[last], stop_bytes[first][: _SAMPLE_BYTES // STOP_BYTES]
        if end - start > _SAMPLE_BYTES and profile.splits_at_seams and len(stops):
            end, token_end = stops[-1], stop_tokens[first][len(stops) - 1]
        found = np.concatenate([opening[first], ids.values[ids.offsets[first] + first_word[first] : token_end]])
        if not np.array_equal(found, reference.encode_one(text.values[start:end].tobytes())):
            return False
    return True


def _stops(text: Array, starts: Array, ends: Array, kind: Seams) -> Ragged:
    """In each long record, the first seam of every STOP_BYTES. They do not depend on the records around it."""
    counts = np.where(ends - starts > _LONG_RECORD_BYTES, (ends - starts - 1) // STOP_BYTES, 0)
    marks = np.repeat(starts - offsets_of(counts)[:-1] * STOP_BYTES, counts)
    marks += np.arange(1, len(marks) + 1) * STOP_BYTES
    limits = np.minimum(marks + STOP_BYTES, np.repeat(ends, counts))
    stops = next_seams(text, marks, limits, kind)
    stops = stops[stops < limits]
    return Ragged(np.searchsorted(stops, np.append(0, ends)), stops)
