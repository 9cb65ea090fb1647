"""The ids and the loss mask of conversations, from their text in segments.

A frozen tokenizer finds no special token in any text. So this one has more added tokens, with random names, which take
the place of the template's. Each conversation is then tokenized whole, as `apply_chat_template` does it.
"""

import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from corpus_assets.arrays import Array, Ragged, offsets_of, slices
from corpus_assets.errors import SettingsError

Encode = Callable[[Ragged], Ragged]


class ChatVocabulary:
    """`definition` is the tokenizer.json to encode with, and `size` counts its ids."""

    def __init__(self, frozen: str, added_tokens: Sequence[dict[str, Any]], size: int) -> None:
        spec, self._nonce = json.loads(frozen), f"\x01{secrets.token_hex(6)}"
        special = [token for token in added_tokens if token["special"]]
        self._names = {token["content"]: f"{self._nonce}{number:05}" for number, token in enumerate(special)}
        spec["added_tokens"] += [
            token | {"id": size + number, "content": self._names[token["content"]], "special": False}
            for number, token in enumerate(special)
        ]
        self.definition, self.size = json.dumps(spec, ensure_ascii=False), size + len(special)
        self.names, self._first_name = [*self._names.values()], size
        self._real_ids = np.array([token["id"] for token in special], np.int32)
        self._widths = _widths(spec, self.size)

    def texts(self, segments: Sequence[str], disguises: Mapping[str, str]) -> Ragged:
        """Return segments as they are encoded: with names for the template's tokens, and typed ones as text again."""
        table = self._names | {disguise: token for token, disguise in disguises.items()}
        longest_first = dict(sorted(table.items(), key=lambda pair: -len(pair[0])))
        texts = pl.Series(segments, dtype=pl.String).str.replace_many(longest_first, leftmost=True)
        return Ragged.from_arrow(texts.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()))

    def encode(self, segments: Ragged, counts: Array, encode: Encode) -> tuple[Ragged, Array]:
        """Return the ids of conversations that have so many segments each, and their masks end to end.

        A token is learned if any part of it is.
        """
        firsts = offsets_of(counts)
        texts = Ragged(segments.offsets[firsts], segments.values)
        ids = encode(texts)
        owners = np.repeat(np.arange(len(counts)), counts)
        learned = np.flatnonzero(((np.arange(len(segments)) - firsts[owners]) % 2 == 1) & (segments.lengths > 0))

        edges = offsets_of(self._widths[ids.values])
        places = segments.offsets[np.stack([learned, learned + 1], axis=1).ravel()]
        found = self._among_tokens(places, np.repeat(owners[learned], 2), texts, ids, edges, encode)
        changes = np.zeros(len(ids.values) + 1, np.int8)
        np.add.at(changes, np.searchsorted(edges, found[::2], "right") - 1, 1)
        np.add.at(changes, np.minimum(np.searchsorted(edges, found[1::2]), ids.offsets[owners[learned] + 1]), -1)
        return self.real(ids), (np.cumsum(changes[:-1], dtype=np.int8) > 0).view(np.int8)

    def real(self, ids: Ragged) -> Ragged:
        """Return ids with the special tokens in the place of their names."""
        values, named = ids.values.astype(np.int32), np.flatnonzero(ids.values >= self._first_name)
        values[named] = self._real_ids[values[named] - self._first_name]
        return Ragged(ids.offsets, values)

    def _among_tokens(
        self, places: Array, owners: Array, texts: Ragged, ids: Ragged, edges: Array, encode: Encode
    ) -> Array:
        """Return where bytes of the texts lie among the `edges` of their tokens.

        The fast engines give no offsets. But a special token is found in the text and in the ids alike, and the little
        text from there to a place is as wide when it is tokenized alone.
        """
        in_text = np.array([found.start() for found in re.finditer(self._nonce.encode(), texts.values.data)], np.int64)
        in_ids = np.flatnonzero(ids.values >= self._first_name)
        if len(in_text) != len(in_ids):
            raise SettingsError("The tokenizer does not find its own special tokens in what its chat template writes.")
        before = np.searchsorted(in_text, places)
        starts = np.maximum(np.append(0, in_text)[before], texts.offsets[owners])
        first_tokens = np.maximum(np.append(0, in_ids)[before], ids.offsets[owners])
        leads = slices(texts.values, starts, places).to_bytes().dictionary_encode()
        lead_ids = encode(Ragged.from_arrow(leads.dictionary))
        widths = np.diff(offsets_of(self._widths[lead_ids.values])[lead_ids.offsets])
        found: Array = edges[first_tokens] + widths[leads.indices.to_numpy()]
        return found


def _widths(spec: dict[str, Any], size: int) -> Array:
    """Return the length of each token as the vocabulary spells it. However a text is cut, those add up alike."""
    model, widths = spec["model"], np.ones(size, np.int32)
    is_unigram = model["type"] == "Unigram"
    ids = {token: id_ for id_, (token, _) in enumerate(model["vocab"])} if is_unigram else model["vocab"]
    ids = ids | {token["content"]: token["id"] for token in spec["added_tokens"]}
    widths[[*ids.values()]] = [*map(len, ids)]
    return np.maximum(widths, 1)
