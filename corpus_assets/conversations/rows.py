"""Reading a conversation from a row, in any of the common shapes. A row that is wrong raises `ValueError`."""

import json
import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from corpus_assets.conversations.messages import INSTRUCTING, PLAIN_KEYS, REASONING, Conversation, Message
from corpus_assets.engine import Row
from corpus_assets.errors import cut

LISTS = ("messages", "conversations", "conversation")
_SHAPES = [*({key} for key in LISTS), {"instruction", "output"}, {"prompt", "completion"}]
ANSWER_KEYS = frozenset([*LISTS, "output", "completion"])  # any conversation has one
_MEDIA = ("image", "images", "video", "videos", "audio", "audios")
_BESIDE = ("system", "input", "history", "tools", "functions", "chosen", *_MEDIA)
_ROLES = {
    **{role: role for role in (*INSTRUCTING, "user", "assistant", "tool")},
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "model", "bot", "function_call"], "assistant"),
    **dict.fromkeys(["observation", "function", "function_response", "ipython"], "tool"),
}
_SAYING = ("system", "user", "assistant")
_TEXT_PARTS = ("text", "input_text", "output_text")
_ONLY_TEXT = 'and only text is read. Take the row out, or set `on_bad_record = "skip"` under [read].'


def columns_in(names: Collection[str]) -> list[str]:
    """Return those of a table's columns that its conversations are in. There are none if it has no such shape."""
    keys = {key for shape in _SHAPES if shape <= {*names} for key in shape}
    return [name for name in names if name in keys or name in _BESIDE] if keys else []


def conversation_in(row: Row) -> Conversation | None:
    """Return a row's conversation, or None if it has none of the shapes.

    >>> conversation_in({"instruction": "Add.", "input": "1 2", "output": "3"}).messages
    [{'role': 'user', 'content': 'Add.\\n\\n1 2'}, {'role': 'assistant', 'content': '3'}]
    """
    turns = _turns_in(row)
    if turns is None:
        return None
    _refuse_media(row)
    messages = [*map(_message, turns)]
    if row.get("chosen") and not (messages and messages[-1]["role"] == "assistant"):
        raise ValueError("it is preference data, whose answer is in 'chosen'. Add that to its turns.")
    if _string(row.get("system")) and not (messages and messages[0]["role"] in INSTRUCTING):
        messages.insert(0, _message({"role": "system", "content": row["system"]}))
    tools = _tools(row)
    if tools:
        _remove_padding(messages, tools)
    return Conversation(messages, tools)


def _turns_in(row: Row) -> list[Any] | None:
    lists = [turns for key in LISTS if key in row and (turns := as_turns(row[key])) is not None]
    if any(lists):
        return next(filter(None, lists))
    if _has_pair(row, "instruction", "output"):
        return _alpaca_turns(row)
    if _has_pair(row, "prompt", "completion"):
        return _completion_turns(row["prompt"], row["completion"])
    return [] if lists else None


def _has_pair(row: Row, asked: str, answered: str) -> bool:
    """Return whether a row has both keys. In a table that holds several shapes, those of the others are both null."""
    return asked in row and answered in row and (row[asked], row[answered]) != (None, None)


def as_turns(value: Any) -> list[Any] | None:
    turns = _parsed(value)
    if not isinstance(turns, list):
        return None
    first = _parsed(turns[0]) if turns else {"role": None}
    return turns if isinstance(first, dict) and ("role" in first or "from" in first) else None


def _alpaca_turns(row: Row) -> list[Message]:
    question = "\n\n".join(filter(None, (_string(row.get(key)) for key in ("instruction", "input"))))
    exchanges = [*_listed(row.get("history")), [question, row["output"]]]
    if not all(isinstance(exchange, list) and len(exchange) == 2 for exchange in exchanges):
        raise ValueError("its 'history' is not a list of pairs, each a question and its answer.")
    roles = ("user", "assistant")
    return [{"role": role, "content": said} for pair in exchanges for role, said in zip(roles, pair, strict=True)]


def _completion_turns(prompt: Any, completion: Any) -> list[Any]:
    # A string is taken for turns only if both are, since an answer may well be JSON.
    are_turns = as_turns(prompt) and as_turns(completion)

    def turns(value: Any, role: str) -> list[Any]:
        found = as_turns(value) if are_turns or isinstance(value, list) else None
        return found or [{"role": role, "content": value}]

    return [_object(turn, "a turn") | {"weight": 0} for turn in turns(prompt, "user")] + turns(completion, "assistant")


def _refuse_media(fields: Row) -> None:
    for key in fields:
        if key in _MEDIA and fields[key]:
            raise ValueError(f"its conversation comes with {key!r}, {_ONLY_TEXT}")


def _message(turn: Any) -> Message:
    if (
        type(turn) is dict
        and len(turn) == PLAIN_KEYS
        and turn.get("role") in _SAYING
        and type(turn.get("content")) is str
    ):
        return {"role": turn["role"], "content": turn["content"]}
    turn = _object(turn, "a turn")
    _refuse_media(turn)
    named = str(turn.get("role") or turn.get("from") or "").strip().lower()
    if named not in _ROLES:
        raise ValueError(
            f"a turn has the unknown role {cut(named, 40)!r}. The roles are system, user, assistant and tool. "
            "If the row is no conversation, set `text_column` under [read]."
        )
    if not turn.keys() & {"content", "value", "tool_calls", "function_call", *REASONING}:
        raise ValueError(f"a turn of the {_ROLES[named]} has no 'content' or 'value'.")
    content = turn["value"] if turn.get("content") is None and "value" in turn else turn.get("content")
    message: Message = {"role": _ROLES[named], "content": ""}
    message |= {key: _string(turn[key]) for key in ("name", "tool_call_id") if turn.get(key)}
    message |= {key: _string(turn[key]) for key in [key for key in REASONING if turn.get(key)][:1]}
    calls = _listed(turn.get("tool_calls") or turn.get("function_call"))
    if named == "function_call":
        calls += _listed(content)
    elif parts := _parts_in(content, message["role"]):
        calls += _add_parts(message, parts)
    else:
        message["content"] = "" if content == [] and message["role"] != "tool" else _string(content)
    if calls:
        message["tool_calls"] = [*map(_call, calls)]
    if message["role"] == "assistant" and 0 in (turn.get("weight"), turn.get("loss_weight")):
        message["weight"] = 0
    return message


def _parts_in(content: Any, role: str) -> list[Any]:
    """Return the parts of some content, if it has those. An object or a tool's result may be JSON of its own."""
    if isinstance(content, list) and role != "tool":
        return content
    parts = content if isinstance(content, list) else [content]
    kinds = (part.get("type") if isinstance(part, dict) else None for part in parts)
    return parts if all(kind in (*_TEXT_PARTS, *_MEDIA, "image_url") for kind in kinds) else []


def _add_parts(message: Message, parts: list[Any]) -> list[Any]:
    """Add the text and the reasoning of some parts to a message, and return their tool calls."""
    calls = []
    for part in parts:
        fields = {"text": part} if isinstance(part, str) else _object(part, "a part of a turn")
        kind = fields.get("type") or ("text" if "text" in fields else "")
        said = fields.get("text") or fields.get("value") or fields.get(str(kind))
        if kind in _TEXT_PARTS:
            message["content"] += _string(said)
        elif kind in REASONING:
            message[REASONING[0]] = message.get(REASONING[0], "") + _string(said)
        elif kind == "tool_call":
            calls += _listed(said)
        else:
            raise ValueError(f"a turn has a part of the type {cut(str(kind), 40)!r}, {_ONLY_TEXT}")
    return calls


def _call(given: Any) -> Message:
    """Return a tool call. Arguments that come as a string are parsed, or a template would encode them twice."""
    call = _object(given, "a tool call")
    function = _object(call.get("function") or call, "a tool call")
    if not isinstance(function.get("name"), str):
        raise ValueError("a tool call has no 'name'.")
    arguments = _object(function.get("arguments") or function.get("parameters") or {}, "a tool call's 'arguments'")
    identity = {"id": _string(call["id"])} if call.get("id") else {}
    return identity | {"type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _tools(row: Row) -> list[Any]:
    given = row.get("tools") or row.get("functions")
    if not given:
        return []
    tools = [_without_nulls(_object(tool, "a tool")) for tool in _listed(given)]
    if row.get("messages") and row.get("tools"):  # they are as the template is meant to get them
        return tools
    return [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]


def _remove_padding(messages: list[Message], tools: list[Any]) -> None:
    """Remove the null arguments that a call's tool does not have. They are those of other calls, added by Arrow."""
    declared = {}
    for tool in tools:
        with suppress(KeyError, TypeError):
            function = tool.get("function", tool)
            declared[function["name"]] = {*function["parameters"]["properties"]}
    for function in (call["function"] for message in messages for call in message.get("tool_calls", ())):
        keys, arguments = declared.get(function["name"], function["arguments"]), function["arguments"].items()
        function["arguments"] = {key: value for key, value in arguments if value is not None or key in keys}


def _without_nulls(schema: Any) -> Any:
    """Return a tool's schema without the null keys that Arrow adds. A null may be meant as a `default` or a `const`."""
    if isinstance(schema, dict):
        meant = (key for key in schema if schema[key] is not None or key in ("default", "const"))
        return {key: _without_nulls(schema[key]) for key in meant}
    return [*map(_without_nulls, schema)] if isinstance(schema, list) else schema


def _string(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):  # pandas writes NaN for a missing value
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _listed(value: Any) -> list[Any]:
    parsed = _parsed(value)
    return [*parsed] if isinstance(parsed, list) else [parsed] if parsed else []


def _object(value: Any, what: str) -> Row:
    parsed = _parsed(value)
    if not isinstance(parsed, dict):
        raise ValueError(f"{what} is not a JSON object, but {cut(_string(value), 40)!r}.")
    return parsed


def _parsed(value: Any) -> Any:
    """Return the JSON in a string, as tables hold what has no fixed columns. Any other value stays as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value
