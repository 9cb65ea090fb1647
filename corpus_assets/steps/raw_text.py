"""raw_text: files are cut at the ends of documents into pieces, and small pieces are grouped into chunks."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import xxhash

from corpus_assets.errors import CorpusError
from corpus_assets.settings import Read
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.pieces import cut_file
from corpus_assets.steps.raw_files import open_raw
from corpus_assets.store.chunks import Facts, Store, chunk
from corpus_assets.store.identity import digest
from corpus_assets.store.listing import RawFile
from corpus_assets.store.manifests import Manifest
from corpus_resources.files import read_range

T = TypeVar("T")


def run(job: Job) -> Manifest:
    files, chunk_bytes = job.corpus.listing.sources[job.partition.source], job.settings.compute.chunk_bytes
    scans = job.compute(
        Task(
            _scan,
            (batch, job.settings.read, chunk_bytes),
            [(file.name, file.signature) for file in batch],
            sum(file.size for file in batch),
        )
        for batch in _groups(files, chunk_bytes, lambda file: (digest(file.name), file.size))
    )
    pieces = [piece for scan in scans for piece in scan["pieces"]]
    chunks = _groups(pieces, chunk_bytes, lambda piece: (piece["digest"], piece["bytes"]))
    counts = {"files": len(files), "bytes": total(pieces, "bytes"), "lines_skipped": total(scans, "lines_skipped")}
    revision = {"revision": commit} if (commit := job.corpus.listing.revision) else {}
    return job.finish([{"pieces": group} for group in chunks], counts | revision)


def located_chunks(job: Job) -> list[list[Facts]]:
    """The pieces of each chunk, with the path at which their file now is."""
    paths = {file.name: file.path for file in job.corpus.listing.sources[job.partition.source]}
    chunks = job.input("raw_text").parts
    return [[piece | {"path": paths[piece["file"]]} for piece in part["pieces"]] for part in chunks]


def chunk_name(pieces: list[Facts]) -> object:
    return [(piece["format"], piece["digest"]) for piece in pieces]


def read_piece(store: Store, piece: Facts) -> bytes:
    data = (
        store.read(chunk(piece["copy"]))
        if "copy" in piece
        else read_range(piece["path"], piece["offset"], piece["bytes"])
    )
    if data is None or xxhash.xxh3_128_hexdigest(data) != piece["digest"]:
        raise CorpusError(f"{piece['path']} changed while it was being read. Build again once it has settled.")
    return data


def _groups(items: list[T], most: int, name_and_size: Callable[[T], tuple[str, int]]) -> Iterator[list[T]]:
    """Runs of up to `most` bytes. An item's own hash says if a run ends with it, so a new item moves few."""
    group: list[T] = []
    held, target = 0, max(most * 2 // 3, 1)
    for item in items:
        name, size = name_and_size(item)
        if group and held + size > most:
            yield group
            group, held = [], 0
        group.append(item)
        held += size
        if int(name, 16) % target < size:
            yield group
            group, held = [], 0
    if group:
        yield group


def _scan(output: Output, files: list[RawFile], settings: Read, chunk_bytes: int) -> Facts:
    pieces: list[Facts] = []
    skipped = 0
    for file in files:
        with open_raw(file, settings) as opened:
            skipped, offset = skipped + opened.skipped, opened.offset
            for data, line, lines in cut_file(opened.stream, opened.reader, settings, chunk_bytes):
                piece = {"file": file.name, "format": opened.reader, "first_line": opened.skipped + line + 1}
                piece |= {"lines": lines, "bytes": len(data), "digest": xxhash.xxh3_128_hexdigest(data)}
                if opened.reader == "text" and not line and data.startswith(b'{"'):
                    piece["is_like_json"] = True
                if offset is not None:
                    piece["offset"], offset = offset, offset + len(data)
                else:  # kept decoded, so that a worker need not go through all that stands before it
                    piece["copy"] = name = f"{digest(output.key, len(pieces))}.text"
                    with output.file(name) as copy:
                        copy.write(data)
                pieces.append(piece)
    return {"pieces": pieces, "lines_skipped": skipped}
