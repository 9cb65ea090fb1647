"""Running a chat template as transformers does, without the seconds and the memory that its import takes."""

import json
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from corpus_assets.conversations.chat_format import ChatFormat
from corpus_assets.conversations.messages import PLAIN_KEYS, REASONING, Conversation, Message
from corpus_assets.errors import SettingsError, cut

# They stand around what a template marks as generated. No stored text has half a surrogate pair.
MARK_START, MARK_END = "\ud800", "\ud801"
_OF_A_DICT = frozenset(dir(dict))
_OF_A_LOOP = frozenset(["first", "last", "index", "index0"])


class UnfitError(Exception):
    """A template cannot write a conversation, or not so that its turns can be told. The words follow its name."""


class Template:
    def __init__(self, chat_format: ChatFormat) -> None:
        environment = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _refuse, "strftime_now": _no_date, "documents": None}
        environment.globals |= dict(chat_format.named_tokens)
        try:
            self._compiled = environment.from_string(chat_format.template)
        except jinja2.TemplateSyntaxError as error:
            raise SettingsError(f"The chat template {chat_format.name}, line {error.lineno}: {error.message}") from None
        self._globals = {**environment.globals, "add_generation_prompt": False}
        self.named_tokens = dict(chat_format.named_tokens)

    def render(self, conversation: Conversation, **options: bool) -> str:
        variables = self._globals | arguments_of(conversation) | options
        try:
            return "".join(self._compiled.root_render_func(self._compiled.new_context(variables, shared=True)))
        except Exception as error:  # a template may raise all that Python can
            raise UnfitError(f"fails with {cut(str(error), 200)!r}") from None


def arguments_of(conversation: Conversation) -> dict[str, Any]:
    """Return what a template is given. Llama's takes an empty list of tools for some."""
    turns = conversation.messages
    messages = [turn if len(turn) == PLAIN_KEYS else _with_each_name_of_reasoning(turn) for turn in turns]
    return {"messages": messages, "tools": conversation.tools or None}


def _with_each_name_of_reasoning(message: Message) -> Message:
    names = (key for key in REASONING if key in message)
    return next((message | dict.fromkeys(REASONING, message[key]) for key in names), message)


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Give `message.role` and `loop.last` at once. Jinja's way to them takes most of a template's time."""
        if type(obj) is dict and attribute not in _OF_A_DICT:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is LoopContext and attribute in _OF_A_LOOP:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class _Generation(Extension):
    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        start, end = (nodes.Output([nodes.Const(mark)]) for mark in (MARK_START, MARK_END))
        return nodes.Scope([start, *body, end]).set_lineno(line)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _no_date(pattern: str) -> NoReturn:
    _refuse("the format of strftime_now must be written out in its call")
