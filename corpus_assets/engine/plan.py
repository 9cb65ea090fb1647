"""The plan of a build: what it has to run, and what it has to remove."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from posixpath import basename, dirname

from corpus_assets.engine import Corpus, Partition, Step
from corpus_assets.engine.manifests import manifest_path
from corpus_assets.errors import CorpusError
from corpus_assets.storage.names import config_name

_GONE, _NOT_NAMED = "its source is gone", "the settings do not name it"


@dataclass(frozen=True)
class BuildPlan:
    """What is stale, unwanted or orphaned comes with its reason."""

    wanted: list[Partition]  # each after its inputs
    stale: dict[Partition, str]  # likewise
    unwanted: dict[Partition, str]
    orphans: dict[str, str]  # folders that earlier builds wrote and that go, though no manifest knows them
    left_out: frozenset[str] = frozenset()  # the sources that have work too, but not in this build

    @property
    def sources(self) -> list[str]:
        return sorted({partition.source for partition in [*self.stale, *self.unwanted]})

    def only(self, sources: Collection[str]) -> "BuildPlan":
        folders = {*map(config_name, sources)}
        return BuildPlan(
            [partition for partition in self.wanted if partition.source in sources],
            {partition: why for partition, why in self.stale.items() if partition.source in sources},
            {partition: why for partition, why in self.unwanted.items() if partition.source in sources},
            {folder: why for folder, why in self.orphans.items() if basename(folder) in folders},
            self.left_out.union(self.sources).difference(sources),
        )


def plan_build(corpus: Corpus, keep: Mapping[str, Collection[int]] | None = None, thorough: bool = True) -> BuildPlan:
    """Plan a build. Deleted sources go. Given the block sizes to `keep`, so does all that the settings do not name."""
    wanted = [p for p in corpus.partitions() if keep is None or not p.size or p.size in keep[p.branch]]
    named, unwanted = {*map(manifest_path, wanted if keep is not None else ())}, {}
    assets = {asset.asset for asset in corpus.graph.assets()}
    for partition in (manifest.partition for manifest in corpus.manifests.of(Step)):
        is_gone = not partition.mix and partition.source not in corpus.listing.sources
        may_be_the_only_copy = partition.folder and partition.asset not in assets
        if is_gone and not may_be_the_only_copy:
            unwanted[partition] = _GONE
        elif keep is not None and manifest_path(partition) not in named:
            unwanted[partition] = _NOT_NAMED
    parents, sources = {dirname(p.folder) for p in wanted if not p.mix}, {*map(config_name, corpus.listing.sources)}
    going = {}
    for folder in orphans(corpus, wanted):
        if dirname(folder) in parents and basename(folder) not in sources:
            going[folder] = _GONE
        elif keep is not None:
            going[folder] = _NOT_NAMED
    return BuildPlan(wanted, corpus.stale(wanted, thorough), unwanted, going)


def with_mixes(corpus: Corpus, plan: BuildPlan) -> BuildPlan:
    """Add the mixes of the sources that a plan builds. Leave out any that has a stale source outside the plan."""
    if not corpus.settings.mix:
        return plan
    stale = {partition: why for partition, why in plan.stale.items() if not partition.mix}
    for mix in (partition for partition in plan.wanted if partition.mix):
        inputs = corpus.upstream(mix)
        why = plan.stale.get(mix) or next((f"{above.asset} is stale" for above in inputs if above in stale), None)
        if why and not corpus.stale([above for above in inputs if above not in stale], thorough=False):
            stale[mix] = why
    return replace(plan, stale=stale)


def with_dependent_sources(corpus: Corpus, plan: BuildPlan) -> BuildPlan:
    """Add what may turn stale because a step reads all sources. That is known for sure only once the step has run."""
    graph, stale = corpus.graph, dict(plan.stale)
    if not (readers := [asset for asset in graph.assets() if graph.upstream(asset, all_sources=True)]):
        return plan
    before_readers = [partition for partition in plan.wanted if not graph.phase(partition)]
    left_alone = {partition.source for partition in corpus.stale(before_readers, thorough=False)} & plan.left_out
    for reader in readers:
        read = {above.asset for above in graph.upstream(reader, all_sources=True)}
        changing = {partition.source for partition in stale if partition.asset in read}
        causes = {s: [*reader.step.other_sources(corpus.settings, s, sorted(changing))] for s in corpus.listing.sources}
        for partition in plan.wanted:
            source = partition.source
            if causes.get(source) and source not in left_alone and graph.phase(partition) >= graph.phase(reader):
                stale.setdefault(partition, f"if {causes[source][0]!r} changes its {reader.asset}")
    return replace(plan, stale=stale)


def orphans(corpus: Corpus, wanted: Collection[Partition]) -> list[str]:
    """Return the folders that builds wrote and that nothing knows any more, as after the store was deleted."""
    known = {partition.folder for partition in wanted}
    unwanted = [folder for folder in corpus.store.written.by_folder() or () if dirname(folder) != "datasets"]
    if unwanted := [folder for folder in unwanted if folder not in known]:
        known = {manifest.folder for manifest in corpus.manifests.of(Step)}
    return [folder for folder in unwanted if folder not in known]


def require_current(corpus: Corpus, needed: list[Partition]) -> None:
    """Raise an error that names the earliest stale partition behind these, if there is one."""
    while stale := corpus.stale(needed):
        partition, reason = next(iter(stale.items()))
        if not corpus.stale(needed := corpus.upstream(partition)):
            raise CorpusError(
                f"{partition} is not up to date: {reason}. Materialize it first, and what follows it, "
                "or launch the job `update`."
            )
