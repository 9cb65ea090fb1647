"""Make batches for a masked language model, with whole words masked anew each time."""

import os
import re
import sys
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from corpus_assets.collator.batches import IGNORED, Array, ReturnTensors, as_int64, as_tensors, padded, token_mask
from corpus_assets.steps.words.vocabulary import PIECE, Vocabulary

Form = Literal["sidecar", "vocab", "chinese_ref"]

_SPAN_WEIGHTS = [6 / 11, 3 / 11, 2 / 11]  # ERNIE's, for spans of 1, 2 and 3 words
_CHINESE_PIECE = re.compile(PIECE + "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]")
_UNMARKED_LIMIT = 16  # so many pairs of adjacent Chinese characters with no mark mean that the marks are lost
_COLUMNS: dict[Form, str] = {"sidecar": "segment_info", "chinese_ref": "chinese_ref"}


class WholeWordMaskCollator:
    """A collator that pads blocks of any `wwm` form, and masks whole words in them, differently at each call.

    It chooses words up to `probability` of each block's tokens. A chosen word becomes [MASK] tokens (80%), becomes
    random tokens (10%) or stays (10%). With `spans`, it chooses runs of 1 to 3 words, as for ERNIE.
    It detects `form` from the columns unless you give it. For `transformers.Trainer`, set
    `remove_unused_columns=False`, or the word marks are dropped before they get here.

    For validation, pass the blocks through `fix_masks`.
    """

    def __init__(
        self,
        tokenizer: Any,
        probability: float = 0.15,
        *,
        spans: bool = False,
        seed: int | None = None,
        form: Form | None = None,
        pad_to_multiple_of: int = 1,
        return_tensors: ReturnTensors = "pt",
    ) -> None:
        ids = tokenizer.get_vocab()
        if None in (tokenizer.mask_token_id, tokenizer.pad_token_id) or not any(t.startswith(PIECE) for t in ids):
            raise ValueError("Whole-word masking needs a WordPiece tokenizer with [MASK] and [PAD], such as BERT's.")
        if not 0 < probability <= 1 or pad_to_multiple_of < 1:
            raise ValueError("`probability` must be above 0 and at most 1, and `pad_to_multiple_of` at least 1.")
        if return_tensors not in ("pt", "np") or form not in (None, "vocab", *_COLUMNS):
            raise ValueError("`return_tensors` is 'pt' or 'np', and `form` is 'sidecar', 'vocab' or 'chinese_ref'.")
        self.probability, self.spans, self.seed, self.form = probability, spans, seed, form
        self.pad_to_multiple_of, self.return_tensors = pad_to_multiple_of, return_tensors
        self.tokenizer = tokenizer  # Trainer saves it with the model
        self._mask_id, self._pad_id = tokenizer.mask_token_id, tokenizer.pad_token_id
        specials = set(tokenizer.all_special_ids)
        self._vocabulary = Vocabulary(ids, max(ids.values()) + 1, specials - {tokenizer.unk_token_id})
        self._replacements = np.sort([i for t, i in ids.items() if i not in specials and not _CHINESE_PIECE.match(t)])
        self._random: tuple[int, np.random.Generator] | None = None

    @staticmethod
    def fix_masks(block: Mapping[str, Any]) -> dict[str, Any]:
        """Return the block with a `mask_seed`, so that it gets the same masks in any batch, process and run."""
        return {**block, "mask_seed": zlib.crc32(as_int64(block["input_ids"]).tobytes())}

    def __call__(self, blocks: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if not len(blocks):  # a rank that has no rows takes part in the step with padding, which gets no label
            blocks = [{"input_ids": [self._pad_id] * 2, "segment_info": [-1, -1], "chinese_ref": []}]
        present = token_mask(blocks, self.pad_to_multiple_of)
        marked = padded(blocks, "input_ids", present, self._pad_id)
        if marked.max() >= len(self._vocabulary.plain):
            raise ValueError(f"Id {marked.max()} is not this tokenizer's. Use the one that the blocks were built with.")
        plain = self._vocabulary.plain[marked].astype(np.int64)
        maskable = present & ~self._vocabulary.is_special[plain]
        starts = maskable & ~self._continuing(blocks, marked, plain, present)
        # A word cannot go on from the edge, or from a special token.
        starts[:, 0] = maskable[:, 0]
        starts[:, 1:] |= maskable[:, 1:] & ~maskable[:, :-1]

        if "mask_seed" in blocks[0]:
            inputs, labels = plain.copy(), np.full_like(plain, IGNORED)
            for row, block in enumerate(blocks):
                tokens = np.s_[row : row + 1, : len(block["input_ids"])]
                random = np.random.default_rng(int(block["mask_seed"]))
                inputs[tokens], labels[tokens] = self._mask(plain[tokens], maskable[tokens], starts[tokens], random)
        else:
            inputs, labels = self._mask(plain, maskable, starts, self._generator())
        batch = {"input_ids": inputs, "attention_mask": present.astype(np.int64), "labels": labels}
        return as_tensors(batch, self.return_tensors)

    def _mask(self, plain: Array, maskable: Array, starts: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """Return the inputs and the labels for rows of plain ids, given which tokens start a word."""
        if self.spans:
            _merge_into_spans(starts, maskable, random)
        units = np.cumsum(starts, axis=1) - 1 + np.arange(len(plain))[:, None] * plain.shape[1]
        sizes = np.bincount(units[maskable], minlength=plain.size).reshape(plain.shape)
        chosen = maskable & _choose(sizes, self.probability, random).ravel()[units]

        draws = random.random(plain.size, np.float32)[units[chosen]]
        others = self._replacements[random.integers(len(self._replacements), size=len(draws))]
        inputs = plain.copy()
        inputs[chosen] = np.select([draws < 0.8, draws < 0.9], [self._mask_id, others], plain[chosen])
        return inputs, np.where(chosen, plain, IGNORED)

    def _continuing(self, blocks: Sequence[Mapping[str, Any]], marked: Array, plain: Array, present: Array) -> Array:
        form = self.form or next((form for form, column in _COLUMNS.items() if column in blocks[0]), None)
        continuing: Array = self._vocabulary.is_piece[marked]
        if form is None and (marked != plain).any():
            self.form = "vocab"
        elif form is None:
            chinese = self._vocabulary.extended[plain] != plain
            if (chinese[:, 1:] & chinese[:, :-1]).sum() >= _UNMARKED_LIMIT:
                raise _marks_are_missing("This Chinese text has no word marks")
        elif form != "vocab" and _COLUMNS[form] not in blocks[0]:
            raise _marks_are_missing(f"The blocks have no column {_COLUMNS[form]!r}")
        elif form == "sidecar":
            continuing = padded(blocks, "segment_info", present, -1) == 1
        elif form == "chinese_ref":
            for row, block in zip(continuing, blocks, strict=True):
                row[as_int64(block["chinese_ref"])] = True
        return continuing

    def _generator(self) -> np.random.Generator:
        """Return this worker's generator. Each epoch, a DataLoader gives it a fresh copy of `self` but a new seed."""
        worker = sys.modules["torch"].utils.data.get_worker_info() if "torch" in sys.modules else None
        worker_seed = worker.seed if worker else 0
        if self._random is None or self._random[0] != worker_seed:
            entropy = None if self.seed is None else [self.seed, worker_seed, int(os.environ.get("RANK", "0"))]
            self._random = worker_seed, np.random.default_rng(entropy)
        return self._random[1]


def _merge_into_spans(starts: Array, maskable: Array, random: np.random.Generator) -> None:
    rows, columns = np.nonzero(starts)
    opens = np.zeros(3 * len(rows) + 1, bool)
    opens[np.cumsum(random.choice([1, 2, 3], len(rows), p=_SPAN_WEIGHTS))] = True
    starts[rows, columns] = opens[: len(rows)] | (columns == 0) | ~maskable[rows, columns - 1]


def _choose(sizes: Array, probability: float, random: np.random.Generator) -> Array:
    """Choose words or spans as BERT does: visit those of a row in random order, and take all that fit its budget."""
    order = random.permuted(np.broadcast_to(np.arange(sizes.shape[1]), sizes.shape), axis=1)
    waiting = np.take_along_axis(sizes, order, axis=1)
    # Rounding at random keeps the share in short blocks. One unit is always taken, or the loss would be NaN.
    budget = (sizes.sum(axis=1, keepdims=True) * probability + random.random((len(sizes), 1))).astype(np.int64)
    budget = np.maximum(budget, sizes.min(axis=1, keepdims=True, where=sizes > 0, initial=sizes.shape[1]))
    taken = np.zeros(sizes.shape, bool)
    while (waiting := waiting * (waiting <= budget)).any():
        fits = (np.cumsum(waiting, axis=1) <= budget) & (waiting > 0)
        budget -= (waiting * fits).sum(axis=1, keepdims=True)
        taken |= fits
        waiting[fits] = 0
    chosen = np.empty_like(taken)
    np.put_along_axis(chosen, order, taken, axis=1)
    return chosen


def _marks_are_missing(problem: str) -> ValueError:
    return ValueError(
        f"{problem}. With transformers.Trainer, set remove_unused_columns=False in TrainingArguments. "
        "If the dataset was built without `wwm`, build it with; to mask single characters, pass form='vocab'."
    )
