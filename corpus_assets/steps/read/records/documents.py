"""Groups consecutive records into documents."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpus_assets.arrays import WHITESPACE, Array
from corpus_assets.conversations import MESSAGES
from corpus_assets.steps.read.records.parse import Records


def document_starts(records: Records, rule: str) -> Array:
    """Return a mask of the records that open a document under the `document` rule.

    Only a record and the one before it count, so a file can be cut at a start that was found from its middle.
    """
    kind, _, argument = rule.partition(":")
    starts = np.full(len(records.texts), kind in ("auto", "record"))
    if kind == "column":
        starts[1:] = [a != b for a, b in zip(records.labels, records.labels[1:], strict=False)]
    elif kind in ("lines", "blank-line"):
        texts = pc.utf8_trim(records.texts[:-1], WHITESPACE)
        ends = pc.binary_length(texts).to_numpy() == 0
        if kind == "lines":
            raw = texts.cast(pa.large_binary()).to_pylist()
            # The train/valid split hashes with XXH3. The same hash here would tie a passage's end to its split.
            ends = ~ends & (np.fromiter(map(xxhash.xxh64_intdigest, raw), np.uint64) % int(argument) == 0)
        starts[1:] = ends
    if records.conversations:  # each is a document
        is_conversation = np.asarray(records.conversations[MESSAGES].is_valid())
        starts[1:] |= is_conversation[1:] | is_conversation[:-1]
    return starts
