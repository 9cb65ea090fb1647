"""A mix in the graph: an asset with one partition, which reads that of each of its sources."""

from collections.abc import Iterator
from dataclasses import replace

from corpus_assets.config import Settings
from corpus_assets.engine import AnyStep, Corpus, Dep, Input, Partition, Scope, Step
from corpus_assets.errors import SettingsError, some_of


class ByMix(Scope):
    """An asset for each table under [mix]. Its key is the name of the mix, and then the `export` if it is one."""

    def __init__(self, export: str = "") -> None:
        super().__init__("name", "branch", "size")
        self._export = export

    def assets(self, step: AnyStep, settings: Settings) -> Iterator[Partition]:
        for name, mix in settings.mix.items():
            yield Partition(step, branch=mix.branch, size=mix.size, name=name)

    def partitions(self, corpus: Corpus, asset: Partition) -> Iterator[Partition]:
        for size in [asset.size] if asset.size else corpus.sizes.named(asset.branch):  # none until the tokenizer loads
            yield replace(asset, size=size)

    def asset_key(self, partition: Partition) -> str:
        return f"{partition.name}/{self._export}" if self._export else partition.name

    def subject(self, partition: Partition) -> str:
        return f"mix/{partition.name}"  # no source has a slash

    def settings(self, corpus: Corpus, partition: Partition) -> Settings:
        return corpus.settings_of_source("").with_mix(partition.name)


class MixedSources(Dep):
    """The partitions of a step for the sources that a mix draws on."""

    def inputs(self, corpus: Corpus, reader: Partition, step: AnyStep) -> Iterator[Input]:
        mix = corpus.settings.mix[reader.name]
        for source in corpus.sources_at(reader.branch, reader.size):
            if mix.draws_on(source):
                yield Input(replace(reader.at(step), source=source))


def check_mix(corpus: Corpus, name: str) -> None:
    """Raise a `SettingsError` if a mix names blocks or a source that there will not be."""
    mix = corpus.settings.mix[name]
    mix.require_sources(name, corpus.listing.sources)
    built = [manifest.partition for manifest in corpus.manifests.of(Step)]
    if any(partition.source and partition.dataset == name for partition in built):
        raise SettingsError(f"mix: {name!r} is the name of a dataset of blocks in OUT; rename the mix")
    if not (mix.size and corpus.traits(mix.branch)):  # the tokenizer has yet to decide the size
        return
    sizes = corpus.sizes.coverage(mix.branch)
    if mix.size not in sizes:
        known = ", ".join(f"{mix.branch}-{size}" for size in sizes) or "none"
        raise SettingsError(
            f"mix.{name}.blocks: there is no dataset {mix.blocks}. Those of {mix.branch} are: {known}. "
            "Name one of them, or add the size to `block_sizes`."
        )
    lacking = sorted({*filter(mix.draws_on, corpus.listing.sources)} - {*corpus.sources_at(mix.branch, mix.size)})
    if lacking:
        raise SettingsError(
            f"mix.{name}.blocks: {mix.blocks} is not built for {some_of(lacking)}. Add the size to `block_sizes`."
        )
