"""The one record of what flags and the UI have added to corpus.toml. OUT saves it, so that every command agrees."""

from typing import Any, TypedDict, Unpack

from corpus_assets.storage import Store

_FILE = "store/record.json"


class Override(TypedDict):
    """New values for one table, from a Dagster resource. An edit of that table in corpus.toml ends them."""

    table: str
    name: str  # of the branch, under `tokenizers`
    was: dict[str, Any] | None  # what corpus.toml had; None for a branch that a run added
    now: dict[str, Any]
    from_code: bool  # given to `definitions`, and not in a run's config


class Record(TypedDict, total=False):
    request: dict[str, Any]  # the settings file and the flags of the last build; see `corpus_assets.request`
    overrides: list[Override]
    sizes: dict[str, dict[str, list[str] | None]]  # by branch, each block size that was built, with its sources


def read_record(store: Store) -> Record:
    record = Record(request={}, overrides=[], sizes={})
    record.update(store.read_json(_FILE) or record)
    return record


def update_record(store: Store, **changes: Unpack[Record]) -> None:
    store.write_json(_FILE, read_record(store) | changes)
