"""Freezing a tokenizer: one self-contained tokenizer.json, and a profile of what is safe to do with it."""

import json
from typing import Any

import numpy as np
import xxhash

from corpus_assets.errors import SettingsError
from corpus_assets.settings import Branch
from corpus_assets.stages.engines import Transformers
from corpus_assets.stages.probing import probes, with_shortcuts
from corpus_assets.stages.profile import Profile, unspellable_name
from corpus_assets.stages.ragged import Ragged
from corpus_assets.stages.vocabulary import PIECE

_NO_LIMIT = 10**9  # transformers gives a huge model_max_length for "unknown"


def freeze(tokenizer: Any, branch: Branch) -> tuple[str, Profile]:
    """Turn a transformers tokenizer into what a worker can run without transformers."""
    definition, profile, expected = _describe(tokenizer, branch)
    del tokenizer  # with a large vocabulary, two at once would be a build's peak of memory
    plain = Transformers(definition)
    rows = plain.encode(Ragged.from_texts([*expected])).to_lists().to_pylist()
    if [[*profile.prefix, *row, *profile.suffix] for row in rows] != [*expected.values()]:
        raise SettingsError(
            f"{branch.name} does not give the ids that its own tokenizer.json gives, so its output could not "
            "be exact. If it has BPE dropout or Python code of its own, use a copy without."
        )
    return definition, with_shortcuts(profile, plain, branch, [*expected])


def _describe(tokenizer: Any, branch: Branch) -> tuple[str, Profile, dict[str, list[int]]]:
    """Its definition, a profile that allows no shortcut, and the ids that it gives the probes."""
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
    end_ids = [id_ for id_ in (tokenizer.eos_token_id, tokenizer.sep_token_id) if id_ is not None]
    profile = Profile(
        digest=xxhash.xxh3_128_hexdigest(definition.encode()),
        engine="transformers",
        prefix=ids[: own[0]],
        suffix=suffix,
        end=() if set(end_ids) & set(suffix) else tuple(end_ids[:1]) or None,
        special_ids=tuple(sorted(set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})),
        is_wordpiece=spec["model"]["type"] == "WordPiece" and spec["model"]["continuing_subword_prefix"] == PIECE,
        unknown_id=tokenizer.unk_token_id,
        vocabulary_size=max(tokenizer.get_vocab().values()) + 1,
        max_length=tokenizer.model_max_length if tokenizer.model_max_length < _NO_LIMIT else None,
        splits_at_joiner=False,
        splits_at_seams=False,
        seams="spaces",
    )
    # A Unigram model in transformers finds special tokens in plain text, and the frozen one must not.
    differing = specials if spec["model"]["type"] == "Unigram" else []
    texts = [text for text in probes(added) if not any(special in text for special in differing)]
    return definition, profile, dict(zip(texts, reference(texts)["input_ids"], strict=True))


def _disable_special_tokens(spec: dict[str, Any]) -> None:
    """Make special tokens impossible to spell. `split_special_tokens` would be lost in the JSON."""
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
