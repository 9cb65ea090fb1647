"""Records joined end to end into one text, and divided into the rows that are tokenized and packed.

A row is a record, or one line of plain text that keeps its lines. Each row begins with its *gap*: the line feeds that
stand before it in its file, or else the joiner.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays.ragged import Array, Ragged, joined_text, positions_of
from corpus_assets.arrays.utf8 import follows_blank


@dataclass(frozen=True)
class Joined:
    rows: Ragged
    gaps: Array  # the length of each row's gap, in bytes
    opens: Array  # whether a row begins a document
    records: Array  # the index of each row's record
    has_lines: bool = False

    @classmethod
    def of(cls, records: Ragged, joiner: str, opens: Array | None = None, wanted: Array | None = None) -> "Joined":
        """Join the records, or only the `wanted` ones, with a row for each. By default each is a document."""
        rows = joined_text(records, joiner, wanted)
        opens = np.ones(len(rows), bool) if opens is None else opens
        return cls(rows, np.full(len(rows), len(joiner.encode())), opens, np.arange(len(rows)))

    @classmethod
    def of_lines(
        cls, records: Ragged, joiner: str, opens: Array, wanted: Array, line_feeds: Array, keeps_lines: Array
    ) -> "Joined":
        """Join the `wanted` records, each after its `line_feeds`. One that `keeps_lines` gets a row for each line.

        >>> yes, feeds = np.ones(2, bool), np.array([0, 2])
        >>> text = Joined.of_lines(Ragged.from_texts(["a\\n b", "c"]), " ", feeds == 0, yes, feeds, yes)
        >>> text.rows.to_strings().tolist()
        [' a', '\\n b', '\\n\\nc']
        """
        all_feeds = np.zeros(len(records), np.int64)
        all_feeds[wanted] = line_feeds
        line_feed, gap = (pa.scalar(text.encode(), pa.large_binary()) for text in ("\n", joiner))
        text = joined_text(records, pc.if_else(all_feeds > 0, pc.binary_repeat(line_feed, all_feeds), gap), wanted)
        gaps = gaps_before(line_feeds, joiner)

        feeds = positions_of(ord("\n"), text.values)
        firsts = np.flatnonzero(np.diff(feeds, prepend=-2) > 1)
        cuts, counts = feeds[firsts], np.diff(firsts, append=len(feeds))
        owners = np.searchsorted(text.offsets, cuts, "right") - 1
        inner = (cuts > text.offsets[owners] + gaps[owners]) & keeps_lines[owners] & ~follows_blank(text.values, cuts)
        cuts, counts, owners = cuts[inner], counts[inner], owners[inner]
        return cls(
            Ragged(np.insert(text.offsets, owners + 1, cuts), text.values),
            np.insert(gaps, owners + 1, counts),
            np.insert(opens, owners + 1, False),
            np.insert(np.arange(len(text)), owners + 1, owners),
            has_lines=True,
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def values(self) -> Array:
        return self.rows.values

    @property
    def starts(self) -> Array:
        """Return where each row's own text starts, after its gap."""
        starts: Array = self.rows.offsets[:-1] + self.gaps
        return starts

    @property
    def ends(self) -> Array:
        return self.rows.offsets[1:]

    def lines_in_records(self) -> Array:
        """Return how many lines each row lies below the first of its record."""
        above = np.searchsorted(positions_of(ord("\n"), self.values), self.starts)
        lines: Array = above - above[np.searchsorted(self.records, self.records)]
        return lines


def gaps_before(line_feeds: Array, joiner: str) -> Array:
    return np.where(line_feeds > 0, line_feeds, len(joiner.encode()))
