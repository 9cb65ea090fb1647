"""A step that drops documents: those with too many capital letters."""

from typing import TYPE_CHECKING

from corpus_assets.steps.base import FilterSection, FilterStep

if TYPE_CHECKING:
    import pyarrow as pa


class Capitals(FilterSection):
    table = "capitals"

    max_share: float = 1.0


class Shouting(FilterStep):
    name = "shouting"
    description = "The documents in which too many characters are capitals."
    section = Capitals

    def reasons(self, texts: "pa.Array", settings: Capitals) -> list[str]:
        shares = (sum(map(str.isupper, text)) / len(text) for text in texts.to_pylist())
        return ["shouting" if share > settings.max_share else "" for share in shares]
