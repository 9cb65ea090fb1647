"""How a template opens and ends the assistant's turns, as a few stand-ins show it.

A turn is what the model has to generate: from the end of the generation prompt through the token that ends it.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from corpus_assets.conversations.stand_ins import Shape, Turn, markers_in, require_each_message, stand_in
from corpus_assets.conversations.template import Template, UnfitError

_USER, _ANSWER = Turn("user"), Turn("assistant")
_CALL, _RESULT = Turn("assistant", has_content=False, calls=1), Turn("tool")
_EXCHANGES = (_USER, _ANSWER, _USER, _ANSWER)
EMPTY_THOUGHT = re.compile(r"(?:\s*<think>\s*</think>\s*)?")  # a prompt writes it, to switch reasoning off


class Opening(NamedTuple):
    """What stands before each turn. It begins with its `anchor`, which a message cannot spell."""

    anchor: str
    text: str
    prompted: re.Pattern[str]  # it matches the text, and whatever more a generation prompt may have written


class Grammar:
    def __init__(self, template: Template, special: Collection[str], added: Collection[str]) -> None:
        """Raise an `UnfitError` if the turns of a plain conversation cannot be told."""
        self._template, self._special = template, special
        self._added = any_of(token for token in added if token.strip())
        self._units = re.compile(rf"(?s){self._added.pattern}|<[^<>\s]*>|.")

        _, before_first, after_first, before_last, after_last = self._gaps(_EXCHANGES)
        self.closers = self._closers(after_first, after_last)
        self.openings = [self._opening((_USER,), [before_first, before_last])]
        with suppress(UnfitError):  # then conversations with tools are refused, one by one
            _, _, after_call, after_result, _ = self._gaps((_USER, _CALL, _RESULT, _ANSWER))
            self.closers |= self._closers_of_calls(after_call, self._gaps((_USER, _CALL))[-1])
            if self.openings[0].text not in after_result:
                self.openings.append(self._opening((_USER, _CALL, _RESULT), [after_result]))
        self.anchors = self.closers | {opening.anchor for opening in self.openings}

    def _gaps(self, turns: tuple[Turn, ...], **options: bool) -> list[str]:
        """Return what the template writes before each of these messages, and after the last."""
        shape = Shape(turns)
        text = self._template.render(stand_in(shape), **options)
        markers = markers_in(text)
        require_each_message(shape, markers)
        if [marker.message for marker in markers] != [*range(len(turns))]:
            raise UnfitError("does not write each message once, in their order")
        starts, ends = [0, *(marker.end for marker in markers)], [*(marker.start for marker in markers), len(text)]
        return [text[start:end] for start, end in zip(starts, ends, strict=True)]

    def _opening(self, before: tuple[Turn, ...], gaps: list[str]) -> Opening:
        """Return the opening of a turn that follows these messages, given what stood between them and some answers."""
        prompts = [
            self._gaps(before, add_generation_prompt=True)[-1],
            self._gaps(before, add_generation_prompt=True, enable_thinking=False)[-1],
        ]
        if prompts[0] == self._gaps(before)[-1]:  # it has no generation prompt, so the turn begins with the answer
            prompts = []
        shared = self._shared([*prompts, *gaps]).partition("<think>")[0]  # a turn with reasoning goes on otherwise
        if prompts and prompts[0][len(shared) :][:1].isalnum():
            raise UnfitError("opens the assistant's turn in another way than its generation prompt does")
        tokens = [found for found in self._added.finditer(shared) if found[0] in self._special]
        start = tokens[-1].start() if tokens else len(shared) - len(shared.lstrip())
        anchor = tokens[-1][0] if tokens else shared.strip()
        if not anchor:
            raise UnfitError("writes nothing between a question and its answer")
        prompted = any_of(text[start:] for text in [shared, *prompts]).pattern
        return Opening(anchor, shared[start:], re.compile(f"(?:{prompted}){EMPTY_THOUGHT.pattern}"))

    def _closers(self, after_earlier: str, after_last: str) -> set[str]:
        """Return the tokens that end an answer. The last one of a conversation may have its own."""
        earlier, last = self._added.findall(after_earlier), self._added.findall(after_last)
        # An earlier answer may run straight into the token that opens the next turn.
        if not (earlier and last) or (earlier[0] != last[0] and len(earlier) == 1):
            written = self._shared([after_earlier, after_last]).strip()
            found = f"{written!r}, which is no token of the tokenizer" if written else "no token"
            raise UnfitError(f"ends the assistant's turn with {found}, so a model could not learn to stop")
        end_token = self._template.named_tokens.get("eos_token", "")
        is_shared = end_token in self._added.findall(self._shared([after_earlier, after_last]))
        return {end_token} if is_shared else {earlier[0], last[0]}

    def _closers_of_calls(self, after_earlier: str, after_last: str) -> set[str]:
        tokens = self._added.findall(self._shared([after_earlier, after_last]))
        return {*tokens[-1:]} if self.closers.isdisjoint(tokens) else set()

    def _shared(self, texts: list[str]) -> str:
        """Return how all these texts begin, without a part of a token or a tag."""
        columns = zip(*map(self._units.findall, texts), strict=False)
        return "".join(units[0] for units in takewhile(lambda units: len({*units}) == 1, columns))


def any_of(strings: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for the longest of these strings."""
    return re.compile("|".join(map(re.escape, sorted({*strings}, key=lambda string: (-len(string), string)))) or "(?!)")
