"""What decides the answers of the filters and of decontamination, found without running them."""

import hashlib
from functools import cache
from pathlib import Path

import xxhash

from corpus_assets.settings import Filter, Read, Settings
from corpus_assets.stages.plug_ins import FILTER, function_version
from corpus_assets.store.identity import version_of, version_of_extra
from corpus_assets.store.listing import Listing, RawFile, list_files


def filter_facts(settings: Filter) -> dict[str, object]:
    """Without the path of a plug-in, which would say more about the machine than about the data."""
    facts = settings.model_dump(exclude_defaults=True, exclude={"by_source"})
    return facts | {"function": Path(settings.function).name} if settings.function else facts


def filter_recipe(settings: Filter) -> list[object]:
    return [
        filter_facts(settings),
        settings.languages and version_of_extra("language", "pycld2", "pycld2"),
        settings.function and function_version(settings.function, FILTER),
    ]


def evaluation_listings(settings: Settings) -> list[Listing]:
    advice = "Check `against` under [dedup]."
    return [list_files(place, Read(), None, settings.out, advice) for place in settings.dedup.against]


def evaluation_files(settings: Settings) -> list[RawFile]:
    return [file for listing in evaluation_listings(settings) for files in listing.sources.values() for file in files]


def evaluation_recipe(settings: Settings) -> list[object]:
    files = sorted((file.format, _content_hash(file)) for file in evaluation_files(settings))
    return [files, settings.dedup.against_words, settings.clean.model_dump(), version_of("ftfy")]


@cache
def _content_hash(file: RawFile) -> str:
    if "://" in file.path:  # its server has named the content already
        return str(file.signature)
    with Path(file.path).open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()
