"""Finding the assistant's turns in the text that a template wrote for a whole conversation.

Each finder takes the shape of a conversation, and returns a function from its text to that text in *segments*: what
stands before the first turn, that turn, what stands before the next, and so on. Both raise an `UnfitError` in doubt.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

from corpus_assets.conversations.grammar import EMPTY_THOUGHT, Grammar, Opening, any_of
from corpus_assets.conversations.stand_ins import Shape, markers_in
from corpus_assets.conversations.template import MARK_END, MARK_START, UnfitError

Cut = Callable[[str], list[str]]
_UNTOLD = "writes this conversation so that the assistant's turns cannot be told"


class _Place(NamedTuple):
    """Where a turn lies, by the numbers of two anchors among all those of its conversation."""

    first: int
    opening: Opening
    last: int
    closer: str


class ByGrammar:
    """For a stock template. A turn lies between the same anchors in a conversation as in its stand-in."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar, self.anchors = grammar, grammar.anchors
        self._anchor, self._closer = any_of(grammar.anchors), any_of(grammar.closers)

    def __call__(self, shape: Shape, written_stand_in: str) -> Cut:
        numbers = {found.start(): number for number, found in enumerate(self._anchor.finditer(written_stand_in))}
        return partial(self._cut, [*self._places(shape, written_stand_in, numbers)], len(numbers))

    def _places(self, shape: Shape, text: str, numbers: dict[int, int]) -> Iterator[_Place]:
        runs = [[*run] for _, run in groupby(markers_in(text), lambda marker: marker.message)]
        wanted = [number for number, turn in enumerate(shape.turns) if turn.role == "assistant"]
        is_wanted = {*wanted}.__contains__
        if [*filter(is_wanted, (run[0].message for run in runs))] != wanted:
            raise UnfitError(_UNTOLD)
        free = 0  # where the text of earlier messages ends
        for run, limit in zip(runs, [*(run[0].start for run in runs[1:]), len(text)], strict=True):
            if not is_wanted(run[0].message):
                free = run[-1].end
                continue
            starts = {text.rfind(opening.text, free, run[0].start): opening for opening in self._grammar.openings}
            start, closer = max(starts), self._closer.search(text, run[-1].end, limit)
            if not (closer and start in numbers and closer.start() in numbers):
                raise UnfitError(_UNTOLD)
            yield _Place(numbers[start], starts[start], numbers[closer.start()], closer[0])
            free = closer.start()  # the next opening may begin with it

    def _cut(self, places: list[_Place], anchors: int, text: str) -> list[str]:
        positions = [found.start() for found in self._anchor.finditer(text)]
        if len(positions) != anchors:
            raise UnfitError(_UNTOLD)
        edges = [0]
        for first, opening, last, closer in places:
            prompt = opening.prompted.match(text, positions[first], positions[last])
            if not (prompt and text.startswith(closer, positions[last])):
                raise UnfitError(_UNTOLD)
            edges += prompt.end(), positions[last] + len(closer)
        return [text[start:end] for start, end in pairwise([*edges, len(text)])]


class ByMarks:
    """For a template with `{% generation %}`. A turn takes in the token that ends it, and no white space after that."""

    anchors: Collection[str] = ()

    def __init__(self, special: Collection[str]) -> None:
        self._special = tuple(special)
        self._next_token = re.compile(rf"\s*(?:{any_of(special).pattern})")

    def __call__(self, shape: Shape, written_stand_in: str) -> Cut:
        return partial(self._cut, sum(turn.role == "assistant" for turn in shape.turns))

    def _cut(self, turns: int, text: str) -> list[str]:
        segments = re.split(f"[{MARK_START}{MARK_END}]", text.replace(MARK_END + MARK_START, ""))
        if len(segments) != 2 * turns + 1:
            raise UnfitError("does not mark each turn of the assistant once")
        for index in range(1, len(segments), 2):
            turn, both = segments[index].rstrip(), segments[index] + segments[index + 1]
            closer = None if turn.endswith(self._special) else self._next_token.match(both, len(turn))
            end = closer.end() if closer else len(turn)
            start = EMPTY_THOUGHT.match(turn).end()  # type: ignore[union-attr]
            segments[index - 1 : index + 2] = segments[index - 1] + both[:start], both[start:end], both[end:]
        return segments
