"""Warnings: data that is exact but would train poorly, each with the setting to change."""

from collections.abc import Iterator
from typing import Any

from corpus_assets.settings import Hub
from corpus_assets.store.checks import unknown_problem
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.curation import evaluation_listings
from corpus_assets.store.listing import UNKNOWN_ENDING


def warnings_for(corpus: Corpus, report: dict[str, Any]) -> list[str]:
    warnings = [warning for name in corpus.settings.tokenizers for warning in _for_branch(corpus, report, name)]
    text = report["datasets"].get("text")
    if text and not text["valid"] and (corpus.settings.split.fraction or corpus.settings.split.valid):
        warnings.append("The valid split is empty. Raise `valid_fraction` under [split], or use smaller documents.")
    return [*warnings, *_for_reading(corpus), *_for_dedup(corpus)]


def _for_reading(corpus: Corpus) -> Iterator[str]:
    """A source or a column may yet arrive, so a name that fits none is no error."""
    settings, sources = corpus.settings, corpus.listing.sources
    if settings.hub != Hub() and not str(settings.raw).startswith("hf://"):
        yield "[hub] has no effect, since `raw` is not an hf:// address."
    named = {
        "[read.by_source]": settings.read.by_source,
        "[clean.by_source]": settings.clean.by_source,
        "[filter.by_source]": settings.filter.by_source,
        "[split]": [*settings.split.train, *settings.split.valid],
    }
    for table, names in named.items():
        for name in sorted({*names} - sources.keys()):
            yield f"{table} names {name!r}, which is no source. The sources are: {_some([*sources])}."
    cleaned = corpus.built("clean_corpus")
    found = {name for manifest in cleaned.values() for name in manifest.about["columns"]}
    wanted: dict[str, str] = {}
    for reading in map(settings.read.of, sources):
        wanted |= dict.fromkeys(reading.keep_columns, "keep_columns")
        wanted |= dict.fromkeys(reading.text_paths if isinstance(reading.text_column, list) else (), "text_column")
    for name in sorted(wanted.keys() - found) if len(cleaned) == len(sources) else ():
        yield f"No record has a value for {name!r}. Check `{wanted[name]}` under [read]."


def _for_dedup(corpus: Corpus) -> Iterator[str]:
    settings = corpus.settings.dedup
    unread = [
        name
        for one in evaluation_listings(corpus.settings)
        for name, why in one.passed_over.items()
        if why == UNKNOWN_ENDING
    ]
    if unread:
        yield f"These evaluation files have unknown endings and were not read: {_some(unread)}. Name each in `against`."
    counts = next((manifest.counts for manifest in corpus.built("contaminated").values() if settings.against), {})
    if too_short := counts.get("evaluation_records_too_short"):
        yield (
            f"{too_short:,} of {counts['evaluation_records']:,} evaluation records have no text of "
            f"{settings.against_words} words, so they may not be found. Lower `against_words` under [dedup]."
        )


def _for_branch(corpus: Corpus, report: dict[str, Any], name: str) -> Iterator[str]:
    branch, counts = corpus.settings.tokenizers[name], report["tokenizers"][name]
    if not (profile := corpus.tokenizers.profile(branch)):
        return
    if problem := unknown_problem(name, counts):
        yield problem
    for size in corpus.sizes.coverage(name):
        if profile.max_length and size - branch.reserve_tokens > profile.max_length:
            yield f"Block size {size} is above the {profile.max_length} positions of {name}. Check `block_sizes`."


def _some(sources: list[str]) -> str:
    return ", ".join(sources[:3]) + (" and others" if len(sources) > 3 else "")
