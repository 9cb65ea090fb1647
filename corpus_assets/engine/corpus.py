"""A corpus: its settings, raw files and store together. It decides what is stale."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar, cast

from corpus_assets.config import Settings
from corpus_assets.engine.failed_checks import FailedChecks
from corpus_assets.engine.graph import Graph
from corpus_assets.engine.listing import Listing
from corpus_assets.engine.manifests import AnyManifest, Manifests, input_name
from corpus_assets.engine.partitions import Input, Partition
from corpus_assets.engine.sizes import Sizes
from corpus_assets.engine.step import AnyStep, M, Step, step_version
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.engine.traits import TokenizerTraits
from corpus_assets.errors import CorpusError
from corpus_assets.storage import Store, digest

T = TypeVar("T")
FILES_CHANGED = "its raw files changed"


class Corpus:
    def __init__(
        self, settings: Settings, steps: Sequence[AnyStep], store: Store, list_files: Callable[[], Listing]
    ) -> None:
        self.settings, self.graph, self._list_files = settings, Graph(steps, settings), list_files
        self.store = store
        self.manifests = Manifests(self.store, steps)
        self.tokenizers = Tokenizers(self.store)
        self.failed_checks = FailedChecks(self.store)
        self.sizes = Sizes(self.store, settings, self.tokenizers)
        self._cached_key = cache(self.cache_key)  # for `as_built`, which is asked for each pair of sources
        self.awaited = cache(self._awaited)
        self.settings_of_source = cache(settings.of)

    @cached_property
    def listing(self) -> Listing:
        return self._list_files()

    def with_listing(self, listing: Listing) -> "Corpus":
        return Corpus(self.settings, self.graph.steps, self.store, lambda: listing)

    @property
    def useful_workers(self) -> int:
        """How many workers are worth their start: one for each MB of text, or for each chunk if those are smaller."""
        return self.listing.likely_text_bytes // min(10**6, self.settings.compute.chunk_bytes) + 1

    def partitions(self) -> list[Partition]:
        """Return all partitions that the settings ask for, each after its inputs."""
        assets = self.graph.assets()
        return [partition for asset in assets for partition in asset.step.scope.partitions(self, asset)]

    def sources_at(self, branch: str, size: int) -> list[str]:
        """Return the sources that a block size is for. With no size, they are all."""
        covered = self.sizes.coverage(branch).get(size, []) if size else None
        return [source for source in self.listing.sources if covered is None or source in covered]

    def inputs(self, partition: Partition) -> list[Input]:
        """Return all that a partition reads. Order, staleness, lineage and failure follow from these edges alone."""
        edges = self.graph.edges(partition.step, partition.branch)
        return [edge for dep, step in edges for edge in dep.inputs(self, partition, step)]

    def upstream(self, partition: Partition) -> list[Partition]:
        """Return the inputs that must be up to date for a partition to be built."""
        return [edge.partition for edge in self.inputs(partition) if edge.is_required]

    def _awaited(self, source: str) -> list[Partition]:
        """Return the partitions of other sources that a source must not be built without."""
        required = (above for step in self.graph.enabled("") for above in self.upstream(Partition(step, source)))
        return [above for above in required if above.source != source and above.source in self.listing.sources]

    def traits(self, branch: str) -> TokenizerTraits | None:
        """Return the traits of a branch's tokenizer, once it has been loaded."""
        return self.tokenizers.traits(self.settings.tokenizers[branch]) if branch in self.settings.tokenizers else None

    def settings_of(self, partition: Partition) -> Settings:
        """Return the settings that hold for a partition, with the packing that its tokenizer calls for."""
        traits = self.traits(partition.branch)
        branch = self.settings.tokenizers[partition.branch].for_model(traits.is_encoder) if traits else None
        return partition.step.scope.settings(self, partition).with_branch(partition.branch, branch)

    def keyed_settings(self, partition: Partition) -> Settings:
        """Return those of a partition's settings that are in its cache key."""
        settings = self.settings_of(partition)
        return settings.narrowed(partition.step.reads(settings))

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

    def as_built(self, partition: Partition) -> AnyManifest | None:
        """Return a partition as it was last built, whatever its inputs are now, if that was with today's settings."""
        manifest = self.manifests.get(partition)
        return manifest if manifest and manifest.cache_key == self._cached_key(partition) else None

    def manifest_of(self, edge: Input) -> AnyManifest | None:
        return self.manifest(edge.partition) if edge.is_required else self.as_built(edge.partition)

    def shown(self, value: T) -> T:
        """Return a text, or the texts in a dict, list or tuple, without what any step conceals.

        All that may quote a user's text passes here before the report, Dagster or a terminal gets it.
        """
        shown: Any = value
        if type(value) is str:
            for step in self.graph.concealing:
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
        return digest(version, traits and traits.model_dump(), partition.size)

    def task_prefix(self, partition: Partition) -> str:
        """Hash what the keys of a partition's tasks share: its cache key, and how often it has failed a check."""
        failures = self.failed_checks.count(partition)
        return digest(self.cache_key(partition), failures) if failures else self.cache_key(partition)

    def input_versions(self, partition: Partition) -> dict[str, str]:
        """Return the version of each input that a partition would now be made from."""
        manifests = (self.manifest_of(edge) for edge in self.inputs(partition) if edge.decides)
        return {input_name(partition, above.partition): above.version for above in manifests if above}

    def fingerprint(self, partition: Partition) -> str:
        """Hash all that a partition would now be made from. It is stale if its manifest has another fingerprint."""
        inputs = self.input_versions(partition) or self.listing.signatures.get(partition.source, "")
        return digest(self.task_prefix(partition), inputs, partition.step.variant(self, partition))

    def stale(self, partitions: Iterable[Partition], thorough: bool = True) -> dict[Partition, str]:
        """Return those of `partitions` that need work, with the reasons. Only a `thorough` look sees damaged chunks."""

        @cache
        def reason(partition: Partition) -> str | None:
            for above in self.upstream(partition):
                if reason(above) and self.manifests.get(partition):
                    is_of_another_source = partition.source and above.source != partition.source
                    return f"{above if is_of_another_source else above.asset} is stale"
            return self.why_stale(partition, thorough)

        reasons = {partition: reason(partition) for partition in partitions}
        return {partition: why for partition, why in reasons.items() if why}

    def why_stale(self, partition: Partition, thorough: bool = True) -> str | None:
        """Return why a partition needs work, given that its inputs need none."""
        manifest = self.manifests.get(partition)
        if manifest is None:
            return "never built"
        if manifest.fingerprint == self.fingerprint(partition):
            is_whole = (not thorough or manifest.is_intact(self.store)) and manifest.is_published(self.store)
            return None if is_whole else "a file of it was changed or removed"
        if self.failed_checks.is_suspect(partition):
            return "it failed a check"
        changed = {name for name, _ in manifest.inputs.items() ^ self.input_versions(partition).items()}
        if changed:
            is_only_another_source = partition.source and all("/" in name for name in changed)
            return "another source changed" if is_only_another_source else "its input changed"
        if manifest.cache_key == self.cache_key(partition) and not partition.step.deps:
            return FILES_CHANGED
        return "its settings, or a library, changed"
