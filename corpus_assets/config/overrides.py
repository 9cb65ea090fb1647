"""Applying the settings that came from a Dagster resource and not from corpus.toml."""

from collections.abc import Iterable

from corpus_assets.config import Branch, Settings
from corpus_assets.config.record import Override


def still_in_force(settings: Settings, overrides: Iterable[Override]) -> list[Override]:
    """Return the latest override of each table, unless these settings, from corpus.toml and flags, have ended it."""
    latest = {(override["table"], override["name"]): override for override in overrides}
    return [override for override in latest.values() if _holds(override, settings)]


def apply_overrides(settings: Settings, overrides: Iterable[Override]) -> Settings:
    for override in still_in_force(settings, overrides):
        table, name, values = override["table"], override["name"], override["now"]
        if not name:
            changed = getattr(settings, table).model_copy(update=values)
        elif override["was"]:
            changed = settings.tokenizers | {name: settings.tokenizers[name].model_copy(update=values)}
        else:
            changed = settings.tokenizers | {name: Branch.check(values)}
        settings = settings.model_copy(update={table: changed})
    return settings


def _holds(override: Override, settings: Settings) -> bool:
    section = settings.tokenizers.get(override["name"]) if override["name"] else getattr(settings, override["table"])
    if override["was"] is None:
        return section is None
    return section is not None and all(getattr(section, key) == value for key, value in override["was"].items())
