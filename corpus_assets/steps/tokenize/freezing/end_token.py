"""Choose the token that closes a document."""

from typing import Any

from corpus_assets.config import Branch
from corpus_assets.errors import SettingsError

# A chat model's `eos_token` ends a turn. Its base model saw another token between documents.
TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<|eot|>", "<end_of_turn>", "<|end|>", "<|return|>")
_DOCUMENT_ENDS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>")


def end_token_id(tokenizer: Any, branch: Branch) -> int | None:
    """Return the id of `end_token`, or else of the token that closed documents in pretraining, if there is one."""
    vocabulary: dict[str, int] = tokenizer.get_vocab()
    if (asked := branch.end_token) is not None:
        if asked not in (vocabulary if isinstance(asked, str) else vocabulary.values()):
            examples = ", ".join(map(repr, tokenizer.all_special_tokens[:5])) or "none"
            raise SettingsError(f"`end_token`: {branch.name} has no token {asked!r}. Its special tokens: {examples}.")
        return vocabulary[asked] if isinstance(asked, str) else asked
    is_for_chat = tokenizer.eos_token in TURN_ENDS and "eos_token" not in branch.options
    tokens = [*(_DOCUMENT_ENDS if is_for_chat else ()), tokenizer.eos_token, tokenizer.sep_token]
    return next((vocabulary[token] for token in tokens if token in vocabulary), None)
