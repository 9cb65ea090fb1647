"""Finding the line of a text that each line of its rewritten form came from."""

from collections import defaultdict
from functools import cache
from itertools import accumulate, chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, read_table
from corpus_assets.steps.base.text import TextManifest, TextStep
from corpus_assets.storage import Store

_REACH = 200  # how many lines are compared with one that has changed
_CHANCE = 0.1  # lines that share less than this are not alike, and the first one that is free is taken


def lines_before_rewriting(store: Store, texts: list[TextManifest], chunk: int, starts: Array, lines: Array) -> Array:
    """Return where lines of rewritten records stood in the cleaned ones. Each counts from the start of its record.

    `texts` are the manifests of the steps that hold text, and `starts` has the `line` of each record in this chunk.
    """
    if len(texts) == 1 or not texts[0].parts[chunk]["has_lines"]:
        return lines
    tables = [read_table(store, text.parts[chunk]["key"]) for text in texts]

    def aligned(text: TextManifest, old: str, new: str) -> list[int]:
        step = text.partition.step
        assert isinstance(step, TextStep)
        return step.lines_left(old, text.parts[chunk]) or original_lines(old, new)

    @cache
    def originals(start: int) -> list[list[int]]:
        rows = [table.slice(int(table["line"].to_numpy().searchsorted(start)), 1).to_pylist()[0] for table in tables]
        changes = zip(texts[1:], pairwise(row["text"] for row in rows), strict=True)
        return [aligned(text, *change) for text, change in changes]

    def original(start: int, line: int) -> int:
        for numbers in reversed(originals(start)):
            line = numbers[line]
        return line

    moved, originals_of_lines = np.flatnonzero(np.isin(starts, _changed(tables[0], tables[-1], starts))), lines.copy()
    originals_of_lines[moved] = [*map(original, starts[moved].tolist(), lines[moved].tolist())]
    return originals_of_lines


def _changed(cleaned: pa.Table, rewritten: pa.Table, starts: Array) -> Array:
    """Return the starts of those records that keep their lines, and whose text is not as it was cleaned."""
    starts = np.unique(starts)
    before, after = (table.take(table["line"].to_numpy().searchsorted(starts)) for table in (cleaned, rewritten))
    changed: Array = starts[pc.and_(before["keeps_lines"], pc.not_equal(before["text"], after["text"])).to_numpy()]
    return changed


def original_lines(old: str, new: str) -> list[int]:
    """Return for each line of `new` the number of its line in `old`.

    A line that both texts have equally often is taken as unchanged. Each other line comes from the most similar one
    that lies between its unchanged neighbours.

    >>> original_lines("Menu\\nA red fox[1] ran.\\nShare\\n\\nThe end.", "A red fox ran.\\n\\nThe end.")
    [1, 1, 4]
    """
    before, after = ([line.strip() for line in text.split("\n")] for text in (old, new))
    was, now = _positions(before), _positions(after)
    unchanged = (zip(now[line], was[line], strict=True) for line in now if len(now[line]) == len(was[line]))
    found, changed, done = dict(chain(*unchanged)) | {len(after): len(before)}, list[int](), -1
    for at in sorted([*chain(*now.values()), len(after)]):
        if at not in found:
            changed.append(at)
            continue
        if changed:
            between = [one for one in range(done + 1, found[at]) if before[one]] or [max(done, 0)]
            chosen = _most_similar([before[one] for one in between], [after[one] for one in changed])
            found.update(zip(changed, (between[one] for one in chosen), strict=True))
        changed, done = [], found[at]
    # A blank line goes with the line before it.
    return [*accumulate(range(len(after)), lambda last, at: found.get(at, last), initial=0)][1:]


def _positions(lines: list[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for at, line in enumerate(lines):
        if line:
            positions[line].append(at)
    return positions


def _most_similar(old: list[str], new: list[str]) -> list[int]:
    """Return an ascending index of `old` for each new line. If there are too few old lines, some serve twice."""
    pairs, chosen, step = [*map(_pairs, old)], list[int](), int(len(old) >= len(new))
    for at, own in enumerate(map(_pairs, new)):
        first, last = chosen[-1] + step if chosen else 0, len(old) - 1 - step * (len(new) - 1 - at)
        shares = [len(own & one) / len(own | one) for one in pairs[first : min(last, first + _REACH) + 1]]
        chosen.append(first + (shares.index(max(shares)) if max(shares) > _CHANCE else 0))
    return chosen


def _pairs(line: str) -> set[tuple[str, str]]:
    return {*pairwise(f" {line}")}
