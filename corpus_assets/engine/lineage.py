"""The manifests that a partition was made from, as far up as the step that parsed the raw files."""

from typing import Any

from corpus_assets.engine import AnyManifest, Corpus, Step
from corpus_assets.engine.step import M
from corpus_assets.errors import CorpusError


class Lineage:
    def __init__(self, corpus: Corpus, manifest: AnyManifest) -> None:
        found, steps = {manifest.partition.step.name: manifest}, {step.name: step for step in corpus.graph.steps}
        for below in filter(None, (found.get(name) for name in reversed(steps))):
            for name, version in below.inputs.items():
                if name in steps and not steps[name].deps:  # the raw files may have changed since
                    continue
                above = corpus.manifests.get(below.partition.at(steps[name])) if name in steps else None
                if not (above and above.version == version and below.is_published(corpus.store)):
                    raise CorpusError(
                        f"{below.partition} is out of step with what it was made from. Run `build` first."
                    )
                found[name] = above
        self._manifests: list[Any] = [found[name] for name in steps if name in found]

    def all(self, kind: type[Step[M]]) -> list[M]:
        """Return the manifests of the steps of this class, in the order of the pipeline."""
        return [manifest for manifest in self._manifests if isinstance(manifest.partition.step, kind)]

    def last(self, kind: type[Step[M]]) -> M:
        return self.all(kind)[-1]
