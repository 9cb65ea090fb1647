"""One split of a published dataset: its shards in the card's order, read by the numbers of their rows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate, chain, groupby
from math import prod
from pathlib import Path
from posixpath import split as folder_and_name
from typing import NamedTuple
from urllib.parse import unquote

from pyarrow import fs

from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.loader.folder import Folder
from corpus_assets.loader.shards import Piece, Row, Rows, pieces_of

_FOOTERS_AT_ONCE = 8


class _Part(NamedTuple):
    """The rows that a batch has in one piece."""

    piece: int
    start: int
    end: int
    ends_batch: bool


class Dataset:
    def __init__(self, path: str, split: str, source: str | None) -> None:
        self._folder = folder = Folder(path)
        self.path, card = folder.path, f"{folder.root}/README.md"
        if not folder.has_file(card):
            raise SettingsError(f"There is no dataset in {path}. Give a folder such as out/datasets/gpt2-1024.")
        files = folder.connect()
        patterns, self.content = _described(path, folder.read(card, partial(_text_of, files, card)), split, source)
        data = fs.FileSelector(f"{folder.root}/data", allow_not_found=True, recursive=True)
        there: dict[str, list[fs.FileInfo]] = {}
        for file in folder.read(data.base_dir, partial(files.get_file_info, data)):
            there.setdefault(Path(file.path).parent.name, []).append(file)
        shards = [shard for pattern in patterns for shard in _matching(path, pattern, there)]

        def pieces_in(shard: fs.FileInfo) -> list[Piece]:
            return folder.read(shard.path, partial(pieces_of, files, shard))

        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as threads:
            self._pieces = [*chain.from_iterable(threads.map(pieces_in, shards))]
        self._edges = [*accumulate((piece.rows for piece in self._pieces), initial=0)]
        self.rows = self._edges[-1]

    def read(self, batches: Iterable[range]) -> Iterator[list[Row]]:
        """Yield the rows of each range. A thread decodes the next piece while one is being used."""
        files, batch = self._folder.connect(), list[Row]()
        by_piece = groupby(chain.from_iterable(map(self._parts, batches)), lambda part: part.piece)
        with ThreadPoolExecutor(1) as thread:

            def decode(piece: Piece) -> Future[Rows]:
                return thread.submit(self._folder.read, piece.path, partial(piece.read, files))

            decoding = ((decode(self._pieces[number]), [*parts]) for number, parts in by_piece)
            upcoming = next(decoding, None)
            while upcoming:
                decoded, parts = upcoming
                upcoming = next(decoding, None)
                rows = decoded.result()
                for part in parts:
                    batch += rows(part.start, part.end)
                    if part.ends_batch:
                        yield batch
                        batch = []

    def _parts(self, batch: range) -> Iterator[_Part]:
        """Yield the parts of a batch. One without rows has an empty part."""
        last = bisect_left(self._edges, batch.stop) - 1
        first = min(bisect_right(self._edges, batch.start) - 1, last)
        for piece in range(first, last + 1):
            edge = self._edges[piece]
            yield _Part(piece, max(batch.start - edge, 0), batch.stop - edge, piece == last)


def _text_of(files: fs.FileSystem, path: str) -> str:
    with files.open_input_stream(path) as file:
        return str(file.read(), errors="replace")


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
