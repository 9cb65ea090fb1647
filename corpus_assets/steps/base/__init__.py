"""The two kinds of step between reading and the split: those that hold text, and those that drop documents.

To add one, subclass `FilterStep` or `RewriteStep`, as the built-in ones do. docs/extending.md has an example of each.
"""

from corpus_assets.steps.base.answers import Answer, Given
from corpus_assets.steps.base.drop import DropManifest, DropStep
from corpus_assets.steps.base.filter import FilterSection, FilterStep
from corpus_assets.steps.base.rewrite import ConcealStep, RewriteStep
from corpus_assets.steps.base.text import TextManifest, TextStep

__all__ = [
    "Answer", "ConcealStep", "DropManifest", "DropStep", "FilterSection", "FilterStep", "Given", "RewriteStep",
    "TextManifest", "TextStep",
]  # fmt: skip
