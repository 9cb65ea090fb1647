"""The I/O manager through which a team's own asset takes one of ours as an input."""

from typing import Any

import dagster as dg

from corpus_assets.engine import Corpus, Partition
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.names import to_key
from corpus_assets.publish.cards import SPLIT_NAMES


class ShardsIOManager(dg.IOManager):
    """Gives the paths of the published files of the partitions that an asset reads, by split or by file name.

    With `metadata={"block_size": 1024}` on the input, it gives only the blocks of that size.
    """

    def __init__(self, shared: GraphContext) -> None:
        self._shared = shared

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """Do nothing, since the steps write their own files."""

    def load_input(self, context: dg.InputContext) -> dict[str, list[str]]:
        shared, corpus = self._shared, self._shared.corpus(self._shared.defined_resources)
        asset = next(one for one in shared.graph.assets() if shared.names.asset(one.asset) == context.asset_key)
        if not asset.folder:
            raise dg.Failure(f"{asset.asset} publishes no files. Name it in `deps`, or read the shards that follow it.")
        paths: dict[str, list[str]] = {}
        for manifest in map(corpus.manifest, _partitions_read(context, corpus, asset)):
            for part in manifest.parts:
                group = SPLIT_NAMES[part["split"]] if "split" in part else part["name"]
                paths.setdefault(group, []).append(f"{corpus.store.out}/{manifest.folder}/{part['name']}")
        return paths


def _partitions_read(context: dg.InputContext, corpus: Corpus, asset: Partition) -> list[Partition]:
    """Return the partitions that an input is for. A block size may be for only some sources."""
    partitions = [*asset.step.scope.partitions(corpus, asset)]
    size = (context.definition_metadata or {}).get("block_size")
    if size is not None:
        sizes = sorted({partition.size for partition in partitions} - {0})
        if size not in sizes:
            raise dg.Failure(f"{asset.asset} has no blocks of size {size!r}. Its sizes are: {sizes}.")
        partitions = [partition for partition in partitions if partition.size == size]
    if asset.name:
        return partitions
    keys = {*context.asset_partition_keys}
    return [partition for partition in partitions if to_key(partition) in keys]
