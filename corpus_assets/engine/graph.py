"""The graph that a list of steps gives under some settings: which steps are on, and what each one reads."""

from collections.abc import Sequence
from functools import cache

from corpus_assets.config import MIX_PREFIX, Settings
from corpus_assets.engine.step import AnyStep, Dep, Partition, Scope


class Graph:
    def __init__(self, steps: Sequence[AnyStep], settings: Settings) -> None:
        self.steps, self._settings = [*steps], settings
        self.enabled, self.resolve = cache(self._enabled), cache(self._resolve)

    def step(self, kind: type[AnyStep]) -> AnyStep:
        return next(step for step in self.steps if isinstance(step, kind))

    def assets(self) -> list[Partition]:
        """Return each asset, as a partition with no source and no size, or as that of a mix. Inputs come first."""
        by_source = [
            Partition(step, branch=branch)
            for branch in ["", *self._settings.tokenizers]
            for step in self.enabled(branch)
            if step.scope != Scope.CORPUS and (step.scope > Scope.SOURCE) == bool(branch)
        ]
        return by_source + [
            Partition(step, MIX_PREFIX + name, mix.branch, mix.size)
            for name, mix in self._settings.mix.items()
            for step in self.enabled(mix.branch)
            if step.scope == Scope.CORPUS
        ]

    def upstream(self, partition: Partition, all_sources: bool = False) -> list[Partition]:
        """Return the inputs of a partition in its own source, or only those that it reads of `all_sources`."""
        deps = [dep for dep in partition.step.deps if dep.all_sources or not all_sources]
        return [partition.at(step) for dep in deps for step in self.resolve(dep, partition.step, partition.branch)]

    def phase(self, partition: Partition) -> int:
        """Return in which phase of a build a partition runs.

        A step that reads all sources has a phase to itself. It waits for every source, and only after it is it known
        which later partitions are stale.
        """
        steps = self.enabled(partition.branch)
        barriers = [step for step in steps if step.scope == Scope.CORPUS or any(dep.all_sources for dep in step.deps)]
        position = self.steps.index(partition.step)
        return sum((position >= barrier) + (position > barrier) for barrier in map(self.steps.index, barriers))

    def _enabled(self, branch: str) -> list[AnyStep]:
        """Return the steps that are on for one branch or, if its name is empty, for any."""
        settings = self._settings.with_branch(branch)
        return [step for step in self.steps if (branch or step.scope == Scope.SOURCE) and step.enabled(settings)]

    def _resolve(self, dep: Dep, reader: AnyStep, branch: str) -> list[AnyStep]:
        """Return the steps that a dependency of `reader` stands for."""
        found: list[AnyStep] = []
        for step in self.steps[: self.steps.index(reader)]:
            if step in self.enabled(branch) and isinstance(step, dep.kind):
                found = [*found, step] if dep.since else [step]
            elif step in self.enabled(branch) and dep.since and isinstance(step, dep.since):
                found = []
        return found
