"""Bringing what earlier releases stored up to date. A build calls `migrate` first, while it holds the lock."""

from dataclasses import replace

from corpus_assets.engine import AnyManifest, Corpus, Partition, Step
from corpus_assets.engine.holdings import store_file_list
from corpus_assets.engine.manifests import Holding
from corpus_assets.steps.read.step import RawText
from corpus_assets.steps.write.step import BlockShards


def migrate(corpus: Corpus) -> None:
    """Give each manifest its holdings, inputs first. No rule counts as applied: those releases let text through."""
    without = [manifest for manifest in corpus.manifests.of(Step) if not manifest.holdings]
    for manifest in sorted(without, key=lambda manifest: corpus.graph.steps.index(manifest.partition.step)):
        corpus.manifests.put(replace(manifest, holdings=_holdings(corpus, manifest)))


def _holdings(corpus: Corpus, manifest: AnyManifest) -> dict[str, Holding]:
    partition = manifest.partition
    if isinstance(partition.step, RawText):
        files = store_file_list(corpus.store, partition.step.contents(manifest))
        return {partition.source: Holding(files=files, rules=[])}
    holdings: dict[str, Holding] = {}
    for name, version in manifest.inputs.items():
        above = _input(corpus, partition, name)
        found = corpus.manifests.get(above)
        if found and (found.version == version or isinstance(above.step, RawText)):
            holdings |= found.holdings
        else:  # it was made from an earlier state of that input, whose files are not known
            sources = found.holdings if found else [above.source]
            holdings |= {source: Holding(files="unknown", rules=[]) for source in sources}
    return holdings


def _input(corpus: Corpus, partition: Partition, name: str) -> Partition:
    """Return the partition behind a key of `inputs`, which is a step's name or, in a mix of blocks, a source."""
    if partition.mix and partition.step.name == "mix_shards":
        return Partition(corpus.graph.step(BlockShards), name, partition.branch, partition.size)
    steps = {step.name: step for step in corpus.graph.steps}
    return partition.at(steps.get(name, corpus.graph.step(RawText)))
