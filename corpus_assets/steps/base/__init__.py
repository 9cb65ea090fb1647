"""The two kinds of step between reading and the split: those that hold text, and those that drop documents.

To add one, subclass `FilterStep` or `RewriteStep`. docs/extending.md has an example of each.
"""

from corpus_assets.steps.base.drop import DropManifest, DropStep, FilterSection, FilterStep
from corpus_assets.steps.base.rewrite import ConcealStep, RewriteStep
from corpus_assets.steps.base.text import TextManifest, TextStep

__all__ = [
    "ConcealStep",
    "DropManifest",
    "DropStep",
    "FilterSection",
    "FilterStep",
    "RewriteStep",
    "TextManifest",
    "TextStep",
]
