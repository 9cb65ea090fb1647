"""Carry word marks from characters over to tokens, and write them in one of the three `wwm` forms."""

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, offsets_of, slices
from corpus_assets.arrays.utf8 import HAN, is_character
from corpus_assets.engine import TokenizerTraits
from corpus_assets.steps.tokenize.engines import Engine, Transformers
from corpus_assets.steps.words.vocabulary import Vocabulary


def continuing_tokens(
    texts: Ragged, ids: Ragged, marks: Array, engine: Engine, plain: Transformers, traits: TokenizerTraits
) -> Array:
    """Return whether each token of the blocks begins with a character that continues a word.

    `marks` says the same for each byte of the texts. A word that was too long for a block starts anew in the next.
    """
    is_han = is_character(texts.values, HAN)
    han = np.flatnonzero(is_han)
    continuing = np.zeros(len(ids.values), bool)
    continuing[_token_positions(texts, ids, han, engine, traits)] = marks[han]
    first_tokens = ids.offsets[:-1] + len(traits.prefix)
    # Only a listed word has marks on other characters. The blocks that hold one are tokenized again, for offsets.
    other_marks = np.flatnonzero(marks & ~is_han)
    for block in np.unique(np.searchsorted(texts.offsets, other_marks, "right") - 1):
        on_tokens = _marks_by_offsets(texts[block], Ragged(texts.offsets, marks)[block], plain)
        continuing[first_tokens[block] : first_tokens[block] + len(on_tokens)] = on_tokens
    continuing[first_tokens] = False
    return continuing


def _marks_by_offsets(text: Array, marks: Array, plain: Transformers) -> Array:
    """Return the mark on the first character of each token of a text."""
    on_characters: Array = marks[text & 0xC0 != 0x80]
    offsets = plain.tokenizer.encode(text.tobytes().decode()).offsets
    return on_characters[[start for start, _ in offsets]]


def _token_positions(texts: Ragged, ids: Ragged, han: Array, engine: Engine, traits: TokenizerTraits) -> Array:
    """Return the position of each Chinese character's one token, without tokenizing the blocks again."""
    if not len(han):
        return han
    # The characters that the vocabulary knows, and their tokens, come in the same order.
    characters = slices(texts.values, han, han + 3 + (texts.values[han] >= 0xF0)).to_strings().dictionary_encode()
    own_ids = engine.encode(Ragged.from_arrow(characters.dictionary)).values
    is_known = np.zeros(traits.vocabulary_size, bool)
    is_known[own_ids[own_ids != traits.unknown_id]] = True
    known = is_known[own_ids][characters.indices.to_numpy()]
    positions = np.zeros(len(han), np.int64)
    positions[known] = np.flatnonzero(is_known[ids.values])

    # An UNK could be anything, so its position is counted from the character before it, or from the block's start.
    unknown = np.flatnonzero(~known)
    blocks = np.searchsorted(texts.offsets, han[unknown], "right") - 1
    follows = (unknown > 0) & (han[unknown - 1] >= texts.offsets[blocks])
    gaps = engine.encode(slices(texts.values, np.where(follows, han[unknown - 1], texts.offsets[blocks]), han[unknown]))
    origins = np.where(follows, positions[unknown - 1], ids.offsets[blocks] + len(traits.prefix))
    first_of_run = np.maximum.accumulate(np.where(follows & ~known[unknown - 1], 0, np.arange(len(unknown))))
    positions[unknown] = origins[first_of_run] + gaps.offsets[1:] - gaps.offsets[first_of_run]
    return positions


def sidecar(ids: Ragged, continuing: Array, vocabulary: Vocabulary) -> dict[str, pa.Array]:
    kinds = np.where(vocabulary.is_special, -1, vocabulary.is_piece).astype(np.int8)
    return {"segment_info": Ragged(ids.offsets, kinds[ids.values] | continuing).to_lists()}


def vocab(ids: Ragged, continuing: Array, vocabulary: Vocabulary) -> dict[str, pa.Array]:
    marked = np.where(continuing, vocabulary.extended[ids.values], ids.values)
    return {"input_ids": Ragged(ids.offsets, marked).to_lists()}


def chinese_ref(ids: Ragged, continuing: Array, vocabulary: Vocabulary) -> dict[str, pa.Array]:
    positions = np.flatnonzero(continuing)
    counts = np.diff(np.searchsorted(positions, ids.offsets))
    in_block = (positions - np.repeat(ids.offsets[:-1], counts)).astype(np.int32)
    return {"chinese_ref": Ragged(offsets_of(counts), in_block).to_lists()}


# For each value of `wwm`, the function that returns the columns which it adds to a block, or replaces.
FORMS = {"sidecar": sidecar, "vocab": vocab, "chinese_ref": chinese_ref}
