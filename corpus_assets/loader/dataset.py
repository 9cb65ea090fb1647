"""One split of a published dataset: its shards in the card's order, read by the numbers of their rows."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from itertools import accumulate, pairwise
from math import prod
from pathlib import Path
from posixpath import split as folder_and_name
from urllib.parse import unquote

from pyarrow import fs

from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.loader.shards import Row, pieces_of

_FOOTERS_AT_ONCE = 8


class Dataset:
    def __init__(self, path: str, split: str, source: str | None) -> None:
        self.path = path.rstrip("/") if path.startswith("s3://") else str(Path(path).expanduser().absolute())
        files, root = self._files(), self.path.removeprefix("s3://")
        if not files.get_file_info(card := f"{root}/README.md").is_file:
            raise SettingsError(f"There is no dataset in {path}. Give a folder such as out/datasets/gpt2-1024.")
        with files.open_input_stream(card) as text:
            patterns, self.content = _described(path, text.read().decode(errors="replace"), split, source)
        there: dict[str, list[fs.FileInfo]] = {}
        for file in files.get_file_info(fs.FileSelector(f"{root}/data", allow_not_found=True, recursive=True)):
            there.setdefault(Path(file.path).parent.name, []).append(file)
        shards = [shard for pattern in patterns for shard in _matching(path, pattern, there)]
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as threads:
            self._pieces = [piece for own in threads.map(lambda one: pieces_of(files, one), shards) for piece in own]
        self._edges = [*accumulate((piece.rows for piece in self._pieces), initial=0)]
        self.rows = self._edges[-1]

    def read(self, starts: range, count: int) -> Iterator[list[Row]]:
        """Yield `count` rows from each of these starts. A thread decodes the next piece while one is being used."""
        files, batch = self._files(), list[Row]()
        needed = (
            (piece, first, own)
            for piece, (first, end) in zip(self._pieces, pairwise(self._edges), strict=True)
            if (own := starts[bisect_left(starts, first - count + 1) : bisect_left(starts, end)])
        )
        with ThreadPoolExecutor(1) as thread:
            decoding = ((thread.submit(piece.read, files), first, own) for piece, first, own in needed)
            upcoming = next(decoding, None)
            while upcoming:
                (decoded, first, own), upcoming = upcoming, next(decoding, None)
                rows = decoded.result()
                for start in own:
                    batch += rows(max(start - first, 0), start - first + count)
                    if len(batch) == count:
                        yield batch
                        batch = []

    def _files(self) -> fs.FileSystem:
        """Return a new client, since one for S3 does not survive a fork."""
        if not self.path.startswith("s3://"):
            return fs.LocalFileSystem()
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return fs.S3FileSystem(endpoint_override=endpoint)


def _described(path: str, card: str, split: str, source: str | None) -> tuple[list[str], str]:
    """Return the patterns of a split's shards and a name for their content, from a card of `publish.cards`."""
    entries: dict[str, str] = {}
    for name, entry in re.findall(r'(?m)^- "config_name": "(.*)"\n((?:  .*\n)*)', card.replace("\r\n", "\n")):
        name = "" if name == "default" else unquote(_unescaped(name))
        entries[name] = entries.get(name, "") + entry
    if '"input_ids"' not in entries.get("", ""):
        raise SettingsError(f"{path} is no dataset of blocks, or the front matter of its README.md was rewritten.")
    if (entry := entries.get(source or "")) is None:
        sources = some_of([*filter(None, entries)], 20) or "none, as it is a mix"
        raise SettingsError(f"There is no source {source!r} in {path}. Those to choose from are: {sources}.")
    splits = dict(re.findall(r'"split": "(\w+)"\n((?:    .*\n)*)', entry))
    if (split := {"valid": "validation"}.get(split, split)) not in splits:
        raise SettingsError(f"{path} has no split {split!r}. It has: {', '.join(splits)}.")
    (content,) = re.findall(r'content (\w+)"', entry)
    return [*map(_unescaped, re.findall(r'- "(.*)"', splits[split]))], f"{content}/{split}"


def _unescaped(quoted: str) -> str:
    """Undo YAML's escapes in double quotes, which are Python's for all that a source's name can hold."""
    return quoted.encode("ascii", "backslashreplace").decode("unicode_escape")


def _matching(path: str, pattern: str, there: dict[str, list[fs.FileInfo]]) -> list[fs.FileInfo]:
    """Return the shards that a pattern such as data/web/train-01[0-3].parquet stands for. None may be missing."""
    folder, name = folder_and_name(pattern)
    files = there.get(re.sub(r"\[(.)]", r"\1", folder_and_name(folder)[1]), [])
    found = sorted((file for file in files if fnmatchcase(file.base_name, name)), key=lambda file: file.base_name)
    if len(found) != prod(int(last) - int(first) + 1 for first, last in re.findall(r"\[(\d)-(\d)]", name)):
        raise CorpusError(f"{path} lacks a shard of {pattern}. Copy the whole folder, or run `corpus-assets build`.")
    return found
