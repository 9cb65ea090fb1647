"""Read a dataset of blocks in a training run. This package needs only NumPy and pyarrow."""

from corpus_assets.loader.batches import Loader

__all__ = ["Loader"]
