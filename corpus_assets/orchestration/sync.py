"""Keeping what the UI shows in step with the store: the partition keys, and which assets are stale.

Dagster's own stale marks see no raw files and are not transitive, so each asset also has the check `up_to_date`.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import dagster as dg

from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import Attempts
from corpus_assets.engine.runner import PartitionResult
from corpus_assets.errors import CorpusError
from corpus_assets.orchestration.checks import evaluate_checks
from corpus_assets.orchestration.context import GraphContext, load_tokenizer
from corpus_assets.orchestration.metadata import DATA_VERSION, last_materialization, of_asset, of_partition, table
from corpus_assets.orchestration.names import Names, is_size, to_key
from corpus_assets.orchestration.queue import fail_killed_runs
from corpus_assets.storage import digest

_CHECK = "up_to_date"
_MOST_EVENTS = 300  # in one tick, which has a minute


def up_to_date_checks(shared: GraphContext) -> dg.AssetChecksDefinition:
    about = "No partition is stale, as `corpus-assets status` judges. The sensor `partitions` keeps this current."
    specs = [
        dg.AssetCheckSpec(_CHECK, asset=shared.names.asset(one.asset), description=about)
        for one in shared.graph.assets()
    ]

    @dg.multi_asset_check(
        name=shared.names.of(_CHECK), specs=specs, can_subset=True, required_resource_keys=shared.resource_keys
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        for result in _staleness(shared.names, shared.corpus(shared.resources(context))):
            if dg.AssetCheckKey(result.asset_key, result.check_name) in context.selected_asset_check_keys:
                yield dg.AssetCheckResult(
                    asset_key=result.asset_key, passed=result.passed, severity=result.severity, metadata=result.metadata
                )

    return checks


def partitions_sensor(shared: GraphContext) -> dg.SensorDefinition:
    names = shared.names

    @dg.sensor(
        name=names.of("partitions"),
        description="Keeps partition keys, materializations and checks in step with OUT. It starts no runs.",
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=shared.sensor_interval_seconds,
        required_resource_keys=shared.resource_keys,
    )
    def partitions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        resources, cursor = shared.resources(context), json.loads(context.cursor or "[]")
        sent, since_ns = (cursor["sent"], cursor["since_ns"]) if isinstance(cursor, dict) else (cursor, 0)
        try:
            corpus = shared.corpus(resources)
            fail_killed_runs(shared, context.instance, corpus)
            for branch in shared.settings.tokenizers:
                if not corpus.sizes.coverage(branch):  # the default size depends on the tokenizer
                    corpus.store.create()
                    load_tokenizer(corpus, branch, resources)
            requests, found = [*_key_requests(names, context.instance, corpus)], [*_staleness(names, corpus)]
            found += _checks_with_no_run(names, context.instance, corpus)
            mended: list[dg.AssetMaterialization] = []
            if not (requests or corpus.store.is_busy()):
                mended, since_ns = _unreported(names, context.instance, corpus, since_ns)
        except (CorpusError, OSError) as error:  # as a failed tick, it would print a traceback every few seconds
            problem = {"problem": dg.MetadataValue.text(str(error))}
            found = [
                dg.AssetCheckEvaluation(names.asset(one.asset), _CHECK, False, problem) for one in shared.graph.assets()
            ]
            requests, mended = [], []
        results = {_event_id(context.instance, result): result for result in found}
        events = [result for event_id, result in results.items() if event_id not in sent]
        cursor = json.dumps({"sent": [*results], "since_ns": since_ns})
        return dg.SensorResult(dynamic_partitions_requests=requests, asset_events=[*mended, *events], cursor=cursor)

    return partitions


def _key_requests(
    names: Names, instance: dg.DagsterInstance, corpus: Corpus
) -> Iterator[dg.AddDynamicPartitionsRequest | dg.DeleteDynamicPartitionsRequest]:
    for name, keys in names.wanted_keys(corpus).items():
        known = set(instance.get_dynamic_partitions(name))
        if new := [key for key in keys if key not in known]:
            yield dg.AddDynamicPartitionsRequest(name, new)
        # A size that was added in the UI stays, though it has not been built yet.
        gone = sorted(key for key in known.difference(keys) if name == names.sources or not is_size(key))
        if gone and not corpus.store.is_busy():
            yield dg.DeleteDynamicPartitionsRequest(name, gone)


def _unreported(
    names: Names, instance: dg.DagsterInstance, corpus: Corpus, since_ns: int
) -> tuple[list[dg.AssetMaterialization], int]:
    """Return events for up-to-date partitions that Dagster has as missing, failed or older, and the next `since_ns`.

    A stopped run leaves such partitions, and so does a `build` of very many. Versions are compared only for the
    partitions built after `since_ns`, since each comparison is a query.
    """
    wanted = corpus.partitions()
    stale = corpus.stale(wanted, thorough=False)
    current = {partition: corpus.manifest(partition) for partition in wanted if partition not in stale}
    newer = sorted((one for one in current.values() if one.made_ns > since_ns), key=lambda one: one.made_ns)
    due = dict.fromkeys((manifest.partition for manifest in newer[:_MOST_EVENTS]), False)  # whether it is known to be
    for asset in corpus.graph.assets() if len(newer) < _MOST_EVENTS else ():
        own = [partition for partition in current if partition.asset == asset.asset]
        if keys := names.partitions(asset):
            by_key = {key: partition for partition in own if (key := to_key(partition))}
            states = instance.get_status_by_partition(names.asset(asset.asset), [*by_key], keys)
            due |= {by_key[key]: True for key, state in (states or {}).items() if not state or state.value == "FAILED"}
        else:
            due |= dict.fromkeys(own, False)
    events: list[dg.AssetMaterialization] = []
    totals = cache(partial(of_asset, names, corpus))
    for partition, is_known in islice(due.items(), _MOST_EVENTS):
        asset = partition if partition.mix else replace(partition, source="", size=0)
        key, manifest = to_key(partition), current[partition]
        last = last_materialization(instance, names.asset(asset.asset), key)
        is_same = last and last.metadata.get("version") == dg.MetadataValue.text(manifest.version)
        if is_known or not is_same:
            metadata = totals(asset) | of_partition(corpus, PartitionResult(manifest))
            tags = last.tags if last and is_same else {DATA_VERSION: digest([manifest.version])}
            events.append(dg.AssetMaterialization(names.asset(asset.asset), None, metadata, key, tags))
    return events, newer[:_MOST_EVENTS][-1].made_ns if newer else since_ns


def _staleness(names: Names, corpus: Corpus) -> Iterator[dg.AssetCheckEvaluation]:
    stale, failed = defaultdict(list), Attempts(corpus).failures()
    for partition, why in corpus.stale(corpus.partitions(), thorough=False).items():
        row = {"source": partition.source, "block_size": partition.size or None, "why": why}
        stale[partition.asset].append(row | {"failure": failed.get(partition.source)})
    for one in corpus.graph.assets():
        rows = stale[one.asset]
        listed = {"stale": table(rows)} if rows else {}
        metadata = {"stale_partitions": dg.MetadataValue.int(len(rows)), **listed}
        yield dg.AssetCheckEvaluation(
            names.asset(one.asset), _CHECK, not rows, metadata, severity=dg.AssetCheckSeverity.WARN
        )


def _checks_with_no_run(
    names: Names, instance: dg.DagsterInstance, corpus: Corpus
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the steps' checks that may have changed outside a run: a failed source went, or this sensor reported."""
    for asset in corpus.graph.assets():
        last = instance.get_latest_materialization_event(names.asset(asset.asset))
        if corpus.failed_checks.has_ever_failed(asset) or (last and (asset.step.soft_checks or not last.run_id)):
            yield from evaluate_checks(names, corpus, asset)


def _event_id(instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation) -> str:
    """Hash a check's result with its asset's last materialization, which voids the results before it."""
    event = instance.get_latest_materialization_event(result.asset_key)
    if event:  # Dagster rounds a result's time down to the second, and it has to be the later of the two
        time.sleep(min(max(event.timestamp + 1 - time.time(), 0), 1))
    return digest(result.asset_key.path, result.check_name, repr(result.metadata), event and event.timestamp)
