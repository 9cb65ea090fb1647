"""`corpus-assets snapshot`, and telling a snapshot from a dataset where a command takes either."""

from contextlib import suppress

from corpus_assets.cli.lock import locked
from corpus_assets.errors import SettingsError
from corpus_assets.inspection.own_folder import require_own_folder
from corpus_assets.pipeline import open_corpus
from corpus_assets.publish.datasets import datasets
from corpus_assets.request import saved_settings
from corpus_assets.snapshots.snapshot import Snapshot, open_folder, snapshot_in


def snapshot(dataset: str, folder: str, out: str | None) -> None:
    from corpus_assets.snapshots.placing import require_unused
    from corpus_assets.snapshots.take import take_snapshot

    corpus, target = open_corpus(saved_settings(out)), open_folder(folder)
    require_own_folder(corpus.settings, target.out, "snapshot")
    require_unused(target)
    with locked(corpus):
        record = take_snapshot(corpus, dataset, target)
    count = len(record["raw_files"])
    print(f"{folder} is a snapshot of {dataset}, made from {count:,} raw {'file' if count == 1 else 'files'}.")


def snapshot_named(name: str, out: str | None) -> Snapshot | None:
    """Return the snapshot that an argument names, or None if it names a dataset."""
    is_path = "/" in name or name in (".", "..")  # no dataset has such a name
    found = snapshot_in(name)
    if is_path and not found:
        raise SettingsError(f"There is no snapshot in {name}. `corpus-assets snapshot` takes one.")
    if is_path or not (found and _is_a_dataset(name, out)):
        return found
    if out:
        return None
    raise SettingsError(f"{name} is both a snapshot and a dataset. Write ./{name} for the first, or name OUT with -o.")


def _is_a_dataset(name: str, out: str | None) -> bool:
    with suppress(SettingsError):
        return name in datasets(open_corpus(saved_settings(out, as_built=True)))
    return False
