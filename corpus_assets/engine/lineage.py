"""The manifests of its own source that a partition was made from, as far up as the step that parsed the raw files."""

from typing import Any

from corpus_assets.engine import AnyManifest, Corpus, Step
from corpus_assets.engine.step import M, ReadingStep
from corpus_assets.errors import CorpusError


class Lineage:
    def __init__(self, corpus: Corpus, manifest: AnyManifest) -> None:
        self.corpus = corpus
        self._steps = {step.name: step for step in corpus.graph.steps}
        self._found: dict[str, Any] = {}
        self._follow(manifest)

    def all(self, kind: type[Step[M]]) -> list[M]:
        """Return the manifests of the steps of this class, in the order of the pipeline."""
        return [
            self._found[name] for name, step in self._steps.items() if name in self._found and isinstance(step, kind)
        ]

    def last(self, kind: type[Step[M]]) -> M:
        return self.all(kind)[-1]

    def _follow(self, manifest: AnyManifest) -> None:
        self._found[manifest.partition.step.name] = manifest
        for name in manifest.inputs:
            step, is_of_another_source = self._steps.get(name), "/" in name
            if is_of_another_source or isinstance(step, ReadingStep):  # the raw files may have changed since
                continue
            above = step and self.corpus.manifests.get(manifest.partition.at(step))
            if not (above and manifest.was_made_from(above) and manifest.is_published(self.corpus.store)):
                raise CorpusError(f"{manifest.partition} is out of step with what it was made from. Run `build` first.")
            if name not in self._found:
                self._follow(above)
