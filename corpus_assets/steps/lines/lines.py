"""The lines of a chunk's records: which of them may be boilerplate, and the text that is left without some.

A near copy stays whole and is left to MinHash. That is a record in which repeated paragraphs make up most of a long
text.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import WHITESPACE, Array, offsets_of
from corpus_assets.arrays.documents import hashes_of
from corpus_assets.arrays.ngrams import are_among, owners
from corpus_assets.steps.read.text.markup import code_spans
from corpus_assets.steps.sensitive.plain import values_in

_CODE = r"^(?: {4}|\t)|[{};]\s*$"
# Indented code, a heading, a table's row, no letter, or the first or last line of PEM.
_STRUCTURE = r"^(?: {4}|\t|\s*(?:#{1,6} |\|)|\P{L}*$)|-----(?:BEGIN|END) "
_CODE_SHARE = 1 / 3  # of a document's lines
_PARAGRAPH_BYTES, _ARTICLE_BYTES, _COPIED_SHARE = 80, 1000, 0.75


@dataclass(frozen=True)
class Lines:
    texts: pa.Array  # of the records
    lines: pa.Array
    records: Array  # the record of each line

    @classmethod
    def of(cls, texts: pa.Array) -> "Lines":
        split = pc.split_pattern(texts, "\n")
        return cls(texts, split.flatten(), owners(split.offsets.to_numpy()))

    @cached_property
    def trimmed(self) -> pa.Array:
        return pc.utf8_trim(self.lines, WHITESPACE)

    @cached_property
    def is_filled(self) -> Array:
        return np.asarray(pc.binary_length(self.trimmed)) > 0

    def hashes(self, chosen: Array) -> Array:
        """Return a hash of each chosen line, without the white space around it."""
        return hashes_of(self.trimmed.filter(chosen), 0)

    def are_prose(self, opens: Array) -> Array:
        """Return which lines are neither code nor markup. `opens` marks the records that begin a document."""
        lines, documents = pl.Series(self.lines), (np.cumsum(opens) - 1)[self.records]
        is_fenced = self._are_in_blocks("```|~~~", lambda text: code_spans(text, "markdown"))
        # Redaction knows a private key only as a whole, so none of its lines may be removed, or shown as a common one.
        is_key = self._are_in_blocks(r"PRIVATE\sKEY", lambda text: (one[:2] for one in values_in(text, ["secret"])))
        is_outside = self.is_filled & ~is_fenced & ~is_key
        code = np.bincount(documents, is_outside & lines.str.contains(_CODE).to_numpy())
        is_code = code >= _CODE_SHARE * np.bincount(documents, is_outside)
        found: Array = is_outside & ~is_code[documents] & ~lines.str.contains(_STRUCTURE).to_numpy()
        return found

    def are_in(self, other: "Lines") -> Array:
        """Return which lines the same record of `other` has too."""
        own, others = (hashes_of(one.trimmed, 0) + one.records.astype(np.uint64) for one in (self, other))
        return are_among(own, others)

    def are_near_copies(self, is_repeated: Array) -> Array:
        """Return which records consist mostly of repeated paragraphs. They are an article that was fetched often."""
        sizes = np.asarray(pc.binary_length(self.trimmed))
        whole, copied = (
            np.bincount(self.records, own, len(self.texts))
            for own in (sizes, sizes * (is_repeated & (sizes >= _PARAGRAPH_BYTES)))
        )
        found: Array = copied >= np.maximum(_COPIED_SHARE * whole, _ARTICLE_BYTES)
        return found

    def without(self, goes: Array) -> pa.Array:
        """Return the texts without these lines. Of the blank lines around them, the first run stays.

        >>> lines = Lines.of(pa.array(["a\\n\\nMENU\\n\\nb\\nMENU\\nc"], pa.large_string()))
        >>> lines.without(np.asarray(pc.equal(lines.lines, "MENU"))).to_pylist()
        ['a\\n\\nb\\nc']
        """
        is_first = np.diff(self.records, prepend=-1) > 0
        runs = np.cumsum(~self.is_filled & np.append(True, self.is_filled[:-1]))
        runs_before = np.maximum.accumulate(runs * ((self.is_filled & ~goes) | is_first))
        stays = np.where(self.is_filled, ~goes, runs <= runs_before + 1)
        offsets = offsets_of(np.bincount(self.records[stays], minlength=len(self.texts)))
        kept = pa.LargeListArray.from_arrays(offsets, self.lines.filter(stays))
        return pc.binary_join(kept, pa.scalar("\n", self.texts.type))

    def _are_in_blocks(self, sign: str, spans: Callable[[str], Iterable[tuple[int, int]]]) -> Array:
        """Return which lines are part of a span of several. Only the records that match `sign` are searched."""
        found = np.zeros(len(self.lines), bool)
        for record in pl.Series(self.texts).str.contains(sign).arg_true():
            text, line, position = self.texts[record].as_py(), int(np.searchsorted(self.records, record)), 0
            for start, end in spans(text):
                line, position = line + text.count("\n", position, start), start
                if more := text[start:end].rstrip().count("\n"):
                    found[line : line + more + 1] = True
        return found
