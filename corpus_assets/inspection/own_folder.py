"""Where a command may put a folder that is to outlast builds."""

from corpus_assets.config import Location, Settings
from corpus_assets.config.locations import as_folder
from corpus_assets.errors import SettingsError
from corpus_assets.steps.read.files.entries import OUT_NAMES


def require_own_folder(settings: Settings, folder: Location, what: str) -> None:
    """Refuse a folder that a build would read or write."""
    if _lies_in(folder, settings.out):
        is_written = any(_lies_in(folder, f"{settings.out}/{name}") for name in OUT_NAMES)
        if is_written or _lies_in(settings.out, folder):
            raise SettingsError(f"Builds write to {folder}. Give the {what} a folder of its own.")
    elif _lies_in(folder, settings.raw):
        raise SettingsError(f"{folder} is in RAW, where a build would read it as data. Choose another folder.")


def _lies_in(location: Location, folder: Location) -> bool:
    return as_folder(location).startswith(as_folder(folder))
