"""A new vocabulary for the pipeline of a given tokenizer. The library `tokenizers` does the training.

transformers' `train_new_from_iterator` would leave the old ids in a template like Llama 3's, and in the classes that
have ids in their code, such as T5's.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl
from tokenizers import Tokenizer, pre_tokenizers, trainers

from corpus_assets.arrays import Ragged
from corpus_assets.errors import SettingsError

_BATCH_BYTES = 1 << 20

Spec = dict[str, Any]  # the content of a tokenizer.json


class Fit(NamedTuple):
    """How a tokenizer suits a text."""

    bytes_per_token: float
    unknown: float  # the share of the tokens


def require_trainable(name: str, like: Spec) -> None:
    model = like["model"]
    is_byte_level = '"ByteLevel"' in json.dumps([like["normalizer"], like["pre_tokenizer"]])
    has_affixes = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    can_train = {
        "BPE": is_byte_level and not has_affixes,
        "WordPiece": True,
        "Unigram": not model.get("byte_fallback"),  # the trainer would leave the bytes out
    }
    if not can_train.get(model["type"]):
        raise SettingsError(
            f"{name} has a kind of {model['type']} model that cannot be trained here. Choose a byte-level BPE such as "
            "openai-community/gpt2, a WordPiece such as google-bert/bert-base-cased, or a Unigram without byte "
            "fallback such as FacebookAI/xlm-roberta-base."
        )


def train(like: Spec, chat_templates: str, texts: Ragged, size: int) -> Tokenizer:
    """Return a tokenizer of up to so many entries. It keeps the added tokens that are special or in a chat template."""
    added = [token for token in like["added_tokens"] if token["special"] or token["content"] in chat_templates]
    names = [token["content"] for token in added]
    learner = _tokenizer(like | {"added_tokens": [], "post_processor": None})
    try:
        learner.train_from_iterator(_batches(texts, names), _trainer(like["model"], names, size))
    except Exception as error:  # the library has no class of its own
        if "not large enough" not in str(error):
            raise
        raise SettingsError(f"--vocab-size {size} is too small for the characters of this corpus.") from None
    ids = learner.get_vocab()
    if len(ids) > size:
        raise SettingsError(f"--vocab-size {size} is too small: the characters and special tokens take {len(ids):,}.")
    return _tokenizer(
        json.loads(learner.to_str())
        | {
            "added_tokens": [token | {"id": ids[token["content"]]} for token in added],
            "post_processor": _with_ids(like["post_processor"], ids),
        }
    )


def fit_of(spec: Spec, samples: dict[str, Ragged]) -> dict[str, Fit]:
    """Return how a tokenizer suits each of these texts, without the tokens of its template."""
    tokenizer, model, fits = _tokenizer(spec), spec["model"], {}
    tokenizer.encode_special_tokens = True
    unknown_id: Any = tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    for name, texts in samples.items():
        tokens = unknown = 0
        for batch in _batches(texts, []):
            for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=False):
                tokens += len(encoding)
                unknown += encoding.ids.count(unknown_id)
        if tokens:
            fits[name] = Fit(len(texts.values) / tokens, unknown / tokens)
    return fits


def _tokenizer(spec: Spec) -> Tokenizer:
    return Tokenizer.from_str(json.dumps(spec | {"truncation": None, "padding": None}))


def _batches(texts: Ragged, without: list[str]) -> Iterator[list[str]]:
    """Yield the texts in batches. A trainer that met a special token in them could give it a second id."""
    for batch in texts.batches(_BATCH_BYTES):
        strings = pl.Series(batch.to_strings())
        yield (strings.str.replace_many(without, [" "] * len(without)) if without else strings).to_list()


def _trainer(model: Spec, special_tokens: list[str], size: int) -> trainers.Trainer:
    options: dict[str, Any] = {"vocab_size": size, "special_tokens": special_tokens, "show_progress": False}
    if model["type"] == "BPE":
        options["initial_alphabet"] = pre_tokenizers.ByteLevel.alphabet()  # so that no text is unknown
    elif model["type"] == "WordPiece":
        options["continuing_subword_prefix"] = model["continuing_subword_prefix"]
    elif model["unk_id"] is not None:
        options["unk_token"] = model["vocab"][model["unk_id"]][0]
    kinds: dict[str, Any] = {
        "BPE": trainers.BpeTrainer,
        "WordPiece": trainers.WordPieceTrainer,
        "Unigram": trainers.UnigramTrainer,
    }
    trainer: trainers.Trainer = kinds[model["type"]](**options)
    return trainer


def _with_ids(processor: Spec | None, ids: dict[str, int]) -> Spec | None:
    """Return a post-processor whose template has the new ids of its tokens."""
    if not processor:
        return None
    changed: Spec = {key: [processor[key][0], ids[processor[key][0]]] for key in ("cls", "sep") if key in processor}
    if "processors" in processor:
        changed["processors"] = [_with_ids(inner, ids) for inner in processor["processors"]]
    if "special_tokens" in processor:
        changed["special_tokens"] = {
            name: entry | {"ids": [ids[token] for token in entry["tokens"]]}
            for name, entry in processor["special_tokens"].items()
        }
    return processor | changed
