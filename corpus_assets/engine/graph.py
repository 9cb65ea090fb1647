"""The graph of assets that a list of steps gives under some settings: which are on, and what each one reads."""

from collections.abc import Sequence
from functools import cache

from corpus_assets.config import Settings
from corpus_assets.engine.partitions import Dep, Partition
from corpus_assets.engine.step import AnyStep, Concealing


class Graph:
    def __init__(self, steps: Sequence[AnyStep], settings: Settings) -> None:
        self.steps, self._settings = [*steps], settings
        self.enabled = cache(self._enabled)
        self.edges = cache(self._edges)
        self.concealing = [step for step in self.enabled("") if isinstance(step, Concealing)]

    def step(self, kind: type[AnyStep]) -> AnyStep:
        return next(step for step in self.steps if isinstance(step, kind))

    def assets(self) -> list[Partition]:
        """Return each asset after its inputs: the text, then each branch, then the datasets with names of their own."""
        branches = ["", *self._settings.tokenizers]
        assets = [
            asset
            for step in self.steps
            for asset in step.scope.assets(step, self._settings)
            if step in self.enabled(asset.branch)
        ]
        return sorted(assets, key=lambda asset: (asset.name, branches.index(asset.branch)))

    def upstream(self, asset: Partition) -> list[Partition]:
        """Return the assets that an asset reads."""
        return [asset.at(step) for _, step in self.edges(asset.step, asset.branch)]

    def _enabled(self, branch: str) -> list[AnyStep]:
        """Return the steps that are on for one branch or, if its name is empty, those that need no tokenizer."""
        settings = self._settings.with_branch(branch)
        steps = [step for step in self.steps if branch or "branch" not in step.scope.dimensions]
        return [step for step in steps if step.enabled(settings)]

    def _edges(self, reader: AnyStep, branch: str) -> list[tuple[Dep, AnyStep]]:
        """Return each dependency of a step, with the earlier step that it stands for."""
        earlier = [step for step in self.steps[: self.steps.index(reader)] if step in self.enabled(branch)]
        return [(dep, step) for dep in reader.deps for step in _resolve(dep, earlier)]


def _resolve(dep: Dep, earlier: list[AnyStep]) -> list[AnyStep]:
    found: list[AnyStep] = []
    for step in earlier:
        if isinstance(step, dep.kind):
            found = [*found, step] if dep.since else [step]
        elif dep.since and isinstance(step, dep.since):
            found = []
    return found
