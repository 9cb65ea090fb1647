"""Freeze a tokenizer: make one self-contained tokenizer.json, and check that it gives the same ids."""

import json
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np
import xxhash
from tokenizers.normalizers import BertNormalizer

from corpus_assets.arrays import Ragged
from corpus_assets.config import Branch
from corpus_assets.engine.traits import TokenizerTraits, unspellable_name
from corpus_assets.errors import SettingsError
from corpus_assets.steps.tokenize.engines import Transformers
from corpus_assets.steps.tokenize.freezing.end_token import end_token_id
from corpus_assets.steps.tokenize.freezing.probing import probes, with_shortcuts
from corpus_assets.steps.words.vocabulary import PIECE

_NO_LIMIT = 10**9  # transformers gives a huge model_max_length for "unknown"


def freeze(tokenizer: Any, branch: Branch) -> tuple[str, TokenizerTraits]:
    """Return the tokenizer.json and the traits with which a worker can run a tokenizer without transformers."""
    definition, traits, expected = _describe(tokenizer, branch)
    del tokenizer  # two copies of a large vocabulary would be the build's peak of memory
    plain = Transformers(definition)
    rows = plain.encode(Ragged.from_texts([*expected])).to_lists().to_pylist()
    if [[*traits.prefix, *row, *traits.suffix] for row in rows] != [*expected.values()]:
        raise SettingsError(
            f"{branch.name} does not give the ids that its own tokenizer.json gives, so its output could not "
            "be exact. If it has BPE dropout or Python code of its own, use a copy without."
        )
    return definition, with_shortcuts(traits, plain, branch, [*expected])


def lower_case_if_needed(tokenizer: Any, branch: Branch) -> bool:
    """Switch `do_lower_case` on if the vocabulary has no capitals and `options` does not set it.

    Return whether it was switched on. Without it, bert-base-chinese takes every word with a capital for unknown.
    """
    normalizer = tokenizer.backend_tokenizer.normalizer
    if "do_lower_case" in branch.options or not isinstance(normalizer, BertNormalizer) or normalizer.lowercase:
        return False
    vocabulary = tokenizer.get_vocab().keys()
    normalizer.lowercase = vocabulary >= {*ascii_lowercase} and vocabulary.isdisjoint(ascii_uppercase)
    return bool(normalizer.lowercase)


def _describe(tokenizer: Any, branch: Branch) -> tuple[str, TokenizerTraits, dict[str, list[int]]]:
    """Return the tokenizer.json, traits that allow no shortcut yet, and the ids of the probe texts."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise SettingsError(f"{branch.name} is not a fast tokenizer. Choose one that has a tokenizer.json.")
    spec = json.loads(tokenizer.backend_tokenizer.to_str())
    spec |= {"truncation": None, "padding": None, "post_processor": None}
    added = [token["content"] for token in spec["added_tokens"]]
    specials = [token["content"] for token in spec["added_tokens"] if token["special"]]
    if not branch.parse_special_tokens:
        _disable_special_tokens(spec)
    definition = json.dumps(spec, ensure_ascii=False)

    def reference(texts: list[str], **options: Any) -> Any:
        split = not branch.parse_special_tokens
        return tokenizer(texts, split_special_tokens=split, truncation=False, verbose=False, **options)

    template = reference(["a"], return_special_tokens_mask=True)
    ids, own = template["input_ids"][0], np.flatnonzero(np.array(template["special_tokens_mask"][0]) == 0)
    if not len(own):
        raise SettingsError(f"{branch.name} gives no token for the text 'a'. Is its vocabulary missing?")
    suffix = ids[own[-1] + 1 :]
    end = end_token_id(tokenizer, branch)
    is_closed = end in suffix or (branch.end_token is None and tokenizer.sep_token_id in suffix)
    closing = suffix if is_closed or end is None else [end]
    traits = TokenizerTraits(
        digest=xxhash.xxh3_128_hexdigest(definition.encode()),
        engine="transformers",
        prefix=ids[: own[0]],
        suffix=suffix,
        end=() if is_closed else None if end is None else (end,),
        end_token=tokenizer.convert_ids_to_tokens(closing[-1]) if closing else None,
        is_encoder=(tokenizer.mask_token is not None and bool(suffix))
        or not (tokenizer.eos_token or branch.end_token is not None),
        special_ids=tuple(sorted(set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})),
        is_wordpiece=spec["model"]["type"] == "WordPiece" and spec["model"]["continuing_subword_prefix"] == PIECE,
        # A byte-level BPE calls some token unknown, often its end token, but never gives it for unknown text.
        unknown_id=None if spec["model"].get("unk_token", True) is None else tokenizer.unk_token_id,
        vocabulary_size=max(tokenizer.get_vocab().values()) + 1,
        max_length=tokenizer.model_max_length if tokenizer.model_max_length < _NO_LIMIT else None,
        splits_at_joiner=False,
        splits_at_spaces=False,
        split_points="spaces",
    )
    # A Unigram model in transformers finds special tokens in plain text, and the frozen one must not.
    differing = specials if spec["model"]["type"] == "Unigram" else []
    texts = [text for text in probes(added) if not any(special in text for special in differing)]
    return definition, traits, dict(zip(texts, reference(texts)["input_ids"], strict=True))


def _disable_special_tokens(spec: dict[str, Any]) -> None:
    """Make special tokens impossible to spell, because a tokenizer.json cannot hold `split_special_tokens`."""
    model, kept = spec["model"], []
    for token in spec["added_tokens"]:
        if token["special"] and model["type"] != "Unigram" and token["content"] in model["vocab"]:
            continue
        # The others are renamed, not removed, since added tokens take their ids from their order.
        if token["special"]:
            token["content"] = unspellable_name(str(token["id"]))
            token["normalized"] = False
            if model["type"] == "Unigram" and token["id"] < len(model["vocab"]):
                model["vocab"][token["id"]][0] = token["content"]
        kept.append(token)
    spec["added_tokens"] = kept
