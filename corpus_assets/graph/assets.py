"""One asset for each box, and for each branch from `tokenized` on."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg

from corpus_assets.errors import CheckError
from corpus_assets.graph.metadata import code_version, column_schema, data_version, describe
from corpus_assets.graph.partitions import from_key
from corpus_assets.graph.resources import Plan, load_tokenizer
from corpus_assets.settings import Settings
from corpus_assets.store.attempts import Attempts, PartitionsError
from corpus_assets.store.boxes import BOXES, Partition, boxes_of
from corpus_assets.store.checks import UNKNOWN_RATE, checks_of, unknown_problem
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.tidy import tidy

if TYPE_CHECKING:
    from corpus_assets.steps.runner import Result


def templates(settings: Settings) -> list[Partition]:
    """Each asset of the graph, as a partition with no source and no size."""
    return [Partition(box, "") for box in boxes_of(settings, "source")] + [
        Partition(box, "", branch)
        for branch in settings.tokenizers
        for box in [*boxes_of(settings, "branch", branch), *boxes_of(settings, "size", branch)]
    ]


def make_asset(plan: Plan, template: Partition) -> dg.AssetsDefinition:
    name, branch, names = template.box, template.branch, plan.names
    box, settings = BOXES[name], plan.settings.tokenizers.get(branch)
    # The columns of blocks follow the packing, which may follow a tokenizer that has not been loaded yet.
    is_open = settings and box.scope == "size" and settings.stated_packing == "auto"
    checks = checks_of(name)
    spec = dg.AssetSpec(
        names.asset(template.asset),
        deps=[names.asset(above.asset) for above in template.upstream(plan.settings)],
        description=box.description,
        group_name=names.group,
        kinds={branch[:40]} if branch else None,  # the graph shows only the last part of a key
        partitions_def=names.partitions(template),
        code_version=code_version(plan.settings, template),
        metadata={} if is_open else column_schema(box.columns(plan.settings, settings)),
    )

    @dg.multi_asset(
        name=names.of(template.asset),
        specs=[spec],
        check_specs=[dg.AssetCheckSpec(check, asset=spec.key, description=text) for check, text in checks.items()],
        # Starting a run costs seconds, so one run takes all the partitions and spreads their chunks.
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys=plan.resource_keys,
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        resources = plan.resources(context)
        partitions = {key: from_key(name, branch, key) for key in context.partition_keys}
        corpus = plan.corpus(resources)
        with corpus.store.lock():
            try:
                wanted = [*partitions.values()]
                done = plan.runner.collect(wanted) if plan.runner else _materialize(plan, corpus, wanted, resources)
            except PartitionsError as error:
                yield from _failed_checks(error)
                raise
            results = dict(zip(partitions, done, strict=True))
            for key, result in results.items():
                context.add_asset_metadata(describe(corpus.store, result), partition_key=key)
        yield dg.MaterializeResult(
            metadata=column_schema(box.columns(plan.settings, corpus.branch(branch))) if is_open else None,
            data_version=data_version(context.instance, spec.key, results),
            check_results=[
                _unknown_rate(corpus, branch) if check == UNKNOWN_RATE else _check_result(check, done)
                for check in checks
            ],
        )

    return asset


def _materialize(
    plan: Plan, corpus: Corpus, partitions: list[Partition], resources: Mapping[str, Any]
) -> list["Result"]:
    """In a run that is no part of an update."""
    # Not at the top, so that the definitions load without Arrow.
    from corpus_assets.steps.runner import Runner, require_inputs

    if branch := partitions[0].branch:
        load_tokenizer(corpus, branch, resources)
    require_inputs(corpus, partitions)
    plan.remember(corpus)
    try:
        with (
            Attempts(corpus).making({p.source for p in partitions}),
            Runner(corpus, resources["compute"].pool(corpus.useful_workers)) as runner,
        ):
            results = runner.collect(partitions)
    except PartitionsError:
        tidy(corpus)
        raise
    if results[0].manifest.folder:
        tidy(corpus)
    return results


def _check_result(check: str, results: list["Result"]) -> dg.AssetCheckResult:
    """A manifest notes each check that its partition passed."""
    compared = [result.manifest.about.get("compared", {}).get(check) for result in results]
    metadata = {"compared": sum(filter(None, compared))}
    return dg.AssetCheckResult(check_name=check, passed=None not in compared, metadata=metadata)


def _failed_checks(error: PartitionsError) -> list[dg.AssetCheckResult]:
    errors = [failure.error for failure in error.failures.values()]
    problems = {error.check: str(error) for error in errors if isinstance(error, CheckError)}
    return [
        dg.AssetCheckResult(check_name=check, passed=False, metadata={"problem": problem})
        for check, problem in problems.items()
    ]


def _unknown_rate(corpus: Corpus, branch: str) -> dg.AssetCheckResult:
    """Of each source that has been tokenized, so that a run of the good ones does not clear it."""
    problems = {source: unknown_problem(branch, m.counts) for source, m in corpus.built("tokenized", branch).items()}
    said = [f"{source}: {problem}" for source, problem in problems.items() if problem]
    return dg.AssetCheckResult(
        check_name=UNKNOWN_RATE,
        passed=not said,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={"problem": "\n".join(said)} if said else None,
    )
