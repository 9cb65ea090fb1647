"""Telling a RAW that has only moved from another corpus, which would replace the one in OUT."""

import re
from contextlib import suppress

import xxhash

from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.settings import Settings
from corpus_assets.store.chunks import Facts
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.listing import RawFile, raw_digest
from corpus_assets.store.memory import remembered
from corpus_assets.store.names import config_name
from corpus_assets.store.status import REPORT

_FILES_COMPARED = 8


def require_same_corpus(corpus: Corpus) -> None:
    """Refuse a RAW in a new place, unless it has every source of OUT and its largest files begin as they did."""
    earlier, settings = remembered(corpus.store.out), corpus.settings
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
    """With the store deleted, there are only the names of the sources, and the report's note of where RAW was."""
    store = corpus.store
    folders = (folder for folder in store.written.by_folder() or () if "/data/" in folder and store.names(folder))
    built = {folder.rpartition("/")[2] for folder in folders}
    if built and (place := re.search(rb'<meta name="raw" content="(\w+)">', store.read(REPORT) or b"")):
        return place[1].decode() == raw_digest(corpus.settings.raw)
    return not built or bool(built & {*map(config_name, corpus.listing.sources)})


def _has_moved(corpus: Corpus, was: Settings) -> bool:
    scans = {manifest.partition.source: manifest for manifest in corpus.manifests.of("raw_text")}
    if not any(manifest.parts for manifest in corpus.manifests.of("text_shards")):
        return True  # there is nothing to lose
    if scans.keys() - corpus.listing.sources.keys():
        return False
    pairs = []
    for source, scan in scans.items():
        files = {file.name: file for file in corpus.listing.sources[source]}
        firsts = {piece["file"]: piece for part in reversed(scan.parts) for piece in reversed(part["pieces"])}
        if len(files) == len(firsts) == 1:  # it may have been renamed
            files = dict(zip(firsts, files.values(), strict=True))
        pairs += [(files.get(name), piece, was.of(source)) for name, piece in firsts.items()]
    largest = sorted(pairs, key=lambda pair: -pair[1]["bytes"])[:_FILES_COMPARED]
    same = [piece["bytes"] for file, piece, settings in largest if file and _begins_with(file, piece, settings)]
    return bool(same) and 2 * sum(same) >= sum(piece["bytes"] for _, piece, _ in largest)


def _begins_with(file: RawFile, piece: Facts, settings: Settings) -> bool:
    from corpus_assets.steps.raw_files import open_raw  # not at the top, so that a usual build starts without Arrow

    with suppress(CorpusError), open_raw(file, settings.read) as opened:
        return bool(xxhash.xxh3_128_hexdigest(opened.stream.read(piece["bytes"])) == piece["digest"])
    return False
