"""Placeholder."""

from pathlib import Path

from corpus_assets.storage import Store, open_store


def open_out(out: Path | str) -> Store:
    return open_store(out)


def migrate(out: Path | str) -> None:
    pass
