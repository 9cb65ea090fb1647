"""Look-up tables for whole-word masking. The collator uses them too, so this module imports only NumPy."""

from collections.abc import Iterable, Mapping

import numpy as np

PIECE = "##"


class Vocabulary:
    """A WordPiece vocabulary in which Chinese characters also have an *extended* id, for continuing a word.

    That is the id of the character's `##` form. Forms that the vocabulary lacks get ids from `size` upward, in the
    order of their plain ids, as in PaddleNLP.

    >>> Vocabulary({"[UNK]": 0, "中": 1, "国": 2, "##国": 3}, size=4, special_ids=[]).extended.tolist()
    [0, 4, 3, 3]
    """

    def __init__(self, ids: Mapping[str, int], size: int, special_ids: Iterable[int]) -> None:
        characters = sorted((id_, text) for text, id_ in ids.items() if len(text) == 1 and "\u4e00" <= text <= "\u9fa5")
        lacking = [PIECE + token for _, token in characters if PIECE + token not in ids]
        self.added = {piece: size + number for number, piece in enumerate(lacking)}
        everything = {**ids, **self.added}
        plain_ids = [id_ for id_, _ in characters]

        self.extended = np.arange(size, dtype=np.int32)
        self.extended[plain_ids] = [everything[PIECE + token] for _, token in characters]
        self.plain = np.arange(size + len(lacking), dtype=np.int32)
        self.plain[self.extended[plain_ids]] = plain_ids
        self.is_piece = np.zeros(len(self.plain), bool)
        self.is_piece[[id_ for token, id_ in everything.items() if token.startswith(PIECE) and token != PIECE]] = True
        self.is_special = np.zeros(len(self.plain), bool)
        self.is_special[list(special_ids)] = True
