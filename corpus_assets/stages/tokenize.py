"""Tokenizing records once, in a form from which blocks of any size can be put together exactly.

The ids of a block are not those of its records end to end: under byte-level BPE, a record's first word is one
thing at the start of a block and another after the joiner. So each record has

- `ids`, the tokens of joiner + record, and their `count`. They form one stream, and a block is a slice of it;
- `opening`, the tokens of its first word alone, which replace the first `first_word` ids at a block's start;
- `stop_bytes` and `stop_tokens`, seams inside a long record, as positions in the joined text and in the stream.

Where a tokenizer looks across spaces, `opening` is the whole record, and the stream serves as an estimate.
Where it looks across the joiner, the first record of a document of several may get all its tokens as `document`.
"""

import numpy as np
import pyarrow as pa

from corpus_assets.errors import CorpusError
from corpus_assets.stages.engines import Engine, Engines
from corpus_assets.stages.profile import EngineName, Profile
from corpus_assets.stages.ragged import Array, Ragged, offsets_of, slices
from corpus_assets.stages.words import is_seam, next_true

STOP_BYTES = 96  # cutting a long record tokenizes again only the text since the last stop
_LONG_RECORD_BYTES = 384
_SAMPLES, _SAMPLE_BYTES = 6, 1024


def tokenize(text: Ragged, joiner: str, engine: Engine, profile: Profile) -> pa.Table:
    """The table described above, from the joined text of records that are stripped and not empty."""
    seams = is_seam(text.values, profile.seams)
    starts = text.offsets[:-1] + len(joiner.encode())
    first_word_ends = np.minimum(next_true(seams, starts + 1), text.offsets[1:])
    first_word_ends = first_word_ends if profile.splits_at_seams else text.offsets[1:]
    stops = _stops(starts, text.offsets[1:], seams)

    edges = np.sort(np.concatenate([text.offsets, first_word_ends, stops.values]), kind="stable")
    edges = edges[np.diff(edges, prepend=-1) > 0]
    spans = (engine.encode_spans if profile.splits_at_joiner else engine.encode)(Ragged(edges, text.values))

    def token_at(positions: Array) -> Array:
        return spans.offsets[np.searchsorted(edges, positions)]

    ids = Ragged(token_at(text.offsets), spans.values)
    opening = engine.encode(slices(text.values, starts, first_word_ends))
    first_word = token_at(first_word_ends) - ids.offsets[:-1]
    return pa.table(
        {
            "ids": ids.astype(profile.id_type).to_lists(),
            "opening": opening.astype(profile.id_type).to_lists(),
            "first_word": first_word.astype(np.int32),
            "count": ids.lengths.astype(np.int32),
            "stop_bytes": stops.astype(np.int32).to_lists(),
            "stop_tokens": Ragged(stops.offsets, token_at(stops.values).astype(np.int32)).to_lists(),
        }
    )


def tokenize_checked(text: Ragged, joiner: str, load: Engines, profile: Profile) -> tuple[pa.Table, EngineName]:
    """By the profile's engine or, if a sample of its ids is wrong, by transformers."""
    names: list[EngineName] = [profile.engine, "transformers"]
    for name in dict.fromkeys(names):
        tokens = tokenize(text, joiner, load(name), profile)
        if sample_agrees(tokens, text, joiner, load("transformers"), profile):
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


def sample_agrees(tokens: pa.Table, text: Ragged, joiner: str, reference: Engine, profile: Profile) -> bool:
    """Whether some runs of records, spread over the table, have the ids that `reference` gives their text."""
    opening, ids = Ragged.from_arrow(tokens["opening"]), Ragged.from_arrow(tokens["ids"])
    stop_bytes, stop_tokens = (Ragged.from_arrow(tokens["stop_bytes"]), Ragged.from_arrow(tokens["stop_tokens"]))
    first_word, run = tokens["first_word"].to_numpy(), 8 if profile.splits_at_joiner else 1
    for first in range(0, len(text), len(text) // _SAMPLES + 1):
        start = text.offsets[first] + len(joiner.encode())
        last = first + max(int((text.offsets[first + 1 : first + run + 1] - start < _SAMPLE_BYTES).sum()), 1)
        end, token_end, stops = text.offsets[last], ids.offsets[last], stop_bytes[first][: _SAMPLE_BYTES // STOP_BYTES]
        if end - start > _SAMPLE_BYTES and profile.splits_at_seams and len(stops):
            end, token_end = stops[-1], stop_tokens[first][len(stops) - 1]
        found = np.concatenate([opening[first], ids.values[ids.offsets[first] + first_word[first] : token_end]])
        if not np.array_equal(found, reference.encode_one(text.values[start:end].tobytes())):
            return False
    return True


def _stops(starts: Array, ends: Array, seams: Array) -> Ragged:
    """In each long record, the seam after every STOP_BYTES. They do not depend on the records around it."""
    counts = np.where(ends - starts > _LONG_RECORD_BYTES, (ends - starts - 1) // STOP_BYTES, 0)
    rows = np.repeat(np.arange(len(counts)), counts)
    marks = starts[rows] + (np.arange(len(rows)) - offsets_of(counts)[rows] + 1) * STOP_BYTES
    stops = next_true(seams, marks)
    stops = stops[stops < ends[rows]]
    stops = stops[np.diff(stops, prepend=-1) > 0]
    return Ragged(np.searchsorted(stops, np.append(0, ends)), stops)
