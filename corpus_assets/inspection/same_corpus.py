"""Telling a RAW that has only moved from another corpus, which would replace the one in OUT."""

from contextlib import suppress

import xxhash

from corpus_assets.config import Settings
from corpus_assets.engine import Corpus, RawFile
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.request import load_request
from corpus_assets.steps.read.files.listing import raw_digest
from corpus_assets.steps.read.formats import formats_by_name
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.step import RawSlice, RawText
from corpus_assets.steps.write.step import TextShards
from corpus_assets.storage.names import config_name

_FILES_COMPARED = 8


def require_same_corpus(corpus: Corpus) -> None:
    """Refuse a RAW in a new location, unless it has every source of OUT and its largest files begin as they did."""
    earlier, settings = load_request(corpus.store.out, as_built=True), corpus.settings
    if earlier:
        was = earlier.settings()
        if raw_digest(was.raw) == raw_digest(settings.raw) or _has_moved(corpus, was):
            return
    elif _fits_what_is_left(corpus):
        return
    raise SettingsError(
        f"{settings.out} holds a corpus{f' from {was.raw}' if earlier else ''}, and {settings.raw} is another. "
        "Give it an output folder of its own with -o, or run `build` with --replace to delete the first."
    )


def _fits_what_is_left(corpus: Corpus) -> bool:
    """Judge with the store deleted, by the note of where RAW was, or else by the names of the sources."""
    store = corpus.store
    folders = (folder for folder in store.written.by_folder() or () if "/data/" in folder and store.names(folder))
    built = {folder.rpartition("/")[2] for folder in folders}
    if built and store.written.raw():
        return store.written.raw() == raw_digest(corpus.settings.raw)
    return not built or bool(built & {*map(config_name, corpus.listing.sources)})


def _has_moved(corpus: Corpus, was: Settings) -> bool:
    scans = {manifest.partition.source: manifest for manifest in corpus.manifests.of(RawText)}
    if not any(manifest.parts for manifest in corpus.manifests.of(TextShards)):
        return True  # there is nothing to lose
    if scans.keys() - corpus.listing.sources.keys():
        return False
    pairs = []
    for source, scan in scans.items():
        files = {file.name: file for file in corpus.listing.sources[source]}
        firsts = {first["file"]: first for part in reversed(scan.parts) for first in reversed(part["slices"])}
        if len(files) == len(firsts) == 1:  # it may have been renamed
            files = dict(zip(firsts, files.values(), strict=True))
        for name, first in firsts.items():
            pairs.append((files.get(name) or files.get(first.get("archive", "")), first, was.of(source)))
    largest = sorted(pairs, key=lambda pair: -pair[1]["bytes"])[:_FILES_COMPARED]
    same = [first["bytes"] for file, first, settings in largest if file and _begins_with(file, first, settings)]
    return bool(same) and 2 * sum(same) >= sum(first["bytes"] for _, first, _ in largest)


def _begins_with(file: RawFile, first: RawSlice, settings: Settings) -> bool:
    from corpus_assets.steps.read.raw_files import beginning  # not at the top, so that a build starts without Arrow

    with suppress(CorpusError):
        start = beginning(file, first["file"], first["bytes"], settings[Read], formats_by_name())
        return bool(xxhash.xxh3_128_hexdigest(start) == first["digest"])
    return False
