"""Putting a snapshot in its folder, so that it appears whole or not at all."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from corpus_assets.description import DESCRIPTION, MADE_WITH
from corpus_assets.errors import SettingsError
from corpus_assets.publish.cards import CARD
from corpus_assets.storage import Disk, Store, digest
from corpus_assets.storage.disk import link
from corpus_resources.s3 import s3

_UNFINISHED = "unfinished.json"  # in S3, it lists what a snapshot that is being taken may have written


def require_unused(target: Store) -> None:
    if isinstance(target, Disk):
        is_in_use = target.out.exists() and not (target.out.is_dir() and not any(target.out.iterdir()))
    else:
        is_in_use = bool(s3().stats(str(target.out)).keys() - {*_unfinished(target)})
    if is_in_use:
        raise SettingsError(f"{target.out} is in use. A snapshot is never replaced, so give it a new or empty folder.")


@contextmanager
def placing(target: Store, out: Store, shards: Mapping[str, str]) -> Iterator[Path]:
    """Yield a folder for all files but the `shards`, which are named with their files in OUT. Hold the lock of OUT."""
    if isinstance(target, Disk):
        with _renamed_into_place(target.out.resolve(), out) as staged:
            for name in shards:
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
            out.each(lambda name: _to_disk(out, shards[name], staged / name), shards)
            yield staged
    else:
        with TemporaryDirectory(prefix="corpus-assets-") as folder:
            yield Path(folder)
            _upload(target, Disk(Path(folder)), out, shards)


@contextmanager
def _renamed_into_place(folder: Path, out: Store) -> Iterator[Path]:
    # The name is always the same for one OUT, so what a kill leaves goes at the next try.
    staged = folder.with_name(f".{digest(folder.name, str(out.out))}.unfinished")
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    try:
        yield staged
        require_unused(Disk(folder))
        staged.rename(folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _to_disk(out: Store, file: str, path: Path) -> None:
    if isinstance(out, Disk):
        link(out.out / file, path)
    else:
        with out.open(file) as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)


def _upload(target: Store, staged: Disk, out: Store, shards: Mapping[str, str]) -> None:
    """S3 cannot rename. No reader opens a dataset without its description or its card, so those go last."""
    left = _unfinished(target)
    for name in sorted({*left} - {_UNFINISHED}, key=lambda name: name not in (DESCRIPTION, CARD)):
        target.delete(name)
    files = dict.fromkeys(staged.names(""), staged) | dict.fromkeys(shards, out)
    target.write_json(_UNFINISHED, {"made_with": MADE_WITH, "files": [*files]})

    def send(name: str) -> None:
        source, file, url = files[name], shards.get(name, name), f"{target.out}/{name}"
        if isinstance(source, Disk):
            s3().upload(source.out / file, url)
        else:
            s3().copy(f"{source.out}/{file}", url)

    target.each(send, [name for name in files if name not in (DESCRIPTION, CARD)])
    send(DESCRIPTION)
    send(CARD)
    target.delete(_UNFINISHED)


def _unfinished(target: Store) -> list[str]:
    """Return the files of a snapshot that was cut short, if the folder holds one."""
    note = target.read_json(_UNFINISHED)
    return [*note["files"], _UNFINISHED] if isinstance(note, dict) and note.get("made_with") == MADE_WITH else []
