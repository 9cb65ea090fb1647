"""A conversation in the one form that all shapes are read into, which is the one that chat templates take."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

Message = dict[str, Any]
Change = Callable[[str], str]

REASONING = ("reasoning_content", "thinking", "reasoning")  # templates differ in the key that they read
PLAIN_KEYS = 2  # most messages have only a role and a content, and take a short way through each function
INSTRUCTING = ("system", "developer")
_SAID = ("name", *REASONING, "content")
# These are the structure of a tool's schema, and no text of the user's.
_SCHEMA_WORDS = frozenset(
    "type function name description arguments parameters properties required items enum default "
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
    """Return all the text of a conversation, in the order in which `with_strings` meets it.

    >>> call = {"type": "function", "function": {"name": "add", "arguments": {"to": 2}}}
    >>> strings_of(Conversation([{"role": "assistant", "content": "Wait.", "tool_calls": [call]}], []))
    ['Wait.', 'add', 'to: 2']
    """
    messages, tools = conversation
    if not tools and all(len(message) == PLAIN_KEYS and message["role"] != "tool" for message in messages):
        return [message["content"] for message in messages if message["content"]]
    strings: list[str] = []

    def note(string: str) -> str:
        strings.append(string)
        return string

    with_strings(conversation, note)
    return strings


def with_strings(conversation: Conversation, change: Change) -> Conversation:
    """Return a conversation with each string changed: those of its tools, and then those of each message."""
    tools = _changed(conversation.tools, change)
    return Conversation([_changed_message(message, change) for message in conversation.messages], tools)


def everywhere(value: Any, change: Change) -> Any:
    """Return JSON with all its strings changed, even keys and the ids of calls."""
    if isinstance(value, dict):
        return {change(key): everywhere(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [everywhere(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _changed_message(message: Message, change: Change) -> Message:
    new = {**message}
    for key in filter(message.get, _SAID):
        is_result = (message["role"], key) == ("tool", "content")
        new[key] = _changed_result(message[key], change) if is_result else change(message[key])
    if "tool_calls" in message:
        calls = message["tool_calls"]
        new["tool_calls"] = [call | {"function": _changed(call["function"], change)} for call in calls]
    return new


def _changed_result(result: str, change: Change) -> str:
    """Change a tool's result. If it is JSON with escapes, which would hide a phrase, change the strings in it."""
    parsed = None
    with suppress(ValueError, RecursionError):
        parsed = from_json(result) if "\\" in result else None
    if not isinstance(parsed, dict | list):
        return change(result)
    new = _changed(parsed, change)
    return result if new == parsed else json.dumps(new, ensure_ascii=False)


def _changed(value: Any, change: Change) -> Any:
    if isinstance(value, list):
        return [_changed(inner, change) for inner in value]
    if isinstance(value, dict):
        new: dict[str, Any] = {}
        for key, inner in (_changed_entry(*entry, change) for entry in value.items()):
            new[f"{key} {len(new)}" if key in new else key] = inner  # two addresses may have become one marker
        return new
    return _unless_same(value, change(str(value))) if _is_text(value) else value


def _changed_entry(key: str, value: Any, change: Change) -> tuple[str, Any]:
    """Change a key and its value as one string, since a word such as `phone` tells what a number is."""
    if key in _SCHEMA_WORDS or ": " in key or not _is_text(value):
        return _changed(key, change), _changed(value, change)
    new_key, _, new_value = change(f"{key}: {value}").partition(": ")
    return new_key, _unless_same(value, new_value)


def _unless_same(value: Any, new: str) -> Any:
    """Return the new text of a value. A number that has not changed stays a number."""
    return value if new == str(value) else new


def _is_text(value: Any) -> bool:
    return isinstance(value, str | int | float) and value != "" and value not in _SCHEMA_WORDS
