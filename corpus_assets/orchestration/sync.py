"""The sensor that keeps what the UI shows in step with the store: partition keys, materializations and checks."""

import time
from collections.abc import Iterator
from itertools import islice

import dagster as dg

from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.runner import Built
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.orchestration import private_api
from corpus_assets.orchestration.checks import UP_TO_DATE, staleness, step_checks
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.metadata import Described
from corpus_assets.orchestration.names import Names, is_size, to_key
from corpus_assets.orchestration.queue import fail_killed_runs, is_idle
from corpus_assets.orchestration.resources import Resources, load_tokenizer
from corpus_assets.orchestration.versions import DATA_VERSION, Versions
from corpus_assets.steps.pack.step import PackedBlocks

KeyRequest = dg.AddDynamicPartitionsRequest | dg.DeleteDynamicPartitionsRequest
_MOST_EVENTS = 300  # in one tick, which has a minute


def partitions_sensor(shared: GraphContext) -> dg.SensorDefinition:
    @dg.sensor(
        name=shared.names.of("partitions"),
        description="Keeps partition keys, materializations and checks in step with OUT. It starts no runs.",
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=shared.sensor_interval_seconds,
        required_resource_keys=shared.resource_keys,
    )
    def partitions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        try:
            return _tick(context, shared, shared.resources(context))
        except (CorpusError, OSError) as error:  # as a failed tick, it would print a traceback every few seconds
            problem = {"problem": dg.MetadataValue.text(str(error))}
            keys = [shared.names.asset(asset.asset) for asset in shared.graph.assets()]
            results = [dg.AssetCheckEvaluation(key, UP_TO_DATE, False, problem) for key in keys]
            return dg.SensorResult(asset_events=[*_news(context.instance, results)], cursor=context.cursor)

    return partitions


def _tick(context: dg.SensorEvaluationContext, shared: GraphContext, resources: Resources) -> dg.SensorResult:
    """Return what Dagster has yet to learn. The cursor is the time up to which its versions are known to be right."""
    names, instance, corpus = shared.names, context.instance, shared.corpus(resources)
    since_ns = int(context.cursor) if context.cursor and context.cursor.isdecimal() else 0
    fail_killed_runs(shared, instance, corpus)
    for branch in shared.settings.tokenizers:
        if not corpus.sizes.coverage(branch):  # the default size depends on the tokenizer
            corpus.store.create()
            load_tokenizer(corpus, branch, resources)
    requests = [*_key_requests(shared, instance, corpus)]
    results, mended = [*staleness(names, corpus)], list[dg.AssetMaterialization]()
    if not (requests or corpus.store.is_busy()):  # or else a run is about to report them
        mended, since_ns = _unreported(names, instance, corpus, since_ns)
        results += [result for asset in corpus.graph.assets() for result in step_checks(names, corpus, asset)]
    return dg.SensorResult(
        dynamic_partitions_requests=requests, asset_events=[*mended, *_news(instance, results)], cursor=str(since_ns)
    )


def _key_requests(shared: GraphContext, instance: dg.DagsterInstance, corpus: Corpus) -> Iterator[KeyRequest]:
    names, going = shared.names, {}
    for name, keys in names.wanted_keys(corpus).items():
        known = {*instance.get_dynamic_partitions(name)}
        going[name] = known.difference(keys)
        if new := [key for key in keys if key not in known]:
            yield dg.AddDynamicPartitionsRequest(name, new)
    for branch in corpus.settings.tokenizers:  # a size that was added in the UI stays, unless a run has refused it
        added = going[names.sizes(branch)]
        going[names.sizes(branch)] = {key for key in added if _was_refused(names, instance, corpus, branch, key)}
    # Dagster cannot end a run or a backfill whose keys are gone.
    if any(going.values()) and is_idle(shared, instance, corpus):
        yield from (dg.DeleteDynamicPartitionsRequest(name, sorted(keys)) for name, keys in going.items() if keys)


def _was_refused(names: Names, instance: dg.DagsterInstance, corpus: Corpus, branch: str, size: str) -> bool:
    """Return whether a block size cannot work, and a run has told the user so."""
    try:
        corpus.sizes.check(branch, int(size) if is_size(size) else 0)
    except SettingsError:
        sources = instance.get_dynamic_partitions(names.sources)
        keys = [dg.MultiPartitionKey({"block_size": size, "source": source}) for source in sources]
        job = names.job(Partition(corpus.graph.step(PackedBlocks), branch=branch))
        assets = [asset for asset in corpus.graph.assets() if names.job(asset) == job]
        return any("FAILED" in _states(names, instance, asset, [*keys]).values() for asset in assets)
    return False


def _states(names: Names, instance: dg.DagsterInstance, asset: Partition, keys: list[str]) -> dict[str, str | None]:
    partitions = names.partitions(asset)
    states = instance.get_status_by_partition(names.asset(asset.asset), keys, partitions) if partitions else None
    return {key: state.value if state else None for key, state in (states or {}).items()}


def _unreported(
    names: Names, instance: dg.DagsterInstance, corpus: Corpus, since_ns: int
) -> tuple[list[dg.AssetMaterialization], int]:
    """Return events for up-to-date partitions that Dagster has as missing, failed or older, and the next `since_ns`.

    A stopped run leaves such partitions, and so does a cleared history. Versions are compared only for the partitions
    built after `since_ns`, since each comparison is a query.
    """
    wanted = corpus.partitions()
    stale = corpus.stale(wanted, thorough=False)
    current = {partition: corpus.manifest(partition) for partition in wanted if partition not in stale}
    newer = [manifest for manifest in current.values() if manifest.made_ns > since_ns]
    newer = sorted(newer, key=lambda manifest: manifest.made_ns)[:_MOST_EVENTS]
    missing = [*_missing_or_failed(names, instance, corpus, [*current])] if len(newer) < _MOST_EVENTS else []
    without_keys = [partition for partition in current if not to_key(partition)]
    doubtful = dict.fromkeys([*(manifest.partition for manifest in newer), *missing, *without_keys])
    versions, described, events = Versions(instance, names, corpus), Described(names, corpus), []
    for partition in islice(doubtful, _MOST_EVENTS):
        built, last = Built(current[partition], has_changed=False), versions.last_event(partition)
        is_same = last and last.metadata.get("version") == dg.MetadataValue.text(built.manifest.version)
        if partition in missing or not is_same:
            tags = last.tags if last and is_same else {DATA_VERSION: versions.data_version([built]).value}
            key = names.asset(partition.asset)
            events.append(dg.AssetMaterialization(key, None, described.of(built), to_key(partition), tags))
    return events, newer[-1].made_ns if newer else since_ns


def _missing_or_failed(
    names: Names, instance: dg.DagsterInstance, corpus: Corpus, partitions: list[Partition]
) -> Iterator[Partition]:
    for asset in corpus.graph.assets():
        by_key = {to_key(partition) or "": partition for partition in partitions if partition.asset == asset.asset}
        states = _states(names, instance, asset, [*by_key])
        yield from (by_key[key] for key, state in states.items() if state in (None, "FAILED"))


def _news(instance: dg.DagsterInstance, results: list[dg.AssetCheckEvaluation]) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the results that Dagster does not show, as after a change, or after a run that ended before its checks."""
    shown = private_api.last_checks(instance, [result.asset_check_key for result in results])
    for result in results:
        last, event = shown.get(result.asset_check_key), instance.get_latest_materialization_event(result.asset_key)
        if last and not last.evaluation:
            run = instance.get_run_by_id(last.run_id)
            if run and not run.is_finished:
                continue
        elif last and last.evaluation:
            is_void = event and event.run_id != (last.run_id or None) and event.timestamp >= last.time
            if not is_void and (last.evaluation.passed, last.evaluation.metadata) == (result.passed, result.metadata):
                continue
        if event:  # Dagster rounds a result's time down to the second, and it has to be the later of the two
            time.sleep(min(max(event.timestamp + 1 - time.time(), 0), 1))
        yield result
