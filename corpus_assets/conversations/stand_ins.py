"""Stand-ins: conversations of a given shape that say nothing but markers.

Where a template puts the markers shows whose each part of its text is, and what it leaves out.
"""

import re
from collections import Counter
from functools import cache
from itertools import count
from typing import NamedTuple

from corpus_assets.conversations.messages import PLAIN_KEYS, REASONING, Conversation, Message
from corpus_assets.conversations.template import UnfitError

CONTENT, THOUGHT, CALL, TOOL = range(4)
_MARKER = re.compile(r"7391(\d{8})(\d)4826")  # digits come through any filter of Jinja unchanged
_NO_MESSAGE = 10**8 - 1


class Turn(NamedTuple):
    role: str
    has_content: bool = True
    calls: int = 0
    has_reasoning: bool = False


_plain_turn = cache(Turn)


class Shape(NamedTuple):
    turns: tuple[Turn, ...]
    tools: int = 0


class Marker(NamedTuple):
    start: int
    end: int
    message: int
    kind: int


def shape_of(conversation: Conversation) -> Shape:
    return Shape(tuple(map(_turn_of, conversation.messages)), len(conversation.tools))


def stand_in(shape: Shape) -> Conversation:
    calls, results = count(), count()

    def call(number: int) -> Message:
        function = {"name": "look", "arguments": {"at": _marker(number, CALL)}}
        return {"id": f"{next(calls):09}", "type": "function", "function": function}

    def message(number: int, turn: Turn) -> Message:
        is_silent = not turn.has_content and (turn.calls or turn.role == "system")
        made: Message = {"role": turn.role, "content": "" if is_silent else _marker(number, CONTENT)}
        if turn.has_reasoning:
            made[REASONING[0]] = _marker(number, THOUGHT)
        if turn.calls:
            made["tool_calls"] = [call(number) for _ in range(turn.calls)]
        return made | {"name": "look", "tool_call_id": f"{next(results):09}"} if turn.role == "tool" else made

    parameters = {"type": "object", "properties": {"at": {"type": "string", "description": "Where."}}, "required": []}
    function = {"name": "look", "description": _marker(_NO_MESSAGE, TOOL), "parameters": parameters}
    tools = [{"type": "function", "function": function}] * shape.tools
    return Conversation([message(number, turn) for number, turn in enumerate(shape.turns)], tools)


def markers_in(text: str) -> list[Marker]:
    return [Marker(*found.span(), int(found[1]), int(found[2])) for found in _MARKER.finditer(text)]


def require_each_message(shape: Shape, markers: list[Marker]) -> None:
    """Refuse a conversation of which a template leaves a whole message out. Its answers would make no sense."""
    written = {marker.message for marker in markers if marker.kind != THOUGHT}
    for number, turn in enumerate(shape.turns):
        if number not in written and turn.calls:
            raise UnfitError("does not write tool calls")
        if number not in written and turn.has_content:
            raise UnfitError(f"leaves out a message of the role {turn.role!r}")


def is_complete(shape: Shape, markers: list[Marker]) -> bool:
    """Return whether a template writes all of a conversation. Many leave out earlier reasoning on purpose."""
    due = Counter({(_NO_MESSAGE, TOOL): shape.tools, (len(shape.turns) - 1, THOUGHT): shape.turns[-1].has_reasoning})
    for number, turn in enumerate(shape.turns):
        due.update({(number, CONTENT): turn.has_content, (number, CALL): turn.calls})
    return due <= Counter((marker.message, marker.kind) for marker in markers)


def _turn_of(message: Message) -> Turn:
    if len(message) == PLAIN_KEYS:
        return _plain_turn(message["role"], message["content"] != "")
    has_reasoning = any(key in message for key in REASONING)
    return Turn(message["role"], message["content"] != "", len(message.get("tool_calls", ())), has_reasoning)


def _marker(message: int, kind: int) -> str:
    return f"7391{message:08}{kind}4826"
