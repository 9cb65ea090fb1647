"""The results of the steps' checks. Each covers every source, so it stays red until the cause is gone."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from corpus_assets.engine import Corpus, Partition
from corpus_assets.orchestration.metadata import table
from corpus_assets.orchestration.names import Names


def check_specs(key: dg.AssetKey, asset: Partition) -> Iterator[dg.AssetCheckSpec]:
    for check in asset.step.checks:
        yield dg.AssetCheckSpec(check.name, asset=key, description=check.description, blocking=True)
    for soft in asset.step.soft_checks:
        yield dg.AssetCheckSpec(soft.name, asset=key, description=soft.description)


def evaluate_checks(names: Names, corpus: Corpus, asset: Partition) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the result of each check of an asset, from what it found when each partition was last built."""
    partitions = [partition for partition in corpus.partitions() if partition.asset == asset.asset]
    manifests = {partition: manifest for partition in partitions if (manifest := corpus.manifests.get(partition))}
    failures = {partition: failure for partition in partitions if (failure := corpus.failed_checks.failure(partition))}
    if not (manifests or failures):
        return
    key, severity = names.asset(asset.asset), dg.AssetCheckSeverity
    for check in asset.step.checks:
        problems = {partition: problem for partition, (name, problem) in failures.items() if name == check.name}
        compared = {one: manifest.compared.get(check.name, 0) for one, manifest in manifests.items()}
        metadata = _figures(partitions, compared, problems) | {"compared": sum(compared.values())}
        yield dg.AssetCheckEvaluation(key, check.name, not problems, metadata, severity=severity.ERROR)
    for soft in asset.step.soft_checks:
        problems = {one: problem for one, manifest in manifests.items() if (problem := soft.problem(manifest))}
        metadata = _figures(partitions, dict.fromkeys(manifests), problems)
        yield dg.AssetCheckEvaluation(key, soft.name, not problems, metadata, severity=severity.WARN)


def _figures(
    partitions: list[Partition],
    compared: Mapping[Partition, int | None],
    problems: dict[Partition, str],
) -> dict[str, Any]:
    rows = [
        {
            "source": one.source,
            "block_size": one.size or None,
            "compared": compared.get(one),
            "problem": problems.get(one),
        }
        for one in sorted(partitions, key=lambda one: one not in problems)
        if one in compared or one in problems
    ]
    figures: dict[str, Any] = {
        "partitions_checked": len(rows),
        "partitions_failed": len(problems),
    }
    if problems:
        figures["failed_sources"] = ", ".join(sorted({one.source for one in problems}))
        figures["problem"] = "\n".join(f"{one.source}: {text}" for one, text in problems.items())
    return figures | {"by_partition": table(rows)} if rows else figures
