"""`status --verify`: reading the published files again, to find changes that left their size and time alone."""

from corpus_assets.engine import Corpus
from corpus_assets.publish.steps import published_manifests
from corpus_assets.storage import chunk_path


def changed_files(corpus: Corpus) -> list[str]:
    """Return the shards and exports that are not as they were written, and see that the next build makes them anew."""
    store = corpus.store

    def has_changed(path: str) -> bool:
        return store.digest_of(path) != files[path]["digest"]

    with store.lock():
        files = {
            f"{manifest.folder}/{part['name']}": part
            for manifest in published_manifests(corpus)
            for part in manifest.parts
        }
        changed = [path for path, is_changed in zip(files, store.each(has_changed, files), strict=True) if is_changed]
        for path in changed:  # on a disk the stored file is the same one, so it is damaged too
            store.delete(chunk_path(files[path]["file"]))
    return changed
