"""A step that rewrites text: it removes notes in square brackets, such as [music]."""

import re
from typing import TYPE_CHECKING

from corpus_assets.config import Section
from corpus_assets.steps.base import RewriteStep

if TYPE_CHECKING:
    import pyarrow as pa


class WithoutDirections(RewriteStep):
    name = "without_directions"
    description = "The text without notes in square brackets."

    def rewrite(self, texts: "pa.Array", settings: Section) -> list[str]:
        return [re.sub(r" ?\[[a-z ]+\]", "", text) for text in texts.to_pylist()]
