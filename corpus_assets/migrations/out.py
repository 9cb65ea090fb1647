"""Opening and migrating an OUT.

`_changes` works out the new files and writes nothing. Commands that only look read those from memory. `migrate` first
puts them all into the stamp, in one write that also raises the version, and then moves them to their places. So a
kill leaves either version 1 as it was, or version 2 with a list of what is still to be moved.
"""

import json
from functools import partial
from pathlib import Path
from typing import NamedTuple

from corpus_assets.migrations.manifests import TRAITS, Json, converted, old_manifests, renamed
from corpus_assets.migrations.tables import Tables, new_tables
from corpus_assets.migrations.written import written_record
from corpus_assets.storage import Store, open_store
from corpus_assets.storage.store import FORMAT_VERSION, STAMP

_TOKENIZERS = "store/tokenizers"
_QUEUE = """\
concurrency:  # one build at a time has the lock, so the others wait in the queue
  pools:
    granularity: run
    default_limit: 1
"""


class _Changes(NamedTuple):
    files: dict[str, str | None]  # their new text, or None for those that go
    tables: Tables


def open_out(out: Path | str) -> Store:
    """Return the store of an OUT of any version, to be read as one of the present version. It writes nothing."""
    store = open_store(out)
    files, tables = _changes(store)
    if files:
        store.shadows = {name: partial(_encoded, text) for name, text in files.items()} | tables
    return store


def needs_migration(out: Path | str) -> bool:
    store = open_store(out)
    return store.format_version() not in (None, FORMAT_VERSION) or bool(_changes(store).files)


def migrate(out: Path | str) -> None:
    """Bring an OUT to the present version. Whatever is going to write to it calls this first."""
    if not needs_migration(out):
        return
    store = open_store(out)
    with store.lock():
        files, tables = _changes(store)
        for name, convert in tables.items():
            content = convert()
            if content:
                store.write(name, content)
        store.write_json(STAMP, {"format_version": FORMAT_VERSION, "to_move": files})
        store.each(partial(_move, store), files.items())
        store.write_json(STAMP, {"format_version": FORMAT_VERSION})


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def _move(store: Store, file: tuple[str, str | None]) -> None:
    name, text = file
    if text is None:
        store.delete(name)
    else:
        store.write_text(name, text)


def _changes(store: Store) -> _Changes:
    stamp = store.read_json(STAMP) or {}
    if "to_move" in stamp:
        return _Changes(stamp["to_move"], {})
    changes = _Changes({}, {})
    manifests: dict[str, Json] = {}
    if stamp.get("format_version") != FORMAT_VERSION:  # the stamp may be gone with the store, or be empty
        manifests = old_manifests(store)
        stored = _record(store) | _tokenizers(store) | converted(store, manifests)
        changes.tables.update(new_tables(store, manifests))
        changes.files.update({name: None if value is None else json.dumps(value) for name, value in stored.items()})
        changes.files.update(_dagster_settings(store))
    changes.files.update(written_record(store, [*manifests.values()]))
    return changes


def _record(store: Store) -> dict[str, Json | None]:
    names = {key: f"store/{key}.json" for key in ("request", "overrides", "sizes")}
    record = {key: store.read_json(name) for key, name in names.items()}
    record = {key: value for key, value in record.items() if value is not None}
    files: dict[str, Json | None] = {"store/record.json": record, **dict.fromkeys(names.values())} if record else {}
    attempts = store.read_json("store/attempts.json")
    if attempts:
        defaults = {"tries": 1, "retry_at": None, "is_latest": False}
        files["store/attempts.json"] = {source: defaults | attempt for source, attempt in attempts.items()}
    return files


def _tokenizers(store: Store) -> dict[str, Json | None]:
    files: dict[str, Json | None] = {}
    for name in store.names(_TOKENIZERS):
        traits = store.read_json(f"{_TOKENIZERS}/{name}") if name.endswith(".profile.json") else None
        if traits:
            with_original = {"original": traits["digest"]}  # 0.1 kept only the frozen one
            files[f"{_TOKENIZERS}/{name.replace('.profile.', '.traits.')}"] = with_original | renamed(traits, **TRAITS)
            files[f"{_TOKENIZERS}/{name}"] = None
    return files


def _dagster_settings(store: Store) -> dict[str, str]:
    """Add the queue to a dagster.yaml that is as a build wrote it before there was one."""
    name = "dagster_home/dagster.yaml"
    text = (store.read(name) or b"").decode(errors="replace")
    is_unedited = text.startswith("telemetry:") and text.endswith("failure: 7\n") and "concurrency" not in text
    return {name: text + _QUEUE} if is_unedited else {}
