"""Taking samples of stored ids, with the text that they should be the tokens of. `reference` compares them."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from corpus_assets.stages.joined import Joined
from corpus_assets.stages.ragged import Array, offsets_of
from corpus_assets.stages.words import is_seam
from corpus_assets.steps.engines import load_vocabulary
from corpus_assets.steps.job import Output
from corpus_assets.steps.plans import Shape
from corpus_assets.steps.reference import Sample
from corpus_assets.steps.shards import first_rows
from corpus_assets.steps.streams import documents_of
from corpus_assets.steps.tables import read_table, side_text
from corpus_assets.store.chunks import Facts

ROWS, _SAMPLE_BYTES = 16, 1 << 15
_START_BYTES = 1 << 12  # of a long document, so much is compared


def spread(sizes: Array, count: int, every_row: bool) -> list[int]:
    """Return rows from all over, as far as they are short enough for the plain way to be quick."""
    if every_row:
        return [*range(len(sizes))]
    short = np.flatnonzero(sizes <= _SAMPLE_BYTES)
    chosen = short[:: len(short) // count + 1]
    rows: list[int] = chosen[np.cumsum(sizes[chosen]) <= _SAMPLE_BYTES].tolist()
    return rows


def of_documents(output: Output, side: Facts, shape: Shape, every_row: bool) -> Facts:
    documents = documents_of(output.store, side, shape.profile)
    text, ids, edges = side_text(output.store, side, shape.branch.joiner), documents.ids(), documents.edges
    sizes = np.diff(text.rows.offsets[edges])

    def sample(number: int) -> Sample:
        goes_on = side["goes_on"] and number == len(sizes) - 1
        most = sizes[number] if every_row else _START_BYTES
        return _sample(text, edges[number], edges[number + 1], goes_on, most, ids[number][: most * 2 + 99], shape)

    return _write(output, map(sample, spread(np.minimum(sizes, _START_BYTES), ROWS, every_row)))


def of_compact_blocks(output: Output, shard: Facts, shape: Shape, every_row: bool) -> Facts:
    def sample(block: Facts) -> Sample:
        ids = block["input_ids"]
        if shape.branch.wwm == "vocab":
            ids = load_vocabulary(output.store, shape.profile).plain[ids].tolist()
        return Sample(name=f"block {block['id']} of {shard['split']}", text=block["text"], ids=ids, kind="text")

    return _write(output, map(sample, first_rows(output.store, shard, _blocks_to_read(shard, shape, every_row))))


def of_document_blocks(output: Output, shard: Facts, plan: Facts, shape: Shape, every_row: bool) -> Facts:
    """Sample the pieces of the first blocks: by the start of their document, or else by the lines that they hold."""
    store, count = output.store, _blocks_to_read(shard, shape, every_row)
    planned = read_table(store, plan["plan"])["starts"][:count].to_pylist()
    pieces = {
        start: (f"block {block['id']} of {shard['split']}", ids)
        for block, starts in zip(first_rows(store, shard, count), planned, strict=False)
        for start, ids in zip(starts, np.split(block["input_ids"], np.cumsum(block["seq_lengths"])[:-1]), strict=True)
    }
    positions = offsets_of(np.array([side["document_stream"] for side in plan["sides"]]))

    def samples() -> Iterator[Sample]:
        for side, base in zip(plan["sides"], positions[positions <= max(pieces)], strict=False):
            documents, text = documents_of(store, side, shape.profile), side_text(store, side, shape.branch.joiner)
            edges, (begins, ends) = documents.edges, documents.row_spans()
            for start, (name, ids) in pieces.items():
                first, last = (
                    np.searchsorted(begins, start - base),
                    np.searchsorted(ends, start - base + len(ids), "right"),
                )
                if not (start >= base and first < len(text)):
                    continue
                if begins[first] == start - base and text.opens[first]:
                    end = edges[np.searchsorted(edges, first, "right")]
                    sample = _sample(text, first, end, side["goes_on"] and end == len(text), _START_BYTES, ids, shape)
                    yield sample | {"name": name, "kind": "start"}
                elif first + 1 < last and not text.opens[first]:  # the first row may begin with the word before it
                    yield _sample(text, first + 1, last, True, _START_BYTES, ids, shape) | {"name": name}

    return _write(output, samples() if every_row else islice(samples(), ROWS))


def _blocks_to_read(shard: Facts, shape: Shape, every_row: bool) -> int:
    rows: int = shard["rows"]
    return rows if every_row else min(ROWS, _SAMPLE_BYTES // (4 * shape.size) + 1)


def _sample(text: Joined, first: int, end: int, goes_on: bool, most: int, ids: Array, shape: Shape) -> Sample:
    """Return a sample of up to `most` bytes of some rows. Where their document has more, it is cut at a seam."""
    data = text.values[text.rows.offsets[first] + text.gaps[first] : text.ends[end - 1]]
    name = f"the text that begins {data[:160].tobytes().decode(errors='ignore')[:40]!r}"
    if text.opens[first] and len(data) <= most and not goes_on:
        return Sample(name=name, text=data.tobytes().decode(), ids=ids.tolist(), kind="document")
    data = np.frombuffer(data[:most].tobytes().decode(errors="ignore").encode(), np.uint8)
    seams = np.flatnonzero(is_seam(data, shape.profile.seams) & shape.profile.splits_at_seams)
    start, stop = (0 if text.opens[first] else seams[0], seams[-1]) if len(seams) else (0, 0)
    part = data[start:stop].tobytes().decode()
    return Sample(name=name, text=part, ids=ids.tolist(), kind="start" if text.opens[first] else "inside")


def _write(output: Output, samples: Iterable[Sample]) -> Facts:
    with output.file(name := f"{output.key}.samples") as file:
        file.write(json.dumps([*samples]).encode())
    return {"file": name}
