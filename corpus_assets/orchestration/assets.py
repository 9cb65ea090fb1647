"""One asset for each step, or for each step and tokenizer.

The assets of a job share one op. An op can report only all its partitions or none, and one that fails ends all that
follow it. With one op, the good sources go through to the end, and the run fails afterwards for the bad ones.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import dagster as dg

from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.plan import plan_partitions
from corpus_assets.errors import SettingsError
from corpus_assets.orchestration import metadata
from corpus_assets.orchestration.checks import check_specs
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.events import Event, Events
from corpus_assets.orchestration.names import from_key
from corpus_assets.orchestration.resources import load_tokenizer
from corpus_assets.orchestration.runs import locked_corpus, log_of, run_plan
from corpus_assets.orchestration.shards import ShardsIOManager
from corpus_assets.orchestration.versions import code_version


def asset_definitions(shared: GraphContext) -> dg.Definitions:
    """Return the assets and their jobs, with nothing that starts by itself."""
    by_job = defaultdict(list)
    for asset in shared.graph.assets():
        by_job[shared.names.job(asset)].append(asset)
    jobs = {name: _multi_asset(shared, name, assets) for name, assets in by_job.items()}
    resources = {**shared.defined_resources, "shards": ShardsIOManager(shared)}
    # The parallelism is in the chunks. A team's definitions keep their own default executor.
    return dg.Definitions(
        assets=[*jobs.values()],
        jobs=[
            dg.define_asset_job(name, [assets], config=shared.default_config, executor_def=dg.in_process_executor)
            for name, assets in jobs.items()
        ],
        resources={shared.names.of(key): one for key, one in resources.items()},
        executor=None if shared.is_deployed else dg.in_process_executor,
    )


def _spec(shared: GraphContext, asset: Partition) -> dg.AssetSpec:
    names = shared.names
    deps = [
        dg.AssetDep(
            names.asset(asset.at(step).asset), partition_mapping=dg.AllPartitionMapping() if dep.all_sources else None
        )
        for dep, step in shared.graph.edges(asset.step, asset.branch)
    ]
    above = asset.asset.rpartition("/")[0]  # the graph shows only the last part of a key
    return dg.AssetSpec(
        names.asset(asset.asset),
        deps=deps,
        description=asset.step.description,
        group_name=names.group(asset.branch if len(shared.settings.tokenizers) > 1 else ""),
        kinds={above[:40] or "mix"} if asset.branch else None,
        partitions_def=names.partitions(asset),
        code_version=code_version(shared.settings, asset),
        metadata=metadata.of_definition(names, shared.graph, shared.settings, asset),
        skippable=True,
    ).with_io_manager_key(names.of("shards"))


def _multi_asset(shared: GraphContext, job: str, assets: list[Partition]) -> dg.AssetsDefinition:
    keys = {asset: shared.names.asset(asset.asset) for asset in assets}

    @dg.multi_asset(
        name=f"{job}_steps",
        specs=[_spec(shared, asset) for asset in assets],
        check_specs=[spec for asset, key in keys.items() for spec in check_specs(key, asset)],
        can_subset=True,
        # Starting a run costs seconds, so one run takes all the partitions and spreads their chunks.
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys=shared.resource_keys,
        pool=shared.pool,
    )
    def steps(context: dg.AssetExecutionContext) -> Iterator[Event]:
        selected = {asset.asset for asset, key in keys.items() if key in context.selected_asset_keys}
        yield from _materialize(context, shared, selected)

    return steps


def _materialize(context: dg.AssetExecutionContext, shared: GraphContext, selected: set[str]) -> Iterator[Event]:
    """Build the selected assets for the run's partitions, with the stale inputs that they need."""
    resources = shared.resources(context)
    with locked_corpus(context, shared, resources) as corpus:
        tried = {branch: added["name"] for branch, added in shared.tried_tokenizers(resources).items()}
        assets = [asset for asset in corpus.graph.assets() if asset.asset in selected]
        for branch in {asset.branch for asset in assets if asset.branch}:
            load_tokenizer(corpus, branch, resources)
        asked, refusals = _asked_for(context, corpus, assets)
        wanted = [partition for partition in asked if partition.branch not in tried]
        outputs = {} if refusals else _by_asset(wanted)
        for branch, name in tried.items():
            context.log.warning(f"{branch} stays as it is. This run's tokenizer gets datasets named {name}.")
            wanted += _of_tried_tokenizer(corpus, asked, branch, name)
        events = Events(context, shared.names, corpus, outputs)
        if wanted:
            yield from run_plan(events, plan_partitions(corpus, wanted), resources["compute"], log_of(context))
        else:
            yield from events.last_checks()
        if refusals:
            raise SettingsError("\n".join(refusals))


def _asked_for(
    context: dg.AssetExecutionContext, corpus: Corpus, assets: list[Partition]
) -> tuple[list[Partition], list[str]]:
    """Return the partitions that a run is for, and a message for each of its keys that cannot be built."""
    partitions: list[Partition] = []
    refusals = []
    for asset in assets:
        if asset.name:
            partitions += asset.step.scope.partitions(corpus, asset)
            continue
        for key in context.partition_keys:
            try:
                partitions.append(_checked(corpus, from_key(asset, key)))
            except SettingsError as error:
                refusals.append(str(error))
    return partitions, [*dict.fromkeys(refusals)]


def _checked(corpus: Corpus, partition: Partition) -> Partition:
    if partition.source not in corpus.listing.sources:
        raise SettingsError(f"There is no source {partition.source!r} in {corpus.settings.raw}.")
    if partition.size:
        corpus.sizes.check(partition.branch, partition.size)
    return partition


def _by_asset(partitions: list[Partition]) -> dict[str, set[Partition]]:
    by_asset = defaultdict(set)
    for partition in partitions:
        by_asset[partition.asset].add(partition)
    return by_asset


def _of_tried_tokenizer(corpus: Corpus, asked: list[Partition], branch: str, name: str) -> list[Partition]:
    """Return the partitions of a new branch for the run's sources: its own sizes, and those of the run that fit it."""
    sources = {partition.source for partition in asked if partition.source} or {*corpus.listing.sources}
    of_branch = [partition for partition in corpus.partitions() if partition.branch == name]
    sized = [partition for partition in asked if partition.branch == branch and partition.size and partition.source]
    return [
        *(partition for partition in of_branch if partition.source in sources),
        *(replace(partition, branch=name) for partition in sized if corpus.sizes.fits(name, partition.size)),
    ]
