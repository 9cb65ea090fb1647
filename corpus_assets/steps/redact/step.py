"""redacted: the text and the kept columns, with markers in the place of personal data."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, get_args

from corpus_assets.config import Settings
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, ConcealStep
from corpus_assets.steps.base.text import TextChunk
from corpus_assets.steps.redact.settings import Redact
from corpus_assets.steps.sensitive import Kind

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.redact import excerpts, prefilter, tasks
    from corpus_assets.steps.sensitive import plain
else:
    excerpts = lazy("corpus_assets.steps.redact.excerpts")
    prefilter = lazy("corpus_assets.steps.redact.prefilter")
    tasks = lazy("corpus_assets.steps.redact.tasks")
    plain = lazy("corpus_assets.steps.sensitive.plain")


class Redacted(ConcealStep):
    name = "redacted"
    description = "The text and the kept columns, with markers in the place of personal data and keys."
    section = Redact
    revision = 2

    def rewrite(self, texts: "pa.Array", settings: Redact) -> "pa.Array":
        return prefilter.redact_column(texts, settings.kinds, Counter())

    def edit(self, records: "pa.Table", settings: Redact) -> Answer:
        return tasks.redact_records(records, settings.kinds)

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"[redact]": [[kind, self.revision] for kind in settings[Redact].kinds]}

    def lines_left(self, text: str, chunk: TextChunk) -> list[int]:
        """A marker has no likeness to its value. One for a value of several lines stands on the first of them."""
        return plain.lines_left(text, [kind for kind in get_args(Kind) if kind in chunk["tally"]])

    def conceal(self, text: str, settings: Settings) -> str:
        return excerpts.redact_excerpt(text, settings[Redact].kinds)
