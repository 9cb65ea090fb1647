"""What a build has to do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from posixpath import basename, dirname

from corpus_assets.store.boxes import BOXES, PUBLISHED, Partition
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.names import config_name


@dataclass(frozen=True)
class Work:
    stale: dict[Partition, str]  # with the reason; upstream first
    unwanted: dict[Partition, str]
    orphans: dict[str, str]  # folders of ours that go, though no manifest knows them

    @property
    def sources(self) -> list[str]:
        return sorted({partition.source for partition in [*self.stale, *self.unwanted]})

    def only(self, sources: Collection[str]) -> "Work":
        stale, unwanted = (
            {p: why for p, why in part.items() if p.source in sources} for part in (self.stale, self.unwanted)
        )
        folders = {*map(config_name, sources)}
        return Work(stale, unwanted, {f: why for f, why in self.orphans.items() if basename(f) in folders})


def with_followers(corpus: Corpus, work: Work) -> Work:
    """New signatures may change the duplicates of later sources. That is only known once they have been made."""
    signing = {partition.source for partition in work.stale if partition.box == "signatures"}
    if not (first := min(signing, key=corpus.settings.dedup_rank, default=None)):
        return work
    wanted = corpus.partitions()
    left_alone = {p.source for p in corpus.stale(wanted, thorough=False)}.difference(work.sources)
    later = (
        p for p in wanted if corpus.settings.yields(p.source, first) and p.source not in left_alone and phase(corpus, p)
    )
    followers = {p: f"if {first!r} changes its duplicates" for p in later if p not in work.stale}
    return replace(work, stale=work.stale | followers)


def phase(corpus: Corpus, partition: Partition) -> int:
    """Duplicates wait for the signatures of all sources, and only then is it known what else is stale."""
    if not corpus.settings.finds_duplicates:
        return 0
    place, barrier = ([*BOXES].index(box) for box in (partition.box, "duplicates"))
    return (place >= barrier) + (place > barrier)


def find_work(corpus: Corpus, keep: Mapping[str, Collection[int]] | None = None, thorough: bool = True) -> Work:
    """Deleted sources always go. Given the sizes to `keep`, so does all else that the settings do not name."""
    wanted = [p for p in corpus.partitions() if keep is None or not p.size or p.size in keep[p.branch]]
    named, unwanted = set(wanted), {}
    for partition in (manifest.partition for manifest in corpus.manifests.of()):
        if partition.source not in corpus.listing.sources:
            unwanted[partition] = "its source is gone"
        elif keep is not None and partition not in named:
            unwanted[partition] = "the settings do not name it"
    tops, sources = {dirname(p.folder) for p in wanted}, {*map(config_name, corpus.listing.sources)}
    going = {
        folder: "the settings do not name it" if basename(folder) in sources else "its source is gone"
        for folder in orphans(corpus, wanted)
        if keep is not None or (dirname(folder) in tops and basename(folder) not in sources)
    }
    return Work(corpus.stale(wanted, thorough), unwanted, going)


def orphans(corpus: Corpus, wanted: Collection[Partition]) -> list[str]:
    """Return the folders that builds wrote and that nothing knows any more, as after the store was deleted."""
    known = {partition.folder for partition in wanted} | {m.folder for m in corpus.manifests.of(*PUBLISHED)}
    return [
        folder for folder in corpus.store.written.by_folder() or () if folder.count("/") > 1 and folder not in known
    ]
