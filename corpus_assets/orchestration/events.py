"""The outcomes of a run as Dagster's events: a materialization for each partition, and each asset's checks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import dagster as dg

from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.attempts import Failure
from corpus_assets.engine.runner import Built, Outcomes
from corpus_assets.orchestration import metadata, private_api, versions
from corpus_assets.orchestration.checks import staleness, step_checks
from corpus_assets.orchestration.names import Names, to_key

Event = dg.MaterializeResult[None] | dg.AssetMaterialization | dg.AssetCheckResult | dg.AssetCheckEvaluation
RunContext = dg.OpExecutionContext | dg.AssetExecutionContext


class Events:
    """The events of one run.

    An asset that the run selected is one of its `outputs`, for which a team's assets in that run may wait. An output
    stands for all the run's partitions, so it is given when they have all been built. All else is logged as it ends.
    """

    def __init__(
        self, context: RunContext, names: Names, corpus: Corpus, outputs: Mapping[str, Collection[Partition]] = {}
    ) -> None:
        self.context, self.names, self.corpus = context, names, corpus
        self._assets = {asset.asset: asset for asset in corpus.graph.assets()}
        self._outputs = outputs
        self._kept_back: dict[str, Outcomes] = defaultdict(dict)
        self._under_way: set[Partition] = set()
        self._left = Counter[str]()  # partitions, by asset
        self._described = metadata.Described(names, corpus)
        self._versions = versions.Versions(context.instance, names, corpus)
        is_of_assets = isinstance(context, dg.AssetExecutionContext)
        self._selected_checks = {*context.selected_asset_check_keys} if is_of_assets else set()
        self._is_of_checks_alone = is_of_assets and not context.selected_asset_keys
        self._given: set[dg.AssetKey] = set()  # the outputs so far

    @property
    def subjects_under_way(self) -> set[str]:
        return {partition.subject for partition in self._under_way}

    def expect(self, partitions: Collection[Partition]) -> None:
        self._under_way.update(partitions)
        self._left.update(partition.asset for partition in partitions)

    def of(self, outcomes: Outcomes) -> Iterator[Event]:
        by_asset: dict[str, Outcomes] = defaultdict(dict)
        for partition, outcome in outcomes.items():
            by_asset[partition.asset][partition] = outcome
        self._under_way -= outcomes.keys()
        for path, asset in self._assets.items():
            if path not in by_asset:
                continue
            self._left[path] -= len(by_asset[path])
            self._kept_back[path] |= by_asset[path]
            if path not in self._outputs or not self._left[path]:
                yield from self._materializations(asset, self._kept_back.pop(path))
            if not self._left[path]:
                yield from self._checks(step_checks(self.names, self.corpus, asset))

    def last_checks(self) -> Iterator[Event]:
        """Yield the selected checks that the run's work did not reach, and for each asset whether it is up to date."""
        for path, asset in self._assets.items():
            if any(check.asset_key == self.names.asset(path) for check in self._selected_checks):
                found = step_checks(self.names, self.corpus, asset)
                yield from self._checks(result for result in found if result.asset_check_key in self._selected_checks)
        yield from self._checks(staleness(self.names, self.corpus))

    def _materializations(self, asset: Partition, outcomes: Outcomes) -> Iterator[Event]:
        key, output = self.names.asset(asset.asset), self._outputs.get(asset.asset, ())
        built = {partition: outcome for partition, outcome in outcomes.items() if isinstance(outcome, Built)}
        as_output = {partition: built[partition] for partition in output if partition in built}
        if len(as_output) < len(output):
            as_output = {}
        for partition, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                private_api.mark_partition_failed(self.context, key, to_key(partition))
            elif partition not in as_output and (outcome.is_new or partition in output):
                tags = self._versions.tags(asset, outcome)
                yield dg.AssetMaterialization(key, None, self._described.of(outcome), to_key(partition), tags)
        if as_output:
            assert isinstance(self.context, dg.AssetExecutionContext)
            for partition, outcome in as_output.items():
                entries = self._described.of(outcome)
                self.context.add_asset_metadata(entries, asset_key=key, partition_key=to_key(partition))
            self._given.add(key)
            yield dg.MaterializeResult(asset_key=key, data_version=self._versions.data_version(as_output.values()))
        self._versions.forget(key)

    def _checks(self, evaluations: Iterable[dg.AssetCheckEvaluation]) -> Iterator[Event]:
        """Yield these results, as outputs of the run where they go with its assets, and as plain events otherwise.

        An error would fail the run, though it may be about another source. And Dagster ties an output to the run's
        partition, so it would read "Not Evaluated" on an asset that the run did not materialize.
        """
        for found in evaluations:
            is_selected = found.asset_check_key in self._selected_checks
            self._selected_checks.discard(found.asset_check_key)
            is_harmless = found.passed or found.severity == dg.AssetCheckSeverity.WARN
            goes_with_asset = is_harmless and found.asset_key in self._given
            if is_selected and (goes_with_asset or self._is_of_checks_alone):
                yield dg.AssetCheckResult(
                    asset_key=found.asset_key,
                    check_name=found.check_name,
                    passed=found.passed,
                    metadata=found.metadata,
                    severity=found.severity,
                )
            else:
                yield found
