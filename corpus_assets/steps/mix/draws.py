"""What one split of a mix takes from the blocks of its sources, stage by stage, as far as totals can tell it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from corpus_assets.config import Mix
from corpus_assets.config.mix import PlainMix
from corpus_assets.config.shards import Shards
from corpus_assets.engine import Corpus, Partition, SplitName
from corpus_assets.errors import SettingsError
from corpus_assets.publish.shares import MixShares, SourceShare, StageShares
from corpus_assets.steps.mix.scope import check_mix
from corpus_assets.steps.mix.shares import Earlier, source_shares, token_targets
from corpus_assets.steps.pack.step import BlockSpec, PackedBlocks
from corpus_assets.storage import digest

_MOST_ROWS = 200_000_000  # planning takes about 60 bytes for each

Targets = dict[str, Fraction]  # tokens, by source


@dataclass(frozen=True)
class Draw:
    name: str
    split: SplitName
    mix: Mix
    spec: BlockSpec
    plans: dict[str, list[str]]  # for each source, the tables that plan its blocks
    available: dict[str, int]  # tokens
    blocks: dict[str, int]

    def subject(self, stage: int) -> str:
        return f"Stage {stage + 1} of the mix {self.name}" if self.mix.stages else f"The mix {self.name}"

    def targets(self, stage: int, used: Counter[str]) -> Targets:
        """Return the tokens that a stage takes, after those that the stages before it have `used`."""
        if self.split == "valid":
            return {source: Fraction(tokens) for source, tokens in self.available.items()}
        # A stage's last block may pass the most tokens that its shares allow, and a change of plan then asks for them.
        blend, slack = self.mix.blends[stage], self.spec.size if self.mix.stages else 0
        earlier = Earlier(used, self._open_ended_before(stage))
        targets = token_targets(self.subject(stage), blend, self.available, self.mix.max_epochs, earlier, slack)
        self._require_room({source: used[source] + tokens for source, tokens in targets.items()})
        return targets

    def targets_without_stages(self, plain: PlainMix) -> Targets:
        """Return the tokens that this mix would take if it had these keys and no stages."""
        available = {source: has for source, has in self.available.items() if plain.includes(source)}
        subject = f"`start_of` in the mix {self.name}"
        targets = token_targets(subject, plain, available, plain.max_epochs, Earlier(Counter(), {}))
        self._require_room(targets)
        return targets

    def each_stage(self, taken: Sequence[Mapping[str, int]]) -> Iterator[tuple[Targets, Counter[str]]]:
        """Yield the targets of each stage and the tokens used by its end, given what each one took."""
        used = Counter[str]()
        for stage, tokens in enumerate(taken):
            targets, used = self.targets(stage, used), used + Counter(tokens)
            yield targets, used

    def shares(self, first_rows: Sequence[int], taken: Sequence[Mapping[str, int]]) -> MixShares:
        """Return what the summary, the card, the report and the asset show, given the tokens that each stage took."""
        stages = []
        for first_row, tokens, (targets, used) in zip(first_rows, taken, self.each_stage(taken), strict=True):
            shares = [share for share in self._shares(tokens, used) if targets[share["source"]]]
            stages.append(StageShares(first_row=first_row, shares=shares))
        return MixShares(shares=self._shares(used, used), stages=stages)

    def order_names(
        self, first_rows: Sequence[int], taken: Sequence[Mapping[str, int]], shards: Mapping[str, object]
    ) -> list[str]:
        """Return for each stage a hash of all that decides the rows up to any place in it, which its length does not.

        `shards` names the content of each source. A release that orders rows in another way must change this hash.
        """
        names: list[str] = []
        for stage, (targets, _) in enumerate(self.each_stage(taken)):
            if not self.mix.stages:
                parts = targets
            elif plain := self.mix.stages[stage].start_of:
                parts = self.targets_without_stages(plain)
            else:
                parts = {source: tokens / sum(targets.values()) for source, tokens in targets.items() if tokens}
            sources = [[source, shards[source] if part else None, str(part)] for source, part in parts.items()]
            names.append(digest(names[-1:], first_rows[stage], self.mix.seed, sources))
        return names

    def _open_ended_before(self, stage: int) -> dict[str, int]:
        return {
            source: number + 1
            for number, earlier in enumerate((self.mix.stages or [])[:stage])
            if not (earlier.tokens or earlier.start_of)
            for source in source_shares(self.subject(number), earlier, self.available)
        }

    def _shares(self, taken: Mapping[str, int], used: Counter[str]) -> list[SourceShare]:
        tokens, whole = Counter(taken), sum(taken.values()) or 1
        return [
            SourceShare(
                source=source,
                available=has,
                taken=tokens[source],
                share=tokens[source] / whole,
                epochs=used[source] / (has or 1),
            )
            for source, has in self.available.items()
        ]

    def _require_room(self, tokens: Targets) -> None:
        rows = sum(tokens[source] * self.blocks[source] // (self.available[source] or 1) for source in tokens)
        if rows > _MOST_ROWS:
            raise SettingsError(
                f"The mix {self.name} would have {rows:,} blocks, and the limit is {_MOST_ROWS:,}. "
                "Lower `tokens`, or mix larger blocks."
            )


def draw_of(corpus: Corpus, partition: Partition, split: SplitName) -> Draw:
    """Return what a mix takes for one split. Its blocks must be up to date."""
    settings, traits = corpus.keyed_settings(partition), corpus.traits(partition.branch)
    check_mix(corpus, partition.name)
    assert traits, "the blocks were made with it"
    shards = {
        above.source: [shard for shard in corpus.manifest(above).parts if shard["split"] == split]
        for above in corpus.upstream(partition)
        if isinstance(above.step, PackedBlocks)
    }
    return Draw(
        partition.name,
        split,
        settings.own_mix if split == "train" else Mix(seed=settings.own_mix.seed),
        BlockSpec(settings.branch, traits, partition.size, settings[Shards].size_bytes),
        plans={source: [shard["plan"] for shard in parts] for source, parts in shards.items()},
        available={source: sum(shard["tokens"] for shard in parts) for source, parts in shards.items()},
        blocks={source: sum(shard["rows"] for shard in parts) for source, parts in shards.items()},
    )
