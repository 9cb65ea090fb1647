"""The state of a corpus as plain data: what `status --json` prints, and what the summary and the report show."""

from collections.abc import Iterator
from typing import Any

from corpus_assets.config import PerSourceSection
from corpus_assets.conversations import LOSS_MASK
from corpus_assets.engine import SPLITS, Corpus, Partition
from corpus_assets.engine.attempts import Attempts
from corpus_assets.engine.holdings import Holdings
from corpus_assets.engine.plan import orphans
from corpus_assets.errors import some_of
from corpus_assets.inspection.rewrites import tallied
from corpus_assets.publish.cards import missing_sources
from corpus_assets.publish.datasets import datasets
from corpus_assets.publish.steps import DatasetManifest, ExportStep, published_manifests, top_and_source
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.dedup.step import Duplicates
from corpus_assets.steps.mix.exports import MixBin
from corpus_assets.steps.read.step import RawText, passed_over_members
from corpus_assets.steps.split.step import SplitCorpus, by_split
from corpus_assets.steps.tokenize.step import Tokenized, chunks_of
from corpus_assets.steps.write.conversations import dropped_conversations
from corpus_assets.steps.write.step import BlockShards
from corpus_assets.storage.store import FORMAT_VERSION

REPORT = "report.html"
_REPORT_HEAD = (
    b'<!doctype html><html lang="en"><meta charset="utf-8"><title>Corpus report</title>\n<meta name="viewport"'
)


def status(corpus: Corpus, thorough: bool = True, has_raw: bool = True) -> dict[str, Any]:
    wanted, attempts = corpus.partitions(), Attempts(corpus)
    names, stale = {partition.dataset for partition in wanted}, corpus.stale(wanted, thorough)
    behind, failed = {partition.subject for partition in stale}, attempts.failures()
    leftovers = _leftovers(corpus, wanted, stale) if has_raw else []
    return {
        "format_version": corpus.store.format_version() or FORMAT_VERSION,
        "out": str(corpus.store.out),
        "revision": corpus.listing.revision,
        "sources": {source: _source(corpus, source) for source in corpus.listing.sources},
        "tokenizers": {branch: _tokenizer(corpus, branch) for branch in corpus.settings.tokenizers},
        "datasets": {
            name: _dataset(corpus, manifests) | {"in_settings": name in names}
            for name, manifests in datasets(corpus).items()
        },
        "exports": _exports(corpus, {partition.folder for partition in wanted}),
        "orphans": orphans(corpus, wanted),
        "report": f"{corpus.store.out}/{REPORT}" if has_our_report(corpus) else None,
        "stale": stale_rows(stale) if has_raw else [],
        "leftovers": leftovers,
        "deleted_sources": sorted(built_sources(corpus) - corpus.listing.sources.keys()),
        "failed": {source: problem for source, problem in failed.items() if source in behind},
        "unfinished": sorted(behind & attempts.unfinished().keys() - failed.keys()),
        "passed_over": corpus.listing.passed_over | passed_over_members(corpus),
        "warnings": [*map(_leftover_warning, leftovers), *_warnings(corpus)],
    }


def is_up_to_date(report: dict[str, Any]) -> bool:
    """Return whether a build has nothing to do, and nothing in OUT may hold text that was taken out."""
    return not any(report[name] for name in ("stale", "deleted_sources", "leftovers", "orphans"))


def has_our_report(corpus: Corpus) -> bool:
    """Return whether the report's name is free, or taken by one that a build wrote."""
    return (corpus.store.read(REPORT) or _REPORT_HEAD).startswith(_REPORT_HEAD)


def built_sources(corpus: Corpus) -> set[str]:
    return {manifest.partition.source for manifest in corpus.manifests.of(RawText)}


def stale_rows(stale: dict[Partition, str]) -> list[dict[str, Any]]:
    return [
        {"asset": partition.asset, "source": partition.subject, "block_size": partition.size or None, "reason": why}
        for partition, why in stale.items()
    ]


def lagging(report: dict[str, Any]) -> Iterator[str]:
    """Yield notes on the sources that are stale or have failed."""
    if behind := sorted({row["source"] for row in report["stale"]} - report["failed"].keys()):
        yield f"Not up to date: {', '.join(behind)}."
    yield from (f"{source} failed: {problem}" for source, problem in report["failed"].items())


def copies_that_came_back(corpus: Corpus, since_ns: int) -> Iterator[str]:
    """Yield a note on each source in which a build since then has kept documents that were dropped as copies."""
    for source, manifest in corpus.built(Duplicates).items():
        if manifest.made_ns >= since_ns and "came_back" in manifest.about:
            count = manifest.counts["tally"]["copies_came_back"]
            files = ["{documents:,} in {file} from line {line}".format(**file) for file in manifest.about["came_back"]]
            what = "1 copy came back" if count == 1 else f"{count:,} copies came back"
            yield corpus.shown(f"{what} in {source}, as the original is no longer kept: {some_of(files, 5)}.")


def _leftovers(corpus: Corpus, wanted: list[Partition], stale: dict[Partition, str]) -> list[dict[str, Any]]:
    """Return each dataset and export that holds text which the user has taken out since."""
    holdings, current = Holdings(corpus), {*wanted} - stale.keys()
    named = {top_and_source(partition.folder)[0] for partition in wanted if partition.folder}
    found: dict[str, list[str]] = {}
    for manifest in published_manifests(corpus):
        if manifest.parts and manifest.partition not in current:
            top, has = top_and_source(manifest.folder)[0], [one.what for one in holdings.leftovers(manifest)]
            if top not in named and (edited := holdings.edited_files(manifest)):  # no build will renew it
                has.append(f"text of {some_of(edited)} from before an edit")
            if has:
                found.setdefault(top, []).extend(has)
    return [{"folder": top, "has": sorted({*has}), "in_settings": top in named} for top, has in sorted(found.items())]


def _leftover_warning(row: dict[str, Any]) -> str:
    cure = "A build takes that out." if row["in_settings"] else "Only --prune removes it."
    return f"{row['folder']} has {some_of(row['has'])}. {cure}"


def _warnings(corpus: Corpus) -> Iterator[str]:
    """Yield the warnings of every step. A source may yet arrive, so a name that fits none is only a warning too."""
    assets = sorted(corpus.graph.assets(), key=lambda asset: not asset.branch)  # the tokenizers' warnings come first
    for step, branch in dict.fromkeys((asset.step, asset.branch) for asset in assets):
        yield from step.warnings(corpus, branch)
    sources = corpus.listing.sources
    for section in corpus.settings.sections:
        table = f"{section.table}.by_source" if isinstance(section, PerSourceSection) else section.table
        for name in sorted({*section.named_sources()} - sources.keys()):
            yield f"[{table}] names {name!r}, which is no source. The sources are: {some_of([*sources])}."


def _source(corpus: Corpus, source: str) -> dict[str, Any]:
    counts: dict[str, Any] = {"records_read": 0, "records_kept": 0, "dropped": {}, "train": 0, "valid": 0}
    counts["tokens"] = {branch: _tokens(corpus, source, branch) for branch in corpus.settings.tokenizers}
    counts["bytes_per_token"] = {branch: _bytes_per_token(corpus, source, branch) for branch in counts["tokens"]}
    cleaned = corpus.stored(CleanCorpus, source)
    for manifest in (corpus.stored(RawText, source), cleaned, corpus.stored(SplitCorpus, source)):
        counts |= manifest.counts if manifest else {}
    if cleaned and "conversations" in counts:
        counts["read_as"] = [*counts.get("read_as", ()), "conversations"]
    if rewritten := {one.partition.asset: one.counts["tally"] for one in tallied(corpus, source)}:
        counts["rewritten"] = rewritten
    return counts | {"bad_records": corpus.shown(cleaned.about["bad_records"]) if cleaned else []}


def _tokens(corpus: Corpus, source: str, branch: str) -> dict[str, int]:
    """Return a source's tokens by split: those in its largest blocks or, if it has none, in its documents."""
    for size in reversed(corpus.sizes.coverage(branch)):
        if blocks := corpus.stored(BlockShards, source, branch, size):
            return {split: sum(one["tokens"] for one in blocks.parts if one["split"] == split) for split in SPLITS}
    if tokens := corpus.stored(Tokenized, source, branch):
        chunks = chunks_of(tokens, "documents") or tokens.parts
        return {split: sum(chunk["stream"] for chunk in chunks if chunk["split"] == split) for split in SPLITS}
    return {}


def _bytes_per_token(corpus: Corpus, source: str, branch: str) -> dict[str, float]:
    """Return the bytes of text for each of its tokens, by split. Special tokens and conversations do not count."""
    tokenized, ratios = corpus.stored(Tokenized, source, branch), dict[str, float]()
    if not tokenized:
        return ratios
    plain = [chunk for chunk in chunks_of(tokenized, "documents") or tokenized.parts if "conversations" not in chunk]
    for chunks in by_split(plain):
        size = sum(chunk["bytes"] + chunk["gaps"][1] for chunk in chunks)  # with the line feeds between passages
        if tokens := sum(chunk["tokens"] for chunk in chunks):
            ratios[chunks[0]["split"]] = size / tokens
    return ratios


def _tokenizer(corpus: Corpus, branch: str) -> dict[str, Any]:
    counts, traits = [manifest.counts for manifest in corpus.built(Tokenized, branch).values()], corpus.traits(branch)
    return {
        "lower_cased": bool(traits and traits.lower_cased),
        "name": corpus.settings.tokenizers[branch].name,
        "engines": sorted({engine for count in counts for engine in count["engines"]}),
        "tokens": sum(count["tokens"] for count in counts),
        "unknown_tokens": sum(count["unknown_tokens"] for count in counts),
    }


def _dataset(corpus: Corpus, manifests: list[DatasetManifest]) -> dict[str, Any]:
    partition, missing = manifests[0].partition, missing_sources(corpus, manifests)
    shards = [shard for manifest in manifests for shard in manifest.parts]
    dataset: dict[str, Any] = {
        "path": f"{corpus.store.out}/datasets/{partition.dataset}",
        "format": "parquet" if any(shard["ending"] == "parquet" for shard in shards) else "json",
        **{split: sum(manifest.counts[split] for manifest in manifests) for split in SPLITS},
        "shards": len(shards),
        "bytes": sum(shard["bytes"] for shard in shards),
        "partial": bool(missing),
        "missing_sources": missing,
    }
    if partition.size:
        blocks, tokens = dataset["train"] + dataset["valid"], sum(shard["tokens"] for shard in shards)
        dataset |= {key: manifests[0].about["settings"].get(key) for key in ("packing", "end_token")}
        dataset |= {"blocks": blocks, "tokens": tokens, "fill": tokens / (blocks * partition.size or 1)}
    if LOSS_MASK in manifests[0].about["columns"] and partition.size:
        learned = sum(shard["learned"] for shard in shards)
        dataset |= {"tokens_with_loss": learned, "loss_share": learned / (dataset["tokens"] or 1)}
        dataset["dropped"] = add_counts(dropped_conversations(corpus, manifest.partition) for manifest in manifests)
    if partition.name:
        about = manifests[0].about
        dataset["mix_of"] = f"{partition.branch}-{partition.size}"
        dataset |= {"shares": about["shares"], "stages": about.get("stages", [])}
    return dataset


def _exports(corpus: Corpus, wanted: set[str]) -> dict[str, dict[str, Any]]:
    exports: dict[str, dict[str, Any]] = {}
    for manifest in corpus.manifests.of(ExportStep):
        export = exports.setdefault(top_and_source(manifest.folder)[0], {"documents": 0, "tokens": 0})
        export["documents"] += manifest.counts["documents"]
        export["tokens"] += manifest.counts["tokens"]
        export["of"] = "blocks" if isinstance(manifest.partition.step, MixBin) else "documents"
        export["dtype"] = manifest.counts["dtype"]
        export["in_settings"] = export.get("in_settings") or manifest.folder in wanted
    return dict(sorted(exports.items()))
