"""One split of a published dataset: its shards in order, read by the numbers of their rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate, chain, groupby
from typing import NamedTuple

from pyarrow import fs

from corpus_assets.description import DESCRIPTION, Description, parse_description
from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.loader.folder import Folder
from corpus_assets.loader.shards import Piece, Row, Rows, pieces_of
from corpus_assets.migrations.cards import description_in_card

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
        found, description = _files_and_description(path, folder)
        self.path, files = folder.path, folder.connect()
        wanted, self.content = _chosen(path, description, split, source)
        missing = [shard for shard in wanted if shard not in found]
        if missing:
            raise CorpusError(
                f"{path} lacks a shard, {missing[0]}. Copy the whole folder, or run `corpus-assets build`."
            )
        shards = [found[shard] for shard in wanted]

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


def _files_and_description(path: str, folder: Folder) -> tuple[dict[str, fs.FileInfo], Description]:
    description = parse_description(folder.content(DESCRIPTION))
    card = None if description else folder.content("README.md")
    if not (description or card):
        raise SettingsError(f"There is no dataset in {path}. Give a folder such as out/datasets/gpt2-1024.")
    files = folder.data_files()
    description = description or description_in_card((card or b"").decode(errors="replace"), files)
    if not description or "input_ids" not in description["columns"]:
        raise SettingsError(f"{path} is no dataset of blocks, or its {DESCRIPTION} is missing.")
    return files, description


def _chosen(path: str, description: Description, split: str, source: str | None) -> tuple[list[str], str]:
    """Return the paths of a split's shards, and a name for their content."""
    if source and source not in description["sources"]:
        sources = some_of([*description["sources"]], 20) or "none, as it is a mix"
        raise SettingsError(f"There is no source {source!r} in {path}. Those to choose from are: {sources}.")
    shards = [shard for shard in description["shards"] if not source or shard["source"] == source]
    split = {"valid": "validation"}.get(split, split)
    splits = sorted({shard["split"] for shard in shards})
    if split not in splits:
        raise SettingsError(f"{path} has no split {split!r}. It has: {', '.join(splits)}.")
    content = description["sources"][source] if source else description["content"]
    return [shard["path"] for shard in shards if shard["split"] == split], f"{content}/{split}"
