"""One asset for each step, or for each step and tokenizer.

The assets of a job share one op. An op can report only all its partitions or none, and one that fails ends all that
follow it. With one op, the good sources go through to the end, and the run fails afterwards for the bad ones.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import dagster as dg

from corpus_assets.config import MIX_PREFIX
from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.attempts import PartitionsError
from corpus_assets.engine.plan import require_current
from corpus_assets.engine.runner import PartitionResult, Runner
from corpus_assets.errors import CorpusError
from corpus_assets.orchestration import metadata
from corpus_assets.orchestration.checks import check_specs, evaluate_checks
from corpus_assets.orchestration.context import GraphContext, Resources, load_tokenizer
from corpus_assets.orchestration.names import from_key, to_key
from corpus_assets.orchestration.running import inside_update, log_progress, own_run, running
from corpus_assets.orchestration.shards import ShardsIOManager

Event = dg.MaterializeResult[None] | dg.AssetMaterialization | dg.AssetCheckResult | dg.AssetCheckEvaluation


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
    names, upstream = shared.names, shared.graph.upstream
    mappings = dict.fromkeys(upstream(asset, all_sources=True), dg.AllPartitionMapping())
    above = asset.asset.rpartition("/")[0]  # the graph shows only the last part of a key
    return dg.AssetSpec(
        names.asset(asset.asset),
        deps=[dg.AssetDep(names.asset(one.asset), partition_mapping=mappings.get(one)) for one in upstream(asset)],
        description=asset.step.description,
        group_name=names.group,
        kinds={above[:40] or "mix"} if asset.branch else None,
        partitions_def=names.partitions(asset),
        code_version=metadata.code_version(shared.settings, asset),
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
        selected = [asset for asset in assets if keys[asset] in context.selected_asset_keys]
        if shared.locked and shared.runner:
            with inside_update(context):
                yield from _materialize(context, shared, shared.locked, shared.runner, selected, {})
            return
        resources = shared.resources(context)
        with own_run(context, shared, resources) as corpus:
            for asset in [asset for asset in assets if asset not in selected]:
                yield from _checks(context, shared, corpus, asset, fail_run=True)
            if selected:
                yield from _materialize_alone(context, shared, corpus, resources, selected)

    return steps


def _materialize_alone(
    context: dg.AssetExecutionContext,
    shared: GraphContext,
    corpus: Corpus,
    resources: Resources,
    assets: list[Partition],
) -> Iterator[Event]:
    """Build the partitions of a run that is no part of an update."""
    sources = sorted(
        {asset.source for asset in assets if asset.mix}
        or {one.source for one in _partitions(context, corpus, assets[0]).values()}
    )
    if tried := shared.tried_tokenizers(resources):
        from corpus_assets.orchestration.update import update_from_run  # which imports this module

        for branch, added in tried.items():
            context.log.warning(f"{branch} stays as it is. This run's tokenizer gets datasets named {added['name']}.")
            own = [p for one in assets if one.branch == branch for p in _partitions(context, corpus, one).values()]
            for size in {partition.size for partition in own} - {0}:
                corpus.sizes.check(added["name"], size)
            corpus.sizes.record(replace(partition, branch=added["name"]) for partition in own)
        update_from_run(context, shared, corpus, resources, sources)
        assets = [asset for asset in assets if asset.branch not in tried]
    for branch in {asset.branch for asset in assets if asset.branch}:
        load_tokenizer(corpus, branch, resources)
    wanted = [partition for asset in assets for partition in _partitions(context, corpus, asset).values()]
    refused = {source: why for source in sources if (why := _why_not(corpus, source, wanted))}
    is_published = any(asset.folder for asset in assets)
    with running(corpus, [*{*sources} - refused.keys()], resources, log_progress(context), is_published) as runner:
        yield from _materialize(context, shared, corpus, runner, assets, refused)
    if refused:
        raise CorpusError("\n".join(refused.values()))


def _partitions(context: dg.AssetExecutionContext, corpus: Corpus, asset: Partition) -> dict[str | None, Partition]:
    """Return the partitions of an asset that a run is for, by their keys. The one of a mix has no key."""
    if asset.mix:
        return {to_key(one): one for one in corpus.partitions() if one.asset == asset.asset}
    return {key: from_key(asset, key) for key in context.partition_keys}


def _why_not(corpus: Corpus, source: str, wanted: list[Partition]) -> str | None:
    """Return why a source cannot be built in this run: it is gone, or an input that the run leaves out is stale."""
    if source not in corpus.listing.sources and not source.startswith(MIX_PREFIX):
        return f"There is no source {source!r} in {corpus.settings.raw}."
    own = [partition for partition in wanted if partition.source == source]
    try:
        require_current(corpus, [above for one in own for above in corpus.upstream(one) if above not in own])
    except CorpusError as error:
        return str(error)
    return None


def _materialize(
    context: dg.AssetExecutionContext,
    shared: GraphContext,
    corpus: Corpus,
    runner: Runner,
    assets: list[Partition],
    refused: dict[str, str],
) -> Iterator[Event]:
    """Wait for each asset in turn, and report its good partitions and its checks."""
    phase = corpus.graph.phase
    wanted = {
        asset: {key: one for key, one in _partitions(context, corpus, asset).items() if one.source not in refused}
        for asset in assets
    }
    for asset in sorted(assets, key=phase):
        runner.start(one for other in assets if phase(other) == phase(asset) for one in wanted[other].values())
        done = runner.collect([*wanted[asset].values()])
        results = {key: done[one] for key, one in wanted[asset].items() if one in done}
        tasks = f"{sum(one.computed for one in done.values())} run, {sum(one.reused for one in done.values())} reused"
        context.log.info(f"{asset.asset}: {len(done)} of {len(wanted[asset])} partitions built. Tasks: {tasks}.")
        yield from _materializations(context, shared, corpus, asset, results)
        yield from _checks(context, shared, corpus, asset, fail_run=False)
    partitions = (partition for own in wanted.values() for partition in own.values())
    if failures := {partition: runner.failures[partition] for partition in partitions if partition in runner.failures}:
        raise PartitionsError(failures)


def _materializations(
    context: dg.AssetExecutionContext,
    shared: GraphContext,
    corpus: Corpus,
    asset: Partition,
    results: dict[str | None, PartitionResult],
) -> Iterator[Event]:
    key, totals = shared.names.asset(asset.asset), metadata.of_asset(shared.names, corpus, asset)
    described = {partition: totals | metadata.of_partition(corpus, one) for partition, one in results.items()}
    if len(results) == len(_partitions(context, corpus, asset)):
        for partition, entries in described.items():
            context.add_asset_metadata(entries, asset_key=key, partition_key=partition)
        yield dg.MaterializeResult(asset_key=key, data_version=metadata.data_version(context.instance, key, results))
        return
    for partition, entries in described.items():  # a result would stand for all the partitions of the run
        version = metadata.data_version(context.instance, key, {partition: results[partition]})
        yield dg.AssetMaterialization(
            key, metadata=entries, partition=partition, tags={metadata.DATA_VERSION: version.value}
        )


def _checks(
    context: dg.AssetExecutionContext, shared: GraphContext, corpus: Corpus, asset: Partition, fail_run: bool
) -> Iterator[Event]:
    """Report the selected checks of an asset. A red one may be about another source, so it need not fail this run."""
    key = shared.names.asset(asset.asset)
    selected = {check.name for check in context.selected_asset_check_keys if check.asset_key == key}
    for one in evaluate_checks(shared.names, corpus, asset) if selected else ():
        if one.check_name in selected and (one.passed or fail_run):
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=one.check_name,
                passed=one.passed,
                metadata=one.metadata,
                severity=one.severity,
            )
        elif one.check_name in selected:
            yield one
