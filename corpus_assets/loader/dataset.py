"""One split of a published dataset: its shards in order, read by the numbers of their rows."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, chain, islice, pairwise, tee
from typing import TYPE_CHECKING, Any, TypeVar

from pyarrow import fs

from corpus_assets.description import DESCRIPTION, PAGED, Description, ShardEntry, parse_description
from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.lazy import lazy
from corpus_assets.loader.folder import Folder
from corpus_assets.loader.shards import Files, Piece, Row, pieces_of
from corpus_assets.migrations.cards import description_in_card

if TYPE_CHECKING:
    from corpus_assets.migrations import states
else:
    states = lazy("corpus_assets.migrations.states")

T = TypeVar("T")
_READS_AT_ONCE, _ROWS_COUNTED = 8, 256


class Dataset:
    def __init__(self, path: str, split: str, source: str | None) -> None:
        self._folder = folder = Folder(path)
        found, description = _files_and_description(path, folder)
        self.path, self._is_mix = folder.path, not description["sources"]
        self._shards, self.content = _chosen(path, description, split, source)
        self._hashed = [shard for shard in description["shards"] if self._is_mix or source in (None, shard["source"])]
        self.stages = description.get("stages", []) if split == "train" and not source else []
        missing = [shard["path"] for shard in self._shards if shard["path"] not in found]
        if missing:
            raise CorpusError(
                f"{path} lacks a shard, {missing[0]}. Copy the whole folder, or run `corpus-assets build`."
            )
        pieces = self._each(pieces_of, [found[shard["path"]] for shard in self._shards])
        self._pieces = [*chain.from_iterable(pieces)]
        if source and self._is_mix:
            self._pieces = self._pieces_of_source(source, split)
        self._edges = [*accumulate((piece.rows for piece in self._pieces), initial=0)]
        self.rows = self._edges[-1]

    def has_rows_of(self, name: str) -> bool:
        """Return whether the name that a state has for its dataset is one for these rows."""
        if name == self.content:
            return True
        is_from_before_pages = self.content.startswith(PAGED) and not name.startswith(PAGED)
        content, _, which_rows = name.partition("/")
        return is_from_before_pages and which_rows == self.content.partition("/")[2] and content == self._former_content

    def sources(self) -> list[str]:
        """Return those that have rows here. A mix tells that only in its rows."""
        if not self._is_mix:
            return [*dict.fromkeys(str(shard["source"]) for shard in self._shards)]
        if chosen := self._pieces[0].source:
            return [chosen]
        return sorted({*chain.from_iterable(self._each(Piece.rows_by_source, self._pieces))})

    def stage_of(self, row: int) -> int:
        """Return the index of the stage of a mix that holds a row."""
        return max(bisect_right([stage["first_row"] for stage in self.stages], row) - 1, 0)

    def tokens_before(self, row: int) -> int:
        """Return the tokens in so many rows of a mix. It reads a part of one shard."""
        first_row = tokens = 0
        for shard in self._shards:
            if first_row + shard["rows"] > row:
                break
            first_row, tokens = first_row + shard["rows"], tokens + shard["tokens"]
        batches = (range(start, min(start + _ROWS_COUNTED, row)) for start in range(first_row, row, _ROWS_COUNTED))
        return tokens + sum(len(block["input_ids"]) for batch in self.read(batches) for block in batch)

    def read(self, batches: Iterable[range]) -> Iterator[list[Row]]:
        """Yield the rows of each range. A thread fetches the next piece while one is being used."""
        batches, ahead = tee(batches)
        with ThreadPoolExecutor(1) as thread:
            rows = chain.from_iterable(_one_behind(self._fetches(ahead, thread)))
            for batch in batches:
                yield [*islice(rows, len(batch))]

    def _fetches(self, batches: Iterable[range], thread: Executor) -> Iterator[Future[Iterator[Row]]]:
        files = Files(self._folder.connect())
        for number, wanted in self._by_piece(batches):
            piece = self._pieces[number]
            yield thread.submit(self._folder.read, piece.path, partial(piece.read, files, wanted))

    def _by_piece(self, batches: Iterable[range]) -> Iterator[tuple[int, list[range]]]:
        """Yield each piece that holds some of these rows, with their numbers in it."""
        piece, first_row, end_row, wanted = 0, 0, 0, list[range]()
        for batch in batches:
            start = batch.start
            while start < batch.stop:
                if start >= end_row:
                    if wanted:
                        yield piece, wanted
                    piece, wanted = bisect_right(self._edges, start) - 1, []
                    first_row, end_row = self._edges[piece : piece + 2]
                follows = wanted and wanted[-1].stop == start - first_row
                begin = wanted.pop().start if follows else start - first_row
                start = min(batch.stop, end_row)
                wanted.append(range(begin, start - first_row))
        if wanted:
            yield piece, wanted

    @cached_property
    def _former_content(self) -> str:
        def former_digest(shard: fs.FileInfo, files: Files) -> str:
            with files.client.open_input_file(shard.path) as file:
                return states.former_digest(file)

        shards = [fs.FileInfo(f"{self._folder.root}/{shard['path']}") for shard in self._hashed]
        try:
            return states.former_content(self._each(former_digest, shards))
        except (ImportError, CorpusError) as error:
            raise SettingsError(
                f"This state is from an earlier release. To tell whether {self.path} has its rows takes all the "
                f"shards, those of validation too, and `pip install xxhash`. {error}"
            ) from None

    def _pieces_of_source(self, source: str, split: str) -> list[Piece]:
        counts = self._each(Piece.rows_by_source, self._pieces)
        counted = zip(self._pieces, counts, strict=True)
        pieces = [replace(piece, source=source, source_rows=rows[source]) for piece, rows in counted if rows[source]]
        if pieces:
            return pieces
        sources = some_of(sorted({*chain.from_iterable(counts)}), 20)
        raise SettingsError(f"There is no source {source!r} in the {split} split of {self.path}. It has: {sources}.")

    def _each(self, read: Callable[[Any, Files], T], places: Sequence[Piece | fs.FileInfo]) -> list[T]:
        """Read a little of each piece or file, several at once."""
        files = Files(self._folder.connect())
        with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
            return [*threads.map(lambda place: self._folder.read(place.path, partial(read, place, files)), places)]


def _one_behind(futures: Iterator[Future[T]]) -> Iterator[T]:
    """Yield each result once the next one has been asked for."""
    for future, _ in pairwise(chain(futures, [None])):
        assert future
        yield future.result()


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


def _chosen(path: str, description: Description, split: str, source: str | None) -> tuple[list[ShardEntry], str]:
    """Return the shards that may hold the rows of a split and a source, and a name for those rows."""
    shards, content, sources = description["shards"], description["content"], description["sources"]
    if source in sources:
        shards, content = [shard for shard in shards if shard["source"] == source], sources[source]
    elif source and sources:
        raise SettingsError(f"There is no source {source!r} in {path}. It has: {some_of([*sources], 20)}.")
    elif source:
        content = f"{content}/{source}"
    split = {"valid": "validation"}.get(split, split)
    splits = sorted({shard["split"] for shard in shards})
    if split not in splits:
        raise SettingsError(f"{path} has no split {split!r}. It has: {', '.join(splits)}.")
    return [shard for shard in shards if shard["split"] == split], f"{content}/{split}"
