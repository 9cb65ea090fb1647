"""Datasets that have only a card, as all had in version 1. People train on copies, and keep such datasets on the Hub.

The loader uses this, so it needs no library. The Hub may have saved the front matter again, with other quotes.
"""

import fnmatch
import re
from collections.abc import Collection, Iterator
from itertools import product
from urllib.parse import unquote

from corpus_assets.description import MADE_WITH, Description, ShardEntry


def description_in_card(card: str, files: Collection[str]) -> Description | None:
    """Return what a card of ours tells of its dataset, given the files that are there."""
    card = card.replace("\r\n", "\n")
    configs, infos = _configs(card, "configs"), _configs(card, "dataset_info")
    contents = {name: re.findall(r"settings\s+\w+,\s+content\s+(\w+)", info) for name, info in infos.items()}
    if "default" not in configs or configs.keys() != contents.keys() or not all(contents.values()):
        return None
    sources = [name for name in configs if name != "default"]
    title = re.search(r"(?m)^# (.*)$", card)
    return Description(
        made_with=MADE_WITH,
        dataset=re.sub(r"&#(\d+);", lambda code: chr(int(code[1])), title[1]) if title else "",
        columns={_scalar(name): "" for name in re.findall(r'"?\bname"?: (.*)', infos["default"])},
        content=contents["default"][0],
        sources={unquote(name): contents[name][0] for name in sources},
        notes=["README.md", "wwm_vocab.json"] if "wwm_vocab.json" in card else ["README.md"],
        shards=[shard for name in sources or ["default"] for shard in _shards(name, configs[name], files)],
    )


def _configs(card: str, key: str) -> dict[str, str]:
    """Return the text of each config in one list of the front matter."""
    listed = re.search(rf'(?m)^"?{key}"?:\n((?:[ -].*\n)*)', card)
    items = re.split(r"(?m)^(?=- )", listed[1]) if listed else []
    names = [re.search(r'"?config_name"?: (.*)', item) for item in items]
    return {_scalar(name[1]): item for name, item in zip(names, items, strict=True) if name}


def _shards(name: str, config: str, files: Collection[str]) -> Iterator[ShardEntry]:
    source = None if name == "default" else unquote(name)
    for pattern in re.findall(r"""(?m)^ +- (["']?data/.*)""", config):
        for path in _paths(_scalar(pattern), files):
            is_train = path.rpartition("/")[2].startswith("train")
            yield ShardEntry(path=path, source=source, split="train" if is_train else "validation")


def _paths(pattern: str, files: Collection[str]) -> list[str]:
    """Return the shards that a pattern stands for, whether or not they are there. Release 0.1 left the numbers open.

    >>> _paths("data/a[[]1]/train-0[0-1]9.parquet", [])
    ['data/a[1]/train-009.parquet', 'data/a[1]/train-019.parquet']
    """
    if "???" in pattern:
        return sorted(fnmatch.filter(files, pattern))
    choices = [
        [*map(str, range(int(low), int(high) + 1))] if low else [escaped or plain]
        for low, high, escaped, plain in re.findall(r"\[(\d)-(\d)]|\[(.)]|(.)", pattern)
    ]
    return [*map("".join, product(*choices))]


def _scalar(text: str) -> str:
    """Read a string of YAML. Its escapes in double quotes are Python's, for all that a source's name can hold."""
    if text.startswith('"'):
        return text[1:-1].encode("ascii", "backslashreplace").decode("unicode_escape")
    return text[1:-1].replace("''", "'") if text.startswith("'") else text
