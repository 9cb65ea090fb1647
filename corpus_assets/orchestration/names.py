"""What things are called in Dagster, partition keys included. In a shared instance, each name has a prefix."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import unquote

import dagster as dg

from corpus_assets.config.branch import identifier
from corpus_assets.engine import Corpus, Partition
from corpus_assets.errors import SettingsError
from corpus_assets.storage.names import partition_key


@dataclass(frozen=True)
class Names:
    prefix: str = ""

    def of(self, name: str) -> str:
        """Return the name of a job, an op, a sensor, a schedule or a resource."""
        return identifier(f"{self.prefix}_{name}" if self.prefix else name)

    def asset(self, path: str) -> dg.AssetKey:
        return dg.AssetKey([*filter(None, [self.prefix]), *path.split("/")])

    def group(self, branch: str = "") -> str:
        """Return the group of the text's assets, or of a branch's."""
        return self.of(branch) if branch else self.prefix or "corpus"

    def job(self, asset: Partition) -> str:
        """Return the job of an asset. One run cannot mix assets of one and of two dimensions."""
        if asset.name:
            return self.of("mixes")
        return self.of(f"{asset.branch}_by_size" if _has_sizes(asset) else "by_source")

    @property
    def of_build(self) -> dict[str, str]:
        """The tag of the runs of `corpus-assets build`, which hold the lock from start to end."""
        return {"corpus-assets/command": self.of("build")}

    @property
    def sources(self) -> str:
        return self.of("source")

    def sizes(self, branch: str) -> str:
        return self.of(f"block_size_{branch}")

    def partitions(self, asset: Partition) -> dg.PartitionsDefinition | None:
        if asset.name:
            return None
        sources = dg.DynamicPartitionsDefinition(name=self.sources)
        if not _has_sizes(asset):
            return sources
        sizes = dg.DynamicPartitionsDefinition(name=self.sizes(asset.branch))
        return dg.MultiPartitionsDefinition({"source": sources, "block_size": sizes})

    def wanted_keys(self, corpus: Corpus, more: Collection[Partition] = ()) -> dict[str, list[str]]:
        """Return the keys that each dynamic partitions definition should have, with the sizes of `more` partitions."""
        keys = {self.sources: [*map(partition_key, corpus.listing.sources)]}
        for branch in corpus.settings.tokenizers:
            sizes = {*corpus.sizes.coverage(branch), *(other.size for other in more if other.branch == branch)} - {0}
            keys[self.sizes(branch)] = [*map(str, sorted(sizes))]
        return keys


def from_key(asset: Partition, key: str) -> Partition:
    if not _has_sizes(asset):
        return replace(asset, source=unquote(key))
    size, source = key.split("|")  # dimensions stand in the order of their names
    if not is_size(size):
        raise SettingsError(f"A block size is a whole number above zero, such as 512, not {size!r}.")
    return replace(asset, source=unquote(source), size=int(size))


def to_key(partition: Partition) -> str | None:
    if partition.name:
        return None
    source = partition_key(partition.source)
    return dg.MultiPartitionKey({"block_size": str(partition.size), "source": source}) if partition.size else source


def _has_sizes(asset: Partition) -> bool:
    return "size" in asset.step.scope.dimensions


def is_size(key: str) -> bool:
    return bool(re.fullmatch("[1-9][0-9]{0,17}", key))
