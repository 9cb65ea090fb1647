"""A conversation in the one form that all shapes are read into, which is the one that chat templates take."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Message = dict[str, Any]
Change = Callable[[str], str]

REASONING = ("reasoning_content", "thinking", "reasoning")  # templates differ in the key that they read
PLAIN_KEYS = 2  # most messages have only a role and a content, and take a short way through each function
INSTRUCTING = ("system", "developer")
_SAID = ("name", *REASONING, "content")
# These are the structure of a tool's schema, and no text of the user's.
_SCHEMA_WORDS = frozenset(
    "type function name description parameters properties required items enum default "
    "object array string number integer boolean null".split()
)


class Conversation(NamedTuple):
    """Each message has a `role` and a string as its `content`. The arguments of a tool call are an object."""

    messages: list[Message]
    tools: list[Any]


def is_answer(message: Message) -> bool:
    """Return whether a message is the assistant's, says something, and is meant to be learned."""
    if message["role"] != "assistant" or "weight" in message:
        return False
    return "tool_calls" in message or bool(message["content"].strip())


def strings_of(conversation: Conversation) -> list[str]:
    """Return all the text of a conversation: that of its tools, and then that of each message.

    >>> call = {"type": "function", "function": {"name": "add", "arguments": {"to": 2}}}
    >>> strings_of(Conversation([{"role": "assistant", "content": "Wait.", "tool_calls": [call]}], []))
    ['Wait.', 'add', 'to', '2']
    """
    strings = [*_leaves(conversation.tools)] if conversation.tools else []
    for message in conversation.messages:
        if len(message) == PLAIN_KEYS and message["content"]:
            strings.append(message["content"])
            continue
        strings += [message[key] for key in _SAID if message.get(key)]
        for call in message.get("tool_calls", ()):
            strings += _leaves([*call["function"].values()])
    return strings


def with_strings(conversation: Conversation, change: Change) -> Conversation:
    """Return a conversation with each of its strings changed, in the order of `strings_of`."""

    def changed_call(call: Message) -> Message:
        return call | {"function": {key: _changed(value, change) for key, value in call["function"].items()}}

    def changed(message: Message) -> Message:
        new = message | {key: change(message[key]) for key in _SAID if message.get(key)}
        return new | {"tool_calls": [*map(changed_call, new["tool_calls"])]} if "tool_calls" in new else new

    tools = _changed(conversation.tools, change)
    return Conversation([*map(changed, conversation.messages)], tools)


def everywhere(value: Any, change: Change) -> Any:
    """Return JSON with all its strings changed, even keys and the ids of calls."""
    if isinstance(value, dict):
        return {change(key): everywhere(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [everywhere(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(key)
            yield from _leaves(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner)
    elif _is_text(value):
        yield str(value)


def _changed(value: Any, change: Change) -> Any:
    if isinstance(value, dict):
        return {_changed(key, change): _changed(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_changed(inner, change) for inner in value]
    if not _is_text(value):
        return value
    new = change(str(value))
    return value if new == str(value) else new


def _is_text(value: Any) -> bool:
    return value is not None and value != "" and value not in _SCHEMA_WORDS
