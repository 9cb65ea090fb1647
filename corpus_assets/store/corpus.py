"""A corpus: its settings, raw files and store together. It is the judge of what is stale."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from corpus_assets.errors import CorpusError
from corpus_assets.settings import Branch, Settings
from corpus_assets.store.boxes import BOXES, Partition, boxes_of, card_settings
from corpus_assets.store.failed_checks import FailedChecks
from corpus_assets.store.identity import digest
from corpus_assets.store.listing import Listing, list_raw
from corpus_assets.store.manifests import Manifest, Manifests, is_intact, is_published
from corpus_assets.store.places import open_store
from corpus_assets.store.sizes import Sizes
from corpus_assets.store.tokenizers import Tokenizers


class Corpus:
    def __init__(self, settings: Settings, listing: Listing | None = None) -> None:
        self.settings = settings
        self.store = open_store(settings.out)
        self.manifests = Manifests(self.store)
        self.tokenizers = Tokenizers(self.store)
        self.failed_checks = FailedChecks(self.store)
        self.sizes = Sizes(self.store, settings, self.tokenizers)
        self._listing = listing

    @cached_property
    def listing(self) -> Listing:
        return self._listing or list_raw(self.settings)

    @property
    def useful_workers(self) -> int:
        """A worker repays its start with a MB of text, which plain ftfy cleans in that time, or a chunk if less."""
        size = sum(file.likely_text_bytes for files in self.listing.sources.values() for file in files)
        return size // min(10**6, self.settings.compute.chunk_bytes) + 1

    def partitions(self) -> list[Partition]:
        """All that the settings ask for, upstream first."""
        sources = list(self.listing.sources)
        wanted = [Partition(box, source) for box in boxes_of(self.settings, "source") for source in sources]
        for branch in self.settings.tokenizers:
            wanted += [
                Partition(box, source, branch)
                for box in boxes_of(self.settings, "branch", branch)
                for source in sources
            ]
            wanted += [
                Partition(box, source, branch, size)
                for size, covered in self.sizes.coverage(branch).items()
                for box in boxes_of(self.settings, "size", branch)
                for source in sources
                if covered is None or source in covered
            ]
        return wanted

    def branch(self, name: str) -> Branch:
        """Return the settings of a branch, with the packing that its tokenizer calls for, once that is known."""
        branch = self.settings.tokenizers[name]
        profile = self.tokenizers.profile(branch)
        return branch.for_model(profile.is_encoder) if profile else branch

    def card_settings(self, partition: Partition) -> dict[str, Any]:
        """Return the settings of a dataset, with those that its tokenizer decided."""
        shown = card_settings(self.settings, partition)
        if partition.branch and (profile := self.tokenizers.profile(branch := self.branch(partition.branch))):
            has_end = branch.packing != "compact" or profile.end == ()
            shown |= {"packing": branch.packing, "end_token": profile.end_token if has_end else None}
            shown |= {"do_lower_case": True} if profile.lower_cased or branch.options.get("do_lower_case") else {}
        return shown

    def recipe(self, partition: Partition) -> str:
        """Names everything, other than its input data, that decides a partition's bytes."""
        box, branch = BOXES[partition.box], self.branch(partition.branch) if partition.branch else None
        profile = branch and self.tokenizers.profile(branch)
        tokenizer = profile and profile.model_dump()
        return digest(
            box.name, box.revision, box.recipe(self.settings.of(partition.source), branch), tokenizer, partition.size
        )

    def task_prefix(self, partition: Partition) -> str:
        """Return what the names of a partition's tasks share: its recipe, and how often it has failed a check."""
        failures = self.failed_checks.count(partition)
        return digest(self.recipe(partition), failures) if failures else self.recipe(partition)

    def kind(self, partition: Partition) -> str:
        """Sources belong in one dataset only if they are of one kind."""
        branch = self.settings.tokenizers.get(partition.branch)
        profile = branch and self.tokenizers.profile(branch)
        tokenizer = branch and profile and [profile.digest, profile.prefix, profile.closing, branch.shard_format]
        return digest(self.card_settings(partition), tokenizer)

    def inputs(self, partition: Partition) -> dict[str, str]:
        """By box, the versions that a partition would now be made from."""
        return {above.box: self.manifest(above).version for above in partition.upstream(self.settings)}

    def fingerprint(self, partition: Partition) -> str:
        inputs = self.inputs(partition) or self.listing.signature(partition.source)
        kind = BOXES[partition.box].is_dataset and self.kind(partition)
        signed = self.signed_before(partition.source) if partition.box == "duplicates" else {}
        earlier = [
            [source, manifest.version, source in self.settings.split.valid] for source, manifest in signed.items()
        ]
        return digest(self.task_prefix(partition), inputs, kind, earlier)

    def signatures(self) -> dict[str, Manifest]:
        """Of each source, in order. One that fails counts as it was last built, so that it holds back no other."""
        recipe = self.recipe(Partition("signatures", ""))
        built = sorted(self.built("signatures").items(), key=lambda item: self.settings.dedup_rank(item[0]))
        return {source: manifest for source, manifest in built if manifest.recipe == recipe}

    def signed_before(self, source: str) -> dict[str, Manifest]:
        """Return the signatures of the other sources whose texts this one may not repeat."""
        return {other: manifest for other, manifest in self.signatures().items() if self.settings.yields(source, other)}

    def built(self, box: str, branch: str = "") -> dict[str, Manifest]:
        """By source, for those in RAW that have been through this box."""
        manifests = (self.manifests.get(Partition(box, source, branch)) for source in self.listing.sources)
        return {manifest.partition.source: manifest for manifest in manifests if manifest}

    def manifest(self, partition: Partition) -> Manifest:
        if manifest := self.manifests.get(partition):
            return manifest
        raise CorpusError(f"{partition} has not been built. Materialize it first.")

    def has_records(self) -> bool:
        return any(manifest.parts for manifest in self.built("text_shards").values())

    def stale(self, partitions: Iterable[Partition], thorough: bool = True) -> dict[Partition, str]:
        """Those of `partitions` that need work, each with the reason. Only a thorough look sees damaged chunks."""
        reasons: dict[Partition, str | None] = {}

        def reason(partition: Partition) -> str | None:
            if partition not in reasons:
                waits_for = [above.asset for above in partition.upstream(self.settings) if reason(above)]
                reasons[partition] = self.reason(partition, waits_for, thorough)
            return reasons[partition]

        return {partition: why for partition in partitions if (why := reason(partition))}

    def reason(self, partition: Partition, waits_for: Sequence[str] = (), thorough: bool = True) -> str | None:
        """Why it needs work, given which of its inputs are stale."""
        manifest = self.manifests.get(partition)
        if manifest is None:
            return "never built"
        if waits_for:
            return f"{waits_for[0]} is stale"
        if manifest.fingerprint != self.fingerprint(partition):
            if self.failed_checks.is_suspect(partition):
                return "it failed a check"
            if manifest.inputs != self.inputs(partition):
                return "its input changed"
            outside = {"raw_text": "its raw files changed", "duplicates": "an earlier source changed"}
            if partition.box in outside and manifest.recipe == self.recipe(partition):
                return outside[partition.box]
            return "its settings, or a library, changed"
        if (thorough and not is_intact(self.store, manifest)) or not is_published(self.store, manifest):
            return "a file of it was changed or removed"
        return None
