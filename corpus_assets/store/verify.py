"""`status --verify`: reading the published files again, for changes that leave their size and time alone."""

import hashlib
from typing import IO

import xxhash

from corpus_assets.store.boxes import EXPORTS
from corpus_assets.store.chunks import Facts, chunk
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.manifests import Manifest


def content_digest(file: IO[bytes]) -> str:
    file.seek(0)
    return str(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())  # type: ignore[call-overload]


def unhashed_folders(corpus: Corpus) -> list[str]:
    """Return the exports of version 0.1, which kept no hashes of them."""
    return sorted(m.folder for m in corpus.manifests.of(*EXPORTS) if any("digest" not in part for part in m.parts))


def changed_files(corpus: Corpus) -> list[str]:
    """Return the shards and exports that are not as they were written, and see that the next build makes them anew."""
    store = corpus.store

    def has_changed(file: tuple[Manifest, Facts]) -> bool:
        manifest, part = file
        try:
            with store.open(f"{manifest.folder}/{part['name']}") as stream:
                return bool(content_digest(stream) != part["digest"])
        except FileNotFoundError:
            return True

    with store.lock():
        files = [(m, part) for m in corpus.manifests.of() if m.folder for part in m.parts if "digest" in part]
        changed = [file for file, is_changed in zip(files, store.each(has_changed, files), strict=True) if is_changed]
        for _, part in changed:  # on a disk the stored file is the same one, so it is damaged too
            store.delete(chunk(part["file"]))
    return [f"{manifest.folder}/{part['name']}" for manifest, part in changed]
