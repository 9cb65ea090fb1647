"""What a user has taken out is gone: deleted sources go, and so does what has leftovers and cannot be rebuilt."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.attempts import Failure
from corpus_assets.engine.holdings import Holdings
from corpus_assets.engine.plan import Plan
from corpus_assets.engine.runner import Runner
from corpus_assets.errors import CorpusError, NoRecordsError, is_passing
from corpus_assets.publish.datasets import Publisher, datasets
from corpus_assets.publish.notes import write_notes


def take_out(
    corpus: Corpus, plan: Plan, errors: Collection[Exception] = (), runner: Runner | None = None
) -> dict[Partition, Failure]:
    """End a build that met these errors, and return the partitions that had to stay. A `runner` can rebuild mixes."""
    is_emptied = any(isinstance(error, NoRecordsError) for error in errors)
    if not corpus.has_records() and (is_emptied or not errors):
        refusal = CorpusError("No record is left of the other sources, so the output of deleted ones stays.")
        return {partition: Failure(refusal, []) for partition in plan.unwanted}
    _remove(corpus, plan.unwanted, plan.orphans)
    stale = corpus.stale(plan.wanted, thorough=False)
    Holdings(corpus).refresh(partition for partition in plan.wanted if partition not in stale)
    if is_emptied:  # more likely a mistake in the settings than the user's wish
        return {}
    mixes = [partition for partition in stale if partition.name]
    _remove(corpus, _with_leftovers(corpus, plan, stale.keys() - mixes))
    if runner:
        _mix_what_is_left(corpus, _with_leftovers(corpus, plan, mixes), runner)
    _remove(corpus, _with_leftovers(corpus, plan, mixes))
    if errors and not any(map(is_passing, errors)):
        _remove(corpus, folders=of_unknown_origin(corpus, plan, stale))
    return {}


def _with_leftovers(corpus: Corpus, plan: Plan, partitions: Iterable[Partition]) -> list[Partition]:
    """Return those partitions that have leftovers, unless the plan leaves the changed source for later."""
    holdings, found = Holdings(corpus), []
    for manifest in filter(None, map(corpus.manifests.get, partitions)):
        if any(leftover.cause not in plan.left_out for leftover in holdings.leftovers(manifest)):
            found.append(manifest.partition)
    return found


def of_unknown_origin(corpus: Corpus, plan: Plan, stale: Iterable[Partition]) -> list[str]:
    """Return the folders that have files but no manifest, as after the store was deleted. They may hold anything."""
    unbuilt = (
        one for one in stale if one.folder and one.subject not in plan.left_out and not corpus.manifests.get(one)
    )
    return [partition.folder for partition in unbuilt if corpus.store.written.names(partition.folder)]


def _mix_what_is_left(corpus: Corpus, outdated: list[Partition], runner: Runner) -> None:
    """Build mixes from the sources' blocks as they are published, though a source that fails keeps those stale."""
    for name in dict.fromkeys(partition.name for partition in outdated):
        partitions = [partition for partition in corpus.partitions() if partition.name == name]
        inputs = [above for partition in partitions for above in corpus.upstream(partition) if above.source]
        unusable = {above.source for above in inputs if not _is_usable(corpus, above)}
        sources = {source: files for source, files in corpus.listing.sources.items() if source not in unusable}
        if sources:
            runner.build_aside(corpus.with_listing(replace(corpus.listing, sources=sources)), partitions)


def _is_usable(corpus: Corpus, partition: Partition) -> bool:
    """Return whether a partition is whole, has today's settings, and fits its inputs as those were last built."""
    with suppress(CorpusError):
        return not corpus.why_stale(partition)
    return False


def _remove(corpus: Corpus, partitions: Collection[Partition] = (), folders: Collection[str] = ()) -> None:
    """Remove partitions, and published folders that no manifest knows."""
    if partitions:
        Publisher(corpus).publish(without=partitions)  # the cards go first, so that none names a file that is gone
    for partition in partitions:
        if partition.folder:
            corpus.store.publish(partition.folder, {})
        corpus.manifests.remove(partition)
    for dataset in {folder.split("/")[1] for folder in folders if folder.startswith("datasets/")}:
        write_notes(corpus, dataset, datasets(corpus).get(dataset, []))
    for folder in folders:
        corpus.store.publish(folder, {})
