"""The end of a build: what nothing asks for any more is removed, and the published folders are brought in step."""

from corpus_assets.engine import Corpus, Partition, Step
from corpus_assets.engine.attempts import Attempts, PartitionFailure
from corpus_assets.engine.plan import BuildPlan
from corpus_assets.errors import CorpusError
from corpus_assets.publish.cards import write_card
from corpus_assets.publish.datasets import Publisher, datasets


def remove_unwanted(corpus: Corpus, plan: BuildPlan) -> dict[Partition, PartitionFailure]:
    """Remove what the plan does not want, and return the partitions that had to stay."""
    if not corpus.has_records():
        error = CorpusError("No record is left of the other sources, so the output of deleted ones stays.")
        return {partition: PartitionFailure(error, []) for partition in plan.unwanted}
    Publisher(corpus).publish(without=plan.unwanted)  # the cards go first, so that none names a file that is gone
    for partition in plan.unwanted:
        if partition.folder:
            corpus.store.publish(partition.folder, {})
        corpus.manifests.remove(partition)
    for dataset in {folder.split("/")[1] for folder in plan.orphans if folder.startswith("datasets/")}:
        write_card(corpus, dataset, datasets(corpus).get(dataset, []))
    for folder in plan.orphans:
        corpus.store.publish(folder, {})
    return {}


def clean_up(corpus: Corpus) -> None:
    """Publish what is pending, and delete the files of tasks that no manifest needs."""
    Publisher(corpus).publish()
    manifests, attempts = [*corpus.manifests.of(Step)], Attempts(corpus).unfinished()
    corpus.sizes.record(manifest.partition for manifest in manifests)
    # While a source is stale, any task may be one to resume from, unless its failure has listed those.
    stale = {partition.source for partition in corpus.stale(corpus.partitions(), thorough=False)}
    resumable = [attempts[source]["keys"] if source in attempts else None for source in stale]
    if None not in resumable:
        needed = [*resumable, *(manifest.keys for manifest in manifests)]
        corpus.store.collect_garbage(key for keys in needed for key in keys or ())
