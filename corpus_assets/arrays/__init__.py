"""Texts and token ids as flat NumPy and Arrow buffers, and the tables that tasks store. Importing it loads Arrow."""

from corpus_assets.arrays.joined import Joined
from corpus_assets.arrays.ragged import Array, Ragged, join_rows, offsets_of, positions_of, slices
from corpus_assets.arrays.tables import read_table, write_table
from corpus_assets.arrays.utf8 import WHITESPACE

__all__ = [
    "WHITESPACE", "Array", "Joined", "Ragged", "join_rows", "offsets_of", "positions_of", "read_table", "slices",
    "write_table",
]  # fmt: skip
