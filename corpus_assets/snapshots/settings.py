"""A snapshot's corpus.toml: every setting that decided its rows, with copies of the files that those name."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from corpus_assets.config import Section, Settings
from corpus_assets.config.locations import PLUG_IN
from corpus_assets.conversations.chat_format import chat_format_if_any
from corpus_assets.description import SNAPSHOT
from corpus_assets.engine import Corpus, Partition
from corpus_assets.snapshots.snapshot import TOKENIZER
from corpus_assets.snapshots.tokenizer import TRAINED_TEMPLATE
from corpus_assets.steps.clean.census import conversation_sources

_COPIES = "settings"
_HEAD = """\
# The settings that made this dataset. They are for its owner, and `publish` does not upload them.
# `corpus-assets build -c` with this file makes the same rows again, from the raw files that snapshot.json lists.

"""


class FrozenSettings:
    """`text` is the corpus.toml, and `copies` has the files to put beside it, by their names in the snapshot."""

    def __init__(self, corpus: Corpus, dataset: Partition, folder_name: str) -> None:
        self.copies: dict[str, Path] = {}
        self._folders: dict[Path, str] = {}
        settings = corpus.settings
        tables = [section for section in settings.sections if section.table not in Settings.model_fields]
        values: dict[str, Any] = {
            "raw": str(settings.raw),
            "raw_files": SNAPSHOT,
            "out": f"../{folder_name}-rebuilt",
            "steps": [*map(self._copied, settings.steps)],
            "hub": settings.hub.model_dump() | {"revision": corpus.listing.revision},
            **{section.table: self._table(section) for section in tables},
            "tokenizers": {dataset.branch: _branch(corpus, dataset)} if dataset.branch else {},
            "mix": {dataset.name: _mix(settings, dataset)} if dataset.name else {},
        }
        self.text = _HEAD + tomli_w.dumps(_without_none(values))

    def _table(self, section: Section) -> dict[str, Any]:
        names = {name: self._copied(name) for name in section.files()}

        def renamed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: renamed(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return [*map(renamed, value)]
            return names.get(value, value) if isinstance(value, str) else value

        table: dict[str, Any] = renamed(section.model_dump(mode="json"))
        return table

    def _copied(self, name: str) -> str:
        """Return the name that a file, a folder or a plug-in has in the snapshot. What is not on this disk stays."""
        location, colon, function = name.rpartition(":") if re.fullmatch(PLUG_IN, name) else (name, "", "")
        path = Path(location)
        if not path.is_absolute():
            return name
        top = path
        while colon and (top.parent / "__init__.py").is_file():  # it may import from its package
            top = top.parent
        folder = self._folders.setdefault(top.parent, f"{_COPIES}/{len(self._folders) + 1}")
        files = [file for file in _files_in(top) if file.suffix == ".py" or not colon]
        self.copies |= {f"{folder}/{file.relative_to(top.parent).as_posix()}": file for file in files}
        return f"{folder}/{path.relative_to(top.parent).as_posix()}{colon}{function}"


def _files_in(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, inner, names in os.walk(path, followlinks=True):
        inner[:] = [name for name in inner if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _branch(corpus: Corpus, dataset: Partition) -> dict[str, Any]:
    """The saved tokenizer has its options built in, but for the one that a build would otherwise decide again."""
    branch, traits = corpus.settings_of(dataset).branch, corpus.traits(dataset.branch)
    lower_case = True if traits and traits.lower_cased else branch.options.get("do_lower_case")
    has_template = conversation_sources(corpus) and chat_format_if_any(corpus, dataset.branch)
    saved = {"name": TOKENIZER, "revision": None, "options": {"do_lower_case": lower_case}}
    saved["chat_template"] = f"{TOKENIZER}/{TRAINED_TEMPLATE}" if has_template else None
    return branch.model_dump() | saved | {"block_sizes": [dataset.size], "exports": []}


def _mix(settings: Settings, dataset: Partition) -> dict[str, Any]:
    return settings.mix[dataset.name].model_dump() | {"blocks": f"{dataset.branch}-{dataset.size}"}


def _without_none(value: Any) -> Any:
    """TOML has no null, and a setting that is left out is None."""
    if isinstance(value, list):
        return [*map(_without_none, value)]
    if not isinstance(value, dict):
        return value
    return {key: _without_none(inner) for key, inner in value.items() if inner is not None}
