"""The assets' checks. Each covers every source, so it stays red until the cause is gone.

Dagster's own stale marks see no raw files and are not transitive, so each asset also has the check `up_to_date`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from corpus_assets.engine import Check, Corpus, Partition
from corpus_assets.engine.attempts import Attempts
from corpus_assets.orchestration.metadata import table
from corpus_assets.orchestration.names import Names

UP_TO_DATE = "up_to_date"
_ERROR, _WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


def check_specs(key: dg.AssetKey, asset: Partition) -> Iterator[dg.AssetCheckSpec]:
    for check in asset.step.checks:
        yield dg.AssetCheckSpec(check.name, asset=key, description=check.description, blocking=isinstance(check, Check))
    about = "No partition is stale, as `corpus-assets status` judges. The sensor `partitions` keeps this current."
    yield dg.AssetCheckSpec(UP_TO_DATE, asset=key, description=about)


def step_checks(names: Names, corpus: Corpus, asset: Partition) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the result of each check of an asset's step, from what it found when each partition was last built."""
    if not asset.step.checks:
        return
    partitions = [*asset.step.scope.partitions(corpus, asset)]
    manifests = {manifest.partition: manifest for manifest in map(corpus.manifests.get, partitions) if manifest}
    failures = {partition: corpus.failed_checks.failure(partition) for partition in partitions}
    if not (manifests or any(failures.values())):
        return
    for check in asset.step.checks:
        if isinstance(check, Check):
            problems = {
                partition: found[1] for partition, found in failures.items() if found and found[0] == check.name
            }
            compared = {partition: manifest.compared.get(check.name, 0) for partition, manifest in manifests.items()}
            metadata, severity = _figures(partitions, compared, problems) | {"compared": sum(compared.values())}, _ERROR
        else:
            found = {partition: check.problem(manifest) for partition, manifest in manifests.items()}
            problems = {partition: problem for partition, problem in found.items() if problem}
            metadata, severity = _figures(partitions, dict.fromkeys(manifests), problems), _WARN
        yield dg.AssetCheckEvaluation(names.asset(asset.asset), check.name, not problems, metadata, severity=severity)


def staleness(names: Names, corpus: Corpus) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the result of `up_to_date` for each asset."""
    stale, failed = defaultdict(list), Attempts(corpus).failures()
    for partition, why in corpus.stale(corpus.partitions(), thorough=False).items():
        row = {"source": partition.subject, "block_size": partition.size or None, "why": why}
        stale[partition.asset].append(row | {"failure": failed.get(partition.subject)})
    for asset in corpus.graph.assets():
        rows = stale[asset.asset]
        listed = {"stale": table(rows)} if rows else {}
        metadata = {"stale_partitions": dg.MetadataValue.int(len(rows)), **listed}
        yield dg.AssetCheckEvaluation(names.asset(asset.asset), UP_TO_DATE, not rows, metadata, severity=_WARN)


def _figures(
    partitions: list[Partition], compared: Mapping[Partition, int | None], problems: dict[Partition, str]
) -> dict[str, Any]:
    rows = [
        {
            "source": partition.subject,
            "block_size": partition.size or None,
            "compared": compared.get(partition),
            "problem": problems.get(partition),
        }
        for partition in sorted(partitions, key=lambda partition: partition not in problems)
        if partition in compared or partition in problems
    ]
    figures: dict[str, Any] = {"partitions_checked": len(rows), "partitions_failed": len(problems)}
    if problems:
        figures["failed_sources"] = ", ".join(sorted({partition.subject for partition in problems}))
        figures["problem"] = "\n".join(f"{partition.subject}: {text}" for partition, text in problems.items())
    return figures | {"by_partition": table(rows)} if rows else figures
