"""A corpus: its settings, raw files and store together. It decides what is stale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, TypeVar, cast

from corpus_assets.config import Settings
from corpus_assets.engine.failed_checks import FailedChecks
from corpus_assets.engine.graph import Graph
from corpus_assets.engine.listing import Listing
from corpus_assets.engine.manifests import AnyManifest, Manifests
from corpus_assets.engine.sizes import Sizes
from corpus_assets.engine.step import AnyStep, M, Partition, Scope, Step, step_version
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.engine.traits import TokenizerTraits
from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.storage import digest, open_store

T = TypeVar("T")


class Corpus:
    def __init__(self, settings: Settings, steps: Sequence[AnyStep], list_files: Callable[[], Listing]) -> None:
        self.settings, self.graph, self._list_files = settings, Graph(steps, settings), list_files
        self.store = open_store(settings.out)
        self.manifests = Manifests(self.store, steps)
        self.tokenizers = Tokenizers(self.store)
        self.failed_checks = FailedChecks(self.store)
        self.sizes = Sizes(self.store, settings, self.tokenizers)
        self._cached_key = cache(self.cache_key)  # for `in_all_sources`, which asks for each pair of sources

    @cached_property
    def listing(self) -> Listing:
        return self._list_files()

    def with_listing(self, listing: Listing) -> "Corpus":
        return Corpus(self.settings, self.graph.steps, lambda: listing)

    @property
    def useful_workers(self) -> int:
        """How many workers are worth their start: one for each MB of text, or for each chunk if those are smaller."""
        return self.listing.likely_text_bytes // min(10**6, self.settings.compute.chunk_bytes) + 1

    def partitions(self) -> list[Partition]:
        """Return all partitions that the settings ask for, each after its inputs."""
        wanted = []
        for asset in self.graph.assets():
            if asset.mix:
                sizes = [asset.size] if asset.size else self.sizes.named(asset.branch)  # none until a tokenizer loads
                wanted += [replace(asset, size=size) for size in sizes]
                continue
            for size in self.sizes.coverage(asset.branch) if asset.step.scope == Scope.BLOCK_SIZE else [0]:
                wanted += [
                    Partition(asset.step, one, asset.branch, size) for one in self.sources_at(asset.branch, size)
                ]
        return wanted

    def sources_at(self, branch: str, size: int) -> list[str]:
        """Return the sources that a block size is for. With no size, they are all."""
        covered = self.sizes.coverage(branch).get(size, []) if size else None
        return [source for source in self.listing.sources if covered is None or source in covered]

    def upstream(self, partition: Partition) -> list[Partition]:
        """Return the inputs of a partition: those of its own source or, for a mix, those of each source in it."""
        inputs = self.graph.upstream(partition)
        if not partition.mix:
            return inputs
        named = self.settings.mix[partition.mix].weights
        sources = [one for one in self.sources_at(partition.branch, partition.size) if named is None or one in named]
        of_sources = [replace(above, source=source) for above in inputs if not above.mix for source in sources]
        return [above for above in inputs if above.mix] + of_sources

    def awaited(self, partition: Partition) -> list[Partition]:
        """Return the partitions of other sources that this one must not be built without."""
        sources = partition.step.awaited_sources(self.settings, partition.source)
        inputs = self.graph.upstream(partition, all_sources=True) if sources else []
        return [replace(above, source=source) for above in inputs for source in sources]

    def awaited_sources(self, source: str) -> set[str]:
        """Return the sources in RAW that a source must not be built without."""
        awaited = (above for step in self.graph.enabled("") for above in self.awaited(Partition(step, source)))
        return {above.source for above in awaited} & self.listing.sources.keys()

    def check_mix(self, name: str) -> None:
        """Raise a `SettingsError` if a mix names blocks or a source that there will not be."""
        mix, sizes = self.settings.mix[name], self.sizes.coverage(self.settings.mix[name].branch)
        mix.require_sources(name, self.listing.sources)
        if any(one.partition.dataset == name and not one.partition.mix for one in self.manifests.of(Step)):
            raise SettingsError(f"mix: {name!r} is the name of a dataset of blocks in OUT; rename the mix")
        if not (mix.size and self.traits(mix.branch)):  # the tokenizer has yet to decide the size
            return
        if mix.size not in sizes:
            known = ", ".join(f"{mix.branch}-{size}" for size in sizes) or "none"
            raise SettingsError(
                f"mix.{name}.blocks: there is no dataset {mix.blocks}. Those of {mix.branch} are: {known}. "
                "Name one of them, or add the size to `block_sizes`."
            )
        if lacking := sorted({*(mix.weights or self.listing.sources)} - {*self.sources_at(mix.branch, mix.size)}):
            raise SettingsError(
                f"mix.{name}.blocks: {mix.blocks} is not built for {some_of(lacking)}. Add the size to `block_sizes`."
            )

    def traits(self, branch: str) -> TokenizerTraits | None:
        """Return the traits of a branch's tokenizer, once it has been loaded."""
        return self.tokenizers.traits(self.settings.tokenizers[branch]) if branch in self.settings.tokenizers else None

    def settings_of(self, partition: Partition) -> Settings:
        """Return the settings for a partition's source and branch, with the packing that its tokenizer calls for."""
        traits = self.traits(partition.branch)
        branch = self.settings.tokenizers[partition.branch].for_model(traits.is_encoder) if traits else None
        return self.settings.of(partition.source).with_branch(partition.branch, branch)

    def keyed_settings(self, partition: Partition) -> Settings:
        """Return those of a partition's settings that are in its cache key."""
        settings = self.settings_of(partition)
        return settings.narrowed(partition.step.reads(settings))

    def check_branch(self, branch: str) -> None:
        """Raise a `SettingsError` if a step cannot serve the branch's tokenizer, which has been loaded."""
        traits = self.traits(branch)
        assert traits
        for step in self.graph.enabled(branch):
            step.check_tokenizer(self.settings_of(Partition(step, branch=branch)), traits)

    def stored(self, kind: type[Step[M]], source: str, branch: str = "", size: int = 0) -> M | None:
        """Return the manifest of one partition of a step, if it has been built."""
        manifest: Any = self.manifests.get(Partition(self.graph.step(kind), source, branch, size))
        return manifest  # type: ignore[no-any-return]

    def built(self, kind: type[Step[M]], branch: str = "") -> dict[str, M]:
        """Return the manifests of a step, for the sources in RAW that have been through it."""
        return {source: manifest for source in self.listing.sources if (manifest := self.stored(kind, source, branch))}

    def manifest(self, partition: Partition) -> AnyManifest:
        if manifest := self.manifests.get(partition):
            return manifest
        raise CorpusError(f"{partition} has not been built. Materialize it first.")

    def in_all_sources(self, partition: Partition) -> dict[str, AnyManifest]:
        """Return the manifest of this asset for each source that was built with today's settings.

        A source that fails counts as it was last built, so that it holds back no other.
        """
        found = (self.manifests.get(replace(partition, source=source)) for source in self.listing.sources)
        return {m.partition.source: m for m in found if m and m.cache_key == self._cached_key(m.partition)}

    def shown(self, value: T) -> T:
        """Return a text, or the texts in a dict, list or tuple, without what any step conceals.

        All that may quote a user's text passes here before the report, Dagster or a terminal gets it.
        """
        shown: Any = value
        if type(value) is str:
            for step in self.graph.enabled(""):
                shown = step.conceal(shown, self.settings)
        elif isinstance(value, dict):
            shown = {name: self.shown(inner) for name, inner in value.items()}
        elif isinstance(value, list | tuple):
            shown = type(value)(map(self.shown, value))
        return cast(T, shown)

    def has_records(self) -> bool:
        """Return whether any source in RAW has text to publish."""
        published = (step for step in self.graph.enabled("") if Partition(step).folder)
        return any(manifest.parts for step in published for manifest in self.built(type(step)).values())

    def cache_key(self, partition: Partition) -> str:
        """Hash everything, other than its input data, that decides a partition's bytes."""
        traits = self.traits(partition.branch)
        version = step_version(partition.step, self.settings_of(partition))
        return digest(version, traits and traits.stored(), partition.size)

    def task_prefix(self, partition: Partition) -> str:
        """Hash what the keys of a partition's tasks share: its cache key, and how often it has failed a check."""
        failures = self.failed_checks.count(partition)
        return digest(self.cache_key(partition), failures) if failures else self.cache_key(partition)

    def inputs(self, partition: Partition) -> dict[str, str]:
        """Return the version of each input that a partition would now be made from, by step or for a mix by source."""
        return {
            above.step.name if above.source == partition.source else above.source: self.manifest(above).version
            for above in self.upstream(partition)
        }

    def fingerprint(self, partition: Partition) -> str:
        """Hash all that a partition would now be made from. It is stale if its manifest has another fingerprint."""
        step, others = partition.step, []
        for above in self.graph.upstream(partition, all_sources=True):
            manifests = self.in_all_sources(above)
            read = step.other_sources(self.settings, partition.source, manifests)
            others += [[source, manifests[source].version, more] for source, more in read.items()]
        inputs = self.inputs(partition) or self.listing.signatures.get(partition.source, "")
        return digest(self.task_prefix(partition), inputs, step.dataset_kind(self, partition) or False, others)

    def stale(self, partitions: Iterable[Partition], thorough: bool = True) -> dict[Partition, str]:
        """Return those of `partitions` that need work, with the reasons. Only a `thorough` look sees damaged chunks."""

        @cache
        def reason(partition: Partition) -> str | None:
            waits_for = [above.asset for above in self.upstream(partition) if reason(above)]
            waits_for += [str(above) for above in self.awaited(partition) if reason(above)]
            return self.why_stale(partition, waits_for, thorough)

        return {partition: why for partition in partitions if (why := reason(partition))}

    def why_stale(self, partition: Partition, waits_for: Sequence[str] = (), thorough: bool = True) -> str | None:
        """Return why a partition needs work, given which of its inputs are stale."""
        manifest = self.manifests.get(partition)
        if manifest is None:
            return "never built"
        if waits_for:
            return f"{waits_for[0]} is stale"
        if manifest.fingerprint == self.fingerprint(partition):
            is_whole = (not thorough or manifest.is_intact(self.store)) and manifest.is_published(self.store)
            return None if is_whole else "a file of it was changed or removed"
        if self.failed_checks.is_suspect(partition):
            return "it failed a check"
        if manifest.inputs != self.inputs(partition):
            return "its input changed"
        if manifest.cache_key == self.cache_key(partition):
            if not partition.step.deps:
                return "its raw files changed"
            if self.graph.upstream(partition, all_sources=True):
                return "another source changed"
        return "its settings, or a library, changed"
