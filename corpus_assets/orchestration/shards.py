"""The I/O manager through which a team's own asset takes one of ours as an input."""

from typing import Any

import dagster as dg

from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.names import from_key


class ShardsIOManager(dg.IOManager):
    """Gives the paths of the published files of the partitions that an asset reads, by split or by file name."""

    def __init__(self, shared: GraphContext) -> None:
        self._shared = shared

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """Do nothing, since the steps write their own files."""

    def load_input(self, context: dg.InputContext) -> dict[str, list[str]]:
        shared, corpus = self._shared, self._shared.corpus(self._shared.defined_resources)
        asset = next(one for one in shared.graph.assets() if shared.names.asset(one.asset) == context.asset_key)
        if not asset.folder:
            raise dg.Failure(f"{asset.asset} publishes no files. Name it in `deps`, or read the shards that follow it.")
        own = [partition for partition in corpus.partitions() if partition.asset == asset.asset]
        wanted = {*own} if asset.mix else {from_key(asset, key) for key in context.asset_partition_keys}
        paths: dict[str, list[str]] = {}
        # A block size may be for only some sources. One that lacks a source that it is for raises an error here.
        for manifest in (corpus.manifest(partition) for partition in own if partition in wanted):
            for part in manifest.parts:
                group = {"valid": "validation"}.get(split := part.get("split", part["name"]), split)
                paths.setdefault(group, []).append(f"{corpus.store.out}/{manifest.folder}/{part['name']}")
        return paths
