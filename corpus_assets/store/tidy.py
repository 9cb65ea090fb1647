"""The end of a build: what nothing asks for any more is removed, and the cards and the report are brought in step."""

from collections import Counter

from corpus_assets.errors import CorpusError
from corpus_assets.store.attempts import Attempts, Failure
from corpus_assets.store.boxes import Partition
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.datasets import publish_all, remove_orphans
from corpus_assets.store.manifests import dropped_in
from corpus_assets.store.report import write_report
from corpus_assets.store.work import Work


def require_records(corpus: Corpus) -> None:
    """So that emptied raw files, or too strict a filter, do not empty the datasets."""
    manifests = corpus.built("split_corpus").values()
    if len(manifests) == len(corpus.listing.sources) and not any(manifest.parts for manifest in manifests):
        dropped = Counter(dropped_in(manifest.counts for manifest in manifests))
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common()) or "there are none"
        if skipped := sum(manifest.counts["lines_skipped"] for manifest in corpus.built("raw_text").values()):
            reasons += f", after `skip_lines` left {skipped:,} lines unread"
        raise CorpusError(
            f"No record is left of {corpus.settings.raw}: {reasons}. Check the files and the settings; "
            "`corpus-assets dropped` lists the records."
        )


def remove(corpus: Corpus, work: Work) -> dict[Partition, Failure]:
    unwanted = work.unwanted
    if not corpus.has_records():
        error = CorpusError("No record is left of the other sources, so the output of deleted ones stays.")
        return {partition: Failure(error, []) for partition in unwanted}
    publish_all(corpus, without=unwanted)  # cards first, so that none names a file that is no longer there
    for partition in unwanted:
        if folder := corpus.manifest(partition).folder:
            corpus.store.show(folder, {})
        corpus.manifests.remove(partition)
    remove_orphans(corpus, work.orphans)
    return {}


def tidy(corpus: Corpus) -> None:
    publish_all(corpus)
    corpus.sizes.record(manifest.partition for manifest in corpus.manifests.of("packed_blocks"))
    _collect(corpus)
    write_report(corpus)


def _collect(corpus: Corpus) -> None:
    """While a source is stale, any chunk may be one to resume from, unless its failure has listed those."""
    attempts = Attempts(corpus).unfinished()
    stale = {partition.source for partition in corpus.stale(corpus.partitions(), thorough=False)}
    resumable = [attempts.get(source, {}).get("keys") for source in stale]
    if None not in resumable:
        needed = [*resumable, *(manifest.keys for manifest in corpus.manifests.of())]
        corpus.store.collect(key for keys in needed for key in keys or ())
