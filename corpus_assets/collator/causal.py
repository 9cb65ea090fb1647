"""Make batches for a causal language model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from corpus_assets.collator.batches import IGNORED, Array, ReturnTensors, as_int64, as_tensors, padded, token_mask
from corpus_assets.collator.boundaries import PackedBatch, boundaries


class CausalCollator:
    """A collator that pads blocks, keeps their end tokens in the labels, and restarts positions at each document.

    It returns no `attention_mask`: without one, transformers reads from `position_ids` where documents begin, and
    keeps attention inside each. Flash attention reads that from `cu_seq_lens_q` and its companions.
    `transformers.Trainer` needs `remove_unused_columns=False` to pass `seq_lengths` on. A token whose `loss_mask` is 0
    gets no label.

    >>> batch = CausalCollator(return_tensors="np")([{"input_ids": [7, 8, 0, 9, 0], "seq_lengths": [3, 2]}])
    >>> batch["position_ids"].tolist(), batch["labels"].tolist()
    ([[0, 1, 2, 0, 1]], [[7, 8, 0, -100, 0]])
    """

    def __init__(
        self, tokenizer: Any = None, *, pad_to_multiple_of: int = 1, return_tensors: ReturnTensors = "pt"
    ) -> None:
        if pad_to_multiple_of < 1 or return_tensors not in ("pt", "np"):
            raise ValueError("`pad_to_multiple_of` must be at least 1, and `return_tensors` is 'pt' or 'np'.")
        self.pad_to_multiple_of, self.return_tensors = pad_to_multiple_of, return_tensors
        self.tokenizer = tokenizer  # Trainer saves it with the model
        self._pad_id = getattr(tokenizer, "pad_token_id", None) or 0  # no loss and no document sees the padding

    def __call__(self, blocks: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if not len(blocks):
            return self._without_labels()
        present = token_mask(blocks, self.pad_to_multiple_of)
        ids, starts = padded(blocks, "input_ids", present, self._pad_id), np.zeros(present.shape, np.int64)
        for row, block in zip(starts, blocks, strict=True):
            ends = np.cumsum(_document_lengths(block))
            row[ends[ends < len(row)]] = ends[ends < len(row)]
        positions = np.arange(present.shape[1]) - np.maximum.accumulate(starts, axis=1)
        # A model shifts the labels by one, so a document's first token would be predicted from another document.
        labels = np.where(present & (starts == 0), ids, IGNORED)
        for row, block in zip(labels, blocks, strict=True):
            if "loss_mask" in block:
                row[np.flatnonzero(as_int64(block["loss_mask"]) == 0)] = IGNORED
        batch = {"input_ids": ids, "position_ids": positions, "labels": labels}
        if self.return_tensors == "np":
            return batch | boundaries(positions)
        return PackedBatch(as_tensors(batch, self.return_tensors))

    def _without_labels(self) -> dict[str, Any]:
        """Return a batch of padding, with which a rank that has no rows takes part in a step."""
        batch = self([{"input_ids": [self._pad_id] * 2, "seq_lengths": [2]}])
        batch["labels"][:] = IGNORED
        batch["num_items_in_batch"] = 1  # transformers divides the loss by it, and so gives 0 and not NaN
        return batch


def _document_lengths(block: Mapping[str, Any]) -> Array:
    if "labels" in block and "source" not in block:  # TRL has made them, and has then removed any `loss_mask`
        raise ValueError(
            "The blocks come with 'labels' and without their other columns, so a loss mask would be lost. With TRL, "
            "set dataset_kwargs={'skip_prepare_dataset': True} and remove_unused_columns=False in its arguments."
        )
    if "seq_lengths" in block:
        return as_int64(block["seq_lengths"])
    if "text" in block:  # a compact block is one text
        return np.array([len(block["input_ids"])])
    raise ValueError(
        "The blocks have no column 'seq_lengths', which tells where documents begin. "
        "With transformers.Trainer or TRL, set remove_unused_columns=False in its arguments."
    )
