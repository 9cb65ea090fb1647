"""Byte-level BPE on a very long text, window by window. On one long word, BPE is slow and takes much memory.

A run of tokens is what BPE gives for its text exactly if each two neighbours are what it gives for theirs. So where two
overlapping windows have the same tokens, the one can be joined to the other, even inside a word. That also needs a
pre-tokenizer that decides by the nearest characters alone, as GPT-2's does.

Under any other tokenizer, a run without a space is tokenized in one call, so time and memory grow faster than its
length.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from corpus_assets.arrays import Array, offsets_of

WINDOW_BYTES, OVERLAP_BYTES = 1 << 14, 1 << 10


def looks_only_near(spec: dict[str, Any]) -> bool:
    """Return whether a tokenizer.json takes the text as it is, and cuts it only where the kind of character changes."""
    is_near = (spec["pre_tokenizer"] or {}).items() >= {"type": "ByteLevel", "add_prefix_space": False}.items()
    strips = any(token["lstrip"] or token["rstrip"] for token in spec["added_tokens"])
    return is_near and not strips and spec["normalizer"] is None


def encode_in_windows(text: bytes, encode: Callable[[bytes], Array], token_bytes: Array) -> Array:
    """Return `encode(text)`. Where a window cannot be joined to the next, it is made longer until it can."""
    data = np.frombuffer(text, np.uint8)

    def window(start: int, size: int) -> tuple[Array, int]:
        end = min(start + size, len(text))
        while end < len(text) and data[end] & 0xC0 == 0x80:
            end += 1
        return encode(text[start:end]), end

    found, agreed, start, size = [], np.zeros(0, int), 0, WINDOW_BYTES
    ids, end = window(start, size)
    while end < len(text):
        edges = start + offsets_of(token_bytes[ids])
        if edges[-1] != end:  # the vocabulary lacks a byte, so positions are unknown
            return encode(text)
        far, near = np.searchsorted(edges, [end - OVERLAP_BYTES, end - OVERLAP_BYTES // 2])
        cut = far + int((data[edges[far:]] & 0xC0 != 0x80).argmax())  # the first token there to begin a character
        following, following_end = window(int(edges[cut]), WINDOW_BYTES)
        is_long_enough = edges[near] - edges[cut] >= OVERLAP_BYTES // 4
        if is_long_enough and edges[near] < end and np.array_equal(ids[cut:near], following[: near - cut]):
            found.append(ids[:cut])
            agreed = ids[cut:near]
            ids, start, end, size = following, int(edges[cut]), following_end, WINDOW_BYTES
        else:
            ids, end = window(start, size := 2 * size + 1)
            if not np.array_equal(ids[: len(agreed)], agreed):  # what was joined before no longer holds
                return encode(text)
    return np.concatenate([*found, ids])
