"""Collators that turn rows of blocks into a trainer's batches."""

from corpus_assets.collator.causal import CausalCollator
from corpus_assets.collator.whole_word import WholeWordMaskCollator

__all__ = ["CausalCollator", "WholeWordMaskCollator"]
