"""A branch's `exports` for each of its mixes: the blocks of the mix in its order, each as one sequence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from corpus_assets.config import Section, Settings
from corpus_assets.engine import SPLITS, Dep, Partition, Scope, SplitName, StepContext
from corpus_assets.publish.manifests import Shard
from corpus_assets.steps.export.step import Bin, Megatron, Sequences, TokenExport
from corpus_assets.steps.mix.step import MixShards
from corpus_assets.steps.pack.step import BYTES_PER_TOKEN, BlockSpec, block_settings
from corpus_assets.storage import Store

if TYPE_CHECKING:
    from corpus_assets.arrays import Array, Ragged


@dataclass(frozen=True)
class _MixedBlocks(Sequences):
    shards: list[Shard]
    spec: BlockSpec

    def ids(self, store: Store) -> Iterator["Array"]:
        from corpus_assets.steps.wwm.stored import load_vocabulary

        for blocks in self._blocks(store):  # an export holds only ids that the vocabulary has
            is_marked = self.spec.branch.wwm == "vocab"
            yield load_vocabulary(store, self.spec.traits).plain[blocks.values] if is_marked else blocks.values

    def lengths(self, store: Store) -> Iterator["Array"]:
        return (blocks.lengths for blocks in self._blocks(store))

    def _blocks(self, store: Store) -> Iterator["Ragged"]:
        from corpus_assets.arrays import Ragged
        from corpus_assets.steps.write.shards import row_groups

        for shard in self.shards:
            for rows in row_groups(store, shard, {"input_ids": "list<int32>"}, self.spec.row_group):
                yield Ragged.from_arrow(rows["input_ids"])


class _MixExport(TokenExport):
    scope = Scope.CORPUS
    deps = (Dep(MixShards),)
    derived_columns = {"tokens": "input_ids"}

    def reads(self, settings: Settings) -> list[Section]:
        return block_settings(settings, "wwm")

    def asset(self, partition: Partition) -> str:
        return f"{partition.mix}/{self.format}"

    def folder(self, partition: Partition) -> str:
        return f"{self.format}/{partition.mix}"

    def sequences(self, context: StepContext) -> dict[SplitName, Sequences]:
        splits: dict[SplitName, Sequences] = {}
        for split in SPLITS:
            if shards := [shard for shard in context.input(MixShards).parts if shard["split"] == split]:
                rows, tokens = sum(shard["rows"] for shard in shards), sum(shard["tokens"] for shard in shards)
                identity = [shard["digest"] for shard in shards]
                splits[split] = _MixedBlocks(
                    identity, rows, tokens, tokens * BYTES_PER_TOKEN, shards, BlockSpec.of(context)
                )
        return splits


class MixMegatron(_MixExport, Megatron):
    name = "mix_megatron"
    description = "The blocks of the mix as Megatron's .bin and .idx files, each as one document."


class MixBin(_MixExport, Bin):
    name = "mix_bin"
    description = "The tokens of the mix, in its order, with no header."
