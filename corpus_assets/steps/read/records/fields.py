"""Finds the text among the fields of a record, and words the advice for a record that has it elsewhere."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from corpus_assets.conversations.messages import Conversation
from corpus_assets.conversations.rows import ANSWER_KEYS, LISTS, as_turns, conversation_in
from corpus_assets.errors import BadRecordError, cut

CHAT = 'It holds chat turns. Give each conversation as one row, such as {"messages": [turn, turn]}.'
_TEXT_NAMES = ("text", "body", "content", "contents", "article", "document", "story", "paragraphs")
_TITLE_NAMES = ("title", "headline")
_TURN_KEYS = ({"role", "content"}, {"from", "value"})
_ROLES = ("system", "developer", "user", "assistant", "tool", "human", "gpt", "model")


def texts_of(record: dict[str, Any], text_column: str | list[str], filled: set[str] | None = None) -> list[str]:
    """Return the texts of a record: each string at a path, or the strings at a list of paths as one text.

    A record may lack some of the paths in a list. Those for which it has a value are added to `filled`.

    >>> texts_of({"data": [{"text": "one"}, {"text": "two"}]}, "data[].text")
    ['one', 'two']
    >>> texts_of({"title": "A", "note": None, "doc": {"body": "B"}}, ["title", "note", "lead", "doc.body"])
    ['A\\n\\nB']
    """
    is_joined, paths = isinstance(text_column, list), [text_column] if isinstance(text_column, str) else text_column
    found: dict[str, list[Any]] = {}
    for path in paths:
        with suppress(KeyError):
            values = _values_at(record, f"{path}[]" if is_joined else path)
            found[path] = [value for value in values if value is not None or not is_joined]
    if not found:
        raise ValueError(f"it has no key {paths[-1]!r} {advice(record, text_column)}")
    if wrong := [path for path, values in found.items() if not all(isinstance(value, str) for value in values)]:
        raise ValueError(f"{wrong[0]!r} is not a string {advice(record, text_column)}")
    if filled is not None:
        filled.update(path for path, values in found.items() if values)
    texts = [*chain(*found.values())]
    return ["\n\n".join(filter(None, map(str.strip, texts)))] if is_joined else texts or [""]


def conversation_of(record: dict[str, Any], text_column: str | list[str]) -> Conversation | None:
    """Return the conversation of a record that has no text."""
    if ANSWER_KEYS.isdisjoint(record):
        return None
    paths = [text_column] if isinstance(text_column, str) else text_column
    for path in paths:
        if path in LISTS and as_turns(record.get(path)):
            continue
        with suppress(KeyError):
            if any(isinstance(value, str) and value.strip() for value in _values_at(record, f"{path}[]")):
                return None
    return conversation_in(record)


def listed(record: dict[str, Any], noun: str = "keys") -> str:
    return f"(its {noun}: {', '.join(repr(cut(key, 40)) for key in list(record)[:20]) or 'none'})."


def advice(record: dict[str, Any], text_column: str | list[str], noun: str = "keys") -> str:
    """Return the end of a message: the keys of a record, and the `text_column` that would fit it."""
    keys = listed(record, noun)
    if is_chat(record):
        return f"{keys} {CHAT}"
    if (fitting := _fitting_column(record)) and fitting != text_column:
        return f"{keys} Set `text_column = {json.dumps(fitting, ensure_ascii=False)}` under [read]."
    return f"{keys} Mend it, or set `text_column` under [read]."


def no_text_column(line: int, path: str, row: dict[str, Any], text_column: str | list[str]) -> BadRecordError:
    return BadRecordError(line, f"it has no column {path!r} {advice(row, text_column, 'columns')}")


def is_chat(value: Any) -> bool:
    """Return whether a value is a chat turn, or holds chat turns and no text of its own."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(is_chat, value[:1]))
    if any(keys <= value.keys() for keys in _TURN_KEYS):
        return str(value.get("role", value.get("from"))).lower() in _ROLES
    return not any(isinstance(value.get(name), str) for name in _TEXT_NAMES) and any(map(is_chat, value.values()))


def _values_at(value: Any, path: str) -> Iterator[Any]:
    """Yield the values at a path. It enters lists on its way, but a last list only after `[]`. Keys may hold dots."""
    if isinstance(value, list) and path:
        for element in value:
            yield from _values_at(element, path)
    elif not path.replace("[]", "") or value is None:
        yield value
    elif isinstance(value, dict):
        keys = (key for key in (path, path.removesuffix("[]")) if key in value)
        key = next(keys, None) or re.split(r"\.|\[\]", path)[0]
        yield from _values_at(value[key], path.removeprefix(key).removeprefix("[].").removeprefix("."))
    else:
        raise KeyError(path)


def _strings(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for element in value[:1]:
            yield from _strings(element, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings(inner, f"{path}.{key}" if path else key)


def _fitting_column(record: dict[str, Any]) -> str | list[str] | None:
    """Suggest a `text_column`: the string named like a text, or else the only one, after the title if there is one.

    Among other strings, such as an instruction and its answer, the choice is the user's.
    """
    strings = {path: text for path, text in _strings(record) if len(path) < 100}
    titles = [path for path in strings if path.lower() in _TITLE_NAMES]
    others = [path for path in strings if path not in titles]
    named = [path for path in others if path.rpartition(".")[2].removesuffix("[]").lower() in _TEXT_NAMES]
    if named:
        body = max(named, key=lambda path: len(strings[path]))
    elif len(others) == 1 and _is_words(strings[others[0]]):
        body = others[0]
    else:
        return None
    return [titles[0], body] if titles else body


def _is_words(text: str) -> bool:
    """Return whether a string may be prose, unlike a URL, a hash or a number."""
    return " " in text or text.isalpha() or not text.isascii()
