"""Reading the records of a `SplitChunk`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, Joined, Ragged, read_table
from corpus_assets.conversations.records import are_conversations
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.storage import Store

_ALL = slice(None)


class SplitRecords:
    def __init__(self, store: Store, chunk: SplitChunk) -> None:
        self._store, self._chunk, self._mask = store, chunk, read_table(store, chunk["split_table"])
        kept, valid = self._mask["kept"].to_numpy(), self._mask["valid"].to_numpy()
        self._is_chosen = kept & (valid == (chunk["split"] == "valid"))

    def mask_column(self, name: str) -> Array:
        """Return `bytes`, `opens` or `gap`. The mask repeats these, so that planning need not fetch the text."""
        values: Array = self._mask[name].to_numpy()[self._is_chosen]
        return values

    def document_numbers(self) -> Array:
        """Return the numbers of this split's documents in the table of text."""
        return np.flatnonzero(self._is_chosen[self._mask["opens"].to_numpy()])

    def column(self, name: str) -> pa.Array | None:
        """Return a column of the table of text, if it has that one."""
        table = read_table(self._store, self._chunk["text"])
        return table[name].take(np.flatnonzero(self._is_chosen)) if name in table.column_names else None

    def table(self, numbers: Array) -> pa.Table:
        return read_table(self._store, self._chunk["text"]).take(np.flatnonzero(self._is_chosen)[numbers])

    def are_conversations(self) -> Array:
        chosen: Array = are_conversations(read_table(self._store, self._chunk["text"]))[self._is_chosen]
        return chosen

    def texts(self, numbers: Array | slice = _ALL) -> Ragged:
        texts = read_table(self._store, self._chunk["text"])["text"]
        return Ragged.from_arrow(texts).take(np.flatnonzero(self._is_chosen)[numbers])

    def line_feeds(self) -> Array:
        """Return, for each record, the line feeds after the passage that it follows in this split, or 0."""
        line_feeds = self.mask_column("gap")
        line_feeds[0] = self._chunk["gap"]
        return line_feeds

    def joined(self, joiner: str, for_conversations: str = "") -> Joined:
        """Return the records end to end, in the rows that are tokenized and packed. Conversations may get a text."""
        table, opens = read_table(self._store, self._chunk["text"]), self.mask_column("opens")
        column = pc.if_else(are_conversations(table), for_conversations, table["text"]) if for_conversations else None
        texts = Ragged.from_arrow(table["text"] if column is None else column)
        if not self._chunk["has_lines"]:
            return Joined.of(texts, joiner, opens, self._is_chosen)
        line_feeds, keeps_lines = self.line_feeds(), table["keeps_lines"].to_numpy()[self._is_chosen]
        return Joined.of_lines(texts, joiner, opens & (line_feeds == 0), self._is_chosen, line_feeds, keeps_lines)
