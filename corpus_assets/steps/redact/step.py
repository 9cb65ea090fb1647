"""redacted: the text and the kept columns, with markers in the place of personal data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, get_args

from corpus_assets.config import Settings
from corpus_assets.engine import StepContext, Task, bind
from corpus_assets.steps.base import ConcealStep
from corpus_assets.steps.base.drop import remaining_chunks
from corpus_assets.steps.base.text import TextChunk
from corpus_assets.steps.redact.settings import Kind, Redact

if TYPE_CHECKING:
    import pyarrow as pa


class Redacted(ConcealStep):
    name = "redacted"
    description = "The text and the kept columns, with markers in the place of personal data and keys."
    section = Redact
    revision = 2

    def rewrite(self, texts: "pa.Array", settings: Redact) -> "pa.Array":
        from corpus_assets.steps.redact.prefilter import redact_column

        return redact_column(texts, settings.kinds, Counter())

    def tasks(self, context: StepContext) -> Iterator[Task[TextChunk]]:
        from corpus_assets.steps.redact.tasks import redact_chunk

        for chunk in remaining_chunks(context):
            redacting = bind(redact_chunk, chunk, context.settings[Redact].kinds, self.name)
            yield Task("_redact", redacting, chunk.identity, chunk.bytes)

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"[redact]": [[kind, self.revision] for kind in settings[Redact].kinds]}

    def lines_left(self, text: str, chunk: TextChunk) -> list[int]:
        """A marker has no likeness to its value. One for a value of several lines stands on the first of them."""
        from corpus_assets.steps.redact.plain import lines_left

        return lines_left(text, [kind for kind in get_args(Kind) if kind in chunk["tally"]])

    def conceal(self, text: str, settings: Settings) -> str:
        from corpus_assets.steps.redact.excerpts import redact_excerpt

        return redact_excerpt(text, settings[Redact].kinds)
