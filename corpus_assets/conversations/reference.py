"""Comparing the ids and the masks of sampled conversations with what transformers gives for them."""

from typing import Any, TypedDict


class ConversationSample(TypedDict):
    name: str
    arguments: dict[str, Any]  # of `apply_chat_template`
    segments: list[str]
    ids: list[int]
    mask: list[int]


def problem_with(sample: ConversationSample, tokenizer: Any) -> str | None:
    """Return what is wrong with a sample in which no message spells a special token."""
    arguments = {**sample["arguments"]}
    text = tokenizer.apply_chat_template(arguments.pop("messages"), tokenize=False, **arguments)
    if text != "".join(sample["segments"]):
        return "is not written as `apply_chat_template` writes it"
    expected = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    if sample["ids"] != expected["input_ids"]:
        return "has other ids"
    is_learned = [number % 2 for number, segment in enumerate(sample["segments"]) for _ in segment]
    for learned, (start, end) in zip(sample["mask"], expected["offset_mapping"], strict=True):
        # Tokenizers differ in whose offsets the white space around a token is in.
        parts = {is_learned[position] for position in range(start, end) if not text[position].isspace()}
        if parts and learned != max(parts):
            return "has another mask"
    return None
