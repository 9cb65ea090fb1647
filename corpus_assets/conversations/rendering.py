"""From a conversation to its text, cut where the parts that are learned begin and end.

A special token that a message spells is *disguised* while the template runs, so any that the text then has is the
template's own.
"""

import secrets
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from corpus_assets.conversations import GUIDE
from corpus_assets.conversations.chat_format import ChatFormat
from corpus_assets.conversations.grammar import Grammar, any_of
from corpus_assets.conversations.messages import Conversation, everywhere, is_answer
from corpus_assets.conversations.stand_ins import (
    Shape,
    Turn,
    is_complete,
    markers_in,
    require_each_message,
    shape_of,
    stand_in,
)
from corpus_assets.conversations.template import MARK_END, MARK_START, Template, UnfitError
from corpus_assets.conversations.turns import ByGrammar, ByMarks, Cut
from corpus_assets.errors import SettingsError

_SHAPES_KEPT = 1024
_EXCHANGE = Shape((Turn("user"), Turn("assistant")))


class Rendered(NamedTuple):
    segments: list[str]  # every second one is learned, and the first and the last are not
    is_complete: bool = True
    problem: str | None = None  # why it has no text


class Renderer:
    """`disguises` has what stands for each token that a message spells."""

    def __init__(self, chat_format: ChatFormat, special: Collection[str], added: Collection[str]) -> None:
        self._template, self._train_on = Template(chat_format), chat_format.train_on
        try:
            self._finder = None if self._train_on == "all" else self._choose_finder(special, added)
        except UnfitError as error:
            raise SettingsError(
                f"The chat template {chat_format.name} {error}. No loss mask is guessed: set `chat_template` to one "
                f'that does not, or that has {{% generation %}} marks, or set `train_on = "all"`. See {GUIDE}.'
            ) from None
        tokens, nonce = {*special, *(self._finder.anchors if self._finder else ())}, secrets.randbelow(10**20)
        self.disguises = {token: f"{nonce:020}{number:06}" for number, token in enumerate(tokens)}
        self._typed = any_of(tokens)
        self._of_shape = lru_cache(_SHAPES_KEPT)(self._study)

    def render(self, conversation: Conversation, spells_a_token: bool) -> Rendered:
        try:
            text = self._template.render(conversation)
            cut, is_whole = self._of_shape(shape_of(conversation))
            segments = cut(self._disguised(conversation, text) if spells_a_token else text)
        except UnfitError as error:
            return Rendered([""], problem=str(error))
        return Rendered(self._only_learned(segments, conversation) if self._finder else segments, is_whole)

    def undisguised(self, text: str) -> str:
        for token, disguise in self.disguises.items():
            text = text.replace(disguise, token)
        return text

    def _choose_finder(self, special: Collection[str], added: Collection[str]) -> ByGrammar | ByMarks:
        if MARK_START in self._template.render(stand_in(_EXCHANGE)):
            return ByMarks(special)
        return ByGrammar(Grammar(self._template, special, added))

    def _study(self, shape: Shape) -> tuple[Cut, bool]:
        """Return how to cut the conversations of a shape, and whether their text has all that they say."""
        text = self._template.render(stand_in(shape))
        markers = markers_in(text)
        require_each_message(shape, markers)
        return self._finder(shape, text) if self._finder else _all_learned, is_complete(shape, markers)

    def _disguised(self, conversation: Conversation, text: str) -> str:
        def disguise(string: str) -> str:
            return self._typed.sub(lambda found: self.disguises[found[0]], string)

        disguised = self._template.render(Conversation(*everywhere([*conversation], disguise)))
        if self.undisguised(disguised) != text:
            raise UnfitError("acts on a special token that a message spells, so that cannot stay text")
        return disguised

    def _only_learned(self, segments: list[str], conversation: Conversation) -> list[str]:
        """Move each turn that is not learned into the segment before it."""
        are_learned = [is_answer(message) for message in conversation.messages if message["role"] == "assistant"]
        if all(are_learned) and self._train_on != "last":
            return segments
        last = len(are_learned) - 1 - are_learned[::-1].index(True)
        for number, is_learned in enumerate(are_learned):
            if not is_learned or (self._train_on == "last" and number != last):
                before, turn = segments[2 * number : 2 * number + 2]
                segments[2 * number : 2 * number + 2] = before + turn, ""
        return segments


def _all_learned(text: str) -> list[str]:
    return ["", text.replace(MARK_START, "").replace(MARK_END, ""), ""]
