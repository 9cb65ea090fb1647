"""Where the documents of a batch begin, in the form that flash attention and state-space kernels take."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from corpus_assets.collator.batches import Array
from corpus_assets.prepared import is_dispatching


def boundaries(positions: Array) -> dict[str, Any]:
    """Return transformers' arguments for the documents that these positions count through, with the rows end to end.

    >>> boundaries(np.array([[0, 1, 0], [0, 1, 2]]))["cu_seq_lens_q"].tolist()
    [0, 2, 3, 6]
    """
    edges = np.append(np.flatnonzero(positions == 0), positions.size).astype(np.int32)
    lengths = np.diff(edges)
    longest = int(lengths.max())
    documents = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return {
        "cu_seq_lens_q": edges,
        "cu_seq_lens_k": edges,
        "max_length_q": longest,
        "max_length_k": longest,
        "seq_idx": documents.reshape(positions.shape),
    }


class PackedBatch(dict[str, Any]):
    """A batch of tensors that adds the boundaries of its documents, and keeps them right when accelerate dispatches it.

    accelerate slices each tensor as if it had one entry for each row, and calls the batch's type on the result. True
    boundaries always outnumber the rows, so those that do not are worked out again.
    """

    def __init__(self, entries: Mapping[str, Any]) -> None:
        super().__init__(entries)
        torch = import_module("torch")
        positions: Any = self.get("position_ids")
        if not torch.is_tensor(positions):
            return
        if len(self.get("cu_seq_lens_q", ())) <= len(positions):
            for name, value in boundaries(positions.cpu().numpy()).items():
                self[name] = value if isinstance(value, int) else torch.from_numpy(value).to(positions.device)
        # Only tensors can be sent to other processes. Elsewhere, an integer saves each layer a wait for the GPU.
        if is_dispatching() and torch.distributed.is_initialized():
            for name in ("max_length_q", "max_length_k"):
                if isinstance(self[name], int):
                    self[name] = torch.tensor([self[name]], device=positions.device)

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedBatch, (dict(self),)  # a DataLoader's worker may not know that its batches are dispatched
