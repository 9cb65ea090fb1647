"""The raw files of a corpus, by source."""

from dataclasses import dataclass
from functools import cached_property

from corpus_assets.storage import digest


@dataclass(frozen=True)
class RawFile:
    name: str  # its path in RAW
    path: str  # or its URL
    format: str
    compression: str
    size: int
    signature: tuple[int | str, ...]  # it changes with any edit
    include: tuple[str, ...] = ()  # these patterns choose the members of an archive, and are in its signature
    exclude: tuple[str, ...] = ()


@dataclass(frozen=True)
class Listing:
    sources: dict[str, list[RawFile]]  # sorted, as are the files of each source
    passed_over: dict[str, str]  # the files that are not data, each with the reason
    revision: str | None = None  # the commit of a dataset on the Hub

    @cached_property
    def signatures(self) -> dict[str, str]:
        """A hash for each source that changes with any of its files."""
        return {source: digest([(f.name, f.signature) for f in files]) for source, files in self.sources.items()}

    @property
    def likely_text_bytes(self) -> int:
        files = (file for files in self.sources.values() for file in files)
        return sum(file.size * (4 if file.compression or file.format == "parquet" else 1) for file in files)
