"""Settings that came from a Dagster resource and not from corpus.toml. OUT saves them, so that every command agrees."""

from collections.abc import Iterable
from typing import Any, TypedDict

from corpus_assets.config import Branch, Settings
from corpus_assets.storage import Store

_FILE = "store/overrides.json"


class Override(TypedDict):
    """New values for one table. They hold while corpus.toml has the values that it had, so an edit there ends them."""

    table: str
    name: str  # of the branch, under `tokenizers`
    was: dict[str, Any] | None  # None for a branch that a run added
    now: dict[str, Any]
    from_code: bool  # given to `definitions`, and not in a run's config


def load_overrides(store: Store) -> list[Override]:
    return store.read_json(_FILE) or []


def save_overrides(store: Store, overrides: Iterable[Override]) -> None:
    if (latest := _latest(overrides)) != load_overrides(store):
        store.write_json(_FILE, latest)


def still_in_force(settings: Settings, overrides: Iterable[Override]) -> list[Override]:
    """Return the overrides that these settings, as corpus.toml and the flags give them, have not ended."""

    def holds(one: Override) -> bool:
        section = settings.tokenizers.get(one["name"]) if one["name"] else getattr(settings, one["table"])
        if (was := one["was"]) is None:
            return section is None
        return section is not None and all(getattr(section, key) == value for key, value in was.items())

    return [*filter(holds, _latest(overrides))]


def apply_overrides(settings: Settings, overrides: Iterable[Override]) -> Settings:
    for one in still_in_force(settings, overrides):
        if name := one["name"]:
            branch = settings.tokenizers[name].model_copy(update=one["now"]) if one["was"] else Branch.check(one["now"])
            changed = settings.tokenizers | {name: branch}
        else:
            changed = getattr(settings, one["table"]).model_copy(update=one["now"])
        settings = settings.model_copy(update={one["table"]: changed})
    return settings


def _latest(overrides: Iterable[Override]) -> list[Override]:
    return [*{(one["table"], one["name"]): one for one in overrides}.values()]
