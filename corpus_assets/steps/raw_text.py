"""raw_text: files are cut at the ends of documents into pieces, and small pieces are grouped into chunks."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import xxhash

from corpus_assets.errors import CorpusError
from corpus_assets.settings import Read
from corpus_assets.stages.faults import is_fault
from corpus_assets.stages.plain_text import LineLengths
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.pieces import cut_file
from corpus_assets.steps.raw_files import Opened, open_raw
from corpus_assets.store.chunks import Facts, Store, chunk
from corpus_assets.store.identity import digest
from corpus_assets.store.listing import RawFile
from corpus_assets.store.manifests import Manifest
from corpus_resources.files import read_range

T = TypeVar("T")
_FAULT_BYTES = 1000  # a fault at the end of a file is not among the file's own bytes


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
    read_as = sorted({kind for scan in scans for kind in scan["read_as"]})
    revision = {"revision": commit} if (commit := job.corpus.listing.revision) else {}
    return job.finish([{"pieces": group} for group in chunks], counts | {"read_as": read_as} | revision)


def located_chunks(job: Job) -> list[list[Facts]]:
    """The pieces of each chunk, with the path at which their file now is."""
    paths = {file.name: file.path for file in job.corpus.listing.sources[job.partition.source]}
    chunks = job.input("raw_text").parts
    return [[piece | {"path": paths[piece["file"]]} for piece in part["pieces"]] for part in chunks]


def chunk_name(pieces: list[Facts]) -> object:
    return [[piece[name] for name in ("format", "markup", "gaps", "digest")] for piece in pieces]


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
    skipped, read_as = 0, set()
    for file in files:
        with open_raw(file, settings) as opened:
            skipped += opened.skipped
            pieces += (own := _pieces(output, file, opened, settings, chunk_bytes))
        if own:
            read_as.add(_reading(file, own[0]["format"], settings))
    return {"pieces": pieces, "lines_skipped": skipped, "read_as": sorted(read_as)}


def _pieces(output: Output, file: RawFile, opened: Opened, settings: Read, chunk_bytes: int) -> list[Facts]:
    pieces: list[Facts] = []
    offset, gap, lengths = opened.offset, 0, LineLengths()
    # A line on its own does not show whether it lies in a block of code.
    markup = "none" if file.format != "text" or (opened.reader == "text" and file.markup != "code") else file.markup
    for cut in cut_file(opened.stream, opened.reader, settings, chunk_bytes):
        piece: Facts = {"file": file.name, "format": opened.reader, "markup": markup, "gaps": [gap, cut.gap_after]}
        gap = cut.gap_after
        piece |= {"first_line": opened.skipped + cut.line + 1, "lines": cut.lines, "bytes": len(cut.data)}
        piece["digest"] = xxhash.xxh3_128_hexdigest(cut.data)
        if offset is not None and not is_fault(cut.data[-_FAULT_BYTES:]):
            piece["offset"], offset = offset, offset + len(cut.data)
        else:  # kept decoded, so that a worker need not go through all that stands before it
            piece["copy"] = name = f"{digest(output.key, file.name, cut.line)}.text"
            with output.file(name) as copy:
                copy.write(cut.data)
        if opened.reader == "passages" and settings.record == "auto":
            lengths.add(cut.data)
        pieces.append(piece)
    if lengths.has_a_document_on_each:
        return [piece | {"format": "documents", "gaps": [0, 0]} for piece in pieces]
    return pieces


def _reading(file: RawFile, reader: str, settings: Read) -> str:
    """Return how a file was read, as the summary says it."""
    if file.format != "text":
        return {"jsonl": "JSON lines", "parquet": "Parquet", "arrow": "Arrow"}.get(file.format, file.format.upper())
    if reader == "jsonl":
        return {"auto": "JSON lines", "paragraph": "paragraphs", "file": "whole files"}[settings.record]
    if reader == "page":
        return "code" if file.markup == "code" else "pages"
    return {"text": "lines", "passages": "plain text", "documents": "a document a line"}[reader]
