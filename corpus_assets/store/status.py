"""The state of a corpus as plain data: what `status --json` prints and what the summary shows."""

from collections import Counter
from typing import Any

from corpus_assets.store.advice import warnings_for
from corpus_assets.store.attempts import Attempts
from corpus_assets.store.boxes import EXPORTS, Partition
from corpus_assets.store.cards import missing_sources
from corpus_assets.store.chunks import FORMAT_VERSION
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.datasets import datasets
from corpus_assets.store.manifests import SPLITS, Manifest
from corpus_assets.store.new_defaults import changed_defaults
from corpus_assets.store.work import orphans

REPORT = "report.html"
REPORT_HEAD = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Corpus report</title>\n<meta name="viewport"'


def has_our_report(corpus: Corpus) -> bool:
    """Return whether the report's name is free, or taken by one that a build wrote."""
    return (corpus.store.read(REPORT) or REPORT_HEAD.encode()).startswith(REPORT_HEAD.encode())


def status(corpus: Corpus, thorough: bool = True) -> dict[str, Any]:
    wanted = corpus.partitions()
    names, stale = {partition.dataset for partition in wanted}, corpus.stale(wanted, thorough)
    behind, failed = {partition.source for partition in stale}, failures(corpus)
    report: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "out": str(corpus.store.out),
        "revision": corpus.listing.revision,
        "sources": {source: _source(corpus, source) for source in corpus.listing.sources},
        "tokenizers": {branch: _tokenizer(corpus, branch) for branch in corpus.settings.tokenizers},
        "datasets": {
            name: _dataset(corpus, manifests) | {"in_settings": name in names}
            for name, manifests in datasets(corpus).items()
        },
        "exports": _exports(corpus, set(wanted)),
        "orphans": orphans(corpus, wanted),
        "report": f"{corpus.store.out}/{REPORT}" if has_our_report(corpus) else None,
        "stale": stale_report(stale),
        "deleted_sources": sorted(built_sources(corpus) - corpus.listing.sources.keys()),
        "failed": {source: problem for source, problem in failed.items() if source in behind},
        "unfinished": sorted(behind & Attempts(corpus).unfinished().keys() - failed.keys()),
        "passed_over": corpus.listing.passed_over,
        "new_defaults": changed_defaults(corpus),
    }
    return report | {"warnings": warnings_for(corpus, report)}


def failures(corpus: Corpus) -> dict[str, str]:
    attempts = Attempts(corpus).unfinished()
    return {source: attempt["problem"] for source, attempt in attempts.items() if attempt["problem"]}


def built_sources(corpus: Corpus) -> set[str]:
    return {manifest.partition.source for manifest in corpus.manifests.of("raw_text")}


def stale_report(stale: dict[Partition, str]) -> list[dict[str, Any]]:
    return [
        {"asset": partition.asset, "source": partition.source, "block_size": partition.size or None, "reason": why}
        for partition, why in stale.items()
    ]


def lagging(report: dict[str, Any]) -> list[str]:
    """Notes on the sources that are stale or have failed."""
    behind = sorted({row["source"] for row in report["stale"]} - report["failed"].keys())
    failed = [f"{source} failed: {problem}" for source, problem in report["failed"].items()]
    return [f"Not up to date: {', '.join(behind)}."] * bool(behind) + failed


def _source(corpus: Corpus, source: str) -> dict[str, Any]:
    counts: dict[str, Any] = {"records_read": 0, "records_kept": 0, "dropped": {}, "train": 0, "valid": 0}
    counts["tokens"] = {branch: _tokens(corpus, source, branch) for branch in corpus.settings.tokenizers}
    for box in ("raw_text", "clean_corpus", "split_corpus"):
        if manifest := corpus.manifests.get(Partition(box, source)):
            counts |= manifest.counts
    cleaned = corpus.manifests.get(Partition("clean_corpus", source))
    return counts | {"bad_records": cleaned.about["bad_records"] if cleaned else []}


def _tokens(corpus: Corpus, source: str, branch: str) -> dict[str, int]:
    """By split: those in its largest blocks or, if it has none, in its documents."""
    places = [Partition("block_shards", source, branch, size) for size in reversed(corpus.sizes.coverage(branch))]
    for partition in [*places, Partition("tokenized", source, branch)]:
        if manifest := corpus.manifests.get(partition):
            key = "tokens" if partition.size else "document_stream"
            return {split: sum(part[key] for part in manifest.parts if part["split"] == split) for split in SPLITS}
    return {}


def _tokenizer(corpus: Corpus, branch: str) -> dict[str, Any]:
    counts = [manifest.counts for manifest in corpus.built("tokenized", branch).values()]
    profile = corpus.tokenizers.profile(corpus.settings.tokenizers[branch])
    return {
        "lower_cased": bool(profile and profile.lower_cased),
        "name": corpus.settings.tokenizers[branch].name,
        "engines": sorted({engine for count in counts for engine in count["engines"]}),
        **{key: sum(count[key] for count in counts) for key in ("tokens", "unknown_tokens")},
    }


def _dataset(corpus: Corpus, manifests: list[Manifest]) -> dict[str, Any]:
    total: Counter[str] = Counter()
    for manifest in manifests:
        total.update(manifest.counts)
    partition, missing = manifests[0].partition, missing_sources(corpus, manifests)
    dataset: dict[str, Any] = {
        "path": f"{corpus.store.out}/datasets/{partition.dataset}",
        "format": "parquet" if any(part["ending"] == "parquet" for m in manifests for part in m.parts) else "json",
        **{key: total[key] for key in (*SPLITS, "shards", "bytes")},
        "partial": bool(missing),
        "missing_sources": missing,
    }
    if partition.size:
        blocks = total["train"] + total["valid"]
        dataset |= {
            **{key: manifests[0].about["settings"].get(key) for key in ("packing", "end_token")},
            "blocks": blocks,
            "tokens": total["tokens"],
            "fill": total["tokens"] / (blocks * partition.size or 1),
        }
    return dataset


def _exports(corpus: Corpus, wanted: set[Partition]) -> dict[str, dict[str, Any]]:
    exports: dict[str, dict[str, Any]] = {}
    for manifest in corpus.manifests.of(*EXPORTS):
        export = exports.setdefault(manifest.folder.rpartition("/")[0], {"documents": 0, "tokens": 0})
        export |= {key: export[key] + manifest.counts[key] for key in ("documents", "tokens")}
        export["dtype"] = manifest.counts["dtype"]
        export["in_settings"] = export.get("in_settings") or manifest.partition in wanted
    return dict(sorted(exports.items()))
