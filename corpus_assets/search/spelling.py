"""Turning token ids back into bytes, many times as fast as decoding. White space is lost, and no search needs it."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from corpus_assets.arrays import Array, Ragged
from corpus_assets.arrays.phrases import BREAK, fold, fold_text
from corpus_assets.storage import Store

_UNKNOWN = "\ufffd".encode()
_LEAST_KNOWN = 0.75  # of a phrase's characters; with fewer, its ids would stand for many other texts too
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# A byte-level BPE writes each printable byte as that character, and numbers the others from U+0100.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = sorted({*range(256)} - {*_PRINTABLE})
_BYTE_LEVEL = dict(enumerate(_UNPRINTABLE, 0x100))


class Vocabulary(NamedTuple):
    """The names of the files that tell what ids mean."""

    definition: str  # a tokenizer.json
    id_map: str | None = None  # a wwm_vocab.json


def spell(store: Store, vocabulary: Vocabulary, ids: Array) -> Ragged:
    """Return the bytes of each token. A special token is a break, and so is an id that the vocabulary lacks."""
    spellings = _spellings(store, vocabulary, str(store.stat(vocabulary.definition)))
    return Ragged.from_arrow(spellings.take(np.minimum(ids.astype(np.uint32), len(spellings) - 1)))


def as_tokenized(store: Store, vocabulary: Vocabulary, phrases: list[str]) -> list[bytes]:
    """Return what a tokenizer makes of phrases, folded. It may strip accents, or lack a rare character."""
    tokenizer, found = Tokenizer.from_str(_definition(store, vocabulary)), []
    tokenizer.no_padding()
    tokenizer.no_truncation()
    for phrase in phrases:
        ids = tokenizer.encode(phrase, add_special_tokens=False).ids
        spelled = spell(store, vocabulary, np.array(ids, np.int64)).values
        text = fold(Ragged(np.array([0, len(spelled)]), spelled)).values.tobytes()
        known = text.replace(_UNKNOWN, b"").decode(errors="ignore")
        if BREAK not in text and len(known) >= _LEAST_KNOWN * len(fold_text(phrase).decode()):
            found.append(text)
    return found


def _definition(store: Store, vocabulary: Vocabulary) -> str:
    with store.open(vocabulary.definition) as file:
        return file.read().decode()


@lru_cache(4)
def _spellings(store: Store, vocabulary: Vocabulary, version: str) -> pa.Array:
    spec = json.loads(_definition(store, vocabulary))
    model, bytes_of = spec["model"], _speller(spec)
    is_unigram = model["type"] == "Unigram"
    ids = [(token, id_) for id_, (token, _) in enumerate(model["vocab"])] if is_unigram else [*model["vocab"].items()]
    ids += store.read_json(vocabulary.id_map)["added_tokens"].items() if vocabulary.id_map else []
    spelled = {id_: bytes_of(token) for token, id_ in ids}
    spelled |= {token["id"]: BREAK if token["special"] else token["content"].encode() for token in spec["added_tokens"]}
    unknown = model["unk_id"] if is_unigram else model["vocab"].get(model["unk_token"])
    if unknown is not None:
        spelled[unknown] = _UNKNOWN
    return pa.array([spelled.get(id_, BREAK) for id_ in range(max(spelled) + 2)], pa.large_binary())


def _speller(spec: dict[str, Any]) -> Callable[[str], bytes]:
    model, is_byte_level = spec["model"], '"ByteLevel"' in json.dumps([spec["pre_tokenizer"], spec["normalizer"]])
    prefix, suffix = (model.get(key) or "" for key in ("continuing_subword_prefix", "end_of_word_suffix"))

    def bytes_of(token: str) -> bytes:
        token = token.removeprefix(prefix).removesuffix(suffix) or token
        if is_byte_level:
            return token.translate(_BYTE_LEVEL).encode("latin-1", errors="replace")
        byte = model.get("byte_fallback") and _BYTE_TOKEN.fullmatch(token)
        return bytes.fromhex(byte[1]) if byte else token.replace("▁", " ").encode()

    return bytes_of
