"""The plan of a run: what it has to build, and what it has to remove."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from posixpath import basename, dirname

from corpus_assets.engine import Corpus, Partition, Step
from corpus_assets.engine.manifests import manifest_path
from corpus_assets.storage.names import config_name

GONE, _NOT_NAMED = "its source is gone", "the settings do not name it"
ASKED_FOR = "it was asked for"


@dataclass(frozen=True)
class Plan:
    """What is stale, unwanted or orphaned comes with its reason."""

    wanted: list[Partition]  # each after its inputs
    stale: dict[Partition, str]
    unwanted: dict[Partition, str] = field(default_factory=dict)
    orphans: dict[str, str] = field(default_factory=dict)  # folders that builds wrote, and that no manifest knows
    left_out: frozenset[str] = frozenset()  # the subjects that have work too, but not in this run

    @property
    def subjects(self) -> list[str]:
        return sorted({partition.subject for partition in [*self.stale, *self.unwanted]})

    def only(self, subjects: Collection[str]) -> "Plan":
        folders = {*map(config_name, subjects)}
        return Plan(
            [partition for partition in self.wanted if partition.subject in subjects],
            {partition: why for partition, why in self.stale.items() if partition.subject in subjects},
            {partition: why for partition, why in self.unwanted.items() if partition.subject in subjects},
            {folder: why for folder, why in self.orphans.items() if basename(folder) in folders},
            self.left_out.union(self.subjects).difference(subjects),
        )


def plan_build(corpus: Corpus, keep: Mapping[str, Collection[int]] | None = None, thorough: bool = True) -> Plan:
    """Plan all work. Deleted sources go. Given the block sizes to `keep`, so does all that the settings do not name."""
    wanted = corpus.partitions()
    if keep is not None:
        wanted = [partition for partition in wanted if not partition.size or partition.size in keep[partition.branch]]
    is_pruning = keep is not None
    stale = corpus.stale(wanted, thorough)
    return Plan(wanted, stale, _unwanted(corpus, wanted, is_pruning), _unwanted_orphans(corpus, wanted, is_pruning))


def plan_partitions(corpus: Corpus, partitions: Collection[Partition]) -> Plan:
    """Plan these partitions, with the stale inputs that they require. Nothing is removed."""
    wanted, asked = _with_inputs(corpus, partitions), {*partitions}
    reasons = dict.fromkeys(asked, ASKED_FOR) | corpus.stale(wanted)
    stale = {partition: reasons[partition] for partition in wanted if partition in reasons}
    left_out = {*corpus.listing.sources} - {partition.source for partition in wanted}
    return Plan(wanted, stale, left_out=frozenset(left_out))


def plan_stale(corpus: Corpus, partitions: Collection[Partition]) -> Plan:
    """Plan what is stale of these partitions and of their inputs, or may turn so. Nothing is removed."""
    needed = {*_with_inputs(corpus, partitions)}
    wanted = [partition for partition in corpus.partitions() if partition in needed]
    return with_followers(corpus, Plan(wanted, corpus.stale(wanted)))


def plan_update(corpus: Corpus, subjects: Collection[str] | None) -> Plan:
    """Plan the work of these subjects, or of all, with their stale inputs and all that may turn stale through them."""
    whole = plan_build(corpus)
    if subjects is None:
        return with_followers(corpus, whole)
    asked = [partition for partition in whole.stale if partition.subject in subjects]
    required = {partition.subject for partition in _with_inputs(corpus, asked) if partition in whole.stale}
    plan = replace(whole.only({*subjects, *required}), wanted=whole.wanted, orphans=whole.orphans)
    return with_followers(corpus, plan, behind=whole.stale.keys() - plan.stale.keys())


def with_followers(corpus: Corpus, plan: Plan, behind: Collection[Partition] = ()) -> Plan:
    """Add what may turn stale when the plan's partitions change, unless it requires one that stays `behind`."""
    stale, behind = dict(plan.stale), {*behind}
    for partition in plan.wanted if stale else ():
        if partition in stale:
            continue
        inputs = corpus.inputs(partition)
        causes = [edge.partition for edge in inputs if edge.decides and edge.partition in stale]
        if any(edge.is_required and edge.partition in behind for edge in inputs):
            behind.add(partition)
        elif causes:
            behind.discard(partition)
            stale[partition] = _because_of(causes[0], partition, stale)
    return replace(plan, stale=stale)


def _because_of(cause: Partition, partition: Partition, stale: dict[Partition, str]) -> str:
    if partition.name:
        return f"{cause.asset} is stale"
    if cause.source != partition.source:
        return f"if {cause.source!r} changes its {partition.asset}"
    return stale[cause]


def _with_inputs(corpus: Corpus, partitions: Iterable[Partition]) -> list[Partition]:
    """Return these partitions and all that they require, each after its inputs."""
    found: dict[Partition, None] = {}

    def visit(partition: Partition) -> None:
        is_in_raw = not partition.source or partition.source in corpus.listing.sources
        if is_in_raw and partition not in found:
            for above in corpus.upstream(partition):
                visit(above)
            found[partition] = None

    for partition in partitions:
        visit(partition)
    return [*found]


def _unwanted(corpus: Corpus, wanted: list[Partition], is_pruning: bool) -> dict[Partition, str]:
    named = {*map(manifest_path, wanted if is_pruning else ())}
    assets = {asset.asset for asset in corpus.graph.assets()}
    unwanted = {}
    for manifest in corpus.manifests.of(Step):
        partition = manifest.partition
        is_gone = partition.source and partition.source not in corpus.listing.sources
        may_be_the_only_copy = partition.folder and partition.asset not in assets
        if is_gone and not may_be_the_only_copy:
            unwanted[partition] = GONE
        elif is_pruning and manifest_path(partition) not in named:
            unwanted[partition] = _NOT_NAMED
    return unwanted


def _unwanted_orphans(corpus: Corpus, wanted: list[Partition], is_pruning: bool) -> dict[str, str]:
    parents = {dirname(partition.folder) for partition in wanted if partition.source}
    sources = {*map(config_name, corpus.listing.sources)}
    unwanted = {}
    for folder in orphans(corpus, wanted):
        if dirname(folder) in parents and basename(folder) not in sources:
            unwanted[folder] = GONE
        elif is_pruning:
            unwanted[folder] = _NOT_NAMED
    return unwanted


def orphans(corpus: Corpus, wanted: Collection[Partition]) -> list[str]:
    """Return the folders that builds wrote and that nothing knows any more, as after the store was deleted."""
    written = [folder for folder in corpus.store.written.by_folder() or () if dirname(folder) != "datasets"]
    unwanted = {*written} - {partition.folder for partition in wanted}
    if unwanted:
        unwanted -= {manifest.folder for manifest in corpus.manifests.of(Step)}
    return sorted(unwanted)
