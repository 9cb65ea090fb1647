"""A mix: one asset and one dataset for each table under [mix], made from the finished blocks of its sources."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from corpus_assets.config import Section, Settings
from corpus_assets.engine import SPLITS, Check, CheckResult, Column, Corpus, Partition, Preview, SoftCheck, SplitName
from corpus_assets.engine.context import StepContext, Task, TaskResult, bind
from corpus_assets.engine.sizes import default_size
from corpus_assets.engine.traits import TokenizerTraits
from corpus_assets.errors import some_of
from corpus_assets.lazy import lazy
from corpus_assets.publish.shares import MixShares, StageShares, shares_tables
from corpus_assets.publish.steps import DatasetManifest, Shard
from corpus_assets.steps.base.checks import Totals, counts_add_up, sampled
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.mix.draws import Draw, draw_of
from corpus_assets.steps.mix.scope import ByMix, MixedSources
from corpus_assets.steps.pack.step import BYTES_PER_TOKEN, BlockSpec, PackedBlocks
from corpus_assets.steps.write.card_settings import card_settings
from corpus_assets.steps.write.step import BlockShards, BlocksStep, WrittenShard
from corpus_assets.storage import Store

if TYPE_CHECKING:
    from corpus_assets.steps.mix import tasks
else:
    tasks = lazy("corpus_assets.steps.mix.tasks")

STRETCH, _MOST_DRIFT = 500, 0.01  # in so many rows, a source's share should be off by no more than this
_LARGEST_SHARD_BYTES = 500_000_000  # a worker sorts a shard in memory
_FAN_OUT = 128  # how many parcels a task makes of one shard's worth of rows

Parcel = tuple[int, int, str, int, int]  # its first row in the mix, how many rows, a stored file, and a range of that


class MixPlan(TaskResult):
    rows: int
    tokens: int
    first_rows: list[int]  # of the stages
    drift: float


class Scattered(TaskResult):
    parcels: list[Parcel]


class Gathered(WrittenShard):
    taken: list[dict[str, int]]  # tokens, by stage and source


@dataclass(frozen=True)
class Blocks:
    """What the workers need to know about the rows of a mix."""

    spec: BlockSpec
    columns: dict[str, str]

    @property
    def shard_rows(self) -> int:
        return max(min(self.spec.shard_bytes, _LARGEST_SHARD_BYTES) // (BYTES_PER_TOKEN * self.spec.size), 1)


def planned_shares(corpus: Corpus) -> dict[str, MixShares]:
    """Return the shares that each mix would have, if its blocks are up to date. It writes nothing."""
    shares = {}
    for mix in corpus.partitions():
        if isinstance(mix.step, MixShards) and corpus.traits(mix.branch) and not corpus.stale(corpus.upstream(mix)):
            wanted = draw_of(corpus, mix, "train")
            stages = tasks.draw_rows(corpus.store, wanted)
            shares[mix.name] = wanted.shares(tasks.first_rows_of(stages), [stage.taken for stage in stages])
    return shares


def taken_by_stage(manifest: DatasetManifest) -> list[dict[str, int]]:
    return [{share["source"]: share["taken"] for share in stage["shares"]} for stage in manifest.about["stages"]]


def _originals(context: StepContext, split: SplitName) -> dict[str, list[Shard]]:
    manifests = context.inputs(BlockShards)
    return {one.partition.source: [shard for shard in one.parts if shard["split"] == split] for one in manifests}


def _totals(context: StepContext, manifest: DatasetManifest) -> Totals:
    valid = [shard for shards in _originals(context, "valid").values() for shard in shards]
    tokens = sum(one["taken"] for one in manifest.about["shares"]) + sum(shard["tokens"] for shard in valid)
    yield "tokens", tokens, manifest.counts["tokens"]
    yield "valid blocks", sum(shard["rows"] for shard in valid), manifest.counts["valid"]


def _shares_hold(context: StepContext, manifest: DatasetManifest) -> Iterator[CheckResult]:
    wanted, taken = draw_of(context.corpus, context.partition, "train"), taken_by_stage(manifest)
    for stage, (targets, _) in enumerate(wanted.each_stage(taken)):
        if wanted.mix.stages and wanted.mix.stages[stage].start_of:
            continue  # a mix without stages is within a block of its shares only at its end
        for source, target in targets.items():
            given = taken[stage].get(source, 0)
            problem = f"{wanted.subject(stage)}: {source} gave {given:,} tokens, where {round(target):,} were due."
            yield {"problem": problem} if abs(given - target) > context.partition.size else {"compared": 1}


def _matches_blocks(context: StepContext, manifest: DatasetManifest) -> list[CheckResult]:
    originals = {split: _originals(context, split) for split in SPLITS}
    comparisons = [
        Task("compare", bind(tasks.compare_with_block, shard, originals[shard["split"]]), shard["key"])
        for shard in manifest.parts
    ]
    return context.compute(sampled(context, comparisons))


def _uneven_shares(manifest: DatasetManifest) -> str | None:
    if (drift := manifest.counts["largest_drift"]) <= _MOST_DRIFT:
        return None
    return (
        f"In some stretch of {STRETCH} blocks, a source's share is off by {100 * drift:.1f} points, "
        "since the blocks differ so much in length. Fuller blocks mix more evenly."
    )


class MixShards(BlocksStep):
    name = "mix_shards"
    description = "Blocks drawn from the sources by their shares of tokens, shuffled, in the order of training."
    scope = ByMix()
    deps = (MixedSources(BlockShards), MixedSources(PackedBlocks))
    revision = 2
    checks = (
        counts_add_up(_totals),
        Check("shares_hold", "Each source gave its share of each stage, to within a block.", _shares_hold),
        Check("matches_blocks", "Sampled rows equal the blocks that their `source` and `id` name.", _matches_blocks),
        SoftCheck("shares_are_even", f"Each share holds within one point in any {STRETCH} blocks.", _uneven_shares),
    )

    def folder(self, partition: Partition) -> str:
        return f"datasets/{partition.name}/data"

    def reads(self, settings: Settings) -> list[Section]:
        return [settings.own_mix.without("blocks"), *super().reads(settings)]

    def card_settings(self, settings: Settings, partition: Partition, traits: TokenizerTraits | None) -> dict[str, Any]:
        mix = settings.mix[partition.name]
        size = mix.size or (default_size(traits) if traits else 0)
        keys = mix.model_dump(exclude={"blocks"}, exclude_none=True)
        stages = {f"stage_{number}": stage for number, stage in enumerate(keys.pop("stages", []), 1)}
        own = {f"mix.{key}": value for key, value in (keys | stages).items()}
        return own | card_settings(settings, replace(partition, size=size), traits)

    def run(self, context: StepContext) -> DatasetManifest:
        draws = {split: draw_of(context.corpus, context.partition, split) for split in SPLITS}
        blocks = Blocks(BlockSpec.of(context), self.column_types(context))
        plans = {split: _plan(context, wanted) for split, wanted in draws.items()}
        written = {split: _write_split(context, split, plan, blocks) for split, plan in plans.items()}
        of_blocks = context.inputs(BlockShards)[0]
        manifest = self.manifest(
            context,
            [split for split, own in written.items() for _ in own],
            [one for own in written.values() for one in own],
            f"A shuffled mix of {of_blocks.partition.dataset}. {of_blocks.about['summary']}",
        )
        manifest.counts["largest_drift"] = plans["train"]["drift"]
        samples = (source.about.get("conversation") for source in context.inputs(BlockShards))
        if conversation := next(filter(None, samples), None):
            manifest.about["conversation"] = conversation
        first_rows = plans["train"]["first_rows"]
        taken = [*map(add_counts, zip(*(shard["taken"] for shard in written["train"]), strict=True))]
        shares = draws["train"].shares(first_rows, taken)
        manifest.about["shares"], manifest.about["stages"] = shares["shares"], shares["stages"]
        manifest.about["order_names"] = draws["train"].order_names(first_rows, taken, _digests(context, "train"))
        return manifest

    def columns(self, settings: Settings) -> list[Column]:
        return [column._replace(origin=column.name) for column in super().columns(settings)]

    def column_types(self, context: StepContext) -> dict[str, str]:
        return context.inputs(BlockShards)[0].about["columns"]

    def preview(self, store: Store, manifest: DatasetManifest) -> Preview:
        tables = shares_tables(manifest.about).items()
        shares = {name: [dict(zip(titles, row, strict=True)) for row in rows] for name, (titles, rows) in tables}
        return super().preview(store, manifest) | shares

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        for manifest in corpus.manifests.of(MixShards):
            name = manifest.partition.name
            if manifest.partition.branch != branch or name not in corpus.settings.mix:
                continue
            if problem := _uneven_shares(manifest):
                yield f"{name}: {problem}"
            yield from _absent_sources(name, manifest.about.get("stages", []))


def _absent_sources(name: str, stages: list[StageShares]) -> Iterator[str]:
    for number, stage in enumerate(stages, 1):
        subject = f"Stage {number} of {name}" if len(stages) > 1 else name
        if absent := some_of([share["source"] for share in stage["shares"] if not share["taken"]]):
            yield f"{subject} has no block of {absent}: that share is under one block. Raise `tokens` or the weight."


def _digests(context: StepContext, split: SplitName) -> dict[str, list[str]]:
    return {source: [shard["digest"] for shard in own] for source, own in _originals(context, split).items()}


def _plan(context: StepContext, wanted: Draw) -> MixPlan:
    inputs = [wanted.split, _digests(context, wanted.split)]
    return context.compute([Task("plan", bind(tasks.plan_order, wanted), inputs)])[0]


def _write_split(context: StepContext, split: SplitName, plan: MixPlan, blocks: Blocks) -> list[Gathered]:
    def gathers(parcels: list[Parcel]) -> list[Task[Gathered]]:
        by_shard: list[list[Parcel]] = [[] for _ in range(0, plan["rows"], blocks.shard_rows)]
        for parcel in parcels:
            by_shard[parcel[0] // blocks.shard_rows].append(parcel)
        size = plan["tokens"] * BYTES_PER_TOKEN // (len(by_shard) or 1)
        return [
            Task("gather", bind(tasks.gather, own, blocks, plan["first_rows"]), [plan["key"], at], size)
            for at, own in enumerate(by_shard)
        ]

    shards = [shard for own in _originals(context, split).values() for shard in own]
    with context.scratch(needed_by=gathers([])) as compute:
        return context.compute(gathers(_scatter(compute, shards, plan, blocks)))


def _scatter(
    compute: Callable[[list[Task[Scattered]]], list[Scattered]], shards: list[Shard], plan: MixPlan, blocks: Blocks
) -> list[Parcel]:
    """Return parcels that are each for one shard of the mix."""
    span = blocks.shard_rows
    while span * _FAN_OUT < plan["rows"]:
        span *= _FAN_OUT
    moves = [
        Task("scatter", bind(tasks.scatter, shard, first, plan["key"], blocks, span), [plan["key"], first, span])
        for shard, first in zip(shards, accumulate((shard["rows"] for shard in shards), initial=0), strict=False)
    ]
    while True:
        parcels = [parcel for one in compute(moves) for parcel in one["parcels"]]
        if span == blocks.shard_rows:
            return parcels
        loads, span = [*_loads(parcels, span, blocks.shard_rows)], span // _FAN_OUT
        moves = [Task("scatter_again", bind(tasks.scatter_again, own, blocks, span), own) for own in loads]


def _loads(parcels: list[Parcel], span: int, rows: int) -> Iterator[list[Parcel]]:
    """Group parcels that are for the same span, about so many rows together."""
    loads: dict[int, list[Parcel]] = defaultdict(list)
    for parcel in parcels:
        (load := loads[parcel[0] // span]).append(parcel)
        if sum(one[1] for one in load) >= rows:
            yield loads.pop(parcel[0] // span)
    yield from loads.values()
