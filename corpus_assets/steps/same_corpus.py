"""Telling a RAW that has only moved from another corpus, which would replace the one in OUT."""

import re
from contextlib import suppress
from itertools import islice

import xxhash

from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.settings import Place, Settings
from corpus_assets.store.chunks import Facts
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.listing import RawFile
from corpus_assets.store.memory import remembered
from corpus_assets.store.names import config_name

_FILES_COMPARED = 8


def require_same_corpus(corpus: Corpus) -> None:
    """Refuse a RAW in a new place, unless it has every source that OUT holds and a file that begins as it did."""
    earlier, settings = remembered(corpus.store.out), corpus.settings
    if earlier:
        was = earlier.settings()
        if _without_revision(was.raw) == _without_revision(settings.raw) or _has_moved(corpus, was):
            return
    else:  # the store was deleted, so only the names of the sources are known
        folders = (folder for folder in corpus.store.written.by_folder() or () if "/data/" in folder)
        built = {folder.rpartition("/")[2] for folder in folders}
        if not built or built & {*map(config_name, corpus.listing.sources)}:
            return
    raise SettingsError(
        f"{settings.out} holds a corpus{f' from {was.raw}' if earlier else ''}, and {settings.raw} is another. "
        "Give it an output folder of its own with -o, or run `build` with --replace to delete the first."
    )


def _without_revision(raw: Place) -> str:
    return re.sub(r"^(hf://[^@]*)@(refs/\w+/)?[^/]*", r"\1", str(raw))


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
        pairs += [(files[name], piece, was.of(source)) for name, piece in firsts.items() if name in files]
    sample = [*islice(pairs, 0, None, len(pairs) // _FILES_COMPARED + 1)]
    return bool(sample) and 2 * sum(_begins_with(*pair) for pair in sample) >= len(sample)


def _begins_with(file: RawFile, piece: Facts, settings: Settings) -> bool:
    from corpus_assets.steps.raw_files import open_raw  # not at the top, so that a usual build starts without Arrow

    with suppress(CorpusError), open_raw(file, settings.read) as opened:
        return bool(xxhash.xxh3_128_hexdigest(opened.stream.read(piece["bytes"])) == piece["digest"])
    return False
