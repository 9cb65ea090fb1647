"""Lists the files of a dataset on the Hub at one commit, chosen by config and split as `datasets` chooses them."""

import re
from collections import defaultdict
from posixpath import join, normpath
from typing import Any

from fsspec.utils import glob_translate

from corpus_assets.config import Hub
from corpus_assets.errors import SettingsError
from corpus_assets.steps.read.files.entries import Entry
from corpus_resources.repos import Address, commit_of, snapshot

_WORDS = {"train": "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}
_GAP = r"[-._ 0-9]"

Splits = dict[str, list[str]]  # the paths of each split's files


def on_hub(url: str, choice: Hub | None) -> tuple[list[Entry], str]:
    """Return the dataset's files and its commit. With no `choice`, every split is taken."""
    address, hub = Address.of(url), choice or Hub()
    commit = commit_of(address.repo, address.revision or hub.revision)
    files, card = snapshot(address.repo, commit, address.path)
    inside = [path for path in files if f"{path}/".startswith(join(address.path, ""))]
    names = {path: path.removeprefix(address.path or "data/").lstrip("/") for path in inside}
    if choice and (hub.config or hub.split or not address.path):
        splits = _splits(url, inside, card, hub.config)
        wanted = [hub.split] if isinstance(hub.split, str) else hub.split or ["train"]
        if missing := [split for split in wanted if split not in splits]:
            known = ", ".join(splits)
            raise SettingsError(f"{url} has no split {missing[0]!r}. Set `split` under [hub] to one of: {known}.")
        # Several splits stay apart as sources, so that [split] can name them.
        names = {path: join(one if len(wanted) > 1 else "", names[path]) for one in wanted for path in splits[one]}
    if len({*names.values()}) < len(names):  # one name stands both in data/ and beside it
        names = {path: path for path in names}
    return [
        Entry(name, f"hf://datasets/{address.repo}@{commit}/{path}", files[path].size, (files[path].blob_id,))
        for path, name in names.items()
    ], commit


def _splits(url: str, paths: list[str], card: dict[str, Any], name: str | None) -> Splits:
    try:
        configs = {str(config["config_name"]): config for config in card.get("configs") or [{"config_name": "default"}]}
        defaults = [key for key, one in configs.items() if one.get("default") or key == "default" or len(configs) == 1]
        if not (config := configs.get(name or next(iter(defaults), ""))):
            problem = f"no config {name!r}" if name else "no default config"
            raise SettingsError(f"{url} has {problem}. Set `config` under [hub] to one of: {', '.join(configs)}.")
        folder = config.get("data_dir") or ""
        if not (listed := config.get("data_files")):
            return _by_name(_matching(paths, folder, "**"))
        if isinstance(listed, str) or isinstance(listed[0], str):
            listed = [{"split": "train", "path": listed}]
        return {str(entry["split"]): _matching(paths, folder, entry["path"]) for entry in listed}
    except (KeyError, TypeError, AttributeError):
        raise SettingsError(f"The `configs` in the card of {url} are malformed. Name a folder in the URL.") from None


def _matching(paths: list[str], folder: str, patterns: str | list[str]) -> list[str]:
    globs = [patterns] if isinstance(patterns, str) else patterns
    fits = re.compile("|".join(glob_translate(normpath(join(folder, glob))) for glob in globs))
    return [*filter(fits.match, paths)]


def _by_name(paths: list[str]) -> Splits:
    """Group files into splits by the first rule that fits any: names of pushed shards, of folders, or of files.

    >>> _by_name(["my_train.csv", "dev1.csv", "contest.csv"])
    {'train': ['my_train.csv'], 'validation': ['dev1.csv']}
    """
    splits: Splits = defaultdict(list)
    for path in paths:
        if shard := re.search(r"(?:^|/)data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.[^/]*$", path):
            splits[shard[1]].append(path)
    for ending in (rf"({_GAP}[^/]*)?/", rf"{_GAP}[^/]*$"):
        for split, words in _WORDS.items() if not splits else ():
            if found := [*filter(re.compile(rf"(^|/|{_GAP})({words}){ending}").search, paths)]:
                splits[split] = found
    return dict(splits) or {"train": paths}
