"""The block sizes that have been built, and for which sources. OUT keeps them until they are pruned."""

from collections import defaultdict
from collections.abc import Iterable

from corpus_assets.config import Settings
from corpus_assets.config.branch import DEFAULT_BLOCK_SIZE, MAX_BLOCK_SIZE
from corpus_assets.config.record import read_record, update_record
from corpus_assets.engine.partitions import Partition
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.engine.traits import TokenizerTraits
from corpus_assets.errors import SettingsError
from corpus_assets.storage import Store

Coverage = dict[int, list[str] | None]  # the sources of each size; None for all


def default_size(traits: TokenizerTraits) -> int:
    return min(DEFAULT_BLOCK_SIZE, traits.max_length or DEFAULT_BLOCK_SIZE)


class Sizes:
    def __init__(self, store: Store, settings: Settings, tokenizers: Tokenizers) -> None:
        self._store, self._branches, self._tokenizers = store, settings.tokenizers, tokenizers

    def named(self, branch: str) -> list[int]:
        """Return the sizes in the settings, or the default one."""
        if (sizes := self._branches[branch].block_sizes) is not None:
            return sizes
        traits = self._tokenizers.traits(self._branches[branch])
        return [default_size(traits)] if traits else []

    def coverage(self, branch: str) -> Coverage:
        return dict(sorted((self._read().get(branch, {}) | dict.fromkeys(self.named(branch))).items()))

    def check(self, branch: str, size: int) -> None:
        settings = self._branches[branch]
        traits = self._tokenizers.traits(settings)
        least = 1 + settings.reserve_tokens + (traits.template_length if traits else 0)
        if not least <= size <= MAX_BLOCK_SIZE:
            raise SettingsError(
                f"Block size {size} cannot work for {branch}: with its template's tokens and `reserve_tokens`, "
                f"a size must be from {least} to {MAX_BLOCK_SIZE}."
            )

    def fits(self, branch: str, size: int) -> bool:
        """Return whether a block of this size is within the positions of a branch's model, as far as they are known."""
        settings = self._branches[branch]
        traits = self._tokenizers.traits(settings)
        positions = traits.max_length if traits else None
        return not positions or size - settings.reserve_tokens <= positions

    def record(self, built: Iterable[Partition]) -> None:
        """Save the sizes of these partitions. A size that the settings do not name covers only their sources."""
        sources = defaultdict(set)
        for partition in built:
            if partition.size and partition.source and partition.branch in self._branches:
                sources[partition.branch, partition.size].add(partition.source)
        if not sources:
            return
        asked = self._read()
        for (branch, size), names in sources.items():
            before = self.coverage(branch).get(size, [])
            asked.setdefault(branch, {})[size] = None if before is None else sorted({*before, *names})
        self._write(asked)

    def keep_only(self, sizes: dict[str, list[int]]) -> None:
        kept = {
            branch: {size: sources for size, sources in asked.items() if size in sizes[branch]}
            for branch, asked in self._read().items()
            if branch in sizes
        }
        self._write(kept)

    def _write(self, sizes: dict[str, Coverage]) -> None:
        saved = {branch: {str(size): sources for size, sources in asked.items()} for branch, asked in sizes.items()}
        update_record(self._store, sizes=saved)

    def _read(self) -> dict[str, Coverage]:
        saved = read_record(self._store)["sizes"]
        return {branch: {int(size): sources for size, sources in asked.items()} for branch, asked in saved.items()}
